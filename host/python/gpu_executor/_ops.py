"""The shipped operations. Each is a PyTorch operator too, in `torch.ops.gpu_executor`, and has no gradient."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native

Array = TypeVar("Array")


def _operator(name: str, shape: Callable[..., Sequence[int]], **parameters: str) -> Callable[..., Any]:
    """Its result has the type of its first argument, and the `shape` that its first two give."""

    def plan(library: Any, values: Sequence[Any]) -> list[Any]:
        return [(shape(*values[:2]), library.dtype(values[0]), False)]

    launch = getattr(_native, name)
    return _native._operators.operator(f"gpu_executor::{name}", list(parameters.items()), ["out"], plan, launch)


def _same(first: Any, _: Any) -> Sequence[int]:
    return first.shape


_gemm = _operator(
    "gemm", lambda a, b: (*a.shape[:-1], *b.shape[-1:]), a="input", b="input", alpha="float", beta="float"
)
_matvec = _operator("matvec", lambda a, x: a.shape[:-1], a="input", x="input")
_bias_activation = _operator("bias_activation", _same, x="input", bias="input?", activation="str")
_attention = _operator("attention", _same, q="input", k="input", v="input", is_causal="bool", scale="float?")
_experts = _operator(
    "experts",
    _same,
    x="input",
    router="input",
    up="input",
    down="input",
    top="int",
    activation="str",
    normalizes="bool",
)


def gemm(a: Array, b: Array, *, alpha: float = 1.0, beta: float = 0.0, out: Array | None = None) -> Array:
    """`alpha * a @ b + beta * out`, in bfloat16, float16 or float32, with sums in float32.

    `a` can have leading axes. Either can be a transposed view, as in `gemm(x, weight.T)`.
    """
    if out is None and beta != 0:
        raise ValueError("`beta` is the factor of what `out` holds, so it needs `out`")
    return _gemm((a, b, alpha, beta), out)


def matvec(a: Array, x: Array, *, out: Array | None = None) -> Array:
    """`a @ x`, for a vector `x`."""
    return _matvec((a, x), out)


def bias_activation(x: Array, bias: Array | None, activation: str, *, out: Array | None = None) -> Array:
    """`activation(x + bias)`, where the bias is a float32 vector.

    The activation is "none", "relu", "gelu", "gelu-tanh", "silu", "tanh" or "sigmoid".
    """
    return _bias_activation((x, bias, activation), out)


def attention(
    q: Array, k: Array, v: Array, *, is_causal: bool = False, scale: float | None = None, out: Array | None = None
) -> Array:
    """`softmax(scale * q @ k.T) @ v`, in bfloat16 or float16. All are batch x heads x length x head size.

    A head has up to 128 values. `k` and `v` may have fewer heads than `q`. If it `is_causal`, fewer queries than keys have
    the last places, as when the earlier keys come from a cache. PyTorch's `is_causal` gives them the first.
    """
    return _attention((q, k, v, is_causal, scale), out)


def experts(
    x: Array,
    router: Array,
    up: Array,
    down: Array,
    *,
    top: int,
    activation: str,
    normalizes: bool = True,
    out: Array | None = None,
) -> Array:
    """A mixture-of-experts layer, in bfloat16 or float16.

    `router` is experts x width, `up` experts x inner x width, and `down` experts x width x inner. Each token takes its `top`
    experts, and weighs them by the softmax of their logits: over those alone if it `normalizes`, and else over all.
    """
    return _experts((x, router, up, down, top, activation, normalizes), out)
