"""Writes `prompts.jsonl`: tokenizers as people have them, and the tokens and text that `transformers` makes with each."""

import json
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerBase

Files = dict[str, Any]

TEXTS = ["", "ab a", " ab  1 12", "a</s>b <s> ab", "<|end|> a<|tool|>b [X] a", "\te\u0301 世界\n\nb .", "<image>a<pad>"]
MESSAGE = " a<b & 'c' \"é\"\r\n😀 "


def pieces() -> Files:
    """Llama 2's kind, as its file has it: a normalizer adds the first space, and bytes stand in for unknown letters."""
    names = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        "▁",
        "a",
        "b",
        "▁a",
        "▁ab",
        "▁▁",
        "▁b",
    ]
    merges = [("▁", "a"), ("▁a", "b"), ("▁", "b"), ("▁", "▁")]
    vocabulary = {name: index for index, name in enumerate(names)}
    inner = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    inner.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    inner.decoder = decoders.Sequence(steps)
    inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    inner.add_special_tokens(names[:3])
    return json.loads(inner.to_str())


def byte_level() -> Files:
    """SmolLM2's kind, which splits digits first."""
    names = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġa", "ab", "ĠĠ", "12", "Ġ1", "<|endoftext|>", "<s>", "</s>"]
    merges = [("Ġ", "a"), ("a", "b"), ("Ġ", "Ġ"), ("1", "2"), ("Ġ", "1")]
    inner = Tokenizer(models.BPE({name: index for index, name in enumerate(names)}, merges))
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    inner.add_special_tokens(names[-3:])
    return json.loads(inner.to_str())


def added(content: str, **flags: bool) -> Files:
    return {"content": content, "special": True, "normalized": False, "lstrip": False, "rstrip": False, **flags}


def settings(name: str | None, **more: object) -> Files:
    named = {"tokenizer_class": name} if name else {}
    return {"tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>", **named, **more}}


