"""A user's kernels as functions: what they take, what they give, and what they refuse."""

import asyncio
import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import my_kernels
import numpy as np
import pytest
import torch


def rms_norm(x, weight, epsilon=1e-5):
    x, weight = np.asarray(x, "float64"), np.asarray(weight, "float64")
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight


def normal(*shape, dtype="float32"):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("shape", [(3, 40), (2, 3, 2051), (17,), (1, 1), (0, 8)])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float16", 2e-3)])
def test_the_instance_goes_by_type_and_the_output_by_shape(shape, dtype, error):
    x, weight = normal(*shape, dtype=dtype), normal(shape[-1], dtype=dtype)
    y = my_kernels.rms_norm(x, weight, 1e-5)
    assert (type(y), y.shape, y.dtype) == (np.ndarray, shape, dtype)
    np.testing.assert_allclose(y, rms_norm(x, weight), rtol=error, atol=error)


def test_windows_are_used_where_they_lie(device):
    whole, weight = torch.randn(6, 101, device=device), torch.randn(33, device=device)
    expected, x, out = whole.clone(), whole[1::2, 3:36], whole[1::2, 50:83]
    assert my_kernels.rms_norm(x, weight, 1e-5, out=out) is out
    expected[1::2, 50:83] = torch.nn.functional.rms_norm(x, (33,), weight, 1e-5)
    torch.testing.assert_close(whole, expected)


X, WEIGHT = normal(4, 8), normal(8)
FROZEN = np.broadcast_to(normal(4, 8), (4, 8))


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"x": X.astype("float64")}, TypeError, "`x` is float64, and `rms_norm` takes bfloat16 or float16 or float32"),
        ({"weight": WEIGHT.astype("float16")}, TypeError, "`weight` is float16, and `rms_norm` takes float32 beside"),
        ({"out": X.astype("int32")}, TypeError, "`y` is int32"),
        ({"x": X.tolist()}, TypeError, "`x` must be an array"),
        ({"weight": None}, TypeError, "`weight` must be an array"),
        ({"weight": torch.ones(8)}, TypeError, "`weight` must be an array, of the same library"),
        ({"x": X.astype(">f4")}, TypeError, "`x` must be an array that DLPack can share"),
        ({"epsilon": "small"}, TypeError, "`epsilon` must be a valid f32"),
        ({"weight": normal(9)}, ValueError, r"`weight` \(n\) is 9.*`x` \(m, n\) is 4 x 8"),
        ({"out": normal(5, 8)}, ValueError, r"`y` \(m, n\) is 5 x 8"),
        ({"x": normal(2, 3, 8), "out": normal(3, 2, 8)}, ValueError, r"`y` starts with the axes \[3, 2\]"),
        ({"x": normal(8, 4).T}, ValueError, r"`x` has the shape \[4, 8\] and the strides \[1, 4\]"),
        ({"x": X[::-1]}, ValueError, "`x` has the shape"),
        ({"x": np.broadcast_to(WEIGHT, (4, 8))}, ValueError, "`x` has the shape"),
        ({"x": normal(3, 3, 8)[:, :2]}, ValueError, "`x` has the shape"),
        ({"weight": normal(16)[::2]}, ValueError, "`weight` has the shape"),
        ({"out": X}, ValueError, "`y` is written, and overlaps `x`"),
        ({"x": X[:3], "out": X[1:]}, ValueError, "`y` is written, and overlaps `x`"),
        ({"x": X[:, :5], "weight": normal(5), "out": X[:, 3:]}, ValueError, "`y` is written, and overlaps `x`"),
        ({"out": FROZEN}, ValueError, "`y` is written, but it is read-only"),
        ({"out": (normal(4, 8), normal(4, 8))}, TypeError, "`out` has 2 arrays, and must have 1: y"),
        ({"grid": 0}, ValueError, "a grid has 1 to"),
        ({"grid": "many"}, TypeError, "`grid` must be a whole number"),
    ],
)
def test_an_error_names_its_argument_and_changes_nothing(changes, kind, words):
    before = X.copy()
    with pytest.raises(kind, match=words):
        my_kernels.rms_norm(**{"x": X, "weight": WEIGHT, "epsilon": 1e-5, **changes})
    assert (X == before).all()


def test_structs_enums_and_names_that_python_has_taken():
    assert list(inspect.signature(my_kernels.affine).parameters) == [
        *("in_x", "in_negates", "lambda_slope", "lambda_offsets_0", "lambda_offsets_1", "grid_", "out_", "grid"),
    ]
    y = np.empty_like(X)
    assert my_kernels.affine(X, True, 2.0, -1, 2, "clamp_at_zero", y) is None
    np.testing.assert_allclose(y, np.maximum(X * -2 - 3, 0), atol=1e-6)
    with pytest.raises(ValueError, match="`lambda_offsets_1` must be a valid i8"):
        my_kernels.affine(X, True, 2.0, 0, 128, "Keep", y)
    with pytest.raises(ValueError, match='`grid` is "Wrap", and must be one of'):
        my_kernels.affine(X, True, 2.0, 0, 0, "Wrap", y)


