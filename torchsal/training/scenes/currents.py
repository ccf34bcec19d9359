"""Scenes in which the ground itself moves and carries things along: a river with boats, or a conveyor belt."""

import numpy as np

from .actors import Actor, place_actor
from .arrays import Size, float32, unit_vector
from .assets import AssetLibrary, lower_contrast
from .backgrounds import Backdrop, sample_mirrored
from .camera import Camera, fixed_camera, random_camera
from .figures import plain_figure, random_figure
from .generator import Renderer, SceneGenerator
from .rng import Rng


class FlowingBackdrop(Backdrop):
    """A background across which a straight band flows.

    Attributes:
        along: the unit vector of the flow, and `across` the one at right angles to it.
        edges: the band's least and greatest position across, in pixels from the middle.
        speed: that of the flow, in pixels a frame.
    """

    def __init__(self, rng: Rng, library: AssetLibrary, camera: Camera, times: np.ndarray, size: Size) -> None:
        super().__init__(rng, library, camera, times, size)
        (height, width), self.ripple_mask, self.is_water = size, None, rng.chance(0.55)
        angle = rng.normal(0.04) if self.is_water or rng.chance(0.6) else rng.pick([np.pi / 2, rng.angle()])
        self.along, self.across = rng.sign() * unit_vector(angle), unit_vector(angle + np.pi / 2)
        self.speed = height * rng.log_uniform(0.002, 0.035)
        self.surface = lower_contrast(library.texture(rng, height, 2 * width), rng.uniform(0.45, 0.95))
        if self.is_water:
            self.edges = height * np.array([rng.uniform(-0.7, 0.1), rng.pick([9, 9, rng.uniform(0.35, 0.5)])])
        else:
            self.edges = height * (rng.normal(0.12) + rng.uniform(0.12, 0.45) * np.array([-1, 1]))
        # Grain that wears a belt, or ripples on water. Those are two layers that slip, so that their sum changes.
        stretch, contrast = rng.uniform(2, 7) if self.is_water else rng.log_uniform(0.4, 2), rng.log_uniform(0.01, 0.1)
        cells = height / rng.log_uniform(1.8, 9)
        self.grains = [contrast * rng.smooth_noise(cells / coarser, height, width, 1, stretch) for coarser in (1, 1.7)]
        self.slip = self.is_water * np.array([self.speed * rng.normal(0.25), rng.normal(0.4)])

    def render(self, frame: int) -> np.ndarray:
        (xs, ys), time = self.sampling_grid(frame), self.times[frame]
        along, across = (float32(x * xs + y * ys) for x, y in (self.along, self.across))
        along -= float32(self.speed * time)
        slipped = along + float32(self.slip[0] * time), across + float32(self.slip[1] * time)
        grain = sample_mirrored(self.grains[0], along, across) + sample_mirrored(self.grains[1], *slipped)
        band = sample_mirrored(self.surface, along, across) + grain[..., None]
        inside = float32(np.minimum(across - self.edges[0], self.edges[1] - across)).clip(0, 1)
        image = sample_mirrored(self.image, xs, ys)
        return image + inside[..., None] * (band - image)


class CurrentSceneGenerator(SceneGenerator):
    """Composes scenes on a `FlowingBackdrop`. Some have nothing on it."""

    def carried_actors(self, flow: FlowingBackdrop) -> list[Actor]:
        """Return a boat or two, which keep about the water's pace or their own, or a row of things on a belt."""
        rng, times = self.rng, self.times - np.median(self.times)
        low, high = flow.edges.clip(-0.4 * self.side, 0.4 * self.side)
        size = self.side * rng.log_uniform(0.08, 0.75) if flow.is_water else (high - low) * rng.log_uniform(0.12, 0.7)
        size, actors = max(size, 6), list[Actor]()
        count = rng.pick([1, 1, 2]) if flow.is_water else rng.pick([1, 2, 4, 8])
        gap, are_alike = size * rng.log_uniform(1.3, 5), rng.chance(0.5)
        for number in range(count):
            make_figure = random_figure if flow.is_water or rng.chance(0.5) else plain_figure
            figure = actors[0].figure if actors and are_alike else make_figure(rng, self.library, size)
            pace = rng.pick([rng.uniform(0.7, 1.3), rng.sign() * rng.log_uniform(0.2, 2)]) if flow.is_water else 1
            along = gap * (number - (count - 1) / 2) + rng.normal(0.2 * gap) + pace * flow.speed * times
            across = rng.uniform(low + 0.2 * size, max(high - 0.3 * size, low + 0.2 * size))
            world = np.outer(along, flow.along) + across * flow.across + np.median(flow.camera.pan, 0)
            actors.append(place_actor(figure, size, flow.camera, world, times * (flow.is_water and rng.chance(0.3))))
        return actors

    def composed_scene(self) -> tuple[Renderer, bool]:
        rng, times = self.rng, self.times
        camera = fixed_camera(len(times)) if rng.chance(0.7) else random_camera(rng, times, self.side, False, 0.15)
        flow = FlowingBackdrop(rng, self.library, camera, times, self.size)
        compositor = self.make_compositor(
            [] if rng.chance(0.15) else self.carried_actors(flow), flow.image, flow.is_water
        )
        return lambda frame: compositor.draw(frame, flow.render(frame)), camera.is_fixed()