LISTED = {
    "1": added("<s>"),
    "2": added("</s>", rstrip=True),
    "266": added("<|end|>"),
    "267": added("[X]", special=False),
}
OLDER = {
    "added_tokens.json": {"[X]": 267, "<|end|>": 266},
    "special_tokens_map.json": {"eos_token": {"content": "<|end|>"}, "additional_special_tokens": ["<|tool|>"]},
}
TOKENIZERS: list[tuple[str, Files]] = [
    ("pieces", {}),
    ("pieces", settings(None)),
    ("pieces", settings("PreTrainedTokenizerFast", add_bos_token=False, add_eos_token=True)),
    ("pieces", settings("PreTrainedTokenizerFast", added_tokens_decoder=LISTED, eos_token="<|end|>")),
    ("pieces", settings("PreTrainedTokenizerFast", extra_special_tokens={"image_token": "<image>"}, pad_token="<pad>")),
    ("pieces", settings("PreTrainedTokenizerFast", additional_special_tokens=["<|tool|>"], split_special_tokens=True)),
    ("pieces", settings("PreTrainedTokenizerFast") | OLDER),
    ("pieces", settings("LlamaTokenizer")),
    ("pieces", settings("LlamaTokenizerFast", legacy=True, clean_up_tokenization_spaces=True)),
    ("pieces", settings("LlamaTokenizer", legacy=False, add_prefix_space=False)),
    ("pieces", settings("LlamaTokenizer", added_tokens_decoder=LISTED, additional_special_tokens=["<|tool|>"])),
    ("pieces", settings("LlamaTokenizer", added_tokens_decoder=LISTED) | OLDER),
    ("pieces", settings("LlamaTokenizer", eos_token={"__type": "AddedToken", "content": "</s>"}) | OLDER),
    ("pieces", settings("LlamaTokenizer", legacy=False) | {"config.json": {"model_type": "mistral"}}),
    ("pieces", settings(None) | {"config.json": {"model_type": "llama", "tokenizer_class": "LlamaTokenizer"}}),
    ("byte_level", settings("PreTrainedTokenizerFast", add_bos_token=True)),
    ("byte_level", settings("GPT2Tokenizer")),
    ("byte_level", settings("GPT2Tokenizer", add_prefix_space=True, pad_token="<pad>")),
    ("byte_level", settings("Qwen2Tokenizer", unk_token=None)),
    ("byte_level", settings("LlamaTokenizerFast")),
]
TEMPLATES = [
    "{{ bos_token }}{{ eos_token }}{{ unk_token }}{{ pad_token }}{{ sep_token }}{{ image_token }}{{ mask_token }}",
    "{{ tools }} {{ documents }} {{ documents is defined }} {{ add_generation_prompt }} {{ date_string is defined }}",
    "{{ tools is iterable }} {{ tools is none }} {{ messages is sequence }} {{ messages[0].tool_calls is defined }}",
    "{% for m in messages %}\r\n  {% if m.role %}\r\n{{ m.content }}\r{{ 'a\r\nb' }}\r\n  {% endif %}\r\n{% endfor %}x\r\n",
    "{% set x = 1 %}\n {%- generation %}\n{% set x = 2 %}{{ x }}\n  {% endgeneration -%} {{ x }}{{ '{% generation %}' }}",
    "{{ messages | tojson }}",
    "{{ messages | tojson(indent=2, sort_keys=true) }}{{ {'a': [], 'b': {}} | tojson(indent='\t') }}",
    "{{ [1, 2.0, none, true, {1: (2, 3)}] | tojson(separators=(',', ':')) }}{{ messages | tojson(ensure_ascii=true) }}",
    "{{ strftime_now is defined }} {{ strftime_now('%Y-%m-%d %H:%M %%') | length }} {{ strftime_now('%d %b %Y') | length }}",
    "{{ messages }} {{ messages[-1].keys() | list }} {{ ['a', 1, none] }}",
    (
        "{% set ns = namespace(n=0) %}{% for m in messages[::-1] %}{% set ns.n = ns.n + m.content | length %}"
        "{% if loop.first %}{% continue %}{% endif %}{% break %}{% endfor %}{{ ns.n }} {{ 7 // 2 }} {{ 7 / 2 }} {{ -7 % 2 }}"
    ),
    (
        "{% for m in messages %}{{ m.content.strip().split(' ')[-1] }}|{{ m.role.title() }}|{{ m.content | trim | upper }}"
        "{{ m.get('name', '-') }}{{ m.content.replace('a', 'b').lstrip(' b') }}{{ 'a' in m.content }}{% endfor %}"
    ),
    "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | join(', ') }}",
    "{{ messages[0].content | indent(2) }}{{ messages[0].content | e }}{{ '\\n\\t\\u00e9\\d' }}{{ 'a' * 2 ~ 1 }}\n\n",
]


def load(tokenizer: Files, files: Files) -> PreTrainedTokenizerBase:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"tokenizer.json": tokenizer, "config.json": {"model_type": "llama"}, **files}.items():
            Path(folder, name).write_text(json.dumps(content))
        return AutoTokenizer.from_pretrained(folder)


def main() -> None:
    kinds = {"pieces": pieces(), "byte_level": byte_level()}
    rows: list[Files] = [kinds]
    chat = [{"role": "system", "content": "ab"}, {"role": "user", "content": MESSAGE}]
    for kind, files in TOKENIZERS:
        tokenizer = load(kinds[kind], files)
        tokens = [tokenizer(text).input_ids for text in TEXTS]
        texts = [
            [text, ids, tokenizer.decode(ids, skip_special_tokens=True)]
            for text, ids in zip(TEXTS, tokens, strict=True)
        ]
        rows.append({"kind": kind, "files": files, "texts": texts, "end": tokenizer.eos_token_id})
    for template in TEMPLATES:
        files = settings("TokenizersBackend", chat_template=template, sep_token="[SEP]", image_token="<image>")
        tokenizer = load(kinds["byte_level"], files)
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        rows.append({"kind": "byte_level", "files": files, "chat": chat, "prompt": prompt, "tokens": tokens})
    lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
    Path(__file__).with_name("prompts.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
