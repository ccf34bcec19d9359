"""Saving the long-term model as ONNX."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import import_optional
from ..longterm.base import ClipModel
from ..ops import use_kernels
from ..result import Result
from ..runtime.chunks import set_chunk_size
from ..vision.frames import check_video


def export_onnx(model: nn.Module, path: str | Path, shape: Sequence[int]) -> None:
    """Write a `LongTermSaliency` to `path`, for clips of one `shape`: frames, height and width.

    The input is `video`, `(T, 3, H, W)` uint8, and the outputs are named as the fields of `Result`. The file uses
    only standard operators. It cannot branch on a value, so it does not crop black bars. Writing it takes minutes.
    """
    if not isinstance(model, ClipModel) or model.refinement is not None:
        raise ValueError("only a LongTermSaliency without a refinement can be exported as ONNX")
    if len(shape) != 3 or min(shape) < 1:
        raise ValueError(f"expected a shape of three positive sizes, (T, H, W), got {tuple(shape)}")
    count, height, width = shape
    check_video(torch.empty(count, 3, height, width, dtype=torch.uint8, device="meta"))
    import_optional("onnxscript", "onnx")
    from .onnx_operators import OPSET, TRANSLATIONS

    model = use_kernels(copy.deepcopy(model), False).to("cpu", torch.float32).requires_grad_(False).eval()
    set_chunk_size(model, 2**20)  # Each chunk would repeat its stage's part of the graph.
    example = torch.empty(count, 3, height, width, dtype=torch.uint8, device="cpu")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # They are about torch's own code.
        program: Any = torch.onnx.export(
            torch.export.export(model, (example,)),
            input_names=["video"],
            output_names=Result._fields,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,
            verbose=False,
        )
    _simplify(program.model)
    program.save(path, external_data=False)


def _simplify(model: Any) -> None:
    """Fold constants, and leave out the stack traces, which name this machine's files.

    onnxscript's whole optimiser would also drop additions of tiny numbers, which here keep divisors from being zero.
    """
    from onnx_ir.passes import common
    from onnxscript.optimizer import fold_constants

    common.ClearMetadataAndDocStringPass()(model)
    fold_constants(model, should_fold=_may_fold)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.DeduplicateInitializersPass(size_limit=2**20)(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.NameFixPass()(model)


def _may_fold(node: Any) -> bool | None:
    """Pass over what onnxscript would warn that it cannot fold. `None` leaves the choice to it."""
    return False if len(node.outputs) > 1 or "Sequence" in node.op_type else None
