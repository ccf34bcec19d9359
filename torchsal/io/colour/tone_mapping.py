"""Converts frames to BT.709 RGB where FFmpeg does not: HDR, wide primaries, and the YCgCo and ICtCp matrices."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, ColorTrc

BT709, YCGCO, BT2020, ICTCP = 1, 8, 9, 14  # H.273's numbers of colour matrices. 1 and 9 also number the primaries.
SRGB = 13  # The number of sRGB's transfer curve in H.273.
WHITE_NITS = 203  # BT.2408's reference white.
MAX_NITS = 10_000  # The brightest light that the PQ curve can encode.
GAMMA = 2.4  # The gamma at which video's usual transfer curves are shown.
PEAK_SIDE = 256  # A frame is shrunk to this many pixels a side before its peak is taken, so that glints do not count.
TABLE_SIZE = 4096  # The entries of a lookup table for a curve.

FROM_YCGCO = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]])
# The matrices from LMS to ICtCp by transfer curve, and from BT.2020's RGB to LMS, as in BT.2100.
TO_ICTCP = {
    ColorTrc.SMPTE2084: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
    ColorTrc.ARIB_STD_B67: np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096,
}
TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096

# The x and y of red, green and blue, by their number in H.273. Those of standard definition are so near BT.709's that
# players leave them alone.
BT709_PRIMARIES = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
WIDE_PRIMARIES = {BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)), 11: P3, 12: P3}
D65 = (0.3127, 0.329)  # The x and y of white.
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}  # The gamma of other transfer curves, by their number in H.273.


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Return the matrix from linear RGB with these primaries to XYZ."""
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, D65))
    matrix = np.column_stack(columns)
    return matrix * np.linalg.solve(matrix, white)


# The matrices from linear RGB with `WIDE_PRIMARIES` to BT.709. The white of a cinema's P3 is taken for D65.
TO_BT709 = {number: np.linalg.solve(_to_xyz(BT709_PRIMARIES), _to_xyz(xy)) for number, xy in WIDE_PRIMARIES.items()}


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in TO_ICTCP or frame.colorspace == ICTCP


def plane_views(frame: av.VideoFrame, dtype: type[np.generic]) -> list[np.ndarray]:
    """Return views of a planar frame's samples."""
    step = np.dtype(dtype).itemsize
    planes: Any = frame.planes  # PyAV's types do not say that a plane is a buffer.
    return [np.ndarray((plane.height, plane.width), dtype, plane, 0, (plane.line_size, step)) for plane in planes]


def _apply_matrix(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    return np.einsum("ij,jhw->ihw", matrix.astype(np.float32), planes)


def _apply_table(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    return table[(values.clip(0, 1) * (TABLE_SIZE - 1) + 0.5).astype(np.uint16)]


def _encoded_signal(frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """Return `(3, H, W)` floats in about [0, 1], before any transfer curve: RGB, or LMS for ICtCp."""
    matrix = frame.colorspace
    if matrix not in (YCGCO, ICTCP):
        green, blue, red = plane_views(frame.reformat(width, height, "gbrp16le"), np.uint16)
        return np.stack([red, green, blue]) / np.float32(65535)
    frame.colorspace = BT709  # Any that FFmpeg knows, since it only has to scale the planes.
    planes = np.stack(plane_views(frame.reformat(width, height, "yuv444p16le"), np.uint16)) / np.float32(256)
    frame.colorspace = matrix
    limited_range = 16, 219, (224 if matrix == ICTCP else 219)
    black, luma_span, chroma_span = (0, 256, 256) if frame.color_range == ColorRange.JPEG else limited_range
    planes[0] = (planes[0] - black) / luma_span
    planes[1:] = (planes[1:] - 128) / chroma_span
    if matrix == YCGCO:
        return _apply_matrix(FROM_YCGCO, planes)
    return _apply_matrix(np.linalg.inv(TO_ICTCP.get(ColorTrc(frame.color_trc), TO_ICTCP[ColorTrc.SMPTE2084])), planes)


def to_bt709(frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """Return an SDR frame as `(3, H, W)` uint8 with BT.709's primaries. Colours beyond those are clipped."""
    codes = _encoded_signal(frame, width, height)
    if frame.color_primaries not in TO_BT709:
        return (255 * codes.clip(0, 1)).round().astype(np.uint8)
    steps = np.linspace(0, 1, TABLE_SIZE)
    curve = steps ** GAMMAS.get(frame.color_trc, GAMMA)
    if frame.color_trc == SRGB:
        curve = np.where(steps <= 0.04045, steps / 12.92, ((steps + 0.055) / 1.055) ** 2.4)
    light = _apply_matrix(TO_BT709[frame.color_primaries], _apply_table(curve.astype(np.float32), codes))
    # The inverse curve is looked up by the square root of the light, which gives dark tones more entries.
    inverse = (255 * np.interp(steps**2, curve, steps)).round().astype(np.uint8)
    return _apply_table(inverse, np.sqrt(light.clip(0)))


def _linear_light(frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """Return `(3, H, W)` linear BT.709, in which reference white is 1. HLG is shown as on a display of 1,000 nits."""
    codes = np.linspace(0, 1, TABLE_SIZE)
    if frame.color_trc == ColorTrc.ARIB_STD_B67:  # HLG.
        scene = np.where(codes < 0.5, codes**2 / 3, (np.exp((codes - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    else:  # PQ.
        root = codes ** (1 / 78.84375)
        nits = MAX_NITS * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    light = _apply_table((nits / WHITE_NITS).astype(np.float32), _encoded_signal(frame, width, height))
    if frame.colorspace == ICTCP:
        return _apply_matrix(TO_BT709[BT2020] @ np.linalg.inv(TO_LMS), light)
    if frame.color_primaries == BT709:
        return light
    return _apply_matrix(TO_BT709.get(frame.color_primaries, TO_BT709[BT2020]), light)


def peak_light(frame: av.VideoFrame) -> float:
    """Return the most light in an HDR frame, glints aside, where reference white is 1."""
    return float(_linear_light(frame, min(frame.width, PEAK_SIDE), min(frame.height, PEAK_SIDE)).max())


def tone_map(frame: av.VideoFrame, width: int, height: int, peak: float) -> np.ndarray:
    """Return an HDR frame as `(3, H, W)` uint8. The higher the clip's `peak`, the more room highlights get.

    Reference white becomes 93% if nothing is brighter, and 70% at least. The peak becomes 98%, and nothing is clipped.
    """
    top = MAX_NITS / WHITE_NITS
    white, peak = np.interp(peak, [1.2, 4], [0.93, 0.7]), np.clip(peak, 2, top / 2)
    knots = (np.array([0, 0.2, 1, peak, top]) / top) ** (1 / GAMMA)
    table = np.interp(np.linspace(0, 1, TABLE_SIZE), knots, [0, 0.48, white, 0.98, 1])
    codes = (_linear_light(frame, width, height).clip(0) / top) ** (1 / GAMMA)
    return _apply_table((255 * table).round().astype(np.uint8), codes)
