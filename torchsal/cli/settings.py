"""The options that decide a result, and the device that computes it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import torch

    from torchsal.io import Source
    from torchsal.objects.hints import Hint

DEFAULT_SAVE = "maps,masks,boxes,overlay"


class Settings(NamedTuple):
    """What `run` and `batch` share. A result's manifest records all but the last two, which change no result."""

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
    aspect: str = "9:16"
    device: str | None = None
    chunk_size: int | None = None

    def open(self, path: Path) -> "Source":
        from torchsal.io import open_source

        return open_source(path, self.fps, start=self.start, end=self.end, partial=self.partial)

    def recorded(self) -> dict[str, Any]:
        """Return the manifest's `settings`. Weights go by their last name: results are shared, and paths private."""
        from torchsal.cli.hints import recorded
        from torchsal.results.manifest import identify

        fields: dict[str, Any] = self._asdict() | {"save": list(self.save), "hints": list(map(recorded, self.hints))}
        del fields["device"], fields["chunk_size"]
        if self.weights:  # Training writes other weights under the same name.
            fields["weights"] = identify(Path(self.weights), [Path(self.weights)])
        return fields | {name: Path(fields[name]).name for name in ("features_from", "refine_from") if fields[name]}


def parse_save(text: str) -> tuple[str, ...]:
    """Return the outputs in a comma-separated list, in the order of `OUTPUTS`."""
    from torchsal.results.writers import OUTPUTS

    asked = {word.strip().lower() for word in text.split(",")} - {""}
    if not asked or not asked <= OUTPUTS.keys():
        raise ValueError(f"--save {text}: expected a comma-separated list of {', '.join(OUTPUTS)}")
    return tuple(kind for kind in OUTPUTS if kind in asked)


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
