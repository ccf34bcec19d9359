"""Regions bounded by image edges: a constrained Delaunay triangulation, thinned to its Gabriel graph."""

from types import ModuleType
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import import_optional

EDGE_CONTRAST = 1.5  # An edge is at least this many times as strong as the frame's mean gradient.
MIN_EDGE_STRENGTH = 10.0  # The least Sobel response of an edge, so that noise on flat ground is none.
MIN_CHAIN_LENGTH = 5  # The fewest pixels in a chain of edge pixels.
CHAIN_TOLERANCE = 1.0  # How far a chain may stray from its straight pieces, in pixels.
LATTICE_SPACING = 12  # The distance in pixels between the points that are added so that no triangle is large.


class TriangleMesh(NamedTuple):
    """`T` triangles. Side `k` of one runs from its corner `k` to the next.

    Attributes:
        points: `(V, 2)` x and y.
        corners: `(T, 3)` indices of points.
        across: `(T, 3)` the triangle on the other side of each side, or -1.
        fixed: `(T, 3)` whether the side is part of an edge fragment.
    """

    points: NDArray
    corners: NDArray
    across: NDArray
    fixed: NDArray


class MergedTriangles(NamedTuple):
    """The regions of an image.

    Attributes:
        labels: `(H, W)` each pixel's region, from 0.
        size: the number of regions.
        bridges: `(K, 2)` the pairs of regions, lower first, that meet at a Delaunay edge which is no fragment.
    """

    labels: NDArray
    size: int
    bridges: NDArray


def import_cdt() -> ModuleType:
    """Import PythonCDT, or raise an `UnavailableError` that says how to install it."""
    return import_optional("pythoncdt", "graph-cut")


