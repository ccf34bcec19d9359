"""Solids of people who walk or ride."""

import numpy as np

from ..rng import Rng
from .solids import Primitive, Solid, random_colour

SKIN = np.array([0.85, 0.64, 0.53])  # The RGB of light skin.
STRIDE = 1.4  # The length of two steps, in metres.


def _limb(start: np.ndarray, angles: tuple[float, float], length: float) -> np.ndarray:
    """Return the three joints of a limb that hangs from `start`, whose halves swing ahead by these `angles`."""
    halves = length / 2 * np.column_stack([np.sin(angles), [0, 0], -np.cos(angles)])
    return start + np.vstack([np.zeros(3), halves.cumsum(0)])


def _wheel(ahead: float, radius: float, colour: np.ndarray) -> list[Primitive]:
    angles = np.linspace(0, 2 * np.pi, 9)
    rim = np.column_stack([ahead + radius * np.cos(angles), 0 * angles, radius + radius * np.sin(angles)])
    return [Primitive(rim[index : index + 2], colour, 0.07) for index in range(8)]


def _bicycle(rng: Rng) -> list[Primitive]:
    """Return a bicycle, or with a thick frame a motorcycle."""
    paint, tyres = random_colour(rng, 0.5), np.full(3, rng.uniform(0.03, 0.2))
    thickness = rng.pick([0.05, 0.05, rng.uniform(0.2, 0.45)])
    corners = np.array([[-0.55, 0, 0.34], [-0.1, 0, 0.9], [0.4, 0, 1], [0.55, 0, 0.34], [0, 0, 0.32]])
    tubes = [Primitive(corners[pair], paint, thickness) for pair in ([0, 1], [2, 3], [2, 4], [0, 4], [1, 4])]
    return [*_wheel(-0.55, 0.34, tyres), *_wheel(0.55, 0.34, tyres), *tubes]


def _luggage(rng: Rng) -> list[Primitive]:
    """Return a backpack, a bag at the side, both or neither."""
    side, bags = rng.sign() * 0.28, []
    if rng.chance(0.22):
        bags.append(Primitive(np.array([[-0.22, 0, 1.1], [-0.2, 0, 1.3]]), random_colour(rng, 0.5), 0.3))
    if rng.chance(0.3):
        height = rng.uniform(0.5, 1)
        bags.append(Primitive(np.array([[-0.08, side, height], [0.08, side, height]]), random_colour(rng, 0.5), 0.26))
    return bags


def random_person(rng: Rng, uniform: list[np.ndarray] | None = None) -> Solid:
    """Return someone who walks, or now and then rides. `uniform` has the colours of a coat and of trousers."""
    coat, trousers = uniform or (random_colour(rng, 0.6), random_colour(rng, 0.85))
    skin, shoes = SKIN * rng.uniform(0.35, 1.05), random_colour(rng, 0.9)
    hair = rng.pick([0.08, 0.12, 0.3, 0.6]) * np.array([1, 0.85, 0.7])
    forearms, shins = (skin if rng.chance(bare) else cloth for bare, cloth in ((0.3, coat), (0.15, trousers)))
    shirt = random_colour(rng, 0.5) if rng.chance(0.35) else coat
    stature, build = rng.pick([rng.uniform(0.9, 1.08), rng.uniform(0.6, 1)], [9, 1]), rng.uniform(0.85, 1.3)
    hem, swing, phase = rng.pick([1, 0.95, 0.9, 0.68]), rng.uniform(0.3, 0.45), rng.angle()
    rides, arm_swing = rng.chance(0.06), rng.uniform(0.1, 1)
    lean, carried = (0.25, _bicycle(rng)) if rides else (rng.uniform(0, 0.07), _luggage(rng))

    def shapes(travelled: float) -> list[Primitive]:
        cycle, parts = phase + 2 * np.pi * travelled / (STRIDE * stature * (1 + 2 * rides)), list(carried)
        for side in (-1, 1):
            step = swing * side * np.sin(cycle)
            bend = 0.1 + 0.7 * max(side * np.cos(cycle + 0.5), 0) + 0.9 * rides
            leg = _limb(np.array([0, 0.09 * side, 0.92]), (step + 0.8 * rides, step + 0.8 * rides - bend), 0.86)
            reach = 0.7 if rides else -arm_swing * step
            arm = _limb(np.array([lean, 0.22 * side * build, 1.4]), (reach, reach + 0.35), 0.6)
            trunk = np.array([[0, 0.065 * side, hem], [lean, 0.08 * side, 1.34]])
            parts += [
                Primitive(leg[:2], trousers, 0.17 * build),
                Primitive(leg[1:], shins, 0.12 * build, (Primitive(leg[2] + [[0, 0, 0], [0.14, 0, 0]], shoes, 0.09),)),
                Primitive(arm[:2], coat, 0.11 * build),
                Primitive(arm[1:], forearms, 0.085 * build, (Primitive(arm[[2, 2]], skin, 0.08),)),
                Primitive(trunk, coat, 0.26 * build),
            ]
        head = np.array([[lean, 0, 1.56], [lean, 0, 1.62]])
        parts.append(Primitive(np.array([[0.08, 0, 1.05], [lean + 0.08, 0, 1.36]]), shirt, 0.15))
        parts += [Primitive(head + (0.02, 0, 0), skin, 0.17), Primitive(head + (-0.02, 0, 0.035), hair, 0.17)]
        return parts

    def scale_shape(shape: Primitive) -> Primitive:
        details = tuple(map(scale_shape, shape.details))
        return Primitive(stature * shape.points, shape.colour, stature * shape.thickness, details)

    radius = (1 if rides else 0.7) * stature
    return Solid(1.75 * stature, radius, lambda travelled: [list(map(scale_shape, shapes(travelled)))])
