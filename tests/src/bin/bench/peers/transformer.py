"""PyTorch's attention and mixture of experts, each in its fastest form.

It reads lines of JSON. One with `case`, `folder` and `shapes` readies that case on the bf16 files of those names and shapes. It writes
every `step`th row of the result to `output` there, and answers with the seconds that each form takes. To `null` it answers with the
seconds of the fastest.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention, silu

BACKENDS = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
BURST = 10
REST = 0.03
# So many copies of a cache take turns, so that none is in L2.
COPIES = 4

# It is told the number of its run.
Form = Callable[[int], Tensor]


def attention(job: dict[str, Any], q: Tensor, k: Tensor, v: Tensor) -> dict[str, Form]:
    def run(backend: SDPBackend, _: int) -> Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q, k, v, is_causal=job["is_causal"])

    return {backend.name.lower(): partial(run, backend) for backend in BACKENDS}


def decode(_: dict[str, Any], q: Tensor, k: Tensor, v: Tensor) -> dict[str, Form]:
    """The heads that share keys are given as such, or as the queries of one head."""
    caches = [[cache.transpose(1, 2).contiguous() for cache in (k, v)] for _ in range(COPIES)]

    def run(backend: SDPBackend, is_folded: bool, number: int) -> Tensor:
        queries = q.view(1, k.shape[2], -1, q.shape[-1]) if is_folded else q
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(queries, *caches[number % COPIES], enable_gqa=not is_folded)

    names = {False: "", True: "_folded"}
    return {each.name.lower() + name: partial(run, each, key) for each in BACKENDS for key, name in names.items()}


def experts(job: dict[str, Any], x: Tensor, router: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> dict[str, Form]:
    top, both, numbers = job["top"], torch.cat([gate, up], 1), torch.arange(len(router), device="cuda")

    def layer(x: Tensor) -> Tensor:
        logits, choices = (x @ router.T).topk(top)
        owners, order = choices.flatten().to(torch.uint8).sort()
        ends = torch.searchsorted(owners, numbers.to(torch.uint8), right=True, out_int32=True)
        gates, values = torch._grouped_mm(x[order // top], both.mT, ends).chunk(2, 1)
        results = torch._grouped_mm(silu(gates) * values, down.mT, ends)
        places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device="cuda"))
        return (results[places].view(len(x), top, -1) * logits.softmax(1)[..., None]).sum(1)

    compiled = torch.compile(layer)
    return {"eager": lambda _: layer(x), "compiled": lambda _: compiled(x)}


def capture(form: Form) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for number in range(BURST):
            form(number)
    return graph


def burst(form: Form, graph: torch.cuda.CUDAGraph) -> float:
    """The first run is not timed. The stream stands still before it, while the host queues all."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    time.sleep(REST)
    torch.cuda._sleep(1_000_000)
    form(COPIES - 1)
    start.record()
    graph.replay()
    end.record()
    torch.cuda.synchronize()
    return start.elapsed_time(end) / 1e3 / BURST


def ready(job: dict[str, Any]) -> tuple[Form, torch.cuda.CUDAGraph]:
    folder, forms, seconds = Path(job["folder"]), {}, {}
    load = partial(torch.from_file, dtype=torch.bfloat16)
    inputs = {
        name: load(str(folder / name), size=torch.Size(shape).numel()).view(shape).cuda()
        for name, shape in job["shapes"].items()
    }
    cases: dict[str, Callable[..., dict[str, Form]]] = {"attention": attention, "decode": decode, "experts": experts}
    for name, form in cases[job["case"]](job, **inputs).items():
        try:
            form(0)
        except RuntimeError as error:
            if "No available kernel" in str(error):
                continue
            raise
        forms[name] = (form, capture(form))
        seconds[name] = min(burst(*forms[name]) for _ in range(2))
    best = forms[min(seconds, key=lambda name: seconds[name])]
    output = best[0](0)
    output.reshape(-1, output.shape[-1])[:: job["step"]].contiguous().view(torch.int16).cpu().numpy().tofile(
        folder / "output"
    )
    print(json.dumps(seconds), flush=True)
    return best


def main() -> None:
    # A back end that lacks a form says why.
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        if job := json.loads(line):
            best = ready(job)
        else:
            print(burst(*best), flush=True)


if __name__ == "__main__":
    main()
