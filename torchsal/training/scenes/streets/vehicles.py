"""Solids of cars, vans, lorries and buses."""

import numpy as np

from ..rng import Rng
from .solids import Primitive, Solid, random_colour

SIDES = ([0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7])
"""The indices of the corners of a block's front, right, back and left."""
Span = tuple[float, float]


def _patch(face: np.ndarray, across: Span, up: Span, colour: np.ndarray) -> Primitive:
    """Return the part of a four-cornered `face` between these shares of its width and of its height."""
    u, v = np.array(across)[[0, 1, 1, 0], None], np.array(up)[[0, 0, 1, 1], None]
    return Primitive((face[0] * (1 - u) + face[1] * u) * (1 - v) + (face[3] * (1 - u) + face[2] * u) * v, colour)


def _faces(bottom: Span, top: Span, heights: Span, width: float) -> list[np.ndarray]:
    """Return the front, right, back, left and roof of a block, whose `bottom` and `top` span these lengths."""
    corners = np.array(
        [
            (span[end], side * width / 2, height)
            for span, height in zip((bottom, top), heights, strict=True)
            for end, side in ((1, 1), (1, -1), (0, -1), (0, 1))
        ]
    )
    return [*(corners[side] for side in SIDES), corners[4:]]


def random_vehicle(rng: Rng, kind: str) -> Solid:
    """Return a "car", a "van", a "lorry" or a "bus"."""
    lorry = (rng.uniform(7, 16), 2.5, 3.7)
    sizes = {"car": (4.3, 1.8, 1.5), "van": (5.2, 2, 2.1), "lorry": lorry, "bus": (11, 2.5, 3)}
    length, width, height = np.array(sizes[kind]) * np.exp(0.06 * rng.normals(3))
    paint, glass = random_colour(rng, 0.75), rng.uniform(0.03, 0.3) * np.array([0.9, 1, 1.15])
    dark, lamp = np.full(3, rng.uniform(0.02, 0.12)), np.full(3, rng.uniform(0.6, 1))
    lights = [*(rng.uniform(0.5, 1) for _ in SIDES), 1.0]
    half, waist = length / 2, min(0.58 * height, 1.4)

    def block(faces: list[np.ndarray], colour: np.ndarray, details: list[list[Primitive]]) -> list[Primitive]:
        sheen = [0.0] * len(SIDES) + [rng.uniform(0, 0.25)]
        return [
            Primitive(face, (light * colour + shine).clip(0, 1), 0, tuple(face_details))
            for face, light, shine, face_details in zip(faces, lights, sheen, [*details, []], strict=True)
        ]

    def lamps(face: np.ndarray, colour: np.ndarray) -> list[Primitive]:
        pair = [_patch(face, span, (0.55, 0.8), colour) for span in ((0.03, 0.22), (0.78, 0.97))]
        return [*pair, _patch(face, (0, 1), (0, 0.25), dark), _patch(face, (0.36, 0.64), (0.35, 0.6), dark)]

    def wheels(face: np.ndarray) -> list[Primitive]:
        hubs = [np.tile(face[0] + share * (face[1] - face[0]) + (0, 0, 0.1), (2, 1)) for share in (0.18, 0.82)]
        return [Primitive(hub, dark, 0.66, (Primitive(hub, lamp / 2, 0.3),)) for hub in hubs]

    def windows(face: np.ndarray, panes: int, up: Span) -> list[Primitive]:
        return [_patch(face, ((pane + 0.06) / panes, (pane + 0.94) / panes), up, glass) for pane in range(panes)]

    faces = _faces((-half, half), (-half, half), (0.22, waist), width)
    front, right, back, left, _ = faces
    tail = np.array([0.6, 0.05, 0.05])
    shapes = block(faces, paint, [lamps(front, lamp), wheels(right), lamps(back, tail), wheels(left)])
    if kind == "car":
        rear = rng.uniform(0.02, 0.2) * length - half
        bottom, top = (rear, 0.45 * half), (rear + rng.uniform(0.3, 0.7), 0.1 * half)
    else:
        rear, nose = half - 2.2 if kind == "lorry" else -half, 0.9 * (kind == "van")
        bottom, top = (rear, half - nose), (rear, half - 1.5 * nose - 0.1)
    faces = _faces(bottom, top, (waist, min(height, 3.1)), 0.92 * width)
    panes, up = rng.pick([2, 3]) * (1 + (kind == "bus")), (0.08, 0.88 if kind == "car" else 0.7)
    upper = block(faces, paint, [windows(face, panes if side % 2 else 1, up) for side, face in enumerate(faces[:4])])
    if kind == "lorry":
        load, sign = random_colour(rng, 0.6), random_colour(rng, 0.2)
        faces = _faces((-half, rear - 0.2), (-half, rear - 0.2), (waist, height), width)
        upper += block(faces, load, [[_patch(face, (0.2, 0.8), (0.35, 0.7), sign)] for face in faces[:4]])
    return Solid(height, np.hypot(half, width / 2), lambda _: [shapes, upper])
