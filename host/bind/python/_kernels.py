"""Makes a function of each kernel, and the type stubs of them all."""

import inspect
import keyword
import operator as operators
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from ._libraries import NUMPY, PYTORCH, library_of, torch
from ._operators import operator
from ._residents import Resident
from ._shapes import Planner

_ANNOTATIONS = {"input": "_Array", "inout": "_Array", "sides": "_Sides"}
_SERVING = {"blocks": "int", "idle": "float", "longest_stay": "float", "payload_bytes": "int"}
_OPTIONS = {"roles": ["grid"], "plain": ["grid", "block"], "resident": list(_SERVING)}

_STUBS = """\
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

_Array = TypeVar("_Array")
_Sides: TypeAlias = int | Sequence[int]

class KernelError(RuntimeError): ...
class PanicError(KernelError): ...
class RaceError(KernelError): ...
class HangError(KernelError): ...

class timeline:
    def __init__(self, path: str | os.PathLike[str], *, blocks: int = 8, events: int = 1048576) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class Resident:
    def __call__(self, *request: Any) -> Any: ...
    async def call_async(self, *request: Any) -> Any: ...
    def stream(self, *request: Any) -> Iterator[Any]: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
"""


def export(module: ModuleType, package: str, kernels: Iterable[Any]) -> None:
    """Adds a function for each kernel. The build writes the module's `_stubs` to a file."""
    stubs, functions = [_STUBS], {"Resident": Resident}
    for kernel in sorted(kernels, key=lambda kernel: kernel.name):
        name = _free(kernel.name, ())
        doc = inspect.cleandoc("\n" + "\n".join(kernel.docs))
        head, body, scope = _function(kernel, package, name)
        # Code of its own gives it a real signature, which `torch.compile` can follow, and costs a call nothing.
        scope.update(_Array=Any, _Sides=Any, _sides=_sides, Resident=Resident)
        exec(f"{head}\n    {body}", scope)  # noqa: S102
        functions[name] = scope[name]
        scope[name].__doc__, scope[name].__module__ = doc, package
        stubs.append(f"{head}\n    {doc!r}\n")
    vars(module).update(functions, _stubs="\n".join(stubs))
    module.__all__.extend([*functions, "_stubs"])


def _free(name: str, taken: Iterable[str]) -> str:
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def _sides(name: str, value: Any) -> list[int]:
    if value is None:
        raise TypeError(f"`{name}` is missing")
    try:
        return list(value) if isinstance(value, (tuple, list)) else [operators.index(value)]
    except TypeError:
        raise TypeError(f"`{name}` must be a whole number, or several, not {value!r}") from None


def _function(kernel: Any, package: str, name: str) -> tuple[str, str, dict[str, Any]]:
    """The first line of its code, the rest, and the names that it uses."""
    options, signature = _OPTIONS[kernel.mode], kernel.signature()
    taken = {"out", "_call", "_on_grid", "_sides", *options}
    given, results = [], []
    for own, kind in signature:
        is_result = kind in ("output", "zeros")
        own = own if is_result and own == "out" else _free(own, taken)
        taken.add(own)
        if is_result:
            results.append(own)
        else:
            given.append((own, kind))
    declared = [f"{own}: {_ANNOTATIONS.get(kind, kind)}" for own, kind in given]
    values = "".join(f"_sides({own!r}, {own}), " if kind == "sides" else f"{own}, " for own, kind in given)

    if kernel.mode == "resident":
        declared += ["*", *(f"{own}: {kind} | None = None" for own, kind in _SERVING.items())]
        arrays = [at for at, (_, kind) in enumerate(given) if kind in ("input", "inout")]

        def start(values: Sequence[Any], settings: Sequence[Any]) -> Resident:
            library = library_of(values[arrays[0]]) if arrays else NUMPY
            if library.is_immutable and (written := [own for own, kind in given if kind == "inout"]):
                raise TypeError(f"`{written[0]}` is written, but JAX's arrays cannot be")
            tensors = {given[at][0]: values[at] for at in arrays if torch and library is PYTORCH}
            return Resident(kernel.start(library.for_resident(), values, settings), tensors)

        body = f"return _call(({values}), ({', '.join(options)}))"
        return f"def {name}({', '.join(declared)}) -> Resident:", body, {"_call": start}

    returned = (
        "None" if not results else "_Array" if len(results) == 1 else f"tuple[{', '.join(['_Array'] * len(results))}]"
    )
    declared += ["*", *([f"out: {returned} | None = None"] if results else [])]
    declared += [f"{option}: _Sides | None = None" for option in options]
    plan, out = Planner(signature, kernel.instances()), "out" if results else "None"
    with_grid = [*given, *((option, "sides") for option in options)]
    # A grid of the caller's can leave some of a plain kernel's results unwritten.
    cleared = [(own, "zeros" if kind == "output" and kernel.mode == "plain" else kind) for own, kind in signature]
    scope = {
        "_call": operator(f"{package}::{name}", given, results, plan, kernel.launch),
        "_on_grid": operator(
            f"{package}::{name}__grid", with_grid, results, Planner(cleared, kernel.instances()), kernel.launch
        ),
    }
    grid = "".join(f"_sides({option!r}, {option}), " for option in options)
    is_default = " and ".join(f"{option} is None" for option in options)
    body = f"return _call(({values}), {out}) if {is_default} else _on_grid(({values}{grid}), {out})"
    return f"def {name}({', '.join(declared)}) -> {returned}:", body, scope
