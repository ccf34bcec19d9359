"""Keeping cuDNN from rounding to TF32, as it does by default, without disturbing the caller's own settings."""

import threading
from typing import Any

import torch


def _own_cudnn_precision() -> str:
    """Return what was set for cuDNN itself. Reading it would give torch's general setting where that is inherited."""
    backends: Any = torch.backends
    general, backends.fp32_precision = backends.fp32_precision, "none"
    own, backends.fp32_precision = backends.cudnn.fp32_precision, general
    return own


class _WithoutTF32:
    """Holds while any thread is inside. The settings are the whole process's.

    A setting that was never written follows the more general ones, and torch cannot return it to that state. So the
    one for convolutions is written only if it does not follow.
    """

    def __init__(self) -> None:
        self.lock, self.inside = threading.Lock(), 0
        self.changed: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        cudnn: Any = torch.backends.cudnn
        with self.lock:
            if self.inside == 0:
                self.changed = [(cudnn, _own_cudnn_precision())]
                cudnn.fp32_precision = "ieee"
                for layers in (cudnn.conv, cudnn.rnn):
                    if layers.fp32_precision == "tf32":
                        self.changed.append((layers, "tf32"))
                        layers.fp32_precision = "ieee"
            self.inside += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.inside -= 1
            if self.inside == 0:
                for settings, before in self.changed:
                    settings.fp32_precision = before


without_tf32 = _WithoutTF32()
