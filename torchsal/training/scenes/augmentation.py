"""A labelled clip as it might have been filmed: at another pace, from another place, in other colours."""

import cv2
import numpy as np

from ...fusion.fitting import COVERED, UNLABELLED
from ..labelled import LabelledClip
from .assets import colour_change, to_float
from .camera import fixed_camera, random_camera
from .rng import Rng


class Retake:
    """Draws the frames of `clip` at `times`, in `size`. `strength`, up to 1, says how far it strays from the clip."""

    def __init__(self, rng: Rng, clip: LabelledClip, times: np.ndarray, size: tuple[int, int], strength: float) -> None:
        self.clip, self.size, self.numbers = clip, size, self.frame_numbers(rng, clip, times, strength)
        source = np.array(clip.frames[0].shape[1::-1])
        whole = (source / size[::-1]).min()  # The source's pixels in one of ours, if it fills the frame.
        self.scale = whole * (rng.log_uniform(1 - 0.55 * strength, 1) if rng.chance(0.7) else 1)
        is_moved = rng.chance(0.3 * strength)
        self.camera = random_camera(rng, times, size[0], False, 0.25) if is_moved else fixed_camera(len(times))
        self.middle = (source - 1) / 2 + (source - self.scale * np.array(size[::-1])) * (rng.generator.random(2) - 0.5)
        angle = rng.normal(0.12) * rng.chance(0.3 * strength) + rng.pick([1, 2, 3]) * np.pi / 2 * rng.chance(
            0.05 * strength
        )
        stretch = rng.log_uniform(0.75, 1) if rng.chance(0.3 * strength) else 1
        axes = rng.generator.permutation([stretch, 1]) * (rng.sign(), 1)
        self.turn = self.scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * axes
        self.change = colour_change(rng, strength * rng.uniform(0, 1))

    def frame_numbers(self, rng: Rng, clip: LabelledClip, times: np.ndarray, strength: float) -> np.ndarray:
        """Play the clip either way, through a labelled frame. It turns back at its ends, and may freeze for a while."""
        pace = rng.pick([1, 2, 3, 0.5], [0.65, 0.2, 0.08, 0.07]) if rng.chance(strength) else 1
        if len(times) > 12 and rng.chance(0.1 * strength):
            times = times - (times - rng.below(len(times))).clip(0, rng.uniform(0.1, 0.5) * len(times))
        steps = (rng.sign() * pace * (times - times[rng.below(max(len(times) - 2, 1))])).round().astype(int)
        last = max(len(clip.frames) - 1, 1)
        numbers = rng.pick(list(clip.masks)) + steps
        return np.minimum(last - np.abs(numbers % (2 * last) - last), len(clip.frames) - 1)

    def to_source(self, frame: int) -> np.ndarray:
        """Return the `(2, 3)` matrix from a frame's pixels to the clip's."""
        turn = self.turn @ np.linalg.inv(self.camera.turn(frame))
        middle = self.middle + self.turn @ self.camera.pan[frame] - turn @ (np.array(self.size[::-1]) - 1) / 2
        return np.column_stack([turn, middle])

    def draw(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the picture, how much of each pixel is object, and where that is not known."""
        number, matrix = self.numbers[frame], self.to_source(frame)

        def seen(image: np.ndarray) -> np.ndarray:
            if self.scale > 1.3:
                image = cv2.GaussianBlur(image, (0, 0), 0.33 * self.scale)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(image, matrix, self.size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)

        picture = cv2.transform(to_float(seen(self.clip.frames[number])), self.change)
        if number not in self.clip.masks:
            return picture, np.zeros(self.size, np.float32), np.ones(self.size, bool)
        mask = self.clip.masks[number]
        covered, unknown = (seen(cv2.inRange(mask, value, value)) for value in (COVERED, UNLABELLED))
        return picture, to_float(covered), unknown > 127
