"""A Llama of random weights: in `transformers` as the reference for our logits, and compiled as the peer for our speed.

It reads one line of JSON with `config`, `folder`, `tokens` and `lengths`, and saves the model in the folder. For each
length it answers with the logits in f32, and the relative error of those in bf16. Each further line has a number of
sequences, of new tokens and of all tokens, and it answers with the seconds of such a step.

The peer has fused projections, `torch.compile` for each layer, and one CUDA graph for a step.
"""

import json
import sys
from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

DEVICE = "cuda"


def build(config: dict[str, object]) -> PreTrainedModel:
    torch.manual_seed(1)
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(LlamaConfig.from_dict(config), dtype=torch.bfloat16)
    # They start as ones, which would hide one that was left out.
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.uniform_(0.5, 1.5)
    return model.eval()


def references(model: PreTrainedModel, tokens: list[int], lengths: list[int]) -> list[tuple[list[float], float]]:
    def logits(dtype: torch.dtype) -> Tensor:
        # RoPE's table stays in f32, as it does in a model that is loaded.
        for weight in model.parameters():
            weight.data = weight.data.to(dtype)
        kept = torch.tensor(lengths, device=DEVICE) - 1
        return model(torch.tensor([tokens], device=DEVICE), logits_to_keep=kept, use_cache=False).logits[0].float()

    exact, rounded = logits(torch.float32), logits(torch.bfloat16)
    return list(zip(exact.tolist(), ((rounded - exact).norm(dim=1) / exact.norm(dim=1)).tolist(), strict=True))


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def layer(x: Tensor, weights: list[Tensor], keys: Tensor, values: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    qkv, o, gate_up, down, norm1, norm2 = weights
    (batch, new, hidden), (_, kv, _, size) = x.shape, keys.shape
    parts = F.linear(F.rms_norm(x, (hidden,), norm1, 1e-5), qkv).view(batch, new, -1, size).transpose(1, 2)
    q, k, v = parts.split([hidden // size, kv, kv], 1)
    keys[:, :, -new:], values[:, :, -new:] = rope(k, cos, sin), v
    mixed = F.scaled_dot_product_attention(rope(q, cos, sin), keys, values, is_causal=new > 1, enable_gqa=True)
    x = x + F.linear(mixed.transpose(1, 2).reshape(batch, new, hidden), o)
    gate, up = F.linear(F.rms_norm(x, (hidden,), norm2, 1e-5), gate_up).chunk(2, -1)
    return x + F.linear(F.silu(gate) * up, down)


def fused(block: torch.nn.Module) -> list[Tensor]:
    own = {name.split(".")[-2].removesuffix("_proj"): weight.data for name, weight in block.named_parameters()}
    qkv, gate_up = torch.cat([own["q"], own["k"], own["v"]]), torch.cat([own["gate"], own["up"]])
    return [qkv, own["o"], gate_up, own["down"], own["input_layernorm"], own["post_attention_layernorm"]]


def timer(
    model: PreTrainedModel, layers: list[list[Tensor]], batch: int, new: int, context: int
) -> Callable[[], float]:
    def random(*shape: int) -> Tensor:
        return torch.randn(*shape, device=DEVICE, dtype=torch.bfloat16) * 0.02

    config, compiled = model.config, torch.compile(layer, dynamic=False)
    caches = [[random(batch, config.num_key_value_heads, context, config.head_dim) for _ in "kv"] for _ in layers]
    tokens = torch.randint(config.vocab_size, (batch, new), device=DEVICE)
    cos, sin = (random(new, config.head_dim // 2) for _ in "cs")

    def step() -> Tensor:
        x = model.model.embed_tokens(tokens)
        for weights, (keys, values) in zip(layers, caches, strict=True):
            x = compiled(x, weights, keys, values, cos, sin)
        return model.lm_head(F.rms_norm(x[:, -1], (config.hidden_size,))).argmax(-1)

    step()
    step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def seconds() -> float:
        # The graph names the memory of all that `step` has captured, so that must outlive it.
        _ = step
        # As many as we time, after one that is not.
        count = 64 if new == 1 else 1
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
        graph.replay()
        start.record()
        for _index in range(count):
            graph.replay()
        end.record()
        torch.cuda.synchronize()
        return start.elapsed_time(end) / 1e3 / count

    return seconds


def main() -> None:
    job = json.loads(sys.stdin.readline())
    torch.set_grad_enabled(False)
    torch._inductor.config.coordinate_descent_tuning = True
    torch._dynamo.config.recompile_limit = 64
    model = build(job["config"])
    model.save_pretrained(job["folder"])
    answer = references(model, job["tokens"], job["lengths"])
    torch.cuda.empty_cache()
    timers = cache(partial(timer, model, [fused(block) for block in model.model.layers]))
    print(json.dumps(answer), flush=True)
    for line in sys.stdin:
        print(timers(*json.loads(line))(), flush=True)


if __name__ == "__main__":
    main()
