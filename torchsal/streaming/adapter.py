"""How a stream calls a model, whether that is eager, wrapped, or an export of this or an earlier release."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ..longterm.window_state import WindowMaps, WindowState
from ..online.tracker import KeyObjectTracker
from ..result import Result
from ..vision.estimates import Estimate, estimate_from_result

TrackerStep = Callable[[Any, Tensor], tuple[Any, Estimate]]
"""From a tracker's state, or None, and one `(1, 3, H, W)` frame to its next state and the frame's estimate."""
WindowStep = Callable[
    [Tensor, WindowState | None, int, Tensor | None, bool, int | None, int], tuple[WindowMaps, WindowState]
]
"""As `ClipModel.analyse_window`."""


def unwrap(model: nn.Module | ExportedProgram) -> nn.Module:
    """Take off the wrappers that are known to change no result."""
    if isinstance(model, ExportedProgram):
        return model.module()
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a model, got {type(model).__name__}")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    if type(model) is nn.Sequential and len(model) == 1:
        return unwrap(model[0])
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else unwrap(compiled)


def fixed_length(model: nn.Module) -> int | None:
    """Return the number of frames that a model takes, if `torch.export` has fixed it."""
    if not isinstance(model, torch.fx.GraphModule):
        return None
    return model.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]


def tracker_step(model: nn.Module) -> TrackerStep | None:
    """Return the step of an online tracker, or None if `model` is none."""
    if isinstance(model, KeyObjectTracker):
        return model.estimate
    if isinstance(model, torch.jit.ScriptModule) and hasattr(model, "step"):
        return partial(_step_exported_tracker, model)
    return None


def window_step(model: Any) -> WindowStep | None:
    """Return the step of a model that passes a state from window to window, or None if `model` does not.

    Exports of earlier releases have no `stride`, and analyse every frame.
    """
    if hasattr(model, "analyse_window") and hasattr(model, "stride"):
        return model.analyse_window
    if hasattr(model, "analyse_window"):
        return lambda *arguments: model.analyse_window(*arguments[:5])
    if hasattr(model, "sketch"):
        return partial(_step_export_of_0_2, model)
    return None


def _step_exported_tracker(model: Any, tracker: Any, frames: Tensor) -> tuple[Any, Estimate]:
    """An exported tracker holds its own state, so a stream's state is a copy of it."""
    if tracker is None:
        tracker = copy.deepcopy(model)
        tracker.reset()
    result = Result(*(field[None] for field in tracker.step(frames[0])))
    return tracker, estimate_from_result(result)._replace(shot=tracker.shot)


def _step_export_of_0_2(model: Any, *arguments: Any) -> tuple[WindowMaps, WindowState]:
    """Version 0.2.0 has other names, and returns no flow."""
    window, state = model.sketch(*arguments[:5])
    return WindowMaps(window.maps, window.confidence, window.anchors, window.picture, None, None), state
