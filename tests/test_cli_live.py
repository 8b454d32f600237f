"""The command on pipes that do not end, and on a terminal."""

import json
import os
import re
import signal
import sys

import pytest
from helpers import SANITIZED
from running import LOG, Terminal, needs, posix_only, started

import countmin
from countmin import TopK

needs("pyarrow", "msgspec")
pytestmark = posix_only

OFTEN = ["--interval", "20ms"]
HOSTILE = b"[bold]\x1b]0;x\a:smile:"
HOSTILE_SHOWN = re.escape(r"[bold]\x1b]0;x\x07:smile:")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listing_with(process, total):
    for _, line in zip(range(3000), process.stdout, strict=False):
        if (listing := json.loads(line))["total"] == total:
            return listing
    pytest.fail(f"no listing had a total of {total}")


def test_a_closed_pipe_ends_quietly():
    with started("top") as process:
        process.stdout.close()
        assert (process.communicate(LOG)[1], process.returncode) == (b"", 0)
    with started("top", "--live", *OFTEN) as process:
        process.stdout.close()
        process.stdin.write(LOG)
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_query_answers_each_line_as_it_comes():
    TopK(1, ["a"]).save("sketch")
    with started("query", "sketch") as process:
        process.stdin.write(b"a\n")
        assert process.stdout.readline() == b"1\ta\n"


@pytest.mark.parametrize("options", [[], ["--column", "/a"]])
def test_ctrl_c_prints_the_counts_so_far(options):
    with started("top", "--save", "out", *options) as process:
        process.stdin.write(b"/a\n" * 200_000 + b"/unfinished")  # more than a pipe holds
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        count, key = process.stdout.read().split()
        assert (key, 150_000 < int(count) <= 200_000) == (b"/a", True)
        assert b"partial" in process.stderr.read()
    assert not os.listdir()


@pytest.mark.parametrize(
    ("options", "first", "row", "ending"),
    [
        (["--field", "2"], b"", b"1 /a\n", signal.SIGINT),
        (["--column", "url"], b"A title\nid,url\n", b'"1\n2",/a\n', signal.SIGTERM),
        (["--column", "url"], b"listening on :80\n", b'{"url": "/a"}\n', signal.SIGINT),
    ],
    ids=["log", "csv", "json"],
)
def test_live_lists_each_line_as_it_comes_and_a_signal_is_its_normal_end(
    options, first, row, ending
):
    with started("top", "--live", "--json", "--save", "out", *OFTEN, *options) as process:
        process.stdin.write(first)
        listing_with(process, 0)
        for total in (1, 2):
            process.stdin.write(row)
            assert listing_with(process, total)["keys"][0]["key"] == "/a"
        process.send_signal(ending)
        last = json.loads(process.stdout.read().splitlines()[-1])
        assert (process.wait(60), last["total"], last["partial"]) == (0, 2, False)
    assert countmin.load("out").most_common() == [("/a", 2)]


def test_a_window_forgets_while_nothing_comes():
    with started("top", "--window", "1s", "--json", *OFTEN) as process:
        process.stdin.write(b"a\na\n")
        listing = listing_with(process, 2)
        assert listing["keys"][0]["rate"] == 2 / listing["span"]
        assert listing_with(process, 0)["keys"] == []


def test_a_pipe_gets_listings_with_rates_and_a_blank_line_after_each():
    with started("top", "--window", "1h", "--save", "out", *OFTEN) as process:
        process.stdin.write(b"a\na\n")
        lines = filter(bytes.strip, process.stdout)
        assert re.fullmatch(rb"2\t[\d.]+\ta\n", next(lines))
        assert process.stdout.readline() == b"\n"
        process.communicate()
    assert (process.returncode, countmin.load("out").window) == (0, 3600)


