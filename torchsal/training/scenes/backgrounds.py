"""The background of a composed scene: an image with depth, on which water may flow and leaves may sway."""

import cv2
import numpy as np

from .arrays import Size, extent, float32
from .assets import AssetLibrary, lower_contrast
from .camera import Camera
from .rng import Rng


def sample_mirrored(image: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Sample an image that is mirrored without end, at positions from its middle."""
    xs, ys = xs + float32(image.shape[1] // 2), ys + float32(image.shape[0] // 2)
    return cv2.remap(image, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)


class Backdrop:
    """Renders the background of each frame of `size`.

    Attributes:
        image: the background at rest.
        disparities: `(H, W)` of each pixel on the screen.
        ripple_mask: where in `image` water flows or leaves sway, in [0, 1], or `None` if nothing does.
    """

    def __init__(self, rng: Rng, library: AssetLibrary, camera: Camera, times: np.ndarray, size: Size) -> None:
        self.camera, self.times, (height, width) = camera, times, size
        self.xs, self.ys = np.meshgrid(*(np.arange(side, dtype=np.float32) - side // 2 for side in (width, height)))
        oversize = 1.0 if camera.is_fixed() else rng.uniform(1.1, 1.6)
        rows, columns = int(oversize * height), int(oversize * width)
        self.image = (library.photograph if rng.chance(0.7) else library.texture)(rng, rows, columns)
        horizon = height * rng.uniform(-0.6, 0.25)
        self.is_water = rng.chance(0.22)
        below = np.arange(rows, dtype=np.float32)[:, None] - rows // 2 - horizon
        below = ((below + rng.uniform(0, 6) * rng.smooth_noise(3, rows, columns)) / 2).clip(0, 1)
        if self.is_water or rng.chance(0.2):  # A floor of its own, often plain, as roads are.
            floor = lower_contrast(library.texture(rng, rows, columns), rng.uniform(0, 0.95))
            self.image += below[..., None] * (floor - self.image)

        relief = rng.log_uniform(0.2, 0.6) * rng.smooth_noise(rng.log_uniform(2, 6), height, width) * rng.chance(0.3)
        self.disparities = float32(((self.ys - horizon) / (0.6 * height)).clip(0, 1.5) + np.abs(relief))
        self.ripple_mask: np.ndarray | None = None
        if self.is_water or rng.chance(0.13):
            leaves = (2 * rng.smooth_noise(rng.log_uniform(2, 7), rows, columns) - rng.uniform(0, 1.5)).clip(0, 1)
            self.ripple_mask = float32(below if self.is_water else leaves)
            stretch = rng.uniform(1.5, 5) if self.is_water else 1
            swell, ripples = (
                rng.log_uniform(0.3, 1) * rng.smooth_noise(rng.log_uniform(low, 3 * low), rows, columns, 3, stretch)
                for low in (7, 25)
            )
            self.waves = swell + ripples
            self.currents = rng.normals(2, 2) * height * rng.log_uniform(0.001, 0.012) * (1, 0.5)
            self.currents += self.is_water * rng.normals(2) * height * rng.log_uniform(0.0003, 0.006)
            self.sway = height * rng.log_uniform(0.001, 0.012)
            self.glitter = rng.log_uniform(0.01, 0.11) if self.is_water else rng.log_uniform(0.001, 0.02)
            self.foam = rng.uniform(0.8, 2.5) if self.is_water and rng.chance(0.4) else 99.0

    def is_textureless(self) -> bool:
        """Whether it has too little texture to show the camera's motion. Scenery on it would look like an object."""
        return bool(np.abs(np.diff(self.image[::4, ::4], axis=1)).mean() < 0.006)

    def sampling_grid(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(H, W)` x and y in `image` of each pixel of a frame."""
        camera = self.camera
        (a, b), (c, d) = float32(np.linalg.inv(camera.matrix(frame)))
        xs, ys, pan = a * self.xs + b * self.ys, c * self.xs + d * self.ys, float32(camera.pan[frame])
        if camera.dolly.any():
            shrink = np.exp(float32(-camera.dolly[frame]) * self.disparities)
            xs, ys = xs * shrink, ys * shrink
        translation = float32(camera.translation[frame])
        return xs + pan[0] + translation[0] * self.disparities, ys + pan[1] + translation[1] * self.disparities

    def render(self, frame: int) -> np.ndarray:
        if self.ripple_mask is None and self.camera.is_fixed():
            return self.image.copy()
        xs, ys = self.sampling_grid(frame)
        if self.ripple_mask is None:
            return sample_mirrored(self.image, xs, ys)
        first, second = float32(self.currents * self.times[frame])
        waves = sample_mirrored(self.waves, xs + first[0], ys + first[1])
        waves += sample_mirrored(self.waves, second[0] - xs, second[1] + ys + 50)
        strength = sample_mirrored(self.ripple_mask, xs, ys)
        across, down, light = (np.multiply(channel, strength) for channel in cv2.split(waves))
        image = sample_mirrored(self.image, xs + float32(self.sway) * across, ys + float32(self.sway / 2) * down)
        return image + cv2.merge([float32(self.glitter) * light + 0.5 * (light - self.foam).clip(0, 1)] * 3)

    def disparity_at(self, position: np.ndarray) -> float:
        size = extent(self.disparities)
        column, row = (position + size // 2).astype(int).clip(0, size - 1)
        return float(self.disparities[row, column])


class RoadBackdrop(Backdrop):
    """A floor between two walls of uneven height, in perspective, from a camera that drives or walks along it."""

    def __init__(self, rng: Rng, library: AssetLibrary, camera: Camera, times: np.ndarray, size: Size) -> None:
        super().__init__(rng, library, camera, times, size)
        self.is_water, self.ripple_mask, height = False, None, size[0]
        across, down = self.xs / height - rng.normal(0.25), self.ys / height - rng.uniform(-0.3, 0.15)
        wall_offset = np.where(across < 0, rng.log_uniform(1.5, 8), rng.log_uniform(1.5, 8))
        to_floor, to_wall = 1 / down.clip(0.02), wall_offset / np.abs(across).clip(0.02)
        self.distance, self.on_floor = float32(np.minimum(to_floor, to_wall)), to_floor < to_wall
        self.offset = float32(np.where(self.on_floor, across * self.distance, 1 - down * self.distance))
        floor, wall = library.texture(rng, height, height), library.photograph(rng, height, 2 * height)
        self.floor_image = lower_contrast(floor, rng.uniform(0, 0.9))
        skyline = height * (rng.uniform(0.6, 1) + 0.15 * rng.smooth_noise(rng.log_uniform(3, 12), height, 2 * height))
        self.wall_image = np.dstack([wall[::-1], np.arange(height)[:, None] < skyline]).astype(np.float32)
        self.speed = rng.pick([1, 1, 1, -1]) * rng.log_uniform(0.02, 0.6)
        self.texture_scale = height / rng.log_uniform(3, 8)

    def render(self, frame: int) -> np.ndarray:
        along = float32(self.texture_scale) * (self.distance + float32(self.speed * self.times[frame]))
        offset = float32(self.texture_scale) * self.offset
        wall = sample_mirrored(self.wall_image, along, np.minimum(offset, len(offset) - 1) - len(offset) // 2)
        image = self.image[: len(wall), : wall.shape[1]]
        image = image + (wall[..., :3] - image) * (wall[..., 3:] * (self.distance < 40)[..., None])
        image = np.where(self.on_floor[..., None], sample_mirrored(self.floor_image, offset, along), image)
        return sample_mirrored(cv2.GaussianBlur(image, (3, 3), 0.7), *self.sampling_grid(frame))
