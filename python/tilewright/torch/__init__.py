"""Tilewright for PyTorch. Importing this registers the operator `torch.ops.tilewright.matmul`."""

from ._accelerate import Report, accelerate

__all__ = ["Report", "accelerate"]
