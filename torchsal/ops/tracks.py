"""The padded tables that `follow` reads and writes. Lengths are fractions of the frame's short side.

Each named tuple is a view of one float table, whose last axis holds its fields side by side.
"""

from typing import NamedTuple

from torch import Tensor

COLUMNS, ROWS, COLOURS = 6, 8, 3
CELLS = COLUMNS * ROWS
PIECE_FIELDS = [2, 2, COLOURS, 1, 1]
BLOB_FIELDS = [1, 1, 1, 2, 2, 2]
TRACK_FIELDS = [2, 2, 2, *[1] * 9, CELLS, COLOURS * CELLS]
BEFORE_TEMPLATE = sum(TRACK_FIELDS[:-2])


class Pieces(NamedTuple):
    """The small squares into which a frame's blobs are cut, in the order of their blobs.

    Attributes:
        place: x and y of the centre.
        motion: its step in one frame.
        colour: three channels.
        area: 0 for padding.
        blob: the index of its blob.
    """

    place: Tensor
    motion: Tensor
    colour: Tensor
    area: Tensor
    blob: Tensor


class Blobs(NamedTuple):
    """The connected parts of a frame's mask.

    Attributes:
        first: the index of its first piece.
        pieces: how many it has.
        area: 0 for padding.
        centre: x and y.
        low: the upper left corner of its box.
        high: the lower right one.
    """

    first: Tensor
    pieces: Tensor
    area: Tensor
    centre: Tensor
    low: Tensor
    high: Tensor


class Tracks(NamedTuple):
    """Slots for the objects that are followed. A slot is free for at least one frame between two tracks.

    Attributes:
        centre: x and y.
        velocity: its step in one frame.
        spread: the standard deviation of its pixels' x and y.
        area: its area when nothing hides it.
        age: in frames, from 1. A free slot has 0.
        clear: the frames in which it has had its blobs to itself.
        crowded: the latest frames in a row in which it has not.
        missed: the latest in which little of it was seen. One with no blob at all counts four times.
        parting: the latest in which one of its blobs has looked like a second object.
        share: the left one's share of those two blobs' area, when that began.
        shown: the area of its pieces in this frame.
        alone: 1 if it has its blobs to itself in this frame.
        cover: its template, a grid laid out column by column: the share of each cell that it covers,
        colours: and the colours of those cells, channel by channel.
    """

    centre: Tensor
    velocity: Tensor
    spread: Tensor
    area: Tensor
    age: Tensor
    clear: Tensor
    crowded: Tensor
    missed: Tensor
    parting: Tensor
    share: Tensor
    shown: Tensor
    alone: Tensor
    cover: Tensor
    colours: Tensor


def as_pieces(table: Tensor) -> Pieces:
    return Pieces(*table.split(PIECE_FIELDS, -1))


def as_blobs(table: Tensor) -> Blobs:
    return Blobs(*table.split(BLOB_FIELDS, -1))


def as_tracks(table: Tensor) -> Tracks:
    """Name a table's fields. One that ends before the templates gets empty ones."""
    whole = table.shape[-1] > BEFORE_TEMPLATE
    return Tracks(*table.split(TRACK_FIELDS if whole else [*TRACK_FIELDS[:-2], 0, 0], -1))


class FollowSettings(NamedTuple):
    """How `follow` decides. An object's size is the root of its area.

    Attributes:
        span: half of a template's width and height, in spreads.
        blur: the width of the kernel by which a cell reaches a piece, in cells.
        reach: what each earlier round of the search adds to that, in sizes.
        colour: the difference in colour at which a cell fits a piece a quarter as well.
        motion: the difference in motion at which half of what motion can take from a fit is gone.
        motion_floor: the share of a fit that motion cannot take.
        stray: the fit that any piece has by chance.
        inertia: the weight of a track's expected place, as a share of its area.
        compact: the squared distance from a track's centre, in spreads, at which its hold on a piece is a sixteenth.
        claim: a track claims a blob if it covers this share of the blob or of itself.
        beside: a blob that nobody claims joins a track within this many sizes,
        upright: where a gap in height counts this much, since parts more often lie above one another.
        jump: or it joins a track that has found nothing, within this many sizes.
        confirmed: a track can share a blob with a stronger one after this many clear frames,
        rejoined: and for this many times its clear frames.
        far: a blob this many sizes from a track's largest one leaves it at once.
        peer: so does, in time, one with this share of that one's area,
        level: if the two have this share of their height in common,
        kept: and together this share of the track's area,
        trade: and neither gains this share of it from the other, as they would behind a post,
        lasting: for this many frames.
        steadiness: the share of a surprise in its place that goes into a track's velocity.
        learning: the share of a whole view that goes into its template.
        shrinking: the same for a loss of area, which is often something that hides it for a while.
        whole: a view is whole with this share of the track's area.
        hidden: with less than this share, the track is missed,
        patience: and after this many such frames it ends.
    """

    span: float = 2.0
    blur: float = 0.34
    reach: float = 0.042
    colour: float = 0.086
    motion: float = 0.0086
    motion_floor: float = 0.21
    stray: float = 0.0074
    inertia: float = 0.077
    compact: float = 22.0
    claim: float = 0.29
    beside: float = 0.26
    upright: float = 0.51
    jump: float = 3.5
    confirmed: float = 3.0
    rejoined: float = 10.0
    far: float = 0.55
    peer: float = 0.26
    level: float = 0.47
    kept: float = 0.71
    trade: float = 0.2
    lasting: float = 3.0
    steadiness: float = 0.22
    learning: float = 0.21
    shrinking: float = 0.065
    whole: float = 0.8
    hidden: float = 0.14
    patience: float = 10.0