def edge_fragments(image: NDArray) -> NDArray:
    """Link the edge pixels of an `(H, W, 3)` uint8 image into chains, and return their `(S, 2, 2)` straight pieces."""
    smooth = cv2.GaussianBlur(image, (3, 3), 0)
    gradient_sum = cv2.norm(cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.NORM_L1)
    strong = max(EDGE_CONTRAST * gradient_sum / smooth.size, MIN_EDGE_STRENGTH)
    chains, _ = cv2.findContours(cv2.Canny(smooth, strong / 2, strong), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pixels = np.concatenate([np.empty((0, 1, 2), np.int32), *chains])[:, 0]
    # A trace runs along both sides of a thin edge. Only the first visit to a pixel counts.
    first_visits = np.sort(np.unique(pixels[:, 1] * image.shape[1] + pixels[:, 0], return_index=True)[1])
    pixels = pixels[first_visits]
    bounds = np.concatenate([[0], np.flatnonzero(np.abs(np.diff(pixels, axis=0)).max(1) > 1) + 1, [len(pixels)]])
    runs = np.stack([bounds[:-1], bounds[1:]], 1)[np.diff(bounds) >= MIN_CHAIN_LENGTH].tolist()
    lines = [cv2.approxPolyDP(pixels[start:end], CHAIN_TOLERANCE, closed=False)[:, 0] for start, end in runs]
    empty = [np.empty((0, 2))]
    return np.stack([np.concatenate(empty + [line[part] for line in lines]) for part in (slice(-1), slice(1, None))], 1)


def _side_keys(first: NDArray, second: NDArray) -> NDArray:
    """Return one integer for each side, from the indices of its two ends in either order."""
    return np.minimum(first, second) << 32 | np.maximum(first, second)


def triangulate(segments: NDArray, height: int, width: int, spacing: int) -> TriangleMesh:
    """Triangulate the frame, keeping `(S, 2, 2)` segments, which may cross, overlap or repeat, as sides.

    A lattice of `spacing` adds points where there are no edges, so that no triangle is large.
    """
    xs, ys = (np.linspace(-0.5, size - 0.5, max(size // spacing, 1) + 1) for size in (width, height))
    lattice = np.stack(np.meshgrid(xs, ys), 2).reshape(-1, 2)
    ends = segments.reshape(-1, 2)
    points, index = np.unique(np.concatenate([ends, lattice]).view(complex)[:, 0], return_inverse=True)
    first, second = index[: len(ends)].reshape(-1, 2).T
    sides = np.unique(_side_keys(first, second)[first != second])
    cdt = import_cdt()
    mesh = cdt.Triangulation(cdt.VertexInsertionOrder.AUTO, cdt.IntersectingConstraintEdges.TRY_RESOLVE, 1e-6)
    mesh.insert_vertices(np.stack([points.real, points.imag], 1))
    mesh.insert_edges(np.stack([sides >> 32, sides & 0xFFFFFFFF], 1).astype(np.uintc))
    mesh.erase_super_triangle()

    vertices, triangles = mesh.vertices_array(), mesh.triangles_array()
    corners, across = triangles["vertices"].astype(np.int64), triangles["neighbors"].astype(np.int64)
    pieces = np.array([edge.v1 << 32 | edge.v2 for edge, _ in mesh.piece_to_originals_iter()], np.int64)
    fixed = np.isin(_side_keys(corners, np.roll(corners, -1, 1)), np.concatenate([sides, pieces]))
    points = np.stack([vertices["x"], vertices["y"]], 1)
    return TriangleMesh(points, corners, np.where(across < len(corners), across, -1), fixed)


def gabriel_sides(mesh: TriangleMesh) -> NDArray:
    """Return `(T, 3)` bool: the sides whose diameter's circle holds neither of the two corners that face them."""
    start = mesh.points[mesh.corners]
    end, facing = np.roll(start, -1, 1), np.roll(start, -2, 1)
    ends = mesh.corners + np.roll(mesh.corners, -1, 1)
    beyond = mesh.points[np.where(mesh.across < 0, 0, mesh.corners.sum(1)[mesh.across] - ends)]
    clear = [((start - corner) * (end - corner)).sum(2) > 1e-9 for corner in (facing, beyond)]
    return clear[0] & (clear[1] | (mesh.across < 0))


def rasterise(mesh: TriangleMesh, height: int, width: int) -> NDArray:
    """Return the `(H, W)` triangle under each pixel, by marking where each one's rows start."""
    corners = mesh.points[mesh.corners] - (1.3e-3, 1.7e-3)  # No pixel's centre then lies on a side.
    top = np.ceil(corners[:, :, 1].min(1)).astype(np.int64)
    rows = np.ceil(corners[:, :, 1].max(1)).astype(np.int64) - top
    owner = np.repeat(np.arange(len(rows)), rows)
    y = top[owner] + np.arange(len(owner)) - np.repeat(rows.cumsum() - rows, rows)
    start, end = corners[owner], np.roll(corners, -1, 1)[owner]
    above, below = start[..., 1] - y[:, None], end[..., 1] - y[:, None]
    crosses = above * below < 0
    x = start[..., 0] + (end[..., 0] - start[..., 0]) * above / np.where(crosses, above - below, 1)
    left, right = np.ceil(np.where(crosses, x, np.inf).min(1)), np.ceil(np.where(crosses, x, -np.inf).max(1))
    filled = left < right
    starts = np.zeros(height * width, np.int64)
    starts[y[filled] * width + left[filled].astype(np.int64)] = np.flatnonzero(filled) + 1
    last = np.maximum.accumulate(np.where(starts > 0, np.arange(len(starts)), 0))
    return owner[starts[last] - 1].reshape(height, width)


def gabriel_regions(segments: NDArray, is_flow_edge: NDArray) -> MergedTriangles:
    """Merge triangles across each side that is no fragment, no Gabriel edge, and not on the `(H, W)` `is_flow_edge`."""
    height, width = is_flow_edge.shape
    mesh = triangulate(segments, height, width, LATTICE_SPACING)
    start = mesh.points[mesh.corners]
    middle = np.clip(np.round((start + np.roll(start, -1, 1)) / 2).astype(np.int64), 0, (width - 1, height - 1))
    kept = mesh.fixed | gabriel_sides(mesh) | is_flow_edge[middle[..., 1], middle[..., 0]]
    triangles, inner = np.broadcast_to(np.arange(len(start))[:, None], kept.shape), mesh.across >= 0
    merged = inner & ~kept
    graph = coo_array((np.ones(merged.sum()), (triangles[merged], mesh.across[merged])), (len(start), len(start)))
    group = connected_components(graph, directed=False)[1]

    pixels = group[rasterise(mesh, height, width)]
    used = np.bincount(pixels.ravel(), minlength=len(group)) > 0
    number = np.where(used, used.cumsum() - 1, -1)
    bridging = inner & kept & ~mesh.fixed
    pairs = number[group[np.stack([triangles[bridging], mesh.across[bridging]], 1)]]
    return MergedTriangles(number[pixels], int(used.sum()), pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] < pairs[:, 1])])
