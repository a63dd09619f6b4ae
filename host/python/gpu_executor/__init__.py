"""The operations and the resident models of gpu-executor.

They take the arrays of PyTorch, NumPy, CuPy and JAX, and give the same kind. Arrays on the CPU run on the simulator.
"""

from ._llama import Llama
from ._mlp import Mlp
from ._native import HangError, KernelError, PanicError, RaceError, timeline
from ._ops import attention, bias_activation, experts, gemm, matvec, packed_attention, paged_attention, scaled_gemm

__all__ = [
    "HangError",
    "KernelError",
    "Llama",
    "Mlp",
    "PanicError",
    "RaceError",
    "attention",
    "bias_activation",
    "experts",
    "gemm",
    "matvec",
    "packed_attention",
    "paged_attention",
    "scaled_gemm",
    "timeline",
]
