"""countmin.ngrams."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Generic, SupportsIndex, TypeVar, overload

import numpy as np

from countmin._inputs.chunks import ChunkSource
from countmin._inputs.ngram_chunks import (
    MAX_TOKENS,
    substring_chunks,
    token_chunks,
    token_count,
    token_tuples,
)
from countmin._support.arguments import whole_number

Token = TypeVar("Token")
NGram = TypeVar("NGram", covariant=True)


class NGrams(ChunkSource, Generic[NGram]):
    """What ngrams() returns. A sketch reads it in chunks, and other code may iterate over it."""

    def __init__(self, tokens: Any, n: int) -> None:
        self._tokens, self._n = tokens, n
        self._is_text = isinstance(tokens, str | memoryview)
        count = len(tokens) if self._is_text else token_count(tokens)
        read = substring_chunks if self._is_text else token_chunks
        length = max(0, count - n + 1) if count >= 0 else -1
        super().__init__(partial(read, tokens, n), length, tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        tokens = self._tokens
        return ngrams, (bytes(tokens) if isinstance(tokens, memoryview) else tokens, self._n)

    def __iter__(self) -> Iterator[NGram]:
        tokens, n = self._tokens, self._n
        if not self._is_text:
            return token_tuples(tokens, n)
        as_key: Any = str if isinstance(tokens, str) else bytes
        return (as_key(tokens[start : start + n]) for start in range(self.length))


@overload
def ngrams(tokens: str, n: SupportsIndex) -> NGrams[str]: ...  # type: ignore[overload-overlap]
@overload
def ngrams(  # type: ignore[overload-overlap]
    tokens: bytes | bytearray | memoryview | mmap.mmap, n: SupportsIndex
) -> NGrams[bytes]: ...
@overload
def ngrams(tokens: Iterable[Token], n: SupportsIndex) -> NGrams[tuple[Token, ...]]: ...
@overload
def ngrams(tokens: object, n: SupportsIndex) -> NGrams[tuple[Any, ...]]: ...
def ngrams(tokens: Any, n: SupportsIndex) -> NGrams[Any]:
    """The keys that `n` consecutive items of `tokens` make, for update and estimate_many.

    Of a list, an iterable, an array or a column they are tuples: `ngrams(tokens, 2)` counts as
    `zip(tokens, tokens[1:])` does. Of text or bytes they are its substrings of length `n`.
    No object is made for an n-gram, and memory does not grow with their number.
    """
    if isinstance(tokens, str):
        tokens = str.__str__(tokens)  # as a plain str, whatever a subclass overrides
    elif isinstance(tokens, memoryview) and tokens.itemsize > 1:
        tokens = np.asarray(tokens)
    elif isinstance(tokens, bytes | bytearray | memoryview | mmap.mmap):
        view = memoryview(tokens)
        tokens = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(bytes(view))
    most = sys.maxsize if isinstance(tokens, str | memoryview) else MAX_TOKENS
    return NGrams(tokens, whole_number("n", n, 1, most))


ngrams.__module__ = "countmin"
