import os
import pickle
import random
import struct
import sys
import tracemalloc
from pathlib import Path

import model
import numpy as np
import pytest
from helpers import ODD_KEYS, SANITIZED, each_class, filled, one_by_one, python, stopped

import countmin
from countmin import CountMinSketch, SketchFormatError, TopK, WindowedSketch

GOLDEN = Path(__file__).parent / "golden"
GOLDEN_KEYS = [key for key in ODD_KEYS if not isinstance(key, str) or len(key) < 100]


def golden_sketches():
    """What the files in golden/ hold. Released files never change: add new ones."""
    counts = [3**i % 1000 + 1 for i in range(len(GOLDEN_KEYS))]
    times = [1_700_000_000 + 1.75 * i for i in range(len(GOLDEN_KEYS))]
    shape = {"width": 31, "depth": 3, "seed": 2**63 + 5}
    narrow = filled(CountMinSketch(**shape, dtype="uint8", conservative=True), GOLDEN_KEYS, counts)
    narrow.decay(0.75)
    window = WindowedSketch(60, 7, top=2, capacity=3, clock=None, late="drop", **shape)
    window.update(GOLDEN_KEYS, counts, at=times)
    window.add("late", 4, at=0)
    return {
        "plain": filled(CountMinSketch(**shape), GOLDEN_KEYS, [count << 40 for count in counts]),
        "narrow": narrow,
        "topk": filled(TopK(5, capacity=40, **shape), GOLDEN_KEYS, counts),
        "window": filled(WindowedSketch(30, 3, clock=None, **shape), GOLDEN_KEYS, counts, times),
        "hot-window": window,
    }


def golden_sketches_of_format_2():
    counts = [7**i % 10 ** (i % 9) + 1 for i in range(len(GOLDEN_KEYS))]
    shape = {"width": 31, "depth": 3, "seed": 2**63 + 5}
    packed = CountMinSketch(**shape, packed=True, conservative=False)
    decayed = filled(TopK(5, capacity=9, packed=True, **shape), GOLDEN_KEYS, counts)
    for factor in (0.5, 0.9, 0.99):
        decayed.decay(factor)
    return {
        **golden_sketches(),
        "packed": filled(packed, [*GOLDEN_KEYS, "wide"], [*counts, 2**63 + 7]),
        "decayed-packed-topk": decayed,
        "resized-window": golden_sketches()["hot-window"].resized(17, 2, k=1, capacity=2),
    }


def check_golden_file(path, name, sketch):
    loaded = countmin.load(path)
    assert (loaded, loaded.metadata) == (sketch, {"name": name})
    assert type(loaded).from_bytes(loaded.to_bytes()) == sketch
    assert loaded.error_bound() == sketch.error_bound()
    for attribute in ("now", "span", "dropped", "saturated"):
        assert getattr(loaded, attribute, None) == getattr(sketch, attribute, None)
    if getattr(sketch, "capacity", 0):
        assert ascii(loaded.ranking(99)) == ascii(sketch.ranking(99))
    estimate = model.read_estimator(path.read_bytes())
    assert [loaded[key] for key in ODD_KEYS] == [estimate(key) for key in ODD_KEYS]
    return loaded


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("name", golden_sketches())
def test_golden_files_of_format_1_open_whole(name):
    check_golden_file(GOLDEN / f"1-{name}.cms", name, golden_sketches()[name])


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("name", golden_sketches_of_format_2())
def test_golden_files_of_format_2(name):
    path, sketch = GOLDEN / f"2-{name}.cms", golden_sketches_of_format_2()[name]
    loaded = check_golden_file(path, name, sketch)
    assert sketch.to_bytes({"name": name}) == loaded.to_bytes({"name": name}) == path.read_bytes()


def test_golden_pickles_of_the_first_release_open_whole():
    loaded = pickle.loads((GOLDEN / "1-all.pickle").read_bytes())
    assert loaded == golden_sketches()
    assert [sketch.metadata for sketch in loaded.values()] == [{"name": name} for name in loaded]


def test_a_decayed_file_of_format_1_does_not_say_which_cells_were_capped():
    loaded = countmin.load(GOLDEN / "1-narrow.cms")
    assert {loaded.bounds(key)[1] for key in GOLDEN_KEYS} == {loaded.total()}