@pytest.mark.parametrize(("columns", "run"), [(64, 8), (96, 32)])
def test_an_outputs_shape_follows_the_instance(device, columns, run):
    x = torch.randn(2, columns, device=device)
    torch.testing.assert_close(my_kernels.run_sums(x), x.reshape(2, -1, run).sum(-1))


def test_a_plain_kernel_gets_a_thread_for_each_element(device):
    x = torch.arange(45, device=device) << 40
    assert torch.equal(my_kernels.repeat(x, 11), x.expand(11, 45))
    y = my_kernels.repeat(x, 11, grid=1, block=(45, 2))
    assert torch.equal(y[:2], x.expand(2, 45)) and not y[2:].any()


def test_atomics_start_as_zeros_unless_they_are_given(device):
    values = torch.randint(256, (3, 999), dtype=torch.uint8, device=device)
    expected, counts = torch.bincount(values.flatten(), minlength=256), my_kernels.histogram(values)
    assert torch.equal(counts.long(), expected)
    assert torch.equal(my_kernels.histogram(values, out=counts).long(), 2 * expected)


def test_claimed_pieces_tensor_maps_and_exchanges(device):
    x = torch.randint(9, (5000,), device=device).float()
    assert torch.equal(my_kernels.prefix_sum(x)[0], x.cumsum(0))
    for matrix in (torch.randn(72, 200, device=device).bfloat16(), torch.randn(9, 67, device=device)):
        assert torch.equal(my_kernels.transpose(matrix), matrix.T)
    sums = torch.zeros(3, device=device)
    my_kernels.passes_on((3 * 64, 64), sums, grid=3)
    assert sums.tolist() == [0, 4096, 8192]


def test_what_is_read_first_or_picked_is_passed(device):
    def heads(count):
        return torch.randn(2, count, 128, device=device).bfloat16()

    queries, keys, values, caches = heads(32), heads(8), heads(8), torch.zeros(2, 3, 8, 128, device=device).bfloat16()
    before, turn = queries.clone(), (torch.full((1, 128), -1.0, device=device), torch.zeros(1, 128, device=device))
    places = (torch.zeros(2, dtype=torch.uint32, device=device), torch.tensor([2, -1], device=device).int())
    assert my_kernels.rope_append(*places, *turn, queries, keys, values, *caches) is None
    assert torch.equal(queries, -before) and not caches[:, :2].any()
    assert torch.equal(caches[0, 2], -keys[0]) and torch.equal(caches[1, 2], values[0])


def test_an_output_whose_shape_nothing_gives_is_passed(device):
    x, dy, weight = (torch.randn(shape, device=device, requires_grad=True) for shape in [(7, 50), (7, 50), (50,)])
    expected = torch.autograd.grad(torch.nn.functional.layer_norm(x, (50,), weight), (x, weight), dy)
    with torch.no_grad():
        parts, scale = torch.empty(2, 3, 50, device=device), (x.var(1, correction=0) + 1e-5).rsqrt()
        dx = my_kernels.layer_norm_backward(x, dy, x.mean(1), scale, weight, parts[0], parts[1], grid=3)
    torch.testing.assert_close((dx, parts[0].sum(0)), expected)


def test_reports_are_exceptions_and_the_next_call_works():
    for call, kind, words in [
        (lambda: my_kernels.races(WEIGHT), my_kernels.RaceError, r"race in `races`(?s:.*)kernels.rs"),
        (lambda: my_kernels.deadlocks(WEIGHT), my_kernels.HangError, "deadlocks"),
        (lambda: my_kernels.insists(WEIGHT), my_kernels.PanicError, r"kernels.rs:\d+.*a value is negative"),
    ]:
        with pytest.raises(kind, match=words) as raised:
            call()
        assert type(pickle.loads(pickle.dumps(raised.value))) is kind
        assert (my_kernels.insists(abs(WEIGHT)) == abs(WEIGHT)).all()


