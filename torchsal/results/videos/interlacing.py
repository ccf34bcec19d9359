"""The order of the two fields in interlaced video."""

from fractions import Fraction

import av
import numpy as np
from av.filter import Graph

from torchsal.io.colour.aperture import Margins

# FFmpeg's codes for the field order. QuickTime has two for each order, and writes the first.
PROGRESSIVE, TOP_FIRST, BOTTOM_FIRST = 1, (4, 2), (5, 3)


def field_order(stream: av.VideoStream, first: av.VideoFrame, margins: Margins) -> int:
    """Return the order in the frames as they are displayed. A quarter turn leaves no fields in the rows."""
    declared, matrix = stream.codec_context.field_order, first.side_data.get("DISPLAYMATRIX")
    down = np.frombuffer(bytes(matrix), np.int32)[4] if matrix else 1  # How far a stored row moves down the display.
    if down == 0 or not (first.interlaced_frame or declared in TOP_FIRST + BOTTOM_FIRST):
        return PROGRESSIVE
    top = declared in TOP_FIRST
    if first.interlaced_frame:  # PyAV does not show a frame's order, and DV has it nowhere else.
        top = _apply_filter(first, "select", "eq(interlace_type,TOPFIRST)") is not None
    top_row = margins.top if down > 0 else first.height - 1 - margins.bottom  # As it is stored.
    codes = TOP_FIRST if top == (top_row % 2 == 0) else BOTTOM_FIRST
    return declared if declared in codes else codes[0]


def mark_interlaced(frame: av.VideoFrame, order: int) -> av.VideoFrame:
    """Return a frame with the same pixels, marked as two fields in this `order`."""
    marked = _apply_filter(frame, "setfield", "tff" if order in TOP_FIRST else "bff")
    assert marked is not None
    return marked


def _apply_filter(frame: av.VideoFrame, name: str, arguments: str) -> av.VideoFrame | None:
    """Return what one of FFmpeg's filters makes of a frame, or None if it drops it."""
    graph = Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(frame)
    try:
        return graph.vpull()
    except BlockingIOError:
        return None
