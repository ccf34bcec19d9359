"""Binary labelling by minimum cut."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow


def minimum_cut(gains: NDArray, pairs: NDArray, costs: NDArray) -> NDArray:
    """Return the `(N,)` bool labels that gain most: their `gains`, less `costs` for the `(K, 2)` pairs that differ."""
    count = len(gains)
    source, sink, nodes = count, count + 1, np.arange(count)
    starts = np.concatenate([np.where(gains > 0, source, nodes), pairs[:, 0], pairs[:, 1]])
    ends = np.concatenate([np.where(gains > 0, nodes, sink), pairs[:, 1], pairs[:, 0]])
    amounts = np.concatenate([np.abs(gains), costs, costs])
    whole = np.round(amounts * (2**30 / max(amounts.sum(), 1e-12))).astype(np.int32)  # scipy's flow is 32-bit.
    capacity = coo_array((whole, (starts.astype(np.int32), ends.astype(np.int32))), (count + 2, count + 2)).tocsr()
    spare = capacity - maximum_flow(capacity, source, sink).flow
    spare.eliminate_zeros()
    return np.isin(nodes, breadth_first_order(spare, source, return_predecessors=False))
