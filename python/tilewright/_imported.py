"""Finds PyTorch if the program uses it, in a way that torch.compile can follow."""

from __future__ import annotations

import sys
from typing import Any


def _is_imported() -> bool:
    return sys.modules.get("torch") is not None


# As torch.compiler.assume_constant_result does. Otherwise Dynamo walks all of sys.modules, and fails if
# anything is imported meanwhile.
_is_imported._dynamo_marked_constant = True  # type: ignore[attr-defined]


def imported_torch() -> Any:
    """The module, or None."""
    if not _is_imported():
        return None
    import torch

    return torch
