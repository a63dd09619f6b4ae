"""The everyday kernels in PyTorch: the fastest of each way to write them, eager or compiled, in a CUDA graph.

Each line of JSON has one key, and is answered with one line. `start` names a kernel. `input` and `output` give the next of its
inputs, and of our results. `time` times it once, as `DeviceOp::time` would, and `report` gives the times so far.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Form = Callable[[], list[Tensor]]

WARM_UP = 3
BUDGET = 0.01
RUNS = (5, 101)
REST = 0.03
# The relative norm of the difference from our results. Eager PyTorch rounds after each step, and e4m3 has three bits.
TOLERANCE = 2e-2


def add(a: Tensor, b: Tensor) -> list[Form]:
    return [lambda: [a + b]]


def softmax(x: Tensor) -> list[Form]:
    return [lambda: [x.softmax(-1)]]


def rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> list[Form]:
    return [lambda: [residual.add_(x), functional.rms_norm(residual, x.shape[1:], weight[0], 1e-5)]]


def layer_norm_backward(x: Tensor, dy: Tensor, mean: Tensor, scale: Tensor, weight: Tensor) -> list[Form]:
    saved = (mean.view(-1, 1), scale.view(-1, 1), weight[0], torch.zeros_like(weight[0]))
    return [lambda: list(torch.ops.aten.native_layer_norm_backward(dy, x, x.shape[1:], *saved, [True] * 3))]


def prefix_sum(x: Tensor) -> list[Form]:
    values = x[0]
    return [lambda: [values.cumsum(0)]]


def histogram(x: Tensor) -> list[Form]:
    values = x[0]

    def bincount() -> list[Tensor]:
        return [values.bincount(minlength=256)]

    return [bincount, lambda: [values.float().histc(256, 0, 256)]]


def transpose(x: Tensor) -> list[Form]:
    return [lambda: [x.t().contiguous()]]


def top_k(x: Tensor) -> list[Form]:
    return [lambda: list(x.topk(8))]


def quantize(x: Tensor) -> list[Form]:
    def form() -> list[Tensor]:
        runs = x.view(len(x), -1, 128).float()
        scales = (runs.abs().amax(-1, keepdim=True) / 448).clamp(min=torch.finfo(torch.float32).tiny)
        return [scales, (runs / scales).to(torch.float8_e4m3fn)]

    return [form]


def rope_append(
    positions: Tensor, slots: Tensor, cos: Tensor, sin: Tensor, queries: Tensor, keys: Tensor, values: Tensor
) -> list[Form]:
    positions, slots = positions[0].view(torch.int32), slots[0]
    queries, keys, values = (each.view(len(slots), -1, 128) for each in (queries, keys, values))
    # As ours: two pages to spare, which keep what they were filled with.
    key_cache, value_cache = (keys.new_full((len(slots) + 32, *keys.shape[1:]), 96) for _ in range(2))

    def rotated(heads: Tensor) -> Tensor:
        low, high = heads.chunk(2, -1)
        return (heads * cos[positions, None] + torch.cat([-high, low], -1) * sin[positions, None]).to(heads.dtype)

    def form() -> list[Tensor]:
        key_cache[slots], value_cache[slots] = rotated(keys), values
        return [queries.copy_(rotated(queries)), key_cache, value_cache]

    return [form]


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> list[Form]:
    both = torch.cat([gate, up])

    def joined() -> list[Tensor]:
        first, second = functional.linear(x, both).chunk(2, -1)
        return [functional.silu(first) * second]

    return [joined, lambda: [functional.silu(functional.linear(x, gate)) * functional.linear(x, up)]]


def read(array: dict[str, Any]) -> Tensor:
    data = torch.frombuffer(bytearray(Path(array["file"]).read_bytes()), dtype=torch.uint8)
    return data.cuda().view(getattr(torch, array["element"])).view(array["shape"])


def check(name: str, theirs: list[Tensor], ours: list[Tensor]) -> None:
    pairs = list(zip(theirs, ours, strict=True))
    # The places of equal values come in any order.
    for a, b in pairs[:1] if name == "top_k" else pairs:
        a, b = a.float().flatten(), b.float().flatten()
        difference = float((a - b).norm() / b.norm())
        if not difference < TOLERANCE:
            raise ValueError(f"PyTorch's {name} differs from ours by {difference}")


def captured(form: Form) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        form()
    # A graph keeps no tensor alive.
    return lambda: (graph.replay(), form)


def seconds(run: Callable[[], object]) -> float:
    flushed = torch.empty(2 * torch.cuda.get_device_properties().L2_cache_size, dtype=torch.uint8, device="cuda")

    def runs(count: int) -> list[float]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        # The host gets ahead of the device meanwhile.
        torch.cuda._sleep(4_000_000)
        for start, end in events:
            flushed.zero_()
            start.record()
            run()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in events]

    time.sleep(REST)
    return statistics.median(runs(min(max(int(BUDGET / min(runs(WARM_UP))), RUNS[0]), RUNS[1])))


def contenders(name: str, inputs: list[Tensor], ours: list[Tensor]) -> dict[str, Callable[[], object]]:
    def fresh() -> list[Form]:
        return globals()[name](*(each.clone() for each in inputs))

    found: dict[str, Callable[[], object]] = {}
    for index, form in enumerate(fresh()):
        check(name, form(), ours)
        # It waits for the device to learn the size of its result, so it can be neither compiled nor captured.
        if form.__name__ == "bincount":
            found[f"eager_{index}"] = form
            continue
        torch.compiler.reset()
        compiled = torch.compile(fresh()[index], dynamic=False, fullgraph=True)
        check(name, compiled(), ours)
        found |= {f"eager_{index}": captured(form), f"compiled_{index}": captured(compiled)}
    return found


class Case:
    def __init__(self, name: str) -> None:
        self.name = name
        self.arrays: dict[str, list[Tensor]] = {"input": [], "output": []}
        self.runs: dict[str, Callable[[], object]] = {}
        self.forms: dict[str, float] = {}
        self.times: list[float] = []

    def time(self) -> None:
        if not self.runs:
            self.runs = contenders(self.name, self.arrays["input"], self.arrays["output"])
            self.forms = {form: seconds(run) for form, run in self.runs.items()}
        self.times.append(seconds(self.runs[min(self.forms, key=lambda form: self.forms[form])]))


def main() -> None:
    torch.set_grad_enabled(False)
    for line in sys.stdin:
        [(kind, argument)], answer = json.loads(line).items(), None
        if kind == "start":
            case = Case(argument)
        elif kind == "time":
            case.time()
        elif kind == "report":
            answer = {"forms": case.forms, "peer_seconds": case.times}
        else:
            case.arrays[kind].append(read(argument))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
