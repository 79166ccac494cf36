from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

VERSION: str
# By our name: the name that NumPy, PyTorch, CuPy and JAX share, the size, and the type of a product.
TYPES: dict[str, tuple[str, int, str]]

# A node's term is an operation's name, a constant, or the slot of an input or a product's right operand.
_Node: TypeAlias = tuple[str | float | int, list[int]]

class Formula:
    @staticmethod
    def epilogue(text: str, given: Sequence[str], /) -> Formula: ...
    @staticmethod
    def lines(text: str, outputs: Sequence[str], given: Sequence[str], /) -> Formula: ...
    @property
    def text(self) -> str: ...
    @property
    def unused(self) -> list[str]: ...
    @property
    def tensors(self) -> list[tuple[str, str, int, str | None]]: ...  # Name, role, section and fold.
    @property
    def schemes(self) -> dict[int, tuple[str, int, int, int, int, int]]: ...
    @property
    def sections(self) -> list[tuple[list[_Node], dict[int, int]]]: ...  # With each output slot's node.

class Product:
    @property
    def workspace_bytes(self) -> int: ...
    def launch(self, values: list[int | float], workspace: int, stream: int, /) -> None: ...

class Request:
    def emit(self, as_cuda: bool, arch: str | None, /) -> str: ...
    def tune(self, file: str, progress: Callable[[str, int, int], None], /) -> tuple[str, float, float]: ...
    def warm_up(self) -> int: ...
    def start_compiling(self) -> None: ...
    def predicted_us(self) -> float: ...
    def prepare(self, sources: Sequence[int], /) -> Product: ...
    def is_simulated(self) -> bool: ...

class Kernel:
    def __init__(self, ptx: str, name: str, sm: int, /) -> None: ...
    @property
    def parameter_bytes(self) -> list[int]: ...
    def run(
        self,
        grid_block_cluster: Sequence[Sequence[int]],
        shared_bytes: int,
        cooperative: bool,
        strict: bool,
        parameters: Sequence[bytes],
        buffers: Sequence[tuple[str, int, int]],
        on_print: Callable[[bytes], object],
        /,
    ) -> tuple[list[str], list[str]]: ...

def architecture(name: str, /) -> tuple[int, int]: ...
def tensor_map(
    type_in_ptx: int,
    base: int,
    dims: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle_bytes: int,
    fills_with_nan: bool,
    /,
) -> bytes: ...
def make_request(
    formula: Formula,
    arrays: Sequence[tuple[str, Sequence[int], Sequence[int], int, int | None, bool] | None],
    groups: int,
    precision: str,
    static: bool,
    batch_invariant: bool,
    schedule: str,
    sm_limit: int,
    /,
) -> Request: ...
def load_tuning(path: str, /) -> int: ...
def synchronize(gpu: int, /) -> None: ...
def attach_torch(
    exchange: object,
    tensor_type: type,
    parameter_type: type,
    modes: Sequence[Callable[[], object]],
    is_grad_enabled: Callable[[], bool],
    mark_changed: Callable[[Any], None],
    prepare: Callable[..., tuple[Any, ...]],
    prepare_formula: Callable[..., tuple[Any, ...]],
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
def direct_formula(
    text: str, inputs: Any, group_ends: Any, outputs: Any, options: tuple[Any, ...], from_operator: bool, /
) -> list[Any] | None: ...
def forget_direct() -> None: ...
