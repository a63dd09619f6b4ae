"""What only a GPU shows: streams, graphs, traps, and a resident kernel beside PyTorch."""

import os
import threading
import time
from contextlib import contextmanager

import gpu_executor
import my_kernels
import numpy as np
import pytest
import torch
from conftest import needs_gpu
from test_torch import models, step

pytestmark = needs_gpu


def hold_up_the_stream():
    """For about a tenth of a second."""
    torch.cuda._sleep(200_000_000)


def everything(x, weight):
    """With tensor maps, claimed pieces, counters and an exchange."""
    y = gpu_executor.gemm(my_kernels.rms_norm(x, weight[0], 1e-5), weight.T)
    heads = my_kernels.transpose(y).reshape(1, 2, 128, 64)
    mixed = gpu_executor.experts(
        y, weight[:4], weight.view(4, 32, 128), weight.view(4, 128, 32), top=2, activation="relu"
    )
    return gpu_executor.attention(heads, heads, heads), mixed, my_kernels.prefix_sum(x.float().round())[0]


def operands():
    return [torch.randn(128, 128, device="cuda").bfloat16() / divisor for divisor in (1, 8)]


def test_a_side_stream_needs_no_synchronization():
    (x, weight), side = operands(), torch.cuda.Stream()
    expected, late = everything(x, weight), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        hold_up_the_stream()
        found = [tensor.clone() for tensor in everything(late.copy_(x), weight)]
        assert not side.query(), "a call has waited"
    side.synchronize()
    assert all(map(torch.equal, found, expected))


def test_a_graph_replays_with_new_inputs():
    (x, weight), graph = operands(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = everything(x, weight)
    for _ in range(3):
        x.copy_(operands()[0])
        graph.replay()
        assert all(map(torch.equal, found, everything(x, weight)))


def test_a_kernels_first_use_can_be_in_a_capture(python):
    result = python("""
import my_kernels, torch
x, graph = torch.randn(128, 256, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = my_kernels.transpose(x)
graph.replay()
print(torch.equal(y, x.T))
""")
    assert result.stdout == "True\n", result.stderr


def test_a_model_trains_in_a_graph_and_on_a_side_stream():
    (ours, theirs), x, graph = models("cuda"), torch.randn(64, 16, device="cuda"), torch.cuda.CUDAGraph()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(ours, x)
        hold_up_the_stream()
        step(ours, x)
        assert not side.query(), "a call has waited"
    with torch.cuda.graph(graph, stream=side):
        loss = step(ours, x)
    for _ in range(2):
        step(theirs, x)
    for _ in range(20):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(loss, step(theirs, x))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_tensor_that_is_freed_at_once_is_not_read_after_its_reuse():
    weight, results = torch.ones(4096, device="cuda"), []
    with torch.cuda.stream(torch.cuda.Stream()):
        hold_up_the_stream()
        for _ in range(20):
            x = torch.full((256, 4096), 2.0, device="cuda")
            address = x.data_ptr()
            results.append(my_kernels.rms_norm(x, weight, 0.0))
            del x
            assert torch.full((256, 4096), torch.nan, device="cuda").data_ptr() == address
    torch.cuda.synchronize()
    torch.testing.assert_close(torch.stack(results), torch.ones(20, 256, 4096, device="cuda"))


def test_a_million_calls_leave_memory_flat():
    pool, used = torch.randn(1 << 16, device="cuda"), []
    weight, out = pool[:64], torch.empty(64, 64, device="cuda")
    # Each has other tensor maps, and every hundredth call has memory of its own.
    inputs = [pool[start:][:4096].view(64, 64) for start in range(0, 20_000, 4)]
    for _ in range(10):
        for call in range(50_000):
            x = inputs[call % len(inputs)]
            my_kernels.transpose(x, out=out)
            my_kernels.rms_norm(x, weight, 1e-5) if call % 50 else my_kernels.prefix_sum(x)
        torch.cuda.synchronize()
        with open("/proc/self/statm") as sizes:
            used.append((int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"), -torch.cuda.mem_get_info()[0]))
    growth = (np.array(used[1:]) - used[1]).max(0)
    print(f"host and device memory grew by {growth} bytes")
    assert (growth < 2 << 20).all(), used


def test_a_wrong_device_is_named():
    x = torch.ones(2, 8, device="cuda")
    with pytest.raises(ValueError, match="`weight` is on the CPU, but `x` is on cuda:0"):
        my_kernels.rms_norm(x, x[0].cpu(), 1e-5)
    with pytest.raises(ValueError, match="`x` is on cuda:0"):
        gpu_executor.Mlp({"0.weight": x}).infer(x)


def test_a_panic_prints_its_place_and_traps(python):
    result = python("""
import my_kernels, torch
y = my_kernels.insists(-torch.ones(8, device="cuda"))
print("returned", flush=True)
print((y + 1).tolist())
""")
    assert result.returncode != 0 and result.stdout == "returned\n"
    assert "panicked at src/kernels.rs:" in result.stderr and "a value is negative" in result.stderr, result.stderr


def test_cupy_arrays_on_their_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.random.standard_normal((4096, 4096), dtype="float32")
        y = my_kernels.transpose(x @ x)
        assert isinstance(y, cupy.ndarray) and (y == (x @ x).T).all()
        stream.synchronize()


@contextmanager
def traffic(mlp):
    """Two threads send requests and check the answers, which it counts."""
    is_over, answered = threading.Event(), []

    def call():
        while not is_over.is_set():
            x = np.full((1, mlp.inputs), len(answered) % 1000, "float32")
            answered.append(bool((mlp.infer(x) == x).all()))

    threads = [threading.Thread(target=call) for _ in range(2)]
    [thread.start() for thread in threads]
    try:
        yield answered
        assert all(thread.is_alive() for thread in threads)
    finally:
        is_over.set()
        [thread.join() for thread in threads]
    assert all(answered)


@pytest.mark.parametrize(("width", "count"), [(64, 1000), (256, 100)])
def test_captures_beside_a_resident_kernel_under_traffic(width, count):
    x, weight = torch.ones(4, 64, device="cuda"), torch.ones(64, device="cuda")
    with traffic(gpu_executor.Mlp({"0.weight": torch.eye(width)})) as answered:
        for number in range(count):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = my_kernels.rms_norm(x, weight * number, 0.0) + 1
                time.sleep(0.0005)
            graph.replay()
            assert ((y - number - 1).abs() < 1e-3).all()
    print(f"{count} captures beside {len(answered)} requests")
    assert len(answered) > 10 * count


def test_a_call_takes_about_a_launch_where_launches_block(python):
    result = python(
        """
import gpu_executor, numpy as np, timeit
mlp, x = gpu_executor.Mlp({"0.weight": np.eye(8, dtype="float32")}), np.ones(8, "float32")
print(np.median(timeit.repeat(lambda: mlp.infer(x), number=1, repeat=200)))
""",
        env={**os.environ, "CUDA_LAUNCH_BLOCKING": "1"},
    )
    print(f"a call takes {result.stdout.strip()} s")
    assert result.returncode == 0 and float(result.stdout) < 500e-6, result.stderr
