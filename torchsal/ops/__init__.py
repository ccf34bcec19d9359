"""Kernels, each with a torch reference that is its specification."""

from .native import kernel_status, use_kernels

__all__ = ["kernel_status", "use_kernels"]
