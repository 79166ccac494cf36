from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

VERSION: str
SLOTS: tuple[int, int, int, int, int]  # Of a, the first b, the output, the group ends and the first input.

_View: TypeAlias = tuple[str, int, int, int, int]  # Type; row, column and batch strides; alignment.

class Product:
    @property
    def workspace_bytes(self) -> int: ...
    def launch(self, values: list[int | float], workspace: int, stream: int, /) -> None: ...

class Request:
    def emit(self, as_cuda: bool, arch: str | None, /) -> str: ...
    def tune(self, file: str, progress: Callable[[str, int, int], None], /) -> tuple[str, float, float]: ...
    def warm_up(self) -> int: ...
    def prepare(self, slots: Sequence[int], offsets: Sequence[Sequence[int]], /) -> Product: ...
    def is_simulated(self) -> bool: ...

def make_request(
    m_n_k_batch_groups: tuple[int, int, int, int, int],
    a: _View,
    b: Sequence[_View],
    out: _View,
    inputs: Sequence[_View | None],
    epilogue: str,
    precision: str,
    static: bool,
    batch_invariant: bool,
    schedule: str,
    sm_limit: int,
    gpu: int | None,
    /,
) -> Request: ...
def parse_epilogue(text: str, /) -> list[tuple[str | float, list[int]]]: ...
def default_out_type(operand: str, /) -> str: ...
def load_tuning(path: str, /) -> int: ...
def synchronize(gpu: int, /) -> None: ...
def attach_torch(
    exchange: object,
    tensor_type: type,
    parameter_type: type,
    modes: Sequence[Callable[[], object]],
    is_grad_enabled: Callable[[], bool],
    mark_changed: Callable[[Any], None],
    prepare: Callable[..., tuple[Product, Any, Any, Any]],
    /,
) -> None: ...
def direct(
    a: Any,
    b: Any,
    group_ends: Any,
    out: Any,
    inputs: Any,
    options: tuple[Any, ...],
    transpose_b: bool,
    from_operator: bool,
    /,
) -> Any: ...
def forget_direct() -> None: ...
