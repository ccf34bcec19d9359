"""Whole clips to fit on: augmented footage and composed scenes, under any conditions."""

from collections.abc import Callable, Sequence

import numpy as np

from ..labelled import LabelledClip
from .actors import OFF_SCREEN, Actor, camouflage, followed_actor, paused_clock, place_actor, place_scenery
from .arrays import RenderedFrame, Size, encode_mask, float32, to_bytes, unit_vector
from .assets import AssetLibrary, FlatColourLibrary
from .augmentation import AugmentedClip
from .backgrounds import Backdrop, RoadBackdrop
from .camera import Camera, fixed_camera, random_camera
from .compositor import Compositor
from .conditions import compress_h264, random_effects, random_sensor
from .figures import Figure, cutout_figure, random_figure, scenery_figure, swaying_figure
from .rng import Rng

Renderer = Callable[[int], RenderedFrame]
"""Renders a scene's frame of this number."""


def pick_source(rng: Rng, sets: list[list[LabelledClip]], shares: list[float]) -> LabelledClip | None:
    """Return a clip to augment, from each set with the chance of its share, or else `None` for a composed scene."""
    sources: list[Sequence[LabelledClip | None]] = [*sets, [None]]
    return rng.pick(rng.pick(sources, [*shares, 1 - sum(shares)]))


