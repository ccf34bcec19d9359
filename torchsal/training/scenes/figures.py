"""What an actor looks like: a cutout of a real object, or a drawn figure with limbs."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from .arrays import extent, float32, to_float, unit_vector
from .assets import AssetLibrary, colour_jitter
from .rng import Rng


class FigureLayer(NamedTuple):
    """A `(h, w, 4)` `sprite`, premultiplied by its alpha, whose `pivot` lies at `position`.

    It is turned by `angle` in radians, and scaled by `zoom`.
    """

    sprite: np.ndarray
    pivot: np.ndarray
    position: np.ndarray
    angle: float
    zoom: float = 1.0


Figure = Callable[[float], list[FigureLayer]]
"""From an actor's own time to its parts, back to front, in pixels from its centre."""


def premultiply(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.dstack([colours * alpha[..., None], alpha]).astype(np.float32)


def rigid_figure(colours: np.ndarray, alpha: np.ndarray, angle: float) -> Figure:
    """Return a figure that never changes, from its `(h, w, 3)` colours and `(h, w)` alpha."""
    sprite = np.pad(premultiply(colours, alpha.clip(0, 1)), [(1, 1), (1, 1), (0, 0)])
    layers = [FigureLayer(sprite, extent(alpha) / 2, np.zeros(2), angle)]
    return lambda _: layers


def cutout_figure(rng: Rng, library: AssetLibrary, size: float, is_upright: bool | None = None) -> Figure:
    """Return a real object, whose box has about the area `size` squared, with its own movement played to and fro.

    `is_upright` asks for one that is as slender as a person, or for one that is not.
    """
    cutout, colour_matrix = library.cutout(rng, is_upright), np.zeros((4, 4), np.float32)
    colour_matrix[:3], colour_matrix[3, 3] = colour_jitter(rng, rng.uniform(0, 1.2)), 1
    stretch = rng.log_uniform(0.8, 1.25)
    scale = size / np.sqrt(cutout.poses[0][..., 3].size) * np.array([stretch, 1 / stretch])
    facing, pace, start, last = rng.sign(), rng.pick([1, 1, 1, 2, 3]), rng.integer(30), len(cutout.poses) - 1
    angle = rng.uniform(-3, 3) if rng.chance(0.15) and is_upright is None else rng.normal(0.05)

    @cache
    def pose(index: int) -> FigureLayer:
        shape = np.maximum(np.round(extent(cutout.poses[index]) * scale), 2).astype(int)
        method = cv2.INTER_AREA if scale.min() < 1 else cv2.INTER_LINEAR
        sprite = to_float(cv2.resize(cutout.poses[index], shape.tolist(), interpolation=method)[:, ::facing])
        sprite = np.pad(cv2.transform(sprite, colour_matrix), [(1, 1), (1, 1), (0, 0)])
        centre = cutout.centres[index] * scale
        pivot = np.array([centre[0] if facing > 0 else shape[0] - centre[0], centre[1]])
        return FigureLayer(sprite.clip(0, sprite[..., 3:]), pivot, np.zeros(2), angle)

    return lambda time: [pose(abs((round(pace * time) + start) % (2 * last) - last))]


def _blob_sprite(rng: Rng, texture: np.ndarray, length: float, width: float) -> np.ndarray:
    """Return a rounded or a square shape with these half axes, cut from `texture`."""
    columns, rows = 2 * int(1.2 * length) + 5, 2 * int(1.2 * width) + 5
    xs, ys = np.meshgrid((np.arange(columns) - columns // 2) / length, (np.arange(rows) - rows // 2) / width)
    power, angles = rng.pick([2, 2, 3, 8, 40]), np.arctan2(ys, xs)
    outline = 1 + rng.uniform(0, 0.15) * rng.chance(0.6) * np.cos((2 + rng.integer(4)) * angles + rng.angle())
    inside = (outline - (np.abs(xs) ** power + np.abs(ys) ** power) ** (1 / power)) * min(length, width)
    colours = cv2.resize(texture, (columns, rows), interpolation=cv2.INTER_AREA)
    return premultiply(colours, (inside + 0.5).clip(0, 1))


def drawn_figure(rng: Rng, library: AssetLibrary, size: float) -> Figure:
    """Return a body with up to five limbs of two joints each, which swing."""
    side = int(np.clip(size * rng.log_uniform(0.4, 1.5), 8, 128))
    textures = [library.texture(rng, side, side) for _ in range(rng.pick([1, 2, 3]))]
    limbs = rng.pick([0, 0, 2, 3, 4, 5])
    slender = rng.log_uniform(1, 1.6) if limbs else rng.pick([1, rng.log_uniform(1, 1.8)])
    length, width = np.maximum(size * (0.33 if limbs else 0.5) * np.array([slender, 1 / slender]), 1)
    body = _blob_sprite(rng, textures[0], length, width)
    upright = rng.pick([0, np.pi / 2]) + rng.normal(0.2) * rng.chance(0.6)
    period, spin = rng.log_uniform(1.5, 9), rng.normal(0.03) * rng.chance(0.15)
    joints = []
    for _ in range(limbs):
        reach, thickness = max(size * rng.uniform(0.08, 0.25), 1), max(size * rng.log_uniform(0.015, 0.13), 0.7)
        sprites = [_blob_sprite(rng, rng.pick(textures), reach, thickness * taper) for taper in (1, 0.8)]
        rest = np.pi / 2 + rng.normal(0.3) if rng.chance(0.6) else rng.angle()
        joints.append((sprites, reach, length * rng.uniform(-0.9, 0.9), rest, rng.uniform(0, 0.7), rng.angle()))

    def parts(time: float) -> list[FigureLayer]:
        turn = upright + spin * time
        layers = [FigureLayer(body, extent(body) // 2, np.zeros(2), turn)]
        for sprites, reach, along, rest, swing, phase in joints:
            position, angle = along * unit_vector(turn), rest + spin * time
            for number, sprite in enumerate(sprites):
                angle += swing * np.sin(time / period + phase + number)
                layers.append(FigureLayer(sprite, extent(sprite) // 2 - (0.8 * reach, 0), position, angle))
                position = position + 1.6 * reach * unit_vector(angle)
        return layers

    return parts


def plain_figure(rng: Rng, library: AssetLibrary, size: float) -> Figure:
    """Return a rigid ball or block in one tint, such as a puck, a cell or a parcel."""
    columns, rows = np.maximum(size * np.array([1, rng.pick([1, rng.uniform(0.5, 1)])]), 3).astype(int).tolist()
    xs, ys = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    alpha = (1 - np.linalg.norm([xs, ys], rng.pick([2, 2, 8]), axis=0)) * rows / 2 + 1
    texture = library.texture(rng, rows, columns)
    texture = texture + rng.uniform(0.4, 1) * (rng.generator.random(3, np.float32) - texture)
    return rigid_figure(texture, alpha, rng.normal(0.2))


def random_figure(rng: Rng, library: AssetLibrary, size: float) -> Figure:
    return (cutout_figure if library.cutouts and rng.chance(0.6) else drawn_figure)(rng, library, size)


def scenery_figure(rng: Rng, library: AssetLibrary, ground: np.ndarray, side: int) -> Figure:
    """Return a post, a fence, a bush or a rock, at times much like the `ground`, for a frame of this short `side`."""
    if rng.chance(0.45):
        rows, columns = int(side * rng.uniform(0.8, 2.6)), max(int(side * rng.log_uniform(0.015, 0.3)), 2)
        alpha: np.ndarray = np.ones((rows, columns))
    elif rng.chance(0.25):
        rows, columns, gap = int(side * rng.uniform(0.3, 1.2)), 2 * side, side * rng.log_uniform(0.06, 0.4)
        bars = [np.arange(count) % gap < gap * rng.uniform(0.08, 0.25) for count in (rows, columns)]
        alpha = float32(bars[0][:, None] | bars[1])
    else:
        rows, columns = (int(side * rng.uniform(0.3, 1.7)) for _ in "xy")
        middle = np.outer(np.hanning(rows), np.hanning(columns))
        alpha = (middle * (1 + 0.5 * rng.smooth_noise(rng.log_uniform(4, 25), rows, columns)) - 0.3) * 20
    texture = library.texture(rng, rows, columns)
    if rng.chance(0.35):
        texture = rng.uniform(0.4, 1.2) * cv2.resize(ground[::-1, :columns], (columns, rows))
    return rigid_figure(texture, alpha, rng.normal(0.1))


def swaying_figure(rng: Rng, figure: Figure, is_bust: bool) -> Figure:
    """Return `figure` in one pose, of which only one end sways, as a speaker's head does over still shoulders."""
    parts, is_upright = figure(rng.uniform(0, 30)), is_bust or rng.chance(0.75)
    sprite, pivot, position, angle, _ = parts[0]
    margin = len(sprite) // 12 + 4
    sprite = np.pad(sprite, [(margin, margin), (margin, margin), (0, 0)])
    xs, ys = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in sprite.shape[1::-1]))
    progress = 1 - ys / len(ys) if is_upright else xs / xs.shape[1]
    start, ease = (rng.uniform(0.62, 0.78), 0.06) if is_bust else (rng.uniform(0.3, 0.6), rng.uniform(0.08, 0.4))
    weight = ((progress - start) / ease).clip(rng.log_uniform(0.01, 0.3), 1)
    amounts = np.maximum(len(sprite) * rng.log_uniform(0.012, 0.06), 2) * np.array([1, 0.5])
    periods = rng.log_uniform(2, 9) * np.array([1, 1.7])

    def bend(time: float) -> list[FigureLayer]:
        across, down = float32(amounts * np.sin(time / periods))
        moved = cv2.remap(sprite, xs + across * weight, ys + down * weight, cv2.INTER_LINEAR)
        return [FigureLayer(moved, pivot + margin, position, angle)]

    return bend
