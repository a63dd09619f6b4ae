"""The shipped operations. Each is a PyTorch operator too, in `torch.ops.gpu_executor`, and has no gradient."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native

Array = TypeVar("Array")


def _operator(name: str, shape: Callable[..., Sequence[int]], **parameters: str) -> Callable[..., Any]:
    """Its result has the `shape` that its first two arguments give, and the first's type unless the last is a `dtype`."""

    def plan(library: Any, values: Sequence[Any]) -> list[Any]:
        dtype = values[-1] if "dtype" in parameters else library.dtype(values[0])
        # The tokens of no sequence get zeros.
        return [(shape(*values[:2]), dtype, "starts" in parameters)]

    launch = getattr(_native, name)
    return _native._operators.operator(f"gpu_executor::{name}", list(parameters.items()), ["out"], plan, launch)


def _same(first: Any, _: Any) -> Sequence[int]:
    return first.shape


_gemm = _operator(
    "gemm", lambda a, b: (*a.shape[:-1], *b.shape[-1:]), a="input", b="input", alpha="float", beta="float"
)
_matvec = _operator("matvec", lambda a, x: a.shape[:-1], a="input", x="input")
_bias_activation = _operator("bias_activation", _same, x="input", bias="input?", activation="str")
_scaled_gemm = _operator(
    "scaled_gemm",
    lambda a, weight: (*a.shape[:-1], *weight.shape[:1]),
    **dict.fromkeys(["a", "weight", "a_scales", "weight_scales"], "input"),
    dtype="str",
)

_QKV = dict.fromkeys("qkv", "input")
_WEIGHTING = {"is_causal": "bool", "scale": "float?"}
_attention = _operator("attention", _same, **_QKV, **_WEIGHTING)
_sliding_attention = _operator("sliding_attention", _same, **_QKV, **_WEIGHTING, window="int")
_packed_attention = _operator(
    "packed_attention", _same, **_QKV, starts="input", key_starts="input", **_WEIGHTING, window="int?"
)
_paged_attention = _operator(
    "paged_attention", _same, **_QKV, table="input", lengths="input", **_WEIGHTING, window="int?"
)

_MIXTURE = {"up": "input", "down": "input", "top": "int", "activation": "str", "normalizes": "bool"}
_experts = _operator("experts", _same, x="input", router="input", **_MIXTURE)
_gated_experts = _operator("gated_experts", _same, x="input", router="input", gate="input", **_MIXTURE)


def gemm(a: Array, b: Array, *, alpha: float = 1.0, beta: float = 0.0, out: Array | None = None) -> Array:
    """`alpha * a @ b + beta * out`, in bfloat16, float16 or float32, with sums in float32.

    `a` can have leading axes. Either can be a transposed view, as in `gemm(x, weight.T)`.
    """
    if out is None and beta != 0:
        raise ValueError("`beta` is the factor of what `out` holds, so it needs `out`")
    return _gemm((a, b, alpha, beta), out)


def scaled_gemm(
    a: Array, weight: Array, a_scales: Array, weight_scales: Array, *, dtype: Any = "bfloat16", out: Array | None = None
) -> Array:
    """`a @ weight.T` in float8_e4m3fn, where each value stands for itself times its scale. `dtype` is the result's.

    Scales are float32. Each operand has one, or one for each row. Or both have one for each block, as checkpoints do: `a` for
    each 1 x 128, and `weight` for each 128 x 128.
    """
    return _scaled_gemm((a, weight, a_scales, weight_scales, str(dtype).rpartition(".")[2]), out)


def matvec(a: Array, x: Array, *, out: Array | None = None) -> Array:
    """`a @ x`, for a vector `x`."""
    return _matvec((a, x), out)


def bias_activation(x: Array, bias: Array | None, activation: str, *, out: Array | None = None) -> Array:
    """`activation(x + bias)`, where the bias is a float32 vector.

    The activation is "none", "relu", "gelu", "gelu-tanh", "silu", "tanh" or "sigmoid".
    """
    return _bias_activation((x, bias, activation), out)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    out: Array | None = None,
) -> Array:
    """`softmax(scale * q @ k.T) @ v`, in bfloat16 or float16. All are batch x heads x length x head size.

    A head has up to 128 values. `k` and `v` may have fewer heads than `q`. If it `is_causal`, fewer queries than keys have
    the last places, as when the earlier keys come from a cache. PyTorch's `is_causal` gives them the first. With a `window`,
    a query sees only the keys that are fewer than so many places from its own.
    """
    if window is None:
        return _attention((q, k, v, is_causal, scale), out)
    return _sliding_attention((q, k, v, is_causal, scale, window), out)


def packed_attention(
    q: Array,
    k: Array,
    v: Array,
    starts: Array,
    key_starts: Array | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    out: Array | None = None,
) -> Array:
    """`attention` for sequences that follow one another with no padding. All are tokens x heads x head size.

    `starts` has each sequence's first token and then the end of the last, in int32, like FlashAttention's `cu_seqlens`.
    `key_starts` are the same unless earlier keys come from a cache.
    """
    return _packed_attention(
        (q, k, v, starts, starts if key_starts is None else key_starts, is_causal, scale, window), out
    )


def paged_attention(
    q: Array,
    k: Array,
    v: Array,
    table: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    window: int | None = None,
    out: Array | None = None,
) -> Array:
    """`attention` for one query of each sequence, at its last key. `q` is sequences x heads x head size.

    `k` and `v` are pages x page size x heads x head size, and a page has a multiple of 8 keys. `table` has a row of page
    numbers for each sequence, and `lengths` their counts of keys, both in int32.
    """
    return _paged_attention((q, k, v, table, lengths, True, scale, window), out)


def experts(
    x: Array,
    router: Array,
    up: Array,
    down: Array,
    *,
    top: int,
    activation: str,
    gate: Array | None = None,
    normalizes: bool = True,
    out: Array | None = None,
) -> Array:
    """A mixture-of-experts layer, in bfloat16 or float16.

    `router` is experts x width, `up` experts x inner x width, and `down` experts x width x inner. Each token takes its `top`
    experts, and weighs them by the softmax of their logits: over those alone if it `normalizes`, and else over all.
    With a `gate`, which is shaped like `up`, an expert is `down(activation(gate(x)) * up(x))`.
    """
    if gate is None:
        return _experts((x, router, up, down, top, activation, normalizes), out)
    return _gated_experts((x, router, gate, up, down, top, activation, normalizes), out)