class SceneGenerator:
    """Generates one clip of `size`, with a frame at each of the `times`, which count in frames.

    The first `window` frames, or for 0 all, are the model's window. A stream looks ahead to any others.
    """

    GRAPHICS_SHARE = 0.08  # The share of composed clips that are flat shapes.

    def __init__(self, rng: Rng, library: AssetLibrary, size: Size, times: np.ndarray, window: int = 0) -> None:
        self.rng, self.library, self.size, self.times, self.window = rng, library, size, times, window or len(times)
        self.screen, self.side = np.array(size[::-1]), min(size)
        self.has_tiny_objects = False  # Snow would look like them, so it is then left out.
        self.pause_chance = 0.3 if self.window == len(times) else 0.6  # That of each figure that passes.
        self.last_start = 0  # The frame by which every object has begun to move.

    def moving_actor(self, figure: Figure, size: float, camera: Camera, disparity: float) -> Actor:
        """Send a figure through the frame: fast or slow, with a pause, or on the spot."""
        rng, times, window, side = self.rng, self.times, self.window, self.side
        clock = paused_clock(rng, times, window) if rng.chance(self.pause_chance) else times
        self.last_start = max(self.last_start, int(np.argmax(clock != clock[0])))
        style = rng.pick(["passing", "slow", "on the spot"], [0.8, 0.1, 0.1])
        speed = side * rng.log_uniform(0.003, 0.06) if rng.chance(0.88) else side * rng.log_uniform(0.06, 0.25)
        if style != "passing":
            speed = rng.log_uniform(2, 10) / max(np.ptp(clock[:window]), 0.2 * max(times[window - 1], 1))
        heading = rng.heading(0.7, 0.35)
        visible_frame = rng.integer(window)
        elapsed = clock - clock[visible_frame]
        path = np.outer(elapsed, unit_vector(heading)) * speed
        if style == "on the spot" or rng.chance(0.4):
            bends = rng.sway(clock, 15, 90) * max(speed * rng.uniform(1, 8), 1.5)
            path = path * rng.pick([0, 1]) + bends - bends[visible_frame]
        start = self.screen * rng.offset() * (0.95 if size < 0.5 * side else 0.5)
        start = np.linalg.solve(camera.matrix(visible_frame, disparity), start)
        world = start + camera.pan[visible_frame] + disparity * camera.translation[visible_frame] + path
        is_rigid = rng.chance(0.7 if style == "slow" else 0.2 if style == "passing" else 0)
        actor = place_actor(figure, size, camera, world, clock * (not is_rigid), disparity)
        if rng.chance(0.3):
            actor.scales = actor.scales * np.exp((rng.normal(0.015) * elapsed).clip(-0.8, 0.6))
        if rng.chance(0.15):
            actor.trail = -np.gradient(path, axis=0)
        return actor

    def passers_by(self, count: int, camera: Camera, disparity: float) -> list[Actor]:
        rng = self.rng
        actors: list[Actor] = []
        sizes = rng.pick([(0.018, 0.06), (0.06, 0.45), (0.45, 1.3)], [0.25, 0.6, 0.17 * (count == 1)])
        typical_size = rng.log_uniform(*sizes) * self.side
        self.has_tiny_objects = count > 0 and typical_size < max(0.05 * self.side, 8)
        smallest = 0.2 if typical_size > 0.12 * self.side and rng.chance(0.45) else 0.65  # Some may be far away.
        for number in range(count):
            size = max(typical_size * rng.log_uniform(smallest if number else 0.65, 1.3), 5)
            figure = actors[-1].figure if actors and rng.chance(0.15) else random_figure(rng, self.library, size)
            actor = self.moving_actor(figure, size, camera, disparity)
            if size > 0.1 * self.side and self.window > 6 and rng.chance(0.08):  # It shows for a moment.
                start = rng.integer(self.window - 2)
                actor.positions[:start] = actor.positions[start + 2 + rng.integer(4) :] = OFF_SCREEN
            actors.append(actor)
        return actors

    def subject(self, camera: Camera, motion: str, disparity: float = 0.0) -> Actor:
        """Return one large object: "followed" by the camera, "swaying" at one end, or "creeping" as a whole."""
        rng, times = self.rng, self.times
        size = self.side * rng.log_uniform(0.3 if motion == "swaying" else 0.13, 0.6 if motion == "creeping" else 1.15)
        if motion == "swaying" and self.library.cutouts and rng.chance(0.6):
            return self.bust(camera)
        figure = random_figure(rng, self.library, size)
        if motion == "followed":
            return followed_actor(rng, figure, size, camera, times, self.screen)
        positions = np.tile(self.screen * rng.normals(2).clip(-2, 2) * 0.14 + np.median(camera.pan, 0), (len(times), 1))
        if motion == "swaying":
            return place_actor(swaying_figure(rng, figure, False), size, camera, positions + (0, 0.25 * size), times)
        heading, speed = rng.angle(), rng.log_uniform(0.8, 36) / min(self.window, 24)
        positions += np.outer(times - self.window / 2, unit_vector(heading)) * speed
        world = positions + disparity * np.median(camera.translation, 0)
        actor = place_actor(figure, size, camera, world, 0 * times, disparity)
        actor.trail = -np.gradient(positions, axis=0) if rng.chance(0.35) else None
        return actor

    def bust(self, camera: Camera) -> Actor:
        """Return the top of a large cutout, which the frame's lower edge cuts off. Little more than its head moves."""
        rng, size = self.rng, self.side * self.rng.uniform(0.8, 1.7)
        figure = cutout_figure(rng, self.library, size)
        top = figure(0)[0].pivot[1] - self.size[0] * rng.uniform(0.25, 0.48)
        positions = np.tile((self.size[1] * rng.normal(0.12), top) + np.median(camera.pan, 0), (len(self.times), 1))
        return place_actor(swaying_figure(rng, figure, True), size, camera, positions, self.times)

    def make_compositor(self, actors: list[Actor], background: np.ndarray, is_water: bool) -> Compositor:
        for actor in actors:
            if self.rng.chance(0.3):
                camouflage(self.rng, actor, background)
        return Compositor(self.rng, actors, is_water)

    def scenery(self, background: Backdrop, disparity: float | None) -> Actor:
        """Return a post or a bush at `disparity`, or for `None` a figure that stands on the ground and never moves."""
        rng, camera = self.rng, background.camera
        visible_frame = rng.integer(self.window)
        position, size = self.screen * rng.offset(), self.side * rng.log_uniform(0.08, 0.6)
        if disparity is None:
            figure = random_figure(rng, self.library, size)
            disparity = background.disparity_at(position + (0, size / 3))
        else:
            figure, size = scenery_figure(rng, self.library, background.image, self.side), self.side
        position = position + camera.pan[visible_frame] + disparity * camera.translation[visible_frame]
        return place_scenery(figure, size, camera, position, disparity)

    def populate(self, background: Backdrop, camera_kind: str, is_empty: bool) -> list[Actor]:
        """Return a composed scene's actors from back to front: scenery, a subject, passers-by and occluders."""
        rng, camera = self.rng, background.camera
        is_fixed, is_travelling, is_driving = (camera_kind == kind for kind in ("fixed", "travelling", "driving"))
        has_scenery = not is_driving and (is_fixed or not background.is_textureless())
        standing = rng.pick([0, 0, 1, 2, 3]) if has_scenery else 0
        actors = [self.scenery(background, rng.pick([None, None, rng.uniform(0.2, 1)])) for _ in range(standing)]
        motion = "followed"
        if self.window > 6 and not is_driving:
            if not is_travelling:
                motion = rng.pick(["followed", "swaying", "creeping"], [0.7, 0.18, 0.12])
            if rng.chance(0.35 if background.is_water else 0.1 * is_travelling):
                motion = "creeping"
        has_subject = not is_empty and (motion != "followed" or (not is_fixed and rng.chance(0.6)))
        if has_subject:
            actors.append(self.subject(camera, motion, background.disparity_at(np.array([0, 0.15 * self.side]))))
        count = 0 if is_empty else rng.pick([0, 0, 0, 1, 1, 2] if has_subject else [1, 1, 2, 2, 3, 3, 6])
        actors += self.passers_by(count, camera, rng.uniform(0.2, 0.8))
        if has_scenery and rng.chance(0.65 if is_travelling else 0.12):
            actors += [self.scenery(background, rng.log_uniform(0.7, 3)) for _ in range(rng.pick([1, 2]))]
        return actors

    def composed_scene(self) -> tuple[Renderer, bool]:
        """Return a scene of figures on a background, and whether its camera is fixed. An empty one may dissolve."""
        rng, times = self.rng, self.times
        kind = rng.pick_key({"fixed": 0.45, "turning": 0.27, "travelling": 0.22, "driving": 0.06})
        is_empty = rng.chance(0.25 if kind == "travelling" else 0.13)
        camera = fixed_camera(len(times))
        if kind != "fixed":
            camera = random_camera(rng, times, self.side, kind == "travelling", 0.05 if kind == "driving" else 1)
        background = (RoadBackdrop if kind == "driving" else Backdrop)(rng, self.library, camera, times, self.size)
        actors = self.populate(background, kind, is_empty)
        compositor = self.make_compositor(actors, background.image, background.is_water)
        dissolves = is_empty and rng.chance(0.3)
        next_background = Backdrop(rng, self.library, camera, times, self.size) if dissolves else None
        dissolve = float32((times - rng.integer(self.window)) / rng.log_uniform(4, 30) + 0.5).clip(0, 1)

        def render(frame: int) -> RenderedFrame:
            image, coverage, _ = compositor.draw(frame, background.render(frame))
            if next_background is not None:
                image += dissolve[frame] * (next_background.render(frame) - image)
            return RenderedFrame(image, coverage)

        return render, kind == "fixed"

    def flat_graphics(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and masks of shapes that move over one flat colour, with little or no noise."""
        rng, plain, camera = self.rng, FlatColourLibrary(), fixed_camera(len(self.times))
        background, actors = plain.texture(rng, *self.size), []
        for number in range(rng.pick([1, 1, 1, 2, 3])):
            size, library = max(self.side * rng.log_uniform(0.08, 0.55), 6), rng.pick([plain, plain, self.library])
            figure = random_figure(rng, library, size)
            actor = self.moving_actor(figure, size, camera, 0)
            if rng.chance(0.15 + 0.2 * number):
                actor = place_scenery(figure, size, camera, actor.positions[0], 0)
            actor.positions, actor.trail = actor.positions.round() if rng.chance(0.5) else actor.positions, None
            actors.append(actor)
        compositor, noise = Compositor(rng, actors, False), rng.log_uniform(0.002, 0.03) * rng.chance(0.3)
        compositor.shadow_strength = compositor.shutter = 0.0
        images = np.stack([background] * len(self.times))
        coverage = np.stack([compositor.draw(frame, image).coverage for frame, image in enumerate(images)])
        coverage *= np.abs(images - background).max(3) > 0.02  # What has the background's colour cannot be found.
        frames = to_bytes(images + noise * rng.normals(*images.shape))
        return compress_h264(rng, frames) if rng.chance(0.3) else frames, encode_mask(coverage, None)

    def augmented_scene(self, clip: LabelledClip) -> Renderer:
        """Return an augmentation of `clip`, at times with more objects in it."""
        rng, camera = self.rng, fixed_camera(len(self.times))
        augmented, actors = AugmentedClip(rng, clip, self.times, self.size, 1.0), []
        if rng.chance(0.3):
            actors += self.passers_by(rng.pick([1, 2]), camera, 0)
            for actor in actors:  # The footage's own camera is not known, so one that rests on the screen may not rest.
                actor.positions += np.outer(self.times - np.median(self.times), rng.normals(2) * 0.004 * self.side)
        elif rng.chance(0.15):
            actors.append(self.subject(camera, rng.pick(["followed", "creeping"]) if self.window > 6 else "followed"))
        compositor = self.make_compositor(actors, augmented.render(0).image, rng.chance(0.15))

        def render(frame: int) -> RenderedFrame:
            image, coverage, unknown = augmented.render(frame)
            return compositor.draw(frame, image, coverage)._replace(unknown=unknown)

        return render

    def generate(self, clip: LabelledClip | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(T, H, W, 3)` frames and `(T, H, W)` masks of `clip`, augmented, or else of a composed scene."""
        if clip is None and self.rng.chance(self.GRAPHICS_SHARE):
            return self.flat_graphics()
        render, is_fixed = self.composed_scene() if clip is None else (self.augmented_scene(clip), False)
        return self.record(render, is_fixed, 0.7 if clip is None else 0.25)

    def record(self, render: Renderer, is_fixed: bool, compression: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and masks of a scene under random conditions. `compression` is the chance of H.264."""
        effects = random_effects(self.rng, self.times, self.size, 1.2 if is_fixed else 0.35, not self.has_tiny_objects)
        sensor, masks = random_sensor(self.rng, self.size), []
        frames: list[np.ndarray] = []
        for frame, time in enumerate(self.times):
            image, coverage, unknown = render(frame)
            for effect in effects:
                image = effect(image, frame)
            frames.append(frames[-1] if frame and time == self.times[frame - 1] else sensor(image))
            masks.append(encode_mask(coverage, unknown))
        is_compressed = self.rng.chance(compression)
        return compress_h264(self.rng, np.stack(frames)) if is_compressed else np.stack(frames), np.stack(masks)
