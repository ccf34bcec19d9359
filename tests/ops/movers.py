"""Coloured boxes that move over a grid, as the tables of `follow`. Each cell that a box covers is a piece."""

from typing import NamedTuple

import torch
from scipy import ndimage
from torch.nn.utils.rnn import pad_sequence

from torchsal.ops.tracks import BLOB_FIELDS, PIECE_FIELDS, TRACK_FIELDS, FollowSettings

CELL, GRID = 0.02, (40, 64)


class Mover(NamedTuple):
    """A box, in cells. It hides those listed before it."""

    left: int
    top: int
    step: tuple = (0, 0)
    frames: range = range(1000)
    width: int = 4
    height: int = 6

    def corner(self, frame):
        return self.left + frame * self.step[0], self.top + frame * self.step[1]

    def centre(self, frame):
        left, top = self.corner(frame)
        return [CELL * (left + self.width / 2), CELL * (top + self.height / 2)]


PASSING = [Mover(2, 1, (1, 0)), Mover(15, 2, (-1, 0))]
PARTING = [Mover(40, 1, width=6, height=7), Mover(44, 1, (1, 0))]
BRIEF = [Mover(30, 30, frames=range(1, 3)), Mover(55, 32, frames=range(6, 99))]
LEAPING = [Mover(2, 30, frames=range(4)), Mover(12, 30, frames=range(4, 99))]
CRUMBLING = [Mover(50, 14), Mover(50, 21, frames=range(2, 99), width=2, height=1)]
EVERYTHING = PASSING + PARTING + BRIEF + LEAPING + CRUMBLING
# Six boxes, which a bar joins into one blob.
CROWD = [Mover(2, 4, frames=range(4, 7), width=40, height=1)] + [Mover(2 + 7 * n, 2) for n in range(6)]


def _frame(movers, frame):
    shown = torch.full(GRID, -1)
    for index, mover in enumerate(movers):
        left, top = mover.corner(frame)
        if frame in mover.frames:
            shown[max(top, 0) : max(top + mover.height, 0), max(left, 0) : max(left + mover.width, 0)] = index
    labels, count = ndimage.label(shown.numpy() >= 0)
    steps = CELL * torch.tensor([mover.step for mover in movers])
    colours = (torch.arange(len(movers))[:, None] * torch.tensor([0.37, 0.61, 0.83])) % 1
    pieces, blobs = torch.zeros(0, sum(PIECE_FIELDS)), torch.zeros(max(count, 1), sum(BLOB_FIELDS))
    for blob in range(count):
        cells = torch.from_numpy(labels == blob + 1).nonzero()
        which, noise = shown[cells.unbind(1)], torch.rand(len(cells), 6) - 0.5  # It breaks ties.
        place, area = CELL * (cells.flip(1) + 0.5 + noise[:, :2] / 10), CELL**2 * (1 + noise[:, 2:3] / 10)
        own = torch.cat([place, steps[which], colours[which] + noise[:, 3:] / 50, area, torch.full_like(area, blob)], 1)
        box = place.amin(0) - CELL / 2, place.amax(0) + CELL / 2
        blobs[blob] = torch.cat([torch.tensor([len(pieces), len(own)]), area.sum(0), place.mean(0), *box])
        pieces = torch.cat([pieces, own])
    return pieces, blobs


def tables(movers, frames, slots, sequences=1):
    """Return the arguments of `follow`. The sequences differ in their noise."""
    made = [_frame(movers, frame) for _ in range(max(sequences, 1)) for frame in range(frames)]
    padded = [pad_sequence(list(rows), True).unflatten(0, (-1, frames))[:sequences] for rows in zip(*made, strict=True)]
    return [*padded, torch.zeros(sequences, slots, sum(TRACK_FIELDS)), torch.tensor(FollowSettings())]