def test_a_call_releases_the_gil_and_lets_ctrl_c_through():
    words = np.zeros(2, "uint32")

    def once_it_runs(action):
        def watch():
            while words[1] == 0:
                time.sleep(0.001)
            action()

        words[:] = 0
        threading.Thread(target=watch).start()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    once_it_runs(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        my_kernels.spins(words, grid=1)
    signal.signal(signal.SIGINT, handler)
    assert (my_kernels.insists(abs(WEIGHT)) == abs(WEIGHT)).all()


def test_a_call_keeps_no_array():
    x = normal(4, 8)
    before = sys.getrefcount(x)
    my_kernels.rms_norm(x, WEIGHT, 1e-5)
    assert sys.getrefcount(x) == before


def test_a_resident_kernel_answers_streams_and_panics_as_an_exception(device):
    lookup = my_kernels.lookup(torch.tensor([0.5, 1.5, 2.5], device=device), blocks=1)
    assert lookup(1) == asyncio.run(lookup.call_async(1)) == (1.5, "ClampAtZero")
    assert list(lookup.stream(2)) == [(0.5, "Keep"), (1.5, "Keep"), (2.5, "ClampAtZero")]
    with pytest.raises(TypeError, match="a request has 1 parts"):
        lookup(1, 2)
    with pytest.raises(my_kernels.PanicError, match="there is no such entry"):
        lookup(3)
    assert torch.ones(2, device=device).sum().item() == 2
    with my_kernels.scales(blocks=2) as scales:
        assert scales(np.arange(10, dtype="int32")[::-2], -3).tolist() == [-27, -21, -15, -9, -3]
    with pytest.raises(my_kernels.KernelError, match="shut down"):
        scales(np.zeros(1, "int32"), 1)


def test_a_resident_kernel_keeps_its_arrays_and_is_not_ended_by_others():
    module = torch.nn.Embedding(1 << 20, 1)
    lookup, first, table = my_kernels.lookup(module.weight, blocks=1), module.weight[0].item(), torch.ones(4)
    module.half()
    with pytest.raises(my_kernels.RaceError):
        my_kernels.races(WEIGHT)
    assert lookup(0)[0] == first
    lookup = my_kernels.lookup(table, blocks=1)
    table.resize_(4096)
    with pytest.raises(ValueError, match="`table` has been resized"):
        lookup(0)
    with pytest.raises(TypeError, match="`table`.*negated lazily"):
        my_kernels.lookup(torch._neg_view(table))


def test_a_timeline_is_one_context_manager(device, tmp_path):
    x = torch.randn(70, 64, device=device)
    with my_kernels.timeline(tmp_path / "trace.json"):
        assert torch.equal(my_kernels.transpose(x), x.T)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any("transpose" in json.dumps(event) for event in events) and len(events) > 20


def test_jax_arrays(device):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    x, weight = (jax.device_put(array.astype(jax.numpy.bfloat16), jax.devices(device)[0]) for array in (X, WEIGHT))
    first, second = my_kernels.rms_norm(x, weight, 1e-5), my_kernels.rms_norm(-x, weight, 1e-5)
    assert isinstance(first, jax.Array) and (first.dtype, first.device) == (x.dtype, x.device)
    np.testing.assert_allclose(first.astype("float32"), rms_norm(x, weight), rtol=1e-2)
    assert (first == -second).all()
    with pytest.raises(TypeError, match="`out` is written, but JAX's arrays cannot be"):
        my_kernels.rms_norm(x, weight, 1e-5, out=first)


def test_pytorch_is_optional_and_a_fork_works(python):
    result = python("""
import os, sys
sys.modules["torch"] = None
import gpu_executor, my_kernels, numpy as np
x = np.full((2, 4), 3, "float32")
def check():
    assert np.allclose(my_kernels.rms_norm(x, x[0], 0.0), 3) and (gpu_executor.gemm(x, x.T) == 36).all()
check()
lookup = my_kernels.lookup(x[0], blocks=1)
if os.fork() == 0:
    check()
    try:
        lookup(0)
    except ValueError as error:
        os._exit(7 * ("fork" in str(error)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert result.stdout == "7\n", result.stderr


def test_stubs_have_the_types_and_the_doc_comment(tmp_path):
    doc = "Scales each row to a root mean square of 1, and each column by its weight."
    with open(os.path.join(os.path.dirname(my_kernels.__file__), "__init__.pyi")) as stubs:
        assert my_kernels.rms_norm.__doc__ == doc and doc in stubs.read()
    (tmp_path / "use.py").write_text("""
import gpu_executor, my_kernels
class Array: ...
y: Array = my_kernels.rms_norm(Array(), gpu_executor.gemm(Array(), Array()), 1e-5)
my_kernels.rms_norm(y, y, "small")
gpu_executor.attention(y, y, y, is_causal="yes")
""")
    pytest.importorskip("mypy")
    found = subprocess.run(
        [sys.executable, "-m", "mypy", "use.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    assert [line.split(":")[1] for line in found.splitlines() if ": error:" in line] == ["5", "6"], found
