"""Times a product of ours against PyTorch's, once for each kind, where the cost model cannot be trusted."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

_CALLS, _ROUNDS = 3, 5
_LONG_US = 200  # A burst of such products would rarely finish before another process took its turn.
_HEAD_START_CYCLES = 1_000_000  # The host queues a burst meanwhile, so the events time the GPU alone.

_verdicts: dict[Hashable, str | None] = {}


def loss(
    kind: Hashable, like: Tensor, ours: Callable[[], object], theirs: Callable[[], object]
) -> str | None:
    """Why this kind of product is better left to PyTorch; None if ours is the faster."""
    if kind in _verdicts:
        return _verdicts[kind]
    with torch.no_grad(), torch.cuda.device_of(like):
        if like.is_cuda and torch.cuda.is_current_stream_capturing():
            return "it was captured in a CUDA graph before it could be timed"
        try:
            if ours() is None:
                return "its tensors are not plain arrays"
        except (ValueError, RuntimeError) as error:  # This GPU or its driver cannot run our kernel.
            return _verdicts.setdefault(kind, str(error))
        our_us, their_us = times(ours, theirs)
    slower = f"PyTorch's product took {their_us:.1f} us and ours {our_us:.1f} us"
    return _verdicts.setdefault(kind, None if our_us < their_us else slower)


def times(*products: Callable[[], object]) -> list[float]:
    """Each one's least microseconds, since other work on the GPU can only add to them."""
    for product in products:
        product()
    calls = _CALLS if min(_microseconds(product, 1) for product in products) < _LONG_US else 1
    rounds = [[_microseconds(product, calls) for product in products] for _ in range(_ROUNDS)]
    return [min(found) for found in zip(*rounds, strict=True)]


def _microseconds(product: Callable[[], object], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(_HEAD_START_CYCLES)
    start.record()
    for _ in range(calls):
        product()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls
