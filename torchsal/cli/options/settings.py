"""The options that decide a result, and the device that computes it."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torchsal.counting.activity import GAP, PAD

if TYPE_CHECKING:
    import torch

    from torchsal.counting.shapes import Line, Zone
    from torchsal.hints.hint import Hint
    from torchsal.io import Source

DEFAULT_SAVE = "maps,masks,boxes,overlay"
DEFAULT_ASPECT = "9:16"
SHORT_SIDE = 240  # As in `runtime.settings`, which `--help` cannot import without torch.


class Settings(NamedTuple):
    """The parsed options of `run` and `batch`. A manifest records the fields up to `lag`: the rest change no result."""

    method: str = "longterm"
    features: str = "color"
    refine: str | None = None
    features_from: str | None = None
    refine_from: str | None = None
    weights: str | None = None
    fps: float = 24.0
    save: tuple[str, ...] = ()
    hints: "tuple[Hint, ...]" = ()
    start: float | None = None
    end: float | None = None
    partial: bool = False
    aspect: str = DEFAULT_ASPECT
    size: tuple[int, int] | None = None  # The width and height of the reframed video.
    lines: "tuple[Line, ...]" = ()
    zones: "tuple[Zone, ...]" = ()
    gap: float = GAP
    pad: float = PAD
    min_size: int = 0
    min_seconds: float = 0.0
    rate: float | None = None
    short_side: int = SHORT_SIDE
    lag: float | None = None
    device: str | None = None
    chunk_size: int | None = None
    graphs: bool = False
    hint_files: tuple[Path, ...] = ()
    address_variable: str | None = None  # The environment variable that held the source's address.
    address_file: Path | None = None  # The file that held the source's address.
    typed_options: tuple[tuple[str, str | None], ...] = ()  # Each option and its text, for the report's command.

    def input_files(self) -> list[Path]:
        """Return the files that these options read: an address, painted hints, weights and model folders."""
        folders = [Path(name) for name in (self.features_from, self.refine_from) if name and Path(name).is_dir()]
        files = [Path(name) for name in (self.weights, self.address_file) if name]
        return [*self.hint_files, *files, *(path for folder in folders for path in folder.iterdir() if path.is_file())]

    def open_source(self, path: Path) -> "Source":
        from torchsal.io.read import open_source, refuse_live

        refuse_live(path, "only `torchsal run` reads live sources")
        return open_source(path, self.fps, start=self.start, end=self.end, partial=self.partial)

    def load_model(self) -> "torch.nn.Module":
        """Return the model that these options name, on its device."""
        from torchsal.models import build_model, load_weights, use_cuda_graphs
        from torchsal.runtime.chunks import set_chunk_size

        device = choose_device(self.device)
        model = build_model(self.method, self.features, self.refine, self.features_from, self.refine_from)
        if self.weights:
            load_weights(model, Path(self.weights))
        model.short_side = self.short_side
        set_chunk_size(model, self.chunk_size)
        return use_cuda_graphs(model, self.graphs).to(device)

    def to_manifest(self) -> dict[str, Any]:
        """Return the manifest's `settings`. It names weights without their paths, since results get shared."""
        from torchsal.cli.options.hints import hint_to_manifest
        from torchsal.results.manifest import fingerprint

        fields = {name: getattr(self, name) for name in self._fields[: self._fields.index("lag") + 1]}
        fields["save"], fields["hints"] = list(self.save), list(map(hint_to_manifest, self.hints))
        fields["size"] = self.size and list(self.size)
        for kind in ("lines", "zones"):
            fields[kind] = [{"name": shape.name, "points": list(map(list, shape.points))} for shape in fields[kind]]
        if self.weights:  # Training writes other weights under the same name.
            fields["weights"] = fingerprint(Path(self.weights), [Path(self.weights)])
        return fields | {name: Path(fields[name]).name for name in ("features_from", "refine_from") if fields[name]}


def parse_save(text: str, has_shapes: bool = False) -> tuple[str, ...]:
    """Return the outputs in a comma-separated list, in the order of `OUTPUTS`. A line or a zone adds its counts."""
    from torchsal.results.writers import OUTPUTS

    kinds = {word.strip().lower() for word in text.split(",")} - {""}
    if not kinds or not kinds <= OUTPUTS.keys():
        raise ValueError(f"--save {text}: expected a comma-separated list of {', '.join(OUTPUTS)}")
    if "counts" in kinds and not has_shapes:
        raise ValueError("--save counts needs a --line or a --zone to count at")
    return tuple(kind for kind in OUTPUTS if kind in kinds or (kind == "counts" and has_shapes))


def parse_time(text: str) -> float:
    """Return the seconds in 90, 1:30 or 00:01:30.5."""
    if clock := re.fullmatch(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)", text.strip()):
        hours, minutes, seconds = (Decimal(part or 0) for part in clock.groups())
        return float(3600 * hours + 60 * minutes + seconds)  # Rounded once, so that 1:30.1 equals 90.1.
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ValueError(f"expected a time such as 90, 1:30 or 00:01:30.5, got {text!r}")


def default_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def choose_device(name: str | None) -> "torch.device":
    """Return the named device, or else the default one, if it can run the models."""
    import torch

    name = name or default_device()
    try:
        if torch.device(name).type == "mps":
            raise TypeError("the models need float64, which MPS lacks")
        probe = torch.ones(1, dtype=torch.float64, device=name)
        (probe + probe).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"--device {name}: not available ({cause}); use --device cpu") from error
    return probe.device
