"""A language model as a resident kernel."""

import asyncio
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Self, TypeVar, overload

from . import _native

Item = TypeVar("Item")
Chat = Sequence[Mapping[str, str]]


class Stream(Generic[Item]):
    """What a generation gives, for `for` or `async for`. Dropping it stops the generation."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items = items
        self._pending: asyncio.Future[Item | None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        return next(self._items)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        # If this is cancelled the thread goes on, and the next call gets its item.
        self._pending = self._pending or asyncio.get_running_loop().run_in_executor(None, next, self._items, None)
        await asyncio.wait([self._pending])
        pending, self._pending = self._pending, None
        if (item := pending.result()) is None:
            raise StopAsyncIteration
        return item


class Llama:
    """A Llama, Mistral or Qwen model, which batches and generates on the GPU.

    `model` is a folder as `transformers` saves it, or a name on Hugging Face. `cache_tokens` is the size of the KV cache.
    The other arguments are as for `Mlp`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "HuggingFaceTB/SmolLM2-135M-Instruct",
        *,
        device: Any = None,
        blocks: int | None = None,
        idle: float | None = None,
        longest_stay: float | None = None,
        cache_tokens: int | None = None,
    ) -> None:
        settings = (blocks, idle, longest_stay, None)
        self._native = _native.Llama(model, None if device is None else str(device), settings, cache_tokens)

    def encode(self, prompt: str | Chat) -> list[int]:
        """The tokens of raw text, or of a chat's messages, each with a "role" and a "content"."""
        if isinstance(prompt, str):
            return self._native.encode(prompt)
        return self._native.encode_chat([(message["role"], message["content"]) for message in prompt])

    @overload
    def generate(
        self,
        prompt: str | Chat,
        *,
        max_tokens: int = 128,
        temperature: float = 0.0,
        seed: int | None = None,
        stops: Sequence[int] | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
    ) -> Stream[str]: ...

    @overload
    def generate(
        self,
        prompt: Sequence[int],
        *,
        max_tokens: int = 128,
        temperature: float = 0.0,
        seed: int | None = None,
        stops: Sequence[int] | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
    ) -> Stream[int]: ...

    def generate(
        self,
        prompt: Any,
        *,
        max_tokens: int = 128,
        temperature: float = 0.0,
        seed: int | None = None,
        stops: Sequence[int] | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
    ) -> Stream[Any]:
        """Streams what follows a prompt: pieces of text for text or a chat, and tokens for tokens.

        At a `temperature` of 0 each token is the likeliest. It ends with one of the `stops`.
        Those, the filters and the penalty are by default the model's own.
        """
        is_chat = not isinstance(prompt, str) and len(prompt) > 0 and isinstance(prompt[0], Mapping)
        decodes = is_chat or isinstance(prompt, str)
        filters = (top_k, top_p, min_p, repetition_penalty)
        options = (max_tokens, temperature, secrets.randbits(64) if seed is None else seed, stops, is_chat, filters)
        items = self._native.generate(self.encode(prompt) if decodes else list(prompt), options, decodes)
        if decodes:
            return Stream(filter(None, map(bytes.decode, items)))
        return Stream(map(partial(int.from_bytes, byteorder="little"), items))

    def __repr__(self) -> str:
        return f"<Llama on {self._native.device}>"