def test_show_watches_a_file_that_is_saved_again():
    TopK(2, ["a"]).save("s")
    with started("show", "s", "--live", "--json", *OFTEN) as process:
        listing_with(process, 1)
        TopK(2, ["a", "b"]).save("s")
        listing_with(process, 2)
        os.remove("s")
        messages = process.communicate()[1]
        assert (process.returncode, messages) == (1, b"countmin: s: No such file or directory\n")


def test_show_watches_a_running_service():
    hot = countmin.WindowedSketch(top=2, shared="hot")
    with started("show", "hot", "--live", "--json", *OFTEN) as process:
        for total in (1, 2):
            hot.add(("a", 404))
            assert listing_with(process, total)["keys"][0]["key"] == ["a", 404]
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == (b"", 0)


def test_a_slow_pipe_shows_progress_and_then_a_table_that_marks_doubt():
    sizing = ["-n", "2", "--capacity", "2", "--width", "1"]
    with Terminal() as terminal, started("top", *sizing, **terminal.streams) as process:
        process.stdin.write(b"%s\n" % HOSTILE * 50)
        terminal.wait_for("counting .* 1.0 kB")
        process.stdin.write(b"b\nc\nd\n" + b"f\n" * 9)
        process.stdin.close()
        text = terminal.last_text(process)
    assert re.search(rf"1 +50 +80.65% +█+ +{HOSTILE_SHOWN}", text)
    assert re.search(r"2 +~1\d +[\d.]+% .* f", text)
    assert "\x1b" not in text


@pytest.mark.parametrize("columns", [44, 120])
def test_the_live_view_fits_the_screen_and_keeps_text_as_text(columns):
    arguments = ["top", "--live", "-n", "100", "--field", "1,2", *OFTEN]
    with (
        Terminal() as terminal,
        started(*arguments, columns=columns, **terminal.streams) as process,
    ):
        process.stdin.write(b"".join(b"%d %s\n" % (n, HOSTILE * 9) for n in range(50)))
        terminal.wait_for("50 counted")
        drawn = terminal.text()
        process.send_signal(signal.SIGINT)
        assert "\x1b" not in terminal.last_text(process)
    assert process.returncode == 0
    frame = re.findall(r"(?s) *# +count.*?counted", drawn)[-1].splitlines()
    assert 20 < len(frame) <= 24
    assert max(map(len, frame)) <= columns
    assert all(r"[bold]\x1b" in line for line in frame[1:-1])


def test_diff_and_query_mark_doubt_on_a_terminal():
    TopK(2, {"[red]a": 50, "b": 40, "c": 9}, width=1, capacity=2).save("old")
    TopK(2, {"[red]a": 90, "c": 10}, width=1, capacity=2).save("new")
    with Terminal() as terminal:
        for arguments in (["diff", "old", "new"], ["query", "old", "never"]):
            with started(*arguments, **terminal.streams) as process:
                text = terminal.last_text(process)
    assert re.search(r"\s\+39.49% +50 .* 90 .* \[red\]a", text)
    assert re.search(r"~9\tnever", text)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif(SANITIZED, reason="would measure the sanitizer")
@pytest.mark.parametrize(
    ("options", "header", "line"),
    [
        ("--field 1,2 --window 1h --interval 50ms", b"", b"/a/new/key/on/every/line/#/%d x\n"),
        ("--column b", b"a,b\n", b'1,"/a/new/key/on/every/line/#/%d"\n'),
        ("--column b", b"", b'{"b": "/a/new/key/on/every/line/#/%d"}\n'),
    ],
    ids=["live", "csv", "json"],
)
def test_memory_stays_flat(options, header, line):
    def peak_kib(rounds):
        for number in rounds:
            process.stdin.write(block.replace(b"#", b"%d" % number))
        with open(f"/proc/{process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    block = b"".join(line % number for number in range(100_000))
    with open(os.devnull, "wb") as null, started("top", *options.split(), stdout=null) as process:
        process.stdin.write(header)
        early, late = peak_kib(range(15)), peak_kib(range(15, 60))  # 160 MB more
    assert late < min(early + 30_000, 250_000)
