"""Scenes of things that are a few pixels across, such as far birds, drones and aircraft."""

import cv2
import numpy as np

from ..labelled import UNLABELLED
from .actors import Actor, place_actor
from .arrays import Size, extent, float32, unit_vector
from .assets import AssetLibrary
from .backgrounds import Backdrop, sample_mirrored
from .camera import Camera, fixed_camera, random_camera
from .compositor import Compositor
from .figures import FigureLayer, premultiply, random_figure
from .generator import Renderer, SceneGenerator
from .rng import Rng

MASK_RADIUS = 2.0  # The radius in pixels of the smallest speck's mask.


class SkyBackdrop(Backdrop):
    """A sky down to a ragged horizon, which may lie below the frame. Clouds may drift in it, and change their shape."""

    def __init__(self, rng: Rng, library: AssetLibrary, camera: Camera, times: np.ndarray, size: Size) -> None:
        super().__init__(rng, library, camera, times, size)
        height, width = self.image.shape[:2]
        down = np.linspace(0, 1, height, dtype=np.float32)[:, None]
        tint = rng.pick([np.zeros(3), rng.uniform(0.3, 1.2) * np.array([-0.2, 0, 0.22]), 0.1 * rng.normals(3)])
        colours = rng.uniform(0.2, 0.75) + tint + rng.normal(0.2) * (down - 0.5)[..., None]
        raggedness = rng.log_uniform(0.005, 0.06) * rng.smooth_noise(rng.uniform(4, 40), height, width)
        cover = ((rng.uniform(0.5, 1.3) + raggedness - down) * height / 2).clip(0, 1)
        self.sky = float32(np.dstack([np.broadcast_to(colours, self.image.shape), cover]))

        def cloud_layer() -> np.ndarray:
            octaves = [
                rng.smooth_noise(cells, height, width, 1, rng.uniform(1, 4)) / cells**0.8 for cells in (3, 9, 27)
            ]
            return float32(np.sum(octaves, 0))

        self.clouds = cloud_layer(), cloud_layer()
        self.contrast, self.thinnest = rng.pick([0.01, rng.log_uniform(0.03, 0.7)], [1, 2]), rng.pick([0, -9])
        wind = rng.normals(2) * (1, 0.4) * rng.log_uniform(0.02, 0.5) * rng.chance(0.7)
        self.winds = float32(wind * (1 + 0.3 * rng.normals(2, 2)))

    def render(self, frame: int) -> np.ndarray:
        ground, (xs, ys) = super().render(frame), self.sampling_grid(frame)
        shifts = float32(self.winds * self.times[frame])
        layers = [sample_mirrored(layer, xs + x, ys + y) for layer, (x, y) in zip(self.clouds, shifts, strict=True)]
        clouds = float32(self.contrast) * np.maximum(layers[0] + layers[1], self.thinnest)
        sky = sample_mirrored(self.sky, xs, ys)
        return ground + sky[..., 3:] * ((sky[..., :3] + clouds[..., None]).clip(0, 1) - ground)


def hide_invisible(frames: np.ndarray, masks: np.ndarray) -> None:
    """Mark as unlabelled, in place, the specks that noise, texture or an encoder has swallowed."""
    for frame, mask in zip(frames, masks, strict=True):
        contrast = float32(cv2.cvtColor(cv2.absdiff(frame, cv2.medianBlur(frame, 5)), cv2.COLOR_RGB2GRAY))
        count, specks, sizes, _ = cv2.connectedComponentsWithStats((mask > 20).view(np.uint8))
        stands_out = contrast > 2.5 + 4 * cv2.blur(contrast, (25, 25))
        is_visible = (np.bincount(specks[stands_out], minlength=count) > 0) | (sizes[:, cv2.CC_STAT_AREA] > 60)
        mask[~is_visible[specks]] = UNLABELLED


class SpeckSceneGenerator(SceneGenerator):
    """Composes scenes of a few specks on smooth paths, or of none, mostly before a sky."""

    def speck(self, camera: Camera, brightness: float, least_contrast: float) -> Actor:
        """Return a dot that is darker or lighter than a background of this `brightness`, or a very small figure."""
        rng, times = self.rng, self.times
        velocity = unit_vector(rng.heading(0.5, 0.4)) * max(rng.log_uniform(0.25, 14), 5 / max(np.ptp(times), 1))
        path = np.outer(times, velocity) + rng.sway(times, 12, 90) * np.hypot(*velocity) * rng.log_uniform(0.3, 12)
        visible_frame = rng.integer(self.window)
        start = self.screen * rng.offset() * (0.9, 0.7) - (0, 0.12 * self.side) + camera.pan[visible_frame]
        world = start + path - path[visible_frame]
        if rng.chance(0.3):
            size = rng.log_uniform(4, 16)
            return place_actor(random_figure(rng, self.library, size), size, camera, world, times)

        spread, offsets = rng.log_uniform(0.55, 1.5), np.arange(-7, 8)
        shade = float(rng.chance(np.clip(1.4 - 1.8 * brightness, 0, 1)))
        opacity = min(rng.log_uniform(least_contrast, 0.5) / max(abs(shade - brightness), 0.2), 1)
        alpha = np.exp(-(offsets[:, None] ** 2 + (offsets / rng.uniform(1, 1.7)) ** 2) / (2 * spread**2))
        sprite = premultiply(np.full((*alpha.shape, 3), shade), opacity * alpha)
        flapping, beat = rng.uniform(0, 0.35) * rng.chance(0.6), rng.uniform(0.3, 3)

        def figure(time: float) -> list[FigureLayer]:
            return [FigureLayer(sprite, extent(sprite) // 2, np.zeros(2), 0, 1 + flapping * np.sin(beat * time))]

        actor = place_actor(figure, 8, camera, world, times)
        actor.emphasis = 0.5 / opacity * np.exp(max((MASK_RADIUS / spread) ** 2, 2) / 2)
        return actor

    def composed_scene(self) -> tuple[Renderer, bool]:
        rng, times, self.has_tiny_objects = self.rng, self.times, True
        camera = fixed_camera(len(times)) if rng.chance(0.65) else random_camera(rng, times, self.side, False, 0.3)
        has_sky = rng.chance(0.75)
        background = (SkyBackdrop if has_sky else Backdrop)(rng, self.library, camera, times, self.size)
        brightness, count = background.render(0)[: self.side // 2].mean(), rng.pick([0, 1, 1, 1, 2, 3, 5])
        actors = [self.speck(camera, brightness, 0.035 if has_sky else 0.15) for _ in range(count)]
        compositor = Compositor(rng, actors, False)
        compositor.shadow_strength = compositor.shutter = 0.0
        return lambda frame: compositor.draw(frame, background.render(frame)), camera.is_fixed()

    def generate_specks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and the masks of a scene, as `generate` does."""
        frames, masks = self.record(*self.composed_scene(), 0.5)
        hide_invisible(frames, masks)
        return frames, masks
