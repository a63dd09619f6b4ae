"""A resident kernel, to be called like a function."""

import asyncio
import importlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

from ._libraries import NUMPY, library_of

_DTYPES = {"u": "uint", "i": "int", "f": "float", "bf": "bfloat"}
_BYTE_FLOATS = {"F8E4M3": "float8_e4m3fn", "F8E5M2": "float8_e5m2"}


class Resident:
    """A kernel that answers requests. Any number of threads can call it.

    A request is the numbers and the arrays of its type, in order. Its arrays are on the CPU. An answer is a number, a tuple
    of several, or for a `Payload` an array.
    """

    def __init__(self, native: Any, tensors: Mapping[str, Any]) -> None:
        self._native = native
        self._storages = [
            (name, tensor.untyped_storage(), tensor.untyped_storage().data_ptr()) for name, tensor in tensors.items()
        ]

    def __call__(self, *request: Any) -> Any:
        """Sends a request, and waits for its answer."""
        return next(self._send(request, False))

    async def call_async(self, *request: Any) -> Any:
        """The same under asyncio."""
        return await asyncio.to_thread(self, *request)

    def stream(self, *request: Any) -> Iterator[Any]:
        """Gives each item that the kernel pushes, and then its answer. Dropping it cancels the request."""
        return self._send(request, True)

    def close(self) -> None:
        """Waits until the kernel has left for good. What it has written can then be read."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            self.close()

    def _send(self, request: tuple[Any, ...], streams: bool) -> Iterator[Any]:
        for name, storage, address in self._storages:
            if storage.data_ptr() != address:
                raise ValueError(f"`{name}` has been resized or moved since the kernel was given it: start that anew")
        like = next((part for part in request if hasattr(part, "__dlpack__")), None)
        library = NUMPY if like is None else library_of(like)
        return map(self._read, self._native.send(library.for_resident(), request, streams))

    def _read(self, answer: bytes) -> Any:
        if number := self._native.payload:
            letters = number.rstrip("0123456789")
            dtype = _BYTE_FLOATS.get(number) or _DTYPES[letters] + number.removeprefix(letters)
            return importlib.import_module("numpy").frombuffer(bytearray(answer), dtype)
        parts = self._native.read(answer)
        return tuple(parts) if len(parts) > 1 else parts[0] if parts else None
