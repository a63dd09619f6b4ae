"""The shipped operations, and the resident models."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import gpu_executor
import numpy as np
import pytest
import torch
from torch.nn import functional


@pytest.fixture
def normal(device):
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape, device=device).to(dtype)


def assert_near(found, expected):
    assert found.shape == expected.shape
    assert (found.double() - expected).norm() <= (1e-5 if found.dtype == torch.float32 else 1e-2) * expected.norm()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_gemm_in_every_layout(normal, dtype):
    lefts = [normal(70, 40, dtype=dtype), normal(40, 70, dtype=dtype).T, normal(2, 3, 56, dtype=dtype)[..., 5:45]]
    for a in [*lefts, normal(40, dtype=dtype), normal(0, 40, dtype=dtype)]:
        for b in [normal(40, 24, dtype=dtype), normal(33, 40, dtype=dtype).T]:
            assert_near(gpu_executor.gemm(a, b), a.double() @ b.double())
    a, b, out = lefts[0], normal(40, 24, dtype=dtype), normal(70, 24, dtype=dtype)
    expected = 0.5 * a.double() @ b.double() - 2 * out.double()
    assert_near(gpu_executor.gemm(a, b, alpha=0.5, beta=-2.0, out=out), expected)
    assert not gpu_executor.gemm(a[:, :0], b[:0]).any()


def test_matvec_and_bias(normal):
    a, x, bias = normal(3, 7, 50), normal(50), normal(50, dtype=torch.float32)
    assert_near(gpu_executor.matvec(a, x), a.double() @ x.double())
    assert_near(gpu_executor.bias_activation(a, bias, "gelu"), functional.gelu(a.double() + bias))
    assert torch.equal(gpu_executor.bias_activation(a, None, "relu"), a.relu())


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_on_views_of_one_projection(normal, is_causal):
    q, k, v = normal(2, 70, 8, 64).transpose(1, 2).split([4, 2, 2], 1)
    exact = (tensor.double() for tensor in (q, k, v))
    expected = functional.scaled_dot_product_attention(*exact, is_causal=is_causal, enable_gqa=True)
    assert_near(gpu_executor.attention(q, k, v, is_causal=is_causal), expected)


def test_experts(normal):
    x, router, up, down = normal(2, 9, 32), normal(4, 32), normal(4, 24, 32), normal(4, 32, 24)
    logits, chosen = (x.double() @ router.double().T).topk(2)
    hidden = torch.einsum("btkiw,btw->btki", up.double()[chosen], x.double()).relu()
    expected = torch.einsum("btkwi,btki,btk->btw", down.double()[chosen], hidden, logits.softmax(-1))
    assert_near(gpu_executor.experts(x, router, up, down, top=2, activation="relu"), expected)


def test_gated_experts(normal):
    x, router, gate, up, down = normal(9, 32), normal(4, 32), normal(4, 24, 32), normal(4, 24, 32), normal(4, 32, 24)
    logits, chosen = (x.double() @ router.double().T).topk(3)
    gates, ups = (torch.einsum("tkiw,tw->tki", weights.double()[chosen], x.double()) for weights in (gate, up))
    expected = torch.einsum("tkwi,tki,tk->tw", down.double()[chosen], functional.silu(gates) * ups, logits.softmax(-1))
    assert_near(gpu_executor.experts(x, router, up, down, gate=gate, top=3, activation="silu"), expected)


def exact_attention(q, k, v, window):
    """Causal, for tokens x heads x head size."""
    behind = torch.arange(len(k) - len(q), len(k))[:, None] - torch.arange(len(k))
    mask = ((behind >= 0) & (behind < window)).to(q.device)
    heads = (tensor.double().transpose(0, 1) for tensor in (q, k, v))
    return functional.scaled_dot_product_attention(*heads, mask, enable_gqa=True).transpose(0, 1)


def test_attention_with_a_window_and_for_packed_sequences(normal):
    q, k, v = normal(80, 4, 64).split([2, 1, 1], 1)
    batch = (tensor.transpose(0, 1)[None] for tensor in (q, k, v))
    result = gpu_executor.attention(*batch, is_causal=True, window=9)
    assert_near(result[0].transpose(0, 1), exact_attention(q, k, v, 9))
    starts = torch.tensor([0, 7, 79], dtype=torch.int32, device=q.device)
    result = gpu_executor.packed_attention(q, k, v, starts, is_causal=True)
    for own in slice(0, 7), slice(7, 79):
        assert_near(result[own], exact_attention(q[own], k[own], v[own], 80))
    assert not result[79].any()


def test_paged_attention(normal):
    q, k, v = normal(2, 4, 64), normal(5, 16, 2, 64), normal(5, 16, 2, 64)
    table, lengths = (torch.tensor(own, dtype=torch.int32, device=q.device) for own in ([[4, 0], [2, -1]], [30, 5]))
    result = gpu_executor.paged_attention(q, k, v, table, lengths, window=20)
    for at, length in enumerate(lengths):
        keys, values = (cache[table[at]].flatten(0, 1)[:length] for cache in (k, v))
        assert_near(result[at], exact_attention(q[at : at + 1], keys, values, 20)[0])
    with pytest.raises(TypeError, match="`table` is int64"):
        gpu_executor.paged_attention(q, k, v, table.long(), lengths)


@pytest.mark.parametrize(("of_a", "of_weight"), [((), ()), ((5, 1), (256,)), ((5, 3), (2, 3))])
def test_scaled_gemm(normal, of_a, of_weight):
    a, weight = (normal(rows, 384).to(torch.float8_e4m3fn) for rows in (5, 256))
    scales = [torch.rand(shape, device=a.device) + 0.5 for shape in (of_a, of_weight)]

    def exact(values, own):
        own = own.reshape(len(own) if own.dim() else 1, -1)
        return values.double() * torch.kron(own, own.new_ones(len(values) // len(own), 384 // own.shape[1]))

    result = gpu_executor.scaled_gemm(a, weight, *scales, dtype=torch.float16)
    assert result.dtype == torch.float16
    assert_near(result, exact(a, scales[0]) @ exact(weight, scales[1]).T)


def test_they_are_operators(normal):
    ops, heads = torch.ops.gpu_executor, [normal(1, 2, 9, 64) for _ in range(3)]
    for op, arguments in [
        (ops.gemm, (normal(2, 20, 16), normal(24, 16).T, 1.0, 0.0)),
        (ops.gemm__out, (normal(20, 16), normal(16, 24), 1.0, 1.0, normal(20, 24))),
        (ops.bias_activation, (normal(3, 16), None, "silu")),
        (ops.attention, (*heads, True, None)),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}
    compiled = torch.compile(lambda q, k, v: gpu_executor.attention(q, k, v) + 1, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(*heads), gpu_executor.attention(*heads) + 1)


def test_errors_name_the_argument():
    a, heads = np.ones((3, 4), "float32"), np.ones((1, 2, 3, 8), "float16")
    for call, kind, words in [
        (lambda: gpu_executor.gemm(a, a), ValueError, r"`b` has the shape \[3, 4\], and must have \[4, _\], since `a`"),
        (lambda: gpu_executor.gemm(a, a.T.astype("float16")), TypeError, "`b` is float16, and must be float32"),
        (lambda: gpu_executor.gemm(a.astype(int), a.T), TypeError, "`a` is int64, and must be bfloat16 or"),
        (lambda: gpu_executor.gemm(a, a.T, beta=1.0), ValueError, "`beta`"),
        (lambda: gpu_executor.gemm(a, a.T, out=a[:, :3]), ValueError, "`out` is written, and overlaps `a`"),
        (lambda: gpu_executor.bias_activation(a, None, "elu"), ValueError, "`activation`: there is no activation"),
        (lambda: gpu_executor.attention(heads, heads, heads[:, :1]), ValueError, "`v` has the shape"),
        (lambda: gpu_executor.attention(heads[0], heads, heads), ValueError, "`q` has the shape"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_mlp_takes_and_gives_arrays(device, data, tmp_path):
    mlp = gpu_executor.Mlp(data / "digits/model.safetensors", device=device)
    x, expected = np.load(data / "digits/input.npy")[:12], np.load(data / "digits/expected.npy")[:12]
    np.testing.assert_allclose(mlp.infer(x), expected, atol=1e-4)
    np.testing.assert_allclose(mlp.infer(np.asfortranarray(x)[::-2]), expected[::-2], atol=1e-4)
    np.testing.assert_allclose(mlp.infer(x[0]), expected[0], atol=1e-4)
    assert mlp.infer(torch.tensor(x).reshape(3, 4, 64)).shape == (3, 4, 10) and mlp.infer(x[:0]).shape == (0, 10)

    async def each():
        return await asyncio.gather(*map(mlp.infer_async, x))

    with gpu_executor.timeline(tmp_path / "trace.json"), ThreadPoolExecutor(3) as threads:
        np.testing.assert_allclose(list(threads.map(mlp.infer, x[:3])), expected[:3], atol=1e-4)
    assert "teams" in (tmp_path / "trace.json").read_text()
    np.testing.assert_allclose(asyncio.run(each()), expected, atol=1e-4)
    for bad, kind, words in [
        (x.astype("float64"), TypeError, "`x` is float64, and must be float32"),
        (x[:, :63], ValueError, "`x` has the shape .* must have 64"),
        (x.tolist(), TypeError, "`x` must be an array"),
    ]:
        with pytest.raises(kind, match=words):
            mlp.infer(bad)


def test_mlp_of_a_state_dict(device):
    model, x = torch.nn.Sequential(torch.nn.Linear(5, 9), torch.nn.Tanh(), torch.nn.Linear(9, 2)), torch.randn(4, 5)
    mlp = gpu_executor.Mlp(model.state_dict(), activation="tanh", device=device)
    torch.testing.assert_close(mlp.infer(x), model(x))
    with pytest.raises(ValueError, match="missing.safetensors"):
        gpu_executor.Mlp("./missing.safetensors")
    with pytest.raises(ValueError, match="no `device`"):
        gpu_executor.Mlp(model.state_dict(), device="tpu")


def test_llama_streams_what_transformers_gives(device, data):
    llama = gpu_executor.Llama(data / "llama/tiny", device=device)
    expected = json.loads((data / "llama/tiny/expected.json").read_text())
    assert llama.encode(expected["prompt"]) == expected["prompt_tokens"]
    assert llama.encode([{"role": "user", "content": expected["prompt"]}]) == expected["chat_tokens"]
    first, *further = llama.generate(expected["prompt_tokens"], max_tokens=3, stops=[])
    assert first == np.argmax(expected["logits"]) and len(further) == 2

    async def text(**options):
        return "".join([piece async for piece in llama.generate("Hi", max_tokens=5, **options)])

    assert asyncio.run(text()) == "".join(llama.generate("Hi", max_tokens=5)) != ""
    assert asyncio.run(text(temperature=2.0, seed=1)) == asyncio.run(text(temperature=2.0, seed=1))
    next(llama.generate([1], max_tokens=100, stops=[]))
    with pytest.raises(ValueError, match="the prompt holds token 9999"):
        llama.generate([9999])


def test_llama_takes_filters_and_the_size_of_its_cache(device, data):
    llama = gpu_executor.Llama(data / "llama/tiny", device=device, cache_tokens=64)

    def tokens(**options):
        return list(llama.generate([1, 2], max_tokens=6, stops=[], seed=1, **options))

    assert tokens(temperature=50.0) != tokens()
    for only_the_best in [{"top_k": 1}, {"top_p": 0.0}, {"min_p": 1.0}]:
        assert tokens(temperature=50.0, **only_the_best) == tokens()
    assert set(tokens(repetition_penalty=1e-6)) <= {1, 2, tokens()[0]} != set(tokens())
    with pytest.raises(ValueError, match="can never fit"):
        llama.generate([1, 2], max_tokens=100)
