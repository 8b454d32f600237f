"""ngrams() gives what zip and slices give, wherever its input is cut."""

import array
import pickle
import random
import tracemalloc
from collections import deque

import numpy as np
import pytest
from columns import assert_reads_as
from helpers import each_class_and_packed, filled
from numpy.dtypes import StringDType

from countmin import CountMinSketch, TopK, ngrams

WORDS = random.Random(0).choices(["a", "to", "é", "", "x" * 16, "語" * 30, "the"], k=3100)
NUMBERS = np.random.default_rng(0).zipf(1.5, 4500) % 50_000


def zipped(tokens, n):
    return list(zip(*(tokens[skip:] for skip in range(n)), strict=False))


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("n", [1, 2, 3, 5, 16, 31, 1024])
def test_lists_and_arrays(n):
    numbers = NUMBERS[: 4500 if n < 99 else 1100]
    for tokens in (numbers, numbers.astype(">u2"), numbers[::-1] / 4, numbers.astype("u8") << 48):
        assert_reads_as(ngrams(tokens, n), zipped(tokens.tolist(), n))
    words = WORDS[: len(numbers)]
    for tokens in (words, np.array(words), np.array(words, StringDType())):
        assert_reads_as(ngrams(tokens, n), zipped(words, n))


@each_class_and_packed
def test_any_iterable_of_any_keys(new):
    tokens = [*WORDS[:1500], None, (1, ("é",)), 2**70, float("nan"), *range(600)]
    expected = filled(new(), zipped(tokens, 3)).to_bytes()
    for container in (tuple, iter, deque, lambda tokens: np.fromiter(tokens, object)):
        assert filled(new(), ngrams(container(tokens), 3)).to_bytes() == expected
    ids = array.array("H", [1, 2, 1, 2])
    assert (
        filled(new(), ngrams(ids, 2))[1, 2] == filled(new(), ngrams(memoryview(ids), 2))[1, 2] == 2
    )


@pytest.mark.parametrize("n", [1, 2, 7, 8, 16, 31, 5000])
@pytest.mark.parametrize("letters", ["ACGT\0", "aé", "a\0é語😀\ud800"], ids=ascii)
def test_text_and_bytes(letters, n):
    text = "".join(random.Random(n).choices(letters, k=17_000 if n < 99 else 5050))
    data = text.encode("utf-8", "surrogatepass")[: len(text)]
    for whole, container in ((text, str), (data, bytes), (data, bytearray)):
        substrings = [whole[start : start + n] for start in range(len(whole) - n + 1)]
        assert_reads_as(ngrams(container(whole), n), substrings)
        assert list(ngrams(container(whole), n)) == substrings


def test_they_can_be_sent_to_another_process():
    for tokens in (b"abc", "abc", [1, 2, 3]):
        assert list(pickle.loads(pickle.dumps(ngrams(tokens, 2)))) == list(ngrams(tokens, 2))


def test_inputs_too_short_for_one():
    for tokens in ("", "é", b"", b"a", [], ["a"], iter("a"), np.arange(1)):
        assert CountMinSketch().estimate_many(ngrams(tokens, 2)).tolist() == []


@pytest.mark.parametrize("n", [1, 2, 4, 40])
def test_across_the_edges_of_chunks(n):
    pa = pytest.importorskip("pyarrow")
    tokens = [None if word == "to" else word for word in WORDS]
    edges = [0, 0, 1, 2, 3, 7, 46, 86, 86, 2500, 2501, 3100]
    parts = [tokens[start:end] for start, end in zipped(edges, 2)]
    column = pa.chunked_array(parts, pa.string())
    batches = pa.table({"word": column}).to_batches()
    expected = zipped(tokens, n)
    for container in (column, column.dictionary_encode(), batches):
        assert_reads_as(ngrams(container, n), expected)
    assert CountMinSketch(ngrams(iter(batches), n)) == CountMinSketch(expected)
    assert list(ngrams(column, n)) == list(ngrams(iter(tokens), n)) == expected


def test_rows_are_tokens_too():
    rows = NUMBERS.reshape(-1, 2)
    assert_reads_as(ngrams(rows, 2), zipped(list(map(tuple, rows.tolist())), 2))


@pytest.mark.parametrize("threads", [2, 3])
def test_across_the_edges_between_threads(threads):
    tokens = np.tile(NUMBERS, 30)
    for keys in (ngrams(tokens, 3), ngrams(tokens.tobytes(), 5), ngrams(WORDS * 30, 2)):
        assert filled(CountMinSketch(), keys, threads=threads) == CountMinSketch(list(keys))


def test_counts_go_with_the_ngrams():
    sketch = filled(CountMinSketch(), ngrams("abab", 2), [1, 10, 100])
    assert sketch.estimate_many(["ab", "ba"]).tolist() == [101, 10]
    with pytest.raises(ValueError, match="3 keys but 4 counts"):
        sketch.update(ngrams([1, 2, 3, 4], 2), [1] * 4)


def test_long_tokens():
    tokens = ["a", "é" * 70_000, "b", "c" * 300_000, "語" * 50_000, "d", "e"] * 2
    for container in (list, np.array):
        assert_reads_as(ngrams(container(tokens), 3), zipped(tokens, 3))


def test_the_ngrams_before_a_bad_token_are_counted():
    for container in (list, iter):
        sketch = CountMinSketch()
        with pytest.raises(TypeError, match=r"type object.*the 3098 before"):
            sketch.update(ngrams(container([*WORDS, object(), "a"]), 3))
        assert sketch == CountMinSketch(zipped(WORDS, 3))


def test_tokens_may_not_nest_as_deep_as_keys():
    token = 1
    for _ in range(31):
        token = (token,)
    assert TopK(1, ngrams([token], 1)).most_common() == [((token,), 1)]
    with pytest.raises(ValueError, match="nest at most 32"):
        TopK(1, ngrams([(token,)], 1))


def test_memory_does_not_grow_with_the_input():
    sketch = CountMinSketch()
    for tokens in ("é" * 10**6, b"a" * 10**6, WORDS * 100, np.zeros(10**6, ">i4")):
        tracemalloc.start()
        sketch.update(ngrams(tokens, 4))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 700_000


@pytest.mark.parametrize(
    ("tokens", "n", "advice"),
    [
        ("abc", 0, "from 1"),
        ([1], 1025, "from 1 to 1024"),
        ([1], 10**5000, "from 1 to 1024"),
        ("abc", 2.5, "whole number, not 2.5"),
        ({1, 2}, 2, "in order, not a set"),
        (7, 2, "not int"),
    ],
    ids=range(6),
)
def test_bad_arguments(tokens, n, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        ngrams(tokens, n)
