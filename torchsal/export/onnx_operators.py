# mypy: disable-error-code="type-arg, misc, valid-type, call-overload, operator"
"""ONNX for the torch operators that torch's exporter lacks, or translates to something else."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import DOUBLE, INT64, ir, opset18, script

op: Any = opset18  # Its annotations do not allow the Python numbers that it takes.
OPSET = op.version
aten = torch.ops.aten


@script()
def _eliminated(system: DOUBLE[...], steps: INT64, rows: INT64[...]) -> DOUBLE[...]:
    """Gauss-Jordan elimination of the first `steps` columns. Pivot rows stay in place, and `rows` numbers them."""
    free = op.CastLike(op.Equal(rows, rows), system) + op.ReduceSum(system - system, [-1])
    for step in range(steps):
        column = op.Gather(system, op.Unsqueeze(step, [0]), axis=-1)
        pivot = op.CastLike(op.Equal(op.ArgMax(op.Abs(column) * free + free, axis=-2), rows), system)
        row = op.ReduceSum(pivot * system, [-2]) / op.ReduceSum(pivot * column, [-2])
        system = system - (column - pivot) * row
        free = free - pivot
    return system


def _solved(matrix: Any, right: Any, size: int) -> Any:
    """Return `X` such that `matrix @ X == right`. It works in float64."""
    rank, rows = len(matrix.shape), op.Constant(value=ir.tensor(torch.arange(size)[:, None].numpy()))
    system = op.Cast(op.Concat(matrix, right, axis=-1), to=DOUBLE.dtype)
    system = _eliminated(system, op.Constant(value_int=size), rows)
    order = op.Transpose(op.Slice(system, [0], [size], [-1]), perm=[*range(rank - 2), rank - 1, rank - 2])
    return op.Cast(op.MatMul(op.Round(order), op.Slice(system, [size], [2**31], [-1])), to=matrix.dtype)


def inverse(matrix: Any, check_errors: bool = False) -> tuple[Any, Any]:
    size = matrix.shape[-1]
    identity = op.Cast(op.Constant(value=ir.tensor(torch.eye(size).numpy())), to=matrix.dtype)
    return _solved(matrix, op.Expand(identity, op.Shape(matrix)), size), op.Constant(value_int=0)


def solve(matrix: Any, right: Any, left: bool = True, check_errors: bool = False) -> tuple[Any, Any, Any, Any]:
    """The other three outputs are torch's factors and status, which no stage reads."""
    if len(right.shape) == len(matrix.shape):
        solution = _solved(matrix, right, matrix.shape[-1])
    else:
        solution = op.Squeeze(_solved(matrix, op.Unsqueeze(right, [-1]), matrix.shape[-1]), [-1])
    return solution, op.Constant(value_int=0), op.Constant(value_int=0), op.Constant(value_int=0)


def search_sorted(ordered: Any, values: Any) -> Any:
    below = op.Less(op.Unsqueeze(ordered, [-2]), op.Unsqueeze(values, [-1]))
    return op.ReduceSum(op.Cast(below, to=INT64.dtype), [-1], keepdims=0)


def running_product(values: Any, dim: int) -> Any:
    """The axis is a few frames long, so each product is written out. Whole numbers become int64, as in torch."""
    factors = values if values.dtype.is_floating_point() else op.Cast(values, to=INT64.dtype)
    products = [op.Slice(factors, [0], [1], [dim])]
    for index in range(1, values.shape[dim]):
        products.append(op.Mul(products[-1], op.Slice(factors, [index], [index + 1], [dim])))
    return op.Concat(*products, axis=dim)


def average_pool(
    image: Any,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Any:
    """torch's exporter ignores `divisor_override`."""
    kernel, strides, pads = ([*sizes, *sizes][:2] for sizes in (kernel_size, stride or kernel_size, padding))
    padded = int(count_include_pad and any(pads))
    means = op.AveragePool(
        image, kernel_shape=kernel, strides=strides, pads=pads * 2, ceil_mode=int(ceil_mode), count_include_pad=padded
    )
    return op.Mul(means, kernel[0] * kernel[1] / divisor_override) if divisor_override else means


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    aten.linalg_inv_ex.default: inverse,
    aten._linalg_solve_ex.default: solve,
    aten.searchsorted.Tensor: search_sorted,
    aten.cumprod.default: running_product,
    aten.avg_pool2d.default: average_pool,
}
