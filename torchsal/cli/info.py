"""What this installation has."""

import platform
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import av
import torch

from torchsal.cli.settings import choose_device


def installation() -> dict[str, Any]:
    """Return the versions, the devices, and which kernels are loaded and why."""
    from torchsal.ops import kernel_status

    return {
        "torchsal": _version("torchsal"),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "ffmpeg": av.ffmpeg_version_info,
        "device": str(choose_device(None)),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "threads": torch.get_num_threads(),
        **kernel_status(),
        "optional": {name: _version(name) for name in ("timm", "transformers", "ray", "matplotlib")},
    }


def as_text(facts: dict[str, Any]) -> str:
    """Return `installation` as lines for a person to read."""
    lines = {
        name: facts[name] or "not installed; running from a source folder"
        for name in ("torchsal", "python", "torch", "ffmpeg")
    }
    lines["device"] = f"{facts['device']} ({', '.join(facts['gpus']) or 'no GPU'}; {facts['threads']} CPU threads)"
    for kind in ("cpu", "cuda"):
        state = "loaded" if facts[f"{kind}_kernels"] else "not loaded"
        reason = facts[f"{kind}_reason"]
        lines[f"{kind.upper()} kernels"] = f"{state}: {reason}" if reason and reason != state else state
    lines |= {name: found or "not installed" for name, found in facts["optional"].items()}
    return "\n".join(f"{name:14}{value}" for name, value in lines.items())


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
