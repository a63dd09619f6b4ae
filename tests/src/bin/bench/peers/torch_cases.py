"""The cases that run in Python: each line of input names one. Both packages must be installed."""

import json
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import gpu_executor
import my_kernels
import numpy as np
import torch
import triton
import triton.language as tl

ROUNDS, SAMPLES, DIM = 10, 1000, 64
# Long enough for the resident kernel to stay away.
REST = 0.15


def samples(call: Callable[[int], Any], count: int = SAMPLES) -> list[float]:
    """The microseconds of each call, after some that are not counted."""
    times = []
    for number in range(count + 100):
        start = time.perf_counter_ns()
        call(number)
        times.append((time.perf_counter_ns() - start) / 1e3)
    return times[100:]


def ratio(ours: list[float], theirs: list[float]) -> dict[str, float]:
    own, peer = statistics.median(ours), statistics.median(theirs)
    return {"value": peer / own, "us": own, "peer_us": peer}


@triton.jit
def rms_norm(x, weight, epsilon, y, n, N: tl.constexpr):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    columns = tl.arange(0, N)
    places, inside = tl.program_id(0) * n + columns, columns < n
    values = tl.load(x + places, inside, 0.0)
    scale = tl.rsqrt(tl.sum(values * values) / n + epsilon)
    tl.store(y + places, values * scale * tl.load(weight + columns, inside), inside)


def torch_call() -> dict[str, float]:
    x, weight = torch.randn(1, DIM, device="cuda"), torch.randn(DIM, device="cuda")
    y, expected = torch.empty_like(x), torch.nn.functional.rms_norm(x.double(), (DIM,), weight.double(), 1e-5)
    calls = [
        lambda _: my_kernels.rms_norm(x, weight, 1e-5, out=y),
        lambda _: rms_norm[(1,)](x, weight, 1e-5, y, DIM, DIM),
        lambda _: torch.ops.my_kernels.rms_norm__out.default(x, weight, 1e-5, y),
    ]
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            y.fill_(torch.nan)
            # Fewer than the driver's queue holds.
            own += samples(call, 500)
            assert torch.allclose(y.double(), expected, atol=1e-5)
    return {**ratio(times[0], times[1]), "through_dispatcher_us": statistics.median(times[2])}


class Demo:
    def __init__(self) -> None:
        random = np.random.default_rng(1)
        self.first, self.second = (random.random((rows, DIM), "float32") - 0.5 for rows in (DIM, 1))
        self.inputs = list(random.random((16, DIM, DIM), "float32") - 0.5)
        self.outputs = [np.maximum(x.astype(float) @ self.first.T @ self.second.T, 0) for x in self.inputs]
        weights = {"0.weight": self.first, "1.weight": self.second}
        self.mlp = gpu_executor.Mlp(weights, activation="none", final_activation="relu", device="cuda")

    def round(self, infer: Callable[[Any], Any]) -> list[float]:
        answers: list[Any] = []
        times = samples(lambda number: answers.append(infer(self.inputs[number % 16])))
        assert all(np.allclose(answer, self.outputs[number % 16], atol=1e-5) for number, answer in enumerate(answers))
        return times


def torch_request() -> dict[str, float]:
    demo, graph, stream = Demo(), torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    first, second = torch.tensor(demo.first, device="cuda"), torch.tensor(demo.second, device="cuda")
    pinned_x, pinned_y = torch.empty(DIM, DIM).pin_memory(), torch.empty(DIM, 1).pin_memory()
    host_x, host_y = pinned_x.numpy(), pinned_y.numpy()

    def forward() -> None:
        pinned_y.copy_((pinned_x.to("cuda", non_blocking=True) @ first.T @ second.T).relu_(), non_blocking=True)

    def by_graph(x: Any) -> Any:
        host_x[...] = x
        graph.replay()
        stream.synchronize()
        return host_y.copy()

    forward()
    with torch.cuda.graph(graph):
        forward()
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours += demo.round(demo.mlp.infer)
        time.sleep(REST)
        theirs += demo.round(by_graph)
    return ratio(ours, theirs)


def torch_sync() -> dict[str, float]:
    demo, is_over, waits = Demo(), threading.Event(), []
    requests = len(demo.round(demo.mlp.infer))
    torch.cuda.synchronize()

    def synchronize() -> None:
        while not is_over.is_set():
            start = time.perf_counter()
            torch.cuda.synchronize()
            waits.append((time.perf_counter() - start) * 1e3)
            time.sleep(0.0007 * (len(waits) % 5))

    thread, end = threading.Thread(target=synchronize), time.monotonic() + 3
    thread.start()
    try:
        while time.monotonic() < end:
            # Each answer is checked at once. A long stretch of checks would keep the GIL from the other thread.
            assert np.allclose(demo.mlp.infer(demo.inputs[requests % 16]), demo.outputs[requests % 16], atol=1e-5)
            requests += 1
    finally:
        is_over.set()
        thread.join()
    return {"value": max(waits), "median_ms": statistics.median(waits), "waits": len(waits), "requests": requests}


for line in sys.stdin:
    print(json.dumps(globals()[json.loads(line)]()), flush=True)