def test_the_model_writes_metadata_as_we_do():
    ours, theirs = CountMinSketch(["a"], width=5, depth=2), one_by_one(model.Model(5, 2), ["a"])
    assert ours.to_bytes({"é": [1, None]}) == theirs.to_bytes({"é": [1, None]})


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_cells_are_stored_at_the_narrowest_width(size):
    for count in (256 ** (size // 2), 256**size - 1):
        data = CountMinSketch({"a": count}).to_bytes()
        assert len(data) == 108 + 2719 * 7 * size
        for buffer in (data, bytearray(data), memoryview(data), np.frombuffer(data, "u1")):
            assert CountMinSketch.from_bytes(buffer)["a"] == count


@each_class
def test_every_cut_and_every_flipped_bit_is_refused(new):
    sketch = filled(new(width=3, depth=2), ["a", ("b", 1)])
    data = sketch.to_bytes({"offset": 1})
    damaged = [data[:length] for length in range(len(data))] + [data + b"\0"]
    number = int.from_bytes(data, "little")
    damaged += [(number ^ 1 << bit).to_bytes(len(data), "little") for bit in range(8 * len(data))]
    for bad in damaged:
        with pytest.raises(SketchFormatError):
            type(sketch).from_bytes(bad)


@pytest.mark.parametrize("name", ["narrow", "topk", "hot-window", "packed", "decayed-packed-topk"])
def test_altered_data_with_a_good_checksum_is_refused_or_sound(name):
    sketch, chance = golden_sketches_of_format_2()[name], random.Random(name)
    data, refused = sketch.to_bytes({"a": 1})[:-4], 0
    for attempt in range(1500):
        bad = bytearray(data)
        place = chance.randrange(24, min(120, len(bad)) if attempt % 2 else len(bad))
        bad[place] = chance.choice([0, 1, 2, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        try:
            loaded = type(sketch).from_bytes(model.sealed(bytes(bad)))
        except SketchFormatError:
            refused += 1
            continue
        assert loaded.packed or loaded.table.max() <= loaded.total()
        assert max(loaded[key] for key in GOLDEN_KEYS) <= loaded.total()
        assert type(loaded).from_bytes(loaded.to_bytes()) == loaded
        assert all(hot.lower <= hot.estimate for hot in getattr(loaded, "ranking", list)())
    assert refused > 100


def altered(data, offset, layout, value):
    body = bytearray(data[:-4])
    struct.pack_into(layout, body, offset, value)
    return model.sealed(bytes(body))


def test_messages_name_the_fault(tmp_path):
    data = CountMinSketch({"a": 2**63}, width=2, depth=1).to_bytes()
    wrapping = altered(altered(altered(data, 104, "<Q", 2**63), 112, "<Q", 2**63), 70, "<Q", 0)
    for bad, fault in [
        (b"GET /index.html", "not a countmin sketch"),
        (b"", "cut short"),
        (data[:-1], "cut short"),
        (data + b"\n", "extra bytes"),
        (data[:-1] + b"?", "checksum"),
        (altered(data, 8, "<I", 3), "version 3.*newer countmin"),
        (altered(data, 70, "<Q", 2**63 - 1), "inconsistent: its total"),
        (wrapping, "inconsistent: its total"),
    ]:
        (tmp_path / "bad").write_bytes(bad)
        with pytest.raises(SketchFormatError, match=fault):
            countmin.load(tmp_path / "bad")
    with pytest.raises(SketchFormatError, match="stored CountMinSketch, not a TopK"):
        TopK.from_bytes(data)


@pytest.mark.parametrize(
    ("notes", "fault"),
    [(b"NaN", "nan"), (b"1e999", "inf"), (b"[" * 32 + b"]" * 32, "32 deep"), (b"[" * 10**5, "")],
    ids=["nan", "infinite", "deep", "very deep"],
)
def test_metadata_that_could_not_be_saved_is_not_loaded(notes, fault):
    filler = b'"%s"' % (b"x" * (len(notes) - 2))
    data = CountMinSketch(width=1).to_bytes({"a": filler[1:-1].decode()})
    with pytest.raises(SketchFormatError, match=f"inconsistent.*{fault}"):
        CountMinSketch.from_bytes(model.sealed(data[:-4].replace(filler, notes)))


@pytest.mark.parametrize(
    ("kind", "key", "form"),
    [
        (1, bytes(7), 2),
        (1, bytes(9), 2),
        (1, struct.pack("<q", 2), 3),
        (1, struct.pack("<q", 2**53 + 1), 4),
        (2, struct.pack("<d", 7.0), 4),
        (2, struct.pack("<d", float("nan")), 4),
        (2, struct.pack("<Iq", 1, 3), 4),
        (2, struct.pack("<Iq", 9, 2**60), 4),
        (2, struct.pack("<Iq", 0, 2**60 + 1), 4),
        (2, struct.pack("<Iq", 2**32 - 1, 1), 4),
    ],
)
def test_a_candidate_in_another_encoding_is_refused(kind, key, form):
    """No add or query would ever find it, so the key that it stands for would be undercounted."""
    data = TopK(1, [b"k" * len(key)], width=1).to_bytes()
    start = data.index(b"k" * len(key))
    body = data[: start - 13] + bytes([kind]) + data[start - 12 : start] + key + bytes([form])
    with pytest.raises(SketchFormatError, match="key"):
        TopK.from_bytes(model.sealed(body))


def test_loading_allocates_in_proportion_to_the_data():
    honest = WindowedSketch(buckets=1, width=50_000, clock=None).to_bytes()
    tracemalloc.start()
    try:
        for offset in (25, 56):  # the width, and the number of buckets
            with pytest.raises(SketchFormatError):
                WindowedSketch.from_bytes(altered(honest, offset, "<I", 2**31))
        assert tracemalloc.get_traced_memory()[1] < 5 * len(honest)  # altering makes copies
        WindowedSketch.from_bytes(honest)
        assert tracemalloc.get_traced_memory()[1] < 11 * len(honest)
    finally:
        tracemalloc.stop()


@each_class
def test_save_and_load_with_metadata(new, tmp_path):
    sketch, path = filled(new(), ["a"]), tmp_path / "sketch.cms"
    options = {"clock": stopped} if isinstance(sketch, WindowedSketch) else {}
    sketch.save(path, metadata={"offset": np.int64(9000), "files": ["é\udc80"], "big": 2**80})
    loaded = countmin.load(str(path), **options)
    assert (type(loaded), loaded) == (type(sketch), sketch)
    assert loaded.metadata == {"offset": 9000, "files": ["é\udc80"], "big": 2**80}
    loaded.save(path)  # a stale resume point must not travel with newer counts
    assert countmin.load(path).metadata == {}
    assert os.listdir(tmp_path) == ["sketch.cms"]


def test_metadata_that_would_not_come_back_is_refused(tmp_path):
    cycle = {}
    cycle["a"] = cycle
    shared = [1]
    for _ in range(30):
        shared = [shared, shared]
    for metadata, cause in [
        ({0: 123}, "keys must be strings"),
        ({"a": (1, 2)}, "tuple"),
        ({"a": b""}, "bytes"),
        ({"a": float("nan")}, "JSON"),
        ({"a": "x" * 2**20}, "1 MiB"),
        ({"a": shared}, "1 MiB"),
        ({"a": ["x" * 2**19] * 2**19}, "1 MiB"),
        (cycle, "at most 32"),
        ([1], "must be a dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            CountMinSketch().save(tmp_path / "sketch.cms", metadata)
    assert not os.listdir(tmp_path)


LARGE_TABLE = """
import countmin, numpy, resource, sys
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
sketch = countmin.{}
sketch.update(numpy.arange(300_000), numpy.full(300_000, 2**40))
start = peak()
sketch.save(sys.argv[1])
sketch.bounds(1), sketch.bounds_many(range(99), 0.999999), repr(sketch)
saved = peak()
assert countmin.load(sys.argv[1]) == sketch
print((saved - start) / sketch.nbytes, (peak() - saved) / sketch.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux" or SANITIZED, reason="reads the process's size")
@pytest.mark.parametrize(
    "new",
    [
        'CountMinSketch(memory="96M")',
        'CountMinSketch(memory="96M", packed=True)',
        'TopK(9, memory="96M")',
    ],
)
def test_a_large_table_is_saved_loaded_and_compared_without_a_copy(new, tmp_path):
    done = python("-c", LARGE_TABLE.format(new), tmp_path / "large.cms")
    saving, loading = map(float, done.stdout.split())
    assert (saving < 0.1, loading < 1.1) == (True, True)


def test_each_class_loads_only_its_own(tmp_path):
    TopK(2, ["a"]).save(tmp_path / "top.cms")
    assert TopK.load(tmp_path / "top.cms").most_common() == [("a", 1)]
    with pytest.raises(SketchFormatError, match="stored TopK, not a WindowedSketch"):
        WindowedSketch.load(tmp_path / "top.cms")
