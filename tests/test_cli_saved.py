"""countmin show, query, diff and merge."""

import json
import re
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address, ip_network
from uuid import UUID

import numpy as np
import pytest
from helpers import Clock, filled
from running import LOG, needs, posix_only, refusal, run, said, write

import countmin
from countmin import CountMinSketch, TopK, WindowedSketch

needs()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_json(*arguments):
    return json.loads(run(*arguments, "--json")[0])


def listed(name):
    """The lines of keys that show prints."""
    return run("show", name, "-n", "100")[0].partition("\n\n")[2]


def test_files_are_shared_with_python():
    run("top", write("log", LOG), "--save", "a", "--memory", "24K", "-n", "1")
    TopK(100, ["/a", "/z"], memory=24 * 1024).save("b")
    assert run("merge", "-o", "a", "a", "b") == ("", "")
    assert countmin.load("a").most_common(1) == [("/a", 4)]
    assert run("query", "a", "/é", "--", "-x")[0] == "2\t/é\n0\t-x\n"
    assert run("query", "a", stdin=b"\xef\xbb\xbf/a\r\n\n/z")[0] == "4\t/a\n1\t/z\n"
    assert as_json("query", "a", "/a") == {"key": "/a", "estimate": 4, "lower": 4}
    shown = run("show", "a", "-n", "2")[0]
    assert shown.startswith("class\tTopK\nwidth\t1024\n")
    assert shown.endswith("\n\n4\t/a\n2\t/é\n")

    CountMinSketch().save("plain")
    assert "differ in class" in refusal("merge", "-o", "out", "a", "plain")
    with open("a", "rb") as file:
        write("damaged", file.read()[:-1])
    for arguments in (["show"], ["query"], ["diff", "a"], ["merge", "-o", "out", "a"]):
        assert "damaged: the sketch is cut short" in refusal(*arguments, "damaged")


def test_show_reads_every_class():
    CountMinSketch([1], dtype="uint8").save("plain", metadata={"note": "\x1b", "counted": 1})
    assert "dtype\tuint8\n" in run("show", "plain")[0]
    assert as_json("show", "plain")["metadata"] == {"note": "\x1b", "counted": 1}
    assert "keeps no keys" in refusal("show", "plain", "--live")
    filled(WindowedSketch(top=2, clock=None), [(1, "\n"), 7, 7], at=5).save("window")
    assert listed("window") == "2\t7\n1\t1\t\\n\n"
    WindowedSketch(top=2, clock=None).save("empty")
    assert as_json("show", "empty")["total"] == 0


def test_packed_counters_give_less_error_in_the_same_memory():
    write("log", "\n".join(map(str, range(20_000))).encode())
    run("top", "log", "--memory", "0.03 MiB", "--save", "plain")
    run("top", "log", "--memory", "0.03 MiB", "--save", "packed", "--packed")
    plain, packed = as_json("show", "plain"), as_json("show", "packed")
    assert (plain["packed"], packed["packed"]) == (False, True)
    assert 31_000 < 8 * packed["width"] * packed["depth"] < 31_458
    absent = np.arange(1000)
    noise = {name: countmin.load(name).estimate_many(absent).mean() for name in ("plain", "packed")}
    assert noise["packed"] < noise["plain"] / 3
    assert "packed" in refusal("merge", "-o", "out", "plain", "packed")
    assert "window" in refusal("top", "log", "--packed", "--window", "5s", status=2)
    assert "such as 65536 or 4M" in refusal("top", "log", "--memory", "lots", status=2)


@pytest.mark.parametrize(
    "new",
    [
        lambda k, **sizes: CountMinSketch(**sizes),
        lambda k, **sizes: TopK(k, packed=True, **sizes),
        lambda k, **sizes: WindowedSketch(top=k, **sizes),
    ],
    ids=["plain", "topk", "window"],
)
def test_sketches_of_different_sizes_merge_at_the_smaller(new):
    filled(new(100, width=900, depth=2), {"x": 5, "y": 1}).save("a")
    filled(new(3, width=2000, depth=4), {"x": 2}).save("b")
    notes = run("merge", "-o", "out", "a", "b")[1]
    merged = countmin.load("out")
    assert (merged.width, merged.depth, merged["x"], merged.total()) == (900, 2, 7, 8)
    assert "resized to the smallest width (900), depth (2)" in notes
    assert isinstance(merged, CountMinSketch) or (
        "k (3)" in notes and merged.ranking()[0].key == "x"
    )


@posix_only
def test_merge_reads_a_pipe():
    TopK(1, ["a"]).save("a")
    run("merge", "-o", "out", "a", "/dev/stdin", stdin=TopK(1, ["a"]).to_bytes())
    assert countmin.load("out")["a"] == 2


