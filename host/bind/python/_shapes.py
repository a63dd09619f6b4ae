"""The shapes and types of a kernel's results, from those that it declares. Lengths can be PyTorch's symbols."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ._libraries import Library, torch
from ._operators import Result, Values

# `None`, a name, a number, or an operator with two terms.
Term = Any
# For each parameter, the type of its elements, and the length and the bound of each axis.
Instance = Sequence[tuple[str | None, Sequence[Sequence[Term]] | None]]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "div_ceil": lambda left, right: (left + right - 1) // right,
    "next_multiple_of": lambda left, right: (left + right - 1) // right * right,
    "min": torch.sym_min if torch else min,
    "max": torch.sym_max if torch else max,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _evaluate(term: Term, names: dict[str, Any]) -> Any:
    if not isinstance(term, tuple):
        return names[term] if isinstance(term, str) else term
    sign, left, right = term
    if sign == "&&":
        return _evaluate(left, names) and _evaluate(right, names)
    if sign == "||":
        return _evaluate(left, names) or _evaluate(right, names)
    return _OPERATORS[sign](_evaluate(left, names), _evaluate(right, names))


class Planner:
    """Where the arguments do not fit together it still gives something, so that the launch can say what is wrong."""

    def __init__(self, signature: Sequence[tuple[str, str]], instances: Sequence[Instance]) -> None:
        is_result = [kind in ("output", "zeros") for _, kind in signature]
        self.given = [(at, *signature[at]) for at in range(len(signature)) if not is_result[at]]
        self.results = [(at, signature[at][1] == "zeros") for at in range(len(signature)) if is_result[at]]
        self.arrays = [(place, at) for place, (at, _, kind) in enumerate(self.given) if kind in ("input", "inout")]
        self.first = instances[0]
        self.by_types: dict[tuple[str | None, ...], list[Instance]] = {}
        for instance in instances:
            self.by_types.setdefault(tuple(instance[at][0] for _, at in self.arrays), []).append(instance)
        for key, own in self.by_types.items():
            # Asking for a bound has `torch.compile` specialize on it, so that is done only where it matters.
            if all(self._outline(instance) == self._outline(own[0]) for instance in own):
                self.by_types[key] = own[:1]

    def _outline(self, instance: Instance) -> list[Any]:
        return [(instance[at][0], [length for length, _ in instance[at][1] or ()]) for at, _ in self.results]

    def __call__(self, library: Library, values: Values) -> list[Result]:
        names, leading = self._lengths(values)
        types = tuple(library.dtype(values[place]) for place, _ in self.arrays)
        if types not in self.by_types:
            return [((0,), "float32", False) for _ in self.results]
        *earlier, last = self.by_types[types]
        instance = next((instance for instance in earlier if _fits(instance, names)), last)
        results: list[Result] = []
        for at, zeros in self.results:
            dtype, axes = instance[at]
            terms = [length for length, _ in axes or ()]
            shape = [_length(term, names) for term in terms]
            if terms[0] in leading:
                shape[:1] = leading[terms[0]]
            results.append((shape, dtype or "", zeros))
        return results

    def _lengths(self, values: Values) -> tuple[dict[str, Any], dict[str, Sequence[int]]]:
        """The value of each name, and the axes of an array that its first name counts together."""
        names: dict[str, Any] = {}
        leading: dict[str, Sequence[int]] = {}
        for (at, name, kind), value in zip(self.given, values, strict=False):
            axes = self.first[at][1]
            if kind == "int":
                names[name] = value
            elif axes and kind in ("input", "inout"):
                shape = (1,) * (len(axes) - 1 - len(value.shape)) + tuple(value.shape)
                split = len(shape) - len(axes) + 1
                for (term, _), length in zip(axes, (math.prod(shape[:split]), *shape[split:]), strict=True):
                    if isinstance(term, str):
                        names.setdefault(term, length)
                if isinstance(axes[0][0], str):
                    leading.setdefault(axes[0][0], shape[:split])
        return names, leading


def _fits(instance: Instance, names: dict[str, Any]) -> bool:
    try:
        return all(bound is None or _evaluate(bound, names) for _, axes in instance for _, bound in axes or ())
    except (KeyError, TypeError, ZeroDivisionError):
        return False


def _length(term: Term, names: dict[str, Any]) -> Any:
    try:
        length = _evaluate(term, names)
    except (TypeError, ZeroDivisionError):
        return 0
    if torch and isinstance(length, torch.SymInt):
        return length
    return max(operator.index(length), 0) if hasattr(length, "__index__") else 0
