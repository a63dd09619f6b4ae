"""The libraries that arrays come from. PyTorch is imported if it is installed, and the others never are."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any

torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None

# For the Rust side: what gives an array's capsule, what gives a GPU's current stream, and a class with its exchange table.
Native = tuple[Callable[..., Any], Callable[[int], int] | None, tuple[type, Any] | None]


def _export(array: Any, **options: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return array.__dlpack__(**options)


class Library:
    """NumPy, and any other with DLPack and the array API. On a GPU a call waits for its kernel."""

    native: Native = (_export, None, None)
    is_immutable = False

    def for_resident(self) -> Native:
        """`native` for what no operator passes, and a kernel may keep."""
        return self.native

    def dtype(self, array: Any) -> str:
        return str(array.dtype).rpartition(".")[2]

    def new(self, like: Any, shape: Sequence[int], dtype: str, zeros: bool = False) -> Any:
        space = like.__array_namespace__()
        if not hasattr(space, dtype):
            raise TypeError(f"{space.__name__} has no arrays of {dtype}")
        return (space.zeros if zeros else space.empty)(shape, dtype=getattr(space, dtype), device=like.device)


class NumPy(Library):
    def new(self, like: Any, shape: Sequence[int], dtype: str, zeros: bool = False) -> Any:
        numpy = importlib.import_module("numpy")
        if not hasattr(numpy, dtype):
            raise TypeError(f"NumPy has no arrays of {dtype}")
        return (numpy.zeros if zeros else numpy.empty)(shape, dtype)


class Jax(Library):
    """An output is written while nobody else has it. Only the newer kind of capsule says that it is read-only."""

    native = (lambda array: array.block_until_ready().__dlpack__(), None, None)
    is_immutable = True

    def new(self, like: Any, shape: Sequence[int], dtype: str, zeros: bool = False) -> Any:
        # One with no axes can be a constant that others have too.
        array = super().new(like, shape, dtype, True)
        return array if shape else array.copy()


def _cupy_stream(ordinal: int) -> int:
    return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr


class CuPy(Library):
    # -1 asks for no synchronization.
    native = (lambda array: _export(array, stream=-1), _cupy_stream, None)

    def new(self, like: Any, shape: Sequence[int], dtype: str, zeros: bool = False) -> Any:
        cupy = sys.modules["cupy"]
        with like.device:
            return (cupy.zeros if zeros else cupy.empty)(shape, dtype)


def _export_tensor(tensor: Any) -> Any:
    if tensor.is_neg():
        raise TypeError("it is negated lazily: call `resolve_neg`")
    # This keeps its storage, even if `module.half()` gives it another.
    return torch.utils.dlpack.to_dlpack(tensor.detach())


class PyTorch(Library):
    def __init__(self) -> None:
        # What Triton and Inductor call. A build without CUDA has none.
        stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self.native = (torch.utils.dlpack.to_dlpack, stream, table and (torch.Tensor, table))

    def for_resident(self) -> Native:
        return (_export_tensor, self.native[1], None)

    def new(self, like: Any, shape: Sequence[int], dtype: str, zeros: bool = False) -> Any:
        return (like.new_zeros if zeros else like.new_empty)(shape, dtype=getattr(torch, dtype))


OTHER, NUMPY, JAX = Library(), NumPy(), Jax()
PYTORCH = PyTorch() if torch else OTHER
_BY_PACKAGE = {"numpy": NUMPY, "cupy": CuPy(), "jax": JAX, "jaxlib": JAX, "torch": PYTORCH}
_BY_TYPE: dict[type, Library] = {}


def library_of(array: Any) -> Library:
    kind = type(array)
    if kind not in _BY_TYPE:
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        _BY_TYPE[kind] = next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), OTHER)
    return _BY_TYPE[kind]


def check(name: str, array: Any, library: Library) -> None:
    """Fails unless it is an array of this library."""
    if not hasattr(array, "__dlpack__") or library_of(array) is not library:
        kind = f"{type(array).__module__}.{type(array).__qualname__}"
        raise TypeError(f"`{name}` must be an array, of the same library as the others, but it is a {kind}")
