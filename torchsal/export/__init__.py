"""Saving a model to run without torchsal: as TorchScript, or as ONNX."""

from .onnx_graph import export_onnx
from .script import export_model

__all__ = ["export_model", "export_onnx"]
