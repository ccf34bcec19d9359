"""Find what moves in a video, with no prompt."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import metrics, ops
    from .counting.clip import count, iter_events
    from .counting.shapes import Line, Zone
    from .editing.framing import reframe
    from .editing.matting import Matting
    from .hints.hint import Hint
    from .io import iter_frames, read_video
    from .longterm.model import LongTermSaliency
    from .online.spectral import SpectralRefinement
    from .online.tracker import KeyObjectTracker
    from .result import FrameObjects, FrameResult, Objects, Result
    from .streaming import stream

__version__ = "0.3.0"
__all__ = [
    "FrameObjects",
    "FrameResult",
    "Hint",
    "KeyObjectTracker",
    "Line",
    "LongTermSaliency",
    "Matting",
    "Objects",
    "Result",
    "SpectralRefinement",
    "Zone",
    "count",
    "iter_events",
    "iter_frames",
    "metrics",
    "ops",
    "read_video",
    "reframe",
    "stream",
]

# These load on first use, each with only the packages that it needs.
_HOMES = {
    **dict.fromkeys(["FrameObjects", "FrameResult", "Objects", "Result"], "result"),
    **dict.fromkeys(["count", "iter_events"], "counting.clip"),
    **dict.fromkeys(["Line", "Zone"], "counting.shapes"),
    "Matting": "editing.matting",
    "reframe": "editing.framing",
    "Hint": "hints.hint",
    "KeyObjectTracker": "online.tracker",
    "LongTermSaliency": "longterm.model",
    "SpectralRefinement": "online.spectral",
    "iter_frames": "io",
    "read_video": "io",
    "stream": "streaming",
}


# A saved model needs the operators, and `Result`, as soon as this import returns. The command does not, and its help
# would wait seconds for torch.
_program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else Path(*sys.argv[:1]).stem
if _program != __name__:
    import_module(".ops", __name__)
    import_module(".result", __name__)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f".{name}", __name__):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
