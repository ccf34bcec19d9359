"""Half precision, for the networks that were trained in it."""

import torch


def has_fast_bfloat16(device: str) -> bool:
    """Return whether a device of this type multiplies bfloat16 faster than float32. Other CPUs only emulate it."""
    return device == "cuda" or (device == "cpu" and torch.cpu._is_avx512_bf16_supported())


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the type in which a pretrained network runs on `device`, or None if it keeps its own."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if has_fast_bfloat16(device.type) else None
