"""A labelled clip as it might have been filmed: at another pace, from another place, in other colours."""

import cv2
import numpy as np

from ..labelled import COVERED, UNLABELLED, LabelledClip
from .arrays import RenderedFrame, Size, extent, rotation, to_float
from .assets import colour_jitter
from .camera import fixed_camera, random_camera
from .rng import Rng


class AugmentedClip:
    """Renders the frames of `clip` at `times`, in `size`. `strength`, up to 1, scales all the random changes.

    Attributes:
        numbers: `(T,)` the frame of the clip that each frame shows.
        matrix: `(2, 2)` the turn, mirroring and scale from a frame's pixels to the clip's.
    """

    def __init__(self, rng: Rng, clip: LabelledClip, times: np.ndarray, size: Size, strength: float) -> None:
        self.clip, self.size = clip, size
        self.numbers = self.draw_frame_numbers(rng, clip, times, strength)
        clip_extent = extent(clip.frames[0])
        full_scale = (clip_extent / size[::-1]).min()  # The pixels of the clip per pixel of a frame, without any zoom.
        self.scale = full_scale * (rng.log_uniform(1 - 0.55 * strength, 1) if rng.chance(0.7) else 1)
        camera_moves = rng.chance(0.3 * strength)
        self.camera = random_camera(rng, times, size[0], False, 0.25) if camera_moves else fixed_camera(len(times))
        self.centre = (clip_extent - 1) / 2 + (clip_extent - self.scale * np.array(size[::-1])) * rng.offset()
        angle = rng.normal(0.12) * rng.chance(0.3 * strength)
        angle += rng.pick([1, 2, 3]) * np.pi / 2 * rng.chance(0.05 * strength)
        stretch = rng.log_uniform(0.75, 1) if rng.chance(0.3 * strength) else 1
        axes = rng.generator.permutation([stretch, 1]) * (rng.sign(), 1)
        self.matrix = self.scale * rotation(angle) * axes
        self.colour_matrix = colour_jitter(rng, strength * rng.uniform(0, 1))

    def draw_frame_numbers(self, rng: Rng, clip: LabelledClip, times: np.ndarray, strength: float) -> np.ndarray:
        """Return the `(T,)` frames of the clip to show at `times`, of which at least one is labelled.

        The clip plays forwards or backwards, turns back at its ends, and may freeze for a while.
        """
        pace = rng.pick([1, 2, 3, 0.5], [0.65, 0.2, 0.08, 0.07]) if rng.chance(strength) else 1
        if pace == 1 and clip.stride > 1 and rng.chance(0.7):
            pace = clip.stride
        if len(times) > 12 and rng.chance(0.1 * strength):
            times = times - (times - rng.integer(len(times))).clip(0, rng.uniform(0.1, 0.5) * len(times))
        steps = (rng.sign() * pace * (times - times[rng.integer(max(len(times) - 2, 1))])).round().astype(int)
        last = max(len(clip.frames) - 1, 1)
        numbers = rng.pick(list(clip.masks)) + steps
        return np.minimum(last - np.abs(numbers % (2 * last) - last), len(clip.frames) - 1)

    def to_source(self, frame: int) -> np.ndarray:
        """Return the `(2, 3)` matrix from a frame's pixels to the clip's."""
        matrix = self.matrix @ np.linalg.inv(self.camera.matrix(frame))
        centre = self.centre + self.matrix @ self.camera.pan[frame] - matrix @ (np.array(self.size[::-1]) - 1) / 2
        return np.column_stack([matrix, centre])

    def render(self, frame: int) -> RenderedFrame:
        number, matrix = self.numbers[frame], self.to_source(frame)

        def warp(image: np.ndarray) -> np.ndarray:
            if self.scale > 1.3:
                image = cv2.GaussianBlur(image, (0, 0), 0.33 * self.scale)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(image, matrix, self.size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)

        image = cv2.transform(to_float(warp(self.clip.frames[number])), self.colour_matrix)
        if number not in self.clip.masks:
            return RenderedFrame(image, np.zeros(self.size, np.float32), np.ones(self.size, bool))
        mask = self.clip.masks[number]
        covered, unknown = (warp(cv2.inRange(mask, value, value)) for value in (COVERED, UNLABELLED))
        return RenderedFrame(image, to_float(covered), unknown > 127)
