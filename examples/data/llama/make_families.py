"""Writes `families/`: a small model of random weights for each family, and what `transformers` makes of them."""

import json
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, LogitsProcessor

FOLDER = Path(__file__).with_name("families")
VOCABULARY = 64
FAMILIES: dict[str, dict[str, int | None]] = {
    "llama": {"num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 16},
    "mistral": {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32, "sliding_window": None},
    "qwen2": {"num_attention_heads": 3, "num_key_value_heads": 1, "hidden_size": 48},
    "qwen3": {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 128},
}
# Around the end of a page, of a part of decode attention, and of a prefill's chunk.
LENGTHS = [1, 2, 64, 65, 66, 129, 257, 258, 513, 514, 2049, 2050, 4200, 8192]
# The temperature, top-k, top-p, min-p and the repetition penalty.
FILTERS = [
    (1.7, 0, 1.0, 0.0, 1.0),
    (1.5, 5, 1.0, 0.0, 1.0),
    (1.0, 0, 0.8, 0.0, 1.0),
    (1.2, 0, 1.0, 0.2, 1.0),
    (2.0, 10, 0.7, 0.0, 1.0),
    (0.9, 12, 0.95, 0.05, 1.6),
]


def write(name: str, table: dict[str, object]) -> None:
    (FOLDER / name).write_text(json.dumps(table, separators=(",", ":")) + "\n")


def family(name: str, tokens: torch.Tensor) -> list[tuple[int, float, list[float]]]:
    """For each length, the relative error of the logits in bf16, and those in f32."""
    sizes = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "vocab_size": VOCABULARY}
    config = AutoConfig.for_model(name, **sizes | FAMILIES[name], max_position_embeddings=8192, initializer_range=0.2)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # They start as ones and zeros, which would hide one that was left out.
    for part, weight in model.named_parameters():
        if "norm" in part or "bias" in part:
            weight.uniform_(0.5, 1.5)
    model.save_pretrained(FOLDER / name)
    exact, rounded = (
        AutoModelForCausalLM.from_pretrained(FOLDER / name, dtype=dtype)(tokens[None]).logits[0].float()
        for dtype in (torch.float32, torch.bfloat16)
    )
    errors = (rounded - exact).norm(dim=1) / exact.norm(dim=1)
    return [(n, round(errors[n - 1].item(), 6), [round(x, 4) for x in exact[n - 1].tolist()]) for n in LENGTHS]


def filters() -> dict[str, object]:
    logits = (torch.randn(40) * 1.5).bfloat16().float()
    order = logits.argsort(descending=True)
    # A tie at the edge of a top-k of 5, and a prompt with the best token and the worst.
    logits[order[5]] = logits[order[4]]
    prompt = order[[0, 2, -1]]
    cases = []
    for temperature, top_k, top_p, min_p, penalty in FILTERS:
        steps: list[LogitsProcessor] = [
            transformers.RepetitionPenaltyLogitsProcessor(penalty),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or len(logits)),
            transformers.TopPLogitsWarper(top_p),
            transformers.MinPLogitsWarper(min_p),
        ]
        chances = transformers.LogitsProcessorList(steps)(prompt[None], logits[None].clone())[0].softmax(0)
        cases.append([[temperature, top_k, top_p, min_p, penalty], [round(x, 6) for x in chances.tolist()]])
    return {"logits": logits.tolist(), "prompt": prompt.tolist(), "cases": cases}


def main() -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    tokens = torch.randint(VOCABULARY, (LENGTHS[-1],))
    write("expected.json", {"tokens": tokens.tolist()} | {name: family(name, tokens) for name in FAMILIES})
    write("filters.json", filters())


if __name__ == "__main__":
    main()