def test_keys_that_are_mostly_noise_are_left_out_and_the_option_named_brings_them_back():
    keys = [*map(str, range(400_000)), *["warm"] * 8, *["hot"] * 500]
    write("log", "\n".join(keys).encode())
    output, notes = run("top", "log", "-n", "2", "--save", "s")
    assert [line.split()[1] for line in output.splitlines()] == ["hot"]
    assert (as_json("show", "s", "-n", "2")["left_out"], "1 key left out" in notes) == (1, True)
    remedy = re.search("count with (.*)", notes)[1].split()
    assert run("top", "log", "-n", "2", *remedy)[0].endswith("\twarm\n")


# Windows


def test_a_shared_file_is_read_as_it_is_now_and_never_overwritten():
    hot = WindowedSketch(top=3, shared="hot")
    hot.update(["a", "a", "b"])
    assert listed("hot") == "2\ta\n1\tb\n"
    hot.add("a")
    assert run("query", "hot", "a") == ("3\ta\n", "")
    assert run("merge", "-o", "copy", "hot", "hot") == ("", "")
    assert countmin.load("copy")["a"] == 6
    assert "shared" in refusal("merge", "-o", "hot", "copy", "copy")
    assert "shared" in refusal("top", write("log", LOG), "--save", "hot")
    hot.close()

    idle = WindowedSketch(top=3, shared="idle", clock=Clock(time.time() - 600))
    idle.add("a")
    assert run("query", "idle", "a") == ("0\ta\n", "")
    idle.close()


def save_window(name, ago, keys, clocked=True):
    now = time.time() - ago
    window = WindowedSketch(top=5, clock=Clock(now) if clocked else None)
    filled(window, keys, at=None if clocked else now).save(name)
    return now


def test_a_saved_window_gives_its_counts_as_saved_and_their_age():
    save_window("w", 600, {"a": 65})
    age = r"countmin: w: .* as of \d{4}-.*Z, 10 minutes ago\n"
    for arguments in (["show", "w"], ["query", "w", "a"]):
        output, notes = run(*arguments)
        assert output.endswith("65\ta\n")
        assert re.fullmatch(age, notes)
    assert 600 <= as_json("show", "w")["age"] < 700
    save_window("later", 300, {"a": 5, "b": 5})
    assert run("diff", "w", "later")[0] == "+50.000%\t0\t5\tsure\tb\n-50.000%\t65\t5\tsure\ta\n"


@pytest.mark.parametrize("clocked", [True, False])
@pytest.mark.parametrize("order", ["a b", "b a"])
def test_windows_merge_as_of_the_later_ones_time(clocked, order):
    save_window("a", 620, {"x": 3}, clocked)
    now = save_window("b", 600, {"x": 4}, clocked)
    assert run("merge", "-o", "out", *order.split()) == ("", "")
    saved = countmin.load("out", clock=None)
    assert (saved["x"], saved.now) == (7, pytest.approx(now, abs=1e-3))
    assert countmin.load("out")["x"] == (0 if clocked else 7)

    save_window("a", 400 * 86_400, {"x": 3}, clocked)
    assert "3 of their 7 counts had expired" in run("merge", "-o", "a", *order.split())[1]
    assert countmin.load("a", clock=None)["x"] == 4


# query


def test_query_says_when_a_count_may_be_too_high():
    CountMinSketch(np.arange(50_000)).save("s")
    output, notes = run("query", "s", "never")
    assert int(output.split()[0]) > 0
    assert re.fullmatch(r"countmin: counts are at most \d+ too high: --json .*\n", notes)
    assert as_json("query", "s", "never")["lower"] == 0


def test_every_key_that_show_lists_can_be_given_to_query():
    keys = [404, -1, 0.5, True, 2**70, "", " ", "a\\b", "a\\\\b", "a\tb", b"\xff\x1b", "\u202e"]
    keys += [("a", "b"), ("a\tb", ""), (7, "x"), ("alone",), (), ((1, 2), "c")]
    TopK(50, {key: count for count, key in enumerate(keys, 1)}).save("s")
    lines = listed("s")
    texts = [line.partition("\t")[2] for line in lines.splitlines()]
    assert len(texts) == len(keys)
    assert run("query", "s", "--", *texts)[0] == lines
    assert run("query", "s", stdin="\n".join(texts).encode())[0] == lines


def test_query_finds_keys_that_no_list_gives_the_type_of():
    counts = {404: 9, "500": 8, 0.1: 7, ("a", 1): 6, "a\nb": 5, "C:\\new": 4, ("x", "y"): 3}
    CountMinSketch(counts).save("s")
    output = run("query", "s", "404", "500", "0.1", "a\t1", r"a\nb", r"C:\new", "x\ty", "405")[0]
    assert [int(line.split()[0]) for line in output.splitlines()] == [*counts.values(), 0]


