"""All that the commands ask of the models."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchsal.cli.settings import Settings, choose_device

if TYPE_CHECKING:
    from torch import Tensor, nn

    from torchsal.result import Batch


class Engine:
    """Builds, runs and saves the model that the options name. Pass a subclass to `main` to run another model.

    With `batch --ray` it is pickled, so the workers must be able to import its class.
    """

    def build(self, settings: Settings) -> nn.Module:
        from torchsal.models import build_model

        return build_model(
            settings.method, settings.features, settings.refine, settings.features_from, settings.refine_from
        )

    def load(self, settings: Settings) -> nn.Module:
        """Return the model on its device."""
        from torchsal.models import load_weights
        from torchsal.runtime.chunks import set_chunk_size

        device, model = choose_device(settings.device), self.build(settings)
        if settings.weights:
            load_weights(model, Path(settings.weights))
        set_chunk_size(model, settings.chunk_size)
        return model.to(device)

    def stream(
        self, model: nn.Module, frames: Iterable[Tensor], replay: Iterable[Tensor] | None, **options: Any
    ) -> Generator[Batch, None, None]:
        from torchsal.streaming import stream_batches

        return stream_batches(model, frames, replay, **options)

    def export(self, model: nn.Module, path: Path, native: bool) -> None:
        from torchsal.export import export_model

        export_model(model, path, native)


class Worker:
    """An engine with its settings. It loads the model when it is first needed, and keeps it."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self.model: nn.Module | None = None

    def load(self) -> nn.Module:
        if self.model is None:
            self.model = self.engine.load(self.settings)
        return self.model
