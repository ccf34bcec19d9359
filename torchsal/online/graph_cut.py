"""Binary labelling by minimum cut."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow


def minimum_cut(gains: NDArray, pairs: NDArray, costs: NDArray) -> NDArray:
    """Return `(N,)` bool labels that maximise the `gains` of the true ones, less the `costs` of `pairs` that differ."""
    count = len(gains)
    source, sink, nodes = count, count + 1, np.arange(count)
    starts = np.concatenate([np.where(gains > 0, source, nodes), pairs[:, 0], pairs[:, 1]])
    ends = np.concatenate([np.where(gains > 0, nodes, sink), pairs[:, 1], pairs[:, 0]])
    amounts = np.concatenate([np.abs(gains), costs, costs])
    integers = np.round(amounts * (2**30 / max(amounts.sum(), 1e-12))).astype(np.int32)  # scipy's flow is 32-bit.
    capacity = coo_array((integers, (starts.astype(np.int32), ends.astype(np.int32))), (count + 2, count + 2)).tocsr()
    residual = capacity - maximum_flow(capacity, source, sink).flow
    residual.eliminate_zeros()
    return np.isin(nodes, breadth_first_order(residual, source, return_predecessors=False))
