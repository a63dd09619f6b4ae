"""A launch as a function of arrays, and as two PyTorch operators: one that allocates its results, and one that is given them."""

from collections.abc import Callable, Sequence
from typing import Any

from ._libraries import NUMPY, PYTORCH, Library, check, library_of, torch

# A result's shape and type, and whether it starts as zeros.
Result = tuple[Sequence[int], str, bool]
Values = tuple[Any, ...]

# The kinds of parameter, as a schema has them. `inout` is written.
_SCHEMA = {
    "input": "Tensor",
    "input?": "Tensor?",
    "inout": "Tensor(a{}!)",
    "int": "SymInt",
    "int?": "SymInt?",
    "float": "float",
    "float?": "float?",
    "bool": "bool",
    "str": "str",
    "sides": "SymInt[]",
}


def operator(
    name: str,
    parameters: Sequence[tuple[str, str]],
    results: Sequence[str],
    plan: Callable[[Library, Values], Sequence[Result]],
    launch: Callable[[Any, Values, Values], None],
) -> Callable[[Values, Any], Any]:
    """Gives a function of the values of `parameters`, each a name and a kind, and of `out`. `name` has its namespace."""
    count = len(results)
    arrays = tuple(at for at, (_, kind) in enumerate(parameters) if kind in ("input", "input?", "inout"))
    written = tuple(at for at in arrays if parameters[at][1] == "inout")

    def check_all(library: Library, values: Values, outputs: Values) -> None:
        for at in arrays:
            if values[at] is not None or parameters[at][1] != "input?":
                check(parameters[at][0], values[at], library)
        for own, output in zip(results, outputs, strict=False):
            check(own, output, library)

    def allocate(library: Library, values: Values) -> Values:
        check_all(library, values, ())
        return tuple(library.new(values[arrays[0]], *result) for result in plan(library, values)) if count else ()

    def pack(outputs: Values) -> Any:
        return outputs if count > 1 else outputs[0] if count else None

    functional = writing = None
    if torch and arrays and all(kind in _SCHEMA for _, kind in parameters):

        def run(*values: Any) -> Any:
            outputs = allocate(PYTORCH, values)
            launch(PYTORCH.native, values, outputs)
            return pack(outputs)

        def run_into(*values: Any) -> None:
            launch(PYTORCH.native, values[:-count], values[-count:])

        functional = _register(name, parameters, count, run, lambda *values: pack(allocate(PYTORCH, values)))
        if count:
            given = [*parameters, *((result, "inout") for result in results)]
            writing = _register(f"{name}__out", given, 0, run_into, lambda *values: None)

    def call(values: Values, out: Any) -> Any:
        if out is None:
            outputs: Values = ()
        else:
            outputs = tuple(out) if type(out) is tuple or type(out) is list else (out,)
            if len(outputs) != count:
                raise TypeError(f"`out` has {len(outputs)} arrays, and must have {count}: {', '.join(results)}")
        first = values[arrays[0]] if arrays else None
        if functional is None or not isinstance(first, _TENSOR):
            library = library_of(first) if arrays else NUMPY
            if outputs:
                check_all(library, values, outputs)
            if library.is_immutable and (written or outputs):
                which = parameters[written[0]][0] if written else "out"
                raise TypeError(f"`{which}` is written, but JAX's arrays cannot be")
        elif _is_compiling() or first.is_meta or _needs_dispatcher(values + outputs):
            if not outputs or writing is None:
                _refuse_gradients(parameters[written[0]][0] if written and not count else None, values)
                return functional(*values)
            _refuse_gradients("out", values + outputs)
            writing(*values, *outputs)
            return pack(outputs)
        else:
            library = PYTORCH
        new = allocate(library, values) if out is None else outputs
        launch(library.native, values, new)
        if library is PYTORCH and (outputs or written):
            _increment_version(outputs + tuple(values[at] for at in written) if written else outputs)
        return pack(new)

    return call


def _register(name: str, parameters: Sequence[tuple[str, str]], results: int, run: Any, fake: Any) -> Any:
    arguments = ", ".join(f"{_SCHEMA[kind].format(at)} {own}" for at, (own, kind) in enumerate(parameters))
    schema = f"({arguments}) -> " + ("Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})")
    mutated = [own for own, kind in parameters if kind == "inout"]
    torch.library.custom_op(name, run, mutates_args=mutated, schema=schema).register_fake(fake)
    namespace, _, own = name.partition("::")
    return getattr(getattr(torch.ops, namespace), own).default


def _refuse_gradients(written: str | None, values: Values) -> None:
    """With no result to fail in the backward pass, a gradient would be lost in silence."""
    if (
        written
        and torch.is_grad_enabled()
        and any(isinstance(value, torch.Tensor) and value.requires_grad for value in values)
    ):
        raise RuntimeError(f"`{written}` is written in place, which has no gradient, but an argument requires one")


if torch:
    _TENSOR, _PARAMETER = torch.Tensor, torch.nn.Parameter
    _is_compiling, _increment_version = torch.compiler.is_compiling, torch._C._increment_version
    # Each tells of something that sees or changes operators: modes, `vmap` and `jit.trace`.
    _modes, _function_modes = torch._C._len_torch_dispatch_stack, torch._C._is_torch_function_mode_enabled
    _transforms, _traces = torch._C._are_functorch_transforms_active, torch._C._is_tracing


def _needs_dispatcher(values: Values) -> bool:
    """Whether PyTorch has any part in a call. Where it has none, going through it would take longer than the launch."""
    for value in values:
        kind = type(value)
        if kind is _TENSOR or kind is _PARAMETER:
            if (value.requires_grad and torch.is_grad_enabled()) or value.is_neg():
                return True
        elif kind is not float and kind is not int and isinstance(value, _TENSOR):
            return True
    return _modes() > 0 or _function_modes() or _transforms() or _traces()
