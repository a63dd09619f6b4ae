"""A stack of linear layers as a resident kernel."""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy

from . import _native

Array = TypeVar("Array")

_library_of, _check = _native._libraries.library_of, _native._libraries.check
_DTYPES = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}


class Mlp:
    """A multi-layer perceptron that stays on the GPU. Any number of threads and tasks can call it, and are batched.

    `weights` is a safetensors or npz file, a folder, a name on Hugging Face, or a state dict. It is read as `gpu-mlp` reads
    it, with the same `layers`, `layout`, `activation` and `final_activation`. It runs in `dtype`, by default that of the
    weights. `device` is "cuda", "cuda:N", or "cpu" for the simulator: by default the first GPU, if there is one.

    It takes so many `blocks`, leaves the GPU after a `longest_stay` in seconds, and stays away once it is `idle` for so long.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | Mapping[str, Any],
        *,
        dtype: Any = None,
        device: Any = None,
        layers: Sequence[str] = (),
        layout: str | None = None,
        activation: str | None = None,
        final_activation: str | None = None,
        blocks: int | None = None,
        idle: float | None = None,
        longest_stay: float | None = None,
    ) -> None:
        def start(path: str | os.PathLike[str], dtype: Any) -> Any:
            name = None if dtype is None else getattr(dtype, "__name__", str(dtype)).rpartition(".")[2]
            return _native.Mlp(
                path,
                (list(layers), layout, activation, final_activation),
                name and _DTYPES.get(name, name),
                None if device is None else str(device),
                (blocks, idle, longest_stay, None),
            )

        if not isinstance(weights, Mapping):
            self._native = start(weights, dtype)
            return
        for name, array in weights.items():
            _check(f"weights[{name!r}]", array, _library_of(array))
        own = {_library_of(array).dtype(array) for array in weights.values()}
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "weights.npz")
            numpy.savez(path, **{name: _to_numpy(array) for name, array in weights.items()})
            self._native = start(path, "bfloat16" if dtype is None and own == {"bfloat16"} else dtype)

    @property
    def inputs(self) -> int:
        """How many values it takes for each row."""
        return self._native.inputs

    @property
    def outputs(self) -> int:
        """How many it gives."""
        return self._native.outputs

    def infer(self, x: Array) -> Array:
        """The outputs for a float32 array on the CPU, whose last axis has the inputs."""
        library = _library_of(x)
        shape = getattr(x, "shape", None)
        if shape is None:
            _check("x", x, library)
        out = library.new(x, (*tuple(shape or ())[:-1], self._native.outputs), "float32")
        self._native.infer(library.for_resident(), x, out)
        return out

    async def infer_async(self, x: Array) -> Array:
        """The same under asyncio."""
        return await asyncio.to_thread(self.infer, x)

    def __repr__(self) -> str:
        return f"<Mlp from {self.inputs} to {self.outputs} on {self._native.device}>"


def _to_numpy(array: Any) -> Any:
    """NumPy has no bfloat16, and float32 holds it exactly."""
    is_bfloat16 = _library_of(array).dtype(array) == "bfloat16"
    if hasattr(array, "detach"):
        return (array.float() if is_bfloat16 else array).numpy(force=True)
    return numpy.asarray(array.get() if hasattr(array, "get") else array, "float32" if is_bfloat16 else None)
