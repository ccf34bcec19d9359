"""The background of a composed scene: a picture with depth, on which water may flow and leaves may sway."""

import cv2
import numpy as np

from .assets import Library
from .camera import Camera
from .rng import Rng, single


def read(picture: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Sample a picture that is mirrored without end, at places from its middle."""
    xs, ys = xs + single(picture.shape[1] // 2), ys + single(picture.shape[0] // 2)
    return cv2.remap(picture, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)


class Backdrop:
    """Draws the background of each frame of `size`, a height and a width."""

    def __init__(self, rng: Rng, library: Library, camera: Camera, times: np.ndarray, size: tuple[int, int]) -> None:
        self.camera, self.times, (height, width) = camera, times, size
        self.xs, self.ys = np.meshgrid(*(np.arange(side, dtype=np.float32) - side // 2 for side in (width, height)))
        room = 1.0 if camera.is_fixed() else rng.uniform(1.1, 1.6)
        rows, columns = int(room * height), int(room * width)
        self.picture = (library.photograph if rng.chance(0.7) else library.texture)(rng, rows, columns)
        self.horizon = height * rng.uniform(-0.6, 0.25)
        self.is_water = rng.chance(0.22)
        below = np.arange(rows, dtype=np.float32)[:, None] - rows // 2 - self.horizon
        below = ((below + rng.uniform(0, 6) * rng.field(3, rows, columns)[..., :]) / 2).clip(0, 1)
        if self.is_water or rng.chance(0.2):  # A floor of its own, often plain, as roads are.
            floor = library.texture(rng, rows, columns)
            floor += rng.uniform(0, 0.95) * (floor.mean((0, 1)) - floor)
            self.picture += below[..., None] * (floor - self.picture)

        self.depth = rng.log_uniform(0.2, 0.6) * rng.field(rng.log_uniform(2, 6), height, width) * rng.chance(0.1)
        self.depth = single(self.floor(self.ys) + np.abs(self.depth))
        self.restless: np.ndarray | None = None
        if self.is_water or rng.chance(0.13):
            leaves = (2 * rng.field(rng.log_uniform(2, 7), rows, columns) - rng.uniform(0, 1.5)).clip(0, 1)
            self.restless = single(below if self.is_water else leaves)
            stretch = rng.uniform(1.5, 5) if self.is_water else 1
            swell, ripples = (
                rng.log_uniform(0.3, 1) * rng.field(rng.log_uniform(low, 3 * low), rows, columns, 3, stretch)
                for low in (7, 25)
            )
            self.waves = swell + ripples
            self.currents = rng.normals(2, 2) * height * rng.log_uniform(0.001, 0.012) * (1, 0.5)
            self.currents += self.is_water * rng.normals(2) * height * rng.log_uniform(0.0003, 0.006)
            self.sway = height * rng.log_uniform(0.001, 0.012)
            self.glitter = rng.log_uniform(0.01, 0.11) if self.is_water else rng.log_uniform(0.001, 0.02)
            self.foam = rng.uniform(0.8, 2.5) if self.is_water and rng.chance(0.4) else 99.0

    def is_bare(self) -> bool:
        """Whether it has too little texture to show the camera's motion. Scenery on it would look like an object."""
        return bool(np.abs(np.diff(self.picture[::4, ::4], axis=1)).mean() < 0.006)

    def floor(self, ys: np.ndarray) -> np.ndarray:
        """Return the nearness of the floor at these heights on the screen."""
        return ((ys - self.horizon) / (0.6 * len(self.ys))).clip(0, 1.5)

    def places(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        camera = self.camera
        (a, b), (c, d) = single(np.linalg.inv(camera.turn(frame)))
        xs, ys, pan = a * self.xs + b * self.ys, c * self.xs + d * self.ys, single(camera.pan[frame])
        if camera.advance.any():
            shrink = np.exp(single(-camera.advance[frame]) * self.depth)
            xs, ys = xs * shrink, ys * shrink
        travel = single(camera.travel[frame])
        return xs + pan[0] + travel[0] * self.depth, ys + pan[1] + travel[1] * self.depth

    def draw(self, frame: int) -> np.ndarray:
        if self.restless is None and self.camera.is_fixed():
            return self.picture.copy()
        xs, ys = self.places(frame)
        if self.restless is None:
            return read(self.picture, xs, ys)
        first, second = single(self.currents * self.times[frame])
        waves = read(self.waves, xs + first[0], ys + first[1]) + read(self.waves, second[0] - xs, second[1] + ys + 50)
        across, down, light = (np.multiply(one, read(self.restless, xs, ys)) for one in cv2.split(waves))
        picture = read(self.picture, xs + single(self.sway) * across, ys + single(self.sway / 2) * down)
        return picture + cv2.merge([single(self.glitter) * light + 0.5 * (light - self.foam).clip(0, 1)] * 3)

    def nearness(self, place: np.ndarray) -> float:
        """Return the nearness of the ground at a place on the screen."""
        column, row = (place + np.array(self.depth.shape[::-1]) // 2).astype(int)
        return float(self.depth[min(max(row, 0), len(self.depth) - 1), min(max(column, 0), self.depth.shape[1] - 1)])


class Road(Backdrop):
    """A floor between two walls of uneven height, in perspective, from a camera that drives or walks along it."""

    def __init__(self, rng: Rng, library: Library, camera: Camera, times: np.ndarray, size: tuple[int, int]) -> None:
        super().__init__(rng, library, camera, times, size)
        self.is_water, self.restless, height = False, None, size[0]
        across, down = self.xs / height - rng.normal(0.25), self.ys / height - rng.uniform(-0.3, 0.15)
        aside = np.where(across < 0, rng.log_uniform(1.5, 8), rng.log_uniform(1.5, 8))
        to_floor, to_wall = 1 / down.clip(0.02), aside / np.abs(across).clip(0.02)
        self.distance, self.on_floor = single(np.minimum(to_floor, to_wall)), to_floor < to_wall
        self.offset = single(np.where(self.on_floor, across * self.distance, 1 - down * self.distance))
        floor, wall = library.texture(rng, height, height), library.photograph(rng, height, 2 * height)
        self.floor_picture = floor + rng.uniform(0, 0.9) * (floor.mean((0, 1)) - floor)
        skyline = height * (rng.uniform(0.6, 1) + 0.15 * rng.field(rng.log_uniform(3, 12), height, 2 * height))
        self.wall_picture = np.dstack([wall[::-1], np.arange(height)[:, None] < skyline]).astype(np.float32)
        self.speed, self.grain = rng.pick([1, 1, 1, -1]) * rng.log_uniform(0.02, 0.6), height / rng.log_uniform(3, 8)

    def draw(self, frame: int) -> np.ndarray:
        along = single(self.grain) * (self.distance + single(self.speed * self.times[frame]))
        offset = single(self.grain) * self.offset
        wall = read(self.wall_picture, along, np.minimum(offset, len(offset) - 1) - len(offset) // 2)
        picture = self.picture[: len(wall), : wall.shape[1]]
        picture = picture + (wall[..., :3] - picture) * (wall[..., 3:] * (self.distance < 40)[..., None])
        picture = np.where(self.on_floor[..., None], read(self.floor_picture, offset, along), picture)
        return read(cv2.GaussianBlur(picture, (3, 3), 0.7), *self.places(frame))