def test_dates_and_the_other_types_of_key_are_listed_and_found():
    noon = datetime(2026, 1, 10, 12)
    keys = [noon.date(), noon, noon.replace(microsecond=5, tzinfo=timezone.utc), UUID(int=7)]
    keys += [timedelta(days=-2, seconds=1.5), Decimal("0.1"), ip_address("::1"), 1e-7]
    keys += [ip_address("192.0.2.1"), ip_network("192.0.2.0/24"), (noon.date(), None, "a")]
    counts = {key: count for count, key in enumerate(keys, 1)}
    TopK(50, counts).save("listed")
    CountMinSketch(counts).save("plain")
    lines = listed("listed")
    assert lines.startswith("11\t2026-01-10\tNone\ta\n10\t192.0.2.0/24\n")
    assert as_json("show", "listed")["keys"][0]["key"] == ["2026-01-10", None, "a"]
    texts = [line.partition("\t")[2] for line in lines.splitlines()]
    for name in ("listed", "plain"):
        assert run("query", name, "--", *texts) == (lines, "")


def test_a_text_that_is_two_keys_gets_both_answers():
    for sketch in (CountMinSketch({"404": 9, 404: 2}), TopK(2, {"404": 9, 404: 2})):
        sketch.save("s")
        output, notes = run("query", "s", "404")
        assert output == "9\t404\n2\t404\n"
        assert "'404' and 404" in notes


def test_query_names_the_cause_when_keys_are_in_another_encoding():
    run("top", write("log", "Zürich\n".encode("cp1252")), "--save", "s")
    assert run("query", "s", r"Z\xfcrich")[0] == "1\tZ\\xfcrich\n"
    assert "--encoding" in run("query", "s", "Zürich")[1]


# What was counted


def test_a_saved_sketch_says_what_was_counted():
    write("log", b"a b 5\n")
    run("top", "log", "--field", "1,2", "--weight", "3", "--save", "one")
    run("top", "log", "--field", "1,2", "--quoted", "--save", "two")
    shown = as_json("show", "one")
    assert (shown["counted_key"], shown["counted_weight"]) == ("field 1,2", "field 3")
    assert shown["counted_from"] <= shown["counted_to"] <= time.strftime("%FT%TZ", time.gmtime())
    assert "counted_weight\tnone\n" in run("show", "two")[0]

    differences = said(
        "the sketches differ in their key: one has field 1,2; two has field 1,2, quoted",
        "the sketches differ in their weight: one has field 3; two has none",
    )
    assert run("diff", "one", "two")[1] == differences
    assert run("merge", "-o", "both", "one", "two") == ("", differences)
    assert as_json("show", "both")["counted_weight"] == "field 3 + none"
    assert run("merge", "-o", "twice", "one", "one") == ("", "")
    assert as_json("show", "twice")["counted_weight"] == "field 3"


# diff


def test_diff_lists_changes_of_share_and_not_of_count():
    TopK(5, {"steady": 50, "gone": 30, ("a", "b"): 20}).save("old")
    TopK(9, {b"steady": 500, "new": 100, ("a", "b"): 400}, width=99, seed=1).save("new")
    assert run("diff", "old", "new") == (
        "-30.000%\t30\t0\tsure\tgone\n+20.000%\t20\t400\tsure\ta\tb\n+10.000%\t0\t100\tsure\tnew\n",
        "",
    )
    assert len(as_json("diff", "old", "new", "-n", "1")["keys"]) == 1
    assert run("diff", "old", "old") == ("", "")
    TopK(1).save("empty")
    assert run("diff", "empty", "old", "-n", "1")[0] == "+50.000%\t0\t50\tsure\tsteady\n"
    CountMinSketch().save("plain")
    assert "neither keeps keys" in refusal("diff", "plain", "plain")


def test_a_change_that_is_not_marked_as_noise_is_real():
    random = np.random.default_rng(0)
    old, new = (random.zipf(1.3, size) % 5000 for size in (40_000, 60_000))
    new[:3000] = 4321
    for name, keys in {"old": old, "new": new}.items():
        TopK(20, keys, width=200, capacity=60).save(name)
    changes = as_json("diff", "old", "new", "-n", "100")["keys"]
    assert (changes[0]["key"], changes[0]["certain"]) == (4321, True)
    assert not all(change["certain"] for change in changes)
    for change in filter(lambda change: change["certain"], changes):
        truth = (new == change["key"]).mean() - (old == change["key"]).mean()
        assert truth * change["change"] > 0
