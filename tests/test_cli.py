"""The command, run as users run it."""

import bz2
import contextlib
import gzip
import json
import lzma
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from helpers import SANITIZED, filled, python, stream

import countmin
from countmin import CountMinSketch, HotKey, TopK, WindowedSketch

duckdb = pytest.importorskip("duckdb")
pytest.importorskip("rich")
pytest.importorskip("xopen")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")

COMMAND = [sys.executable, "-m", "countmin"]
LOG = "/a\n/é\n/a\n/c d\n/a\n/é\n".encode()
TOP = "3\t/a\n2\t/é\n1\t/c d\n"
CSV = "id,url\n1,/a\n2,/é\n3,/a\n4,/c d\n5,/a\n6,/é\n".encode()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)
    return name


def run(*arguments, stdin=b"", status=0):
    done = python("-m", "countmin", *arguments, input=stdin, encoding=None, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(), done.stderr.decode("utf-8", "replace").replace("\r\n", "\n")


def refusal(*arguments, status=1):
    output, message = run(*arguments, status=status)
    assert (output, message.count("\n")) == ("", 1)
    assert not [name for name in os.listdir() if name == "out" or name.endswith(".tmp")]
    return message


@pytest.mark.parametrize(
    "data",
    [
        LOG,
        LOG[:-1],
        LOG.replace(b"\n", b"\r\n"),
        LOG.replace(b"\n", b"\r"),
        LOG.replace(b"\n", b"\n \n\r\n"),
        b"\xef\xbb\xbf" + LOG[:7] + b"\xef\xbb\xbf" + LOG[7:],
        gzip.compress(LOG[:7]) + gzip.compress(LOG[7:]),
        bz2.compress(LOG),
        lzma.compress(LOG),
    ],
    ids=["plain", "unended", "crlf", "cr", "blanks", "boms", "gzip", "bzip2", "xz"],
)
def test_a_log_however_it_was_saved(data):
    assert run("top", write("log", data))[0] == run("top", stdin=data)[0] == TOP


def test_several_files_and_options_in_any_order():
    write("log", LOG[:-1])
    assert run("top", "log", "-n", "1", "-", "log", stdin=LOG) == ("9\t/a\n", "")
    assert run("top", write("empty", b"")) == ("", "")


def test_fields_and_the_lines_that_lack_them():
    log = b"  1.2.3.4 \t GET  /a\r\nshort\n\n5.6.7.8 GET /a 200\n"
    output, notes = run("top", "--field", "3", stdin=log)
    assert output == "2\t/a\n"
    assert notes == "countmin: 1 line had no field 3\ncountmin: 1 blank line skipped\n"


def test_keys_stay_text():
    log = b"\x1b[2J\tx\\\n\xff\n\xff\n\xfe\n" + "\u202e\x9b\n".encode()
    lines = run("top", stdin=log)[0].splitlines()
    assert lines == ["2\t\\xff", "1\t\\x1b[2J\\tx\\\\", "1\t\\u202e\\u009b", "1\t\\xfe"]
    first, second, *_ = json.loads(run("top", "--json", stdin=log)[0])["keys"]
    assert first == {"key": "\\xff", "key_hex": "ff", "estimate": 2, "lower": 2, "certain": True}
    assert second["key"] == "\x1b[2J\tx\\"


def test_a_large_input_on_several_cores_is_bounded_and_repeatable():
    lines = [f"/page/{key}" for key in stream("skewed", 600_000).tolist()]
    write("log", "\n".join(lines).encode())
    output = run("top", "log", "--json", "--save", "out")[0]
    assert output == run("top", "--json", stdin="\n".join(lines).encode())[0]
    report = json.loads(output)
    assert (report["total"], report["partial"]) == (600_000, False)
    for hot, (key, count) in zip(report["keys"], Counter(lines).most_common(10), strict=True):
        assert (hot["key"], hot["certain"]) == (key, True)
        assert hot["lower"] <= count <= hot["estimate"]
    assert (countmin.load("out").table == TopK(100, lines).table).all()
    assert "too high" in run("top", "log", "--width", "8", "--capacity", "12")[1]


@pytest.mark.parametrize(
    ("name", "data"),
    {
        "t.csv": CSV,
        "it's [a] *.csv" if sys.platform != "win32" else "it's [a].csv": CSV,
        "bom.csv": b"\xef\xbb\xbf" + CSV.replace(b"\n", b"\r\n"),
        "mixed.csv": CSV.replace(b"\n", b"\r\n", 3)[:-1],
        "cr.csv": CSV.replace(b"\n", b"\r"),
        "title.csv": b"Report, 2026\n\n" + CSV.replace(b"\n", b",x\n\n"),
        "decimal-commas.csv": CSV.replace(b",", b",5;"),
        "quoted.csv": re.sub(rb"([^,\n]+)", rb'"\1"', CSV).replace(b'"1"', b'"o""\nne"'),
        "spaced.csv": CSV.replace(b",", b", "),
        "capitals.csv": CSV.replace(b"url", b"URL"),
        "one-column.csv": b"url\n" + LOG,
        "t.tsv": CSV.replace(b",", b"\t"),
        "t.csv.xz": lzma.compress(CSV),
        "t.jsonl": re.sub(rb"(.+)", rb'{"url": "\1"}', LOG),
        "bom.jsonl.gz": gzip.compress(
            b"\xef\xbb\xbf" + re.sub(rb"(.+)", rb'{"url": "\1"}\r\n', LOG)
        ),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_however_it_was_saved(name, data):
    assert run("top", write(name, data), "--column", "url")[0] == TOP


def test_csv_values_are_taken_as_they_are():
    table = b"b,a\n'x',1\n#y,2\n007,3\ncaf\xe9\\,4\n"
    output = run("top", "--column", "b", "--save", "out", stdin=table)[0]
    assert output == "1\t#y\n1\t'x'\n1\t007\n1\tcaf\\xe9\\\\\n"
    assert countmin.load("out").most_common(1) == [("#y", 1)]
    assert run("top", "--column", "a", stdin=b"a\n1,2\n3;4\n")[0] == "1\t1,2\n1\t3;4\n"


def test_every_key_is_text_and_rows_without_one_are_reported():
    rows = "(values (1, 404), (2, null), (3, 404)) t(id, status)"
    duckdb.sql(f"copy (from {rows}) to 't.parquet'")
    write("t.csv", b"id,status\n1,404\n2\n3,404\n")
    write("t.jsonl", b'{"id": 2}\n{"status": 404}\n{"status": "404"}\n')
    expected = "2\t404\n", "countmin: 1 row had no value in column 'status'\n"
    for name in ("t.parquet", "t.csv", "t.jsonl"):
        assert run("top", name, "--column", "status", "--save", "saved") == expected
        assert countmin.load("saved").most_common() == [("404", 2)]
        assert re.search("no column 'nope'.*'id'", refusal("top", name, "--column", "nope"))
    with open("t.parquet", "rb") as file:
        assert run("top", "--column=status", "--format=parquet", stdin=file.read()) == expected
    assert "--column" in refusal("top", "t.parquet")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (gzip.compress(LOG)[:-9], [], "cut off"),
        (gzip.compress(CSV)[:-9], ["--column", "url"], "cut off"),
        (lzma.compress(LOG)[:-9], [], "cut off"),
        (gzip.compress(LOG)[:-8] + bytes(8), [], "(?i)crc"),
        *(
            (LOG.decode().encode(code), [], "UTF-16")
            for code in ("utf-16", "utf-16-le", "utf-16-be")
        ),
        (CSV.decode().encode("utf-16"), ["--column", "url"], "UTF-16"),
        (gzip.compress(b"x" * (2**24 + 9)), [], "limit of 16 MiB"),
        (CSV + b'7,"/a\n8,/b\n', ["--column", "url"], "unterminated quote"),
        (CSV + b"7,/a,interrupted\n", ["--column", "url"], "Expected Number of Columns"),
        (CSV + b"7,/a,b\n", ["--column", "url"], "Line: 8"),
        (b"a,a\n1,2\n", ["--column", "a"], "more than one"),
        (b'{"a": 1}\n{"a', ["--column", "a", "--format", "jsonl"], "JSON"),
        (b"PAR1 and no more", ["--column", "a", "--format", "parquet"], "(?i)parquet|magic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_no_output(data, options, cause):
    message = refusal("top", write("input", data), "--save", "out", *options)
    assert re.search(cause, message)
    assert message.startswith("countmin: input: ")


def test_bad_arguments():
    write("log", LOG)
    assert "nope: " in refusal("top", "log", "nope", "--save", "out")
    assert "folder" in refusal("top", "log", "--save", "no/out")
    assert "overwrite the input" in refusal("top", "log", "--save", "log", status=2)
    assert "epsilon and width" in refusal("top", "log", "--epsilon=.1", "--width=9", status=2)
    assert "--field" in refusal("top", "log", "--field", "0", status=2)
    assert "required" in refusal(status=2)


def test_files_are_shared_with_python():
    run("top", write("log", LOG), "--save", "a", "--memory", "24K", "-n", "1")
    TopK(100, ["/a", "/z"], memory=24 * 1024).save("b")
    assert run("merge", "-o", "a", "a", "b") == ("", "")
    assert countmin.load("a").most_common(1) == [("/a", 4)]
    assert run("query", "a", "/é", "--", "-x")[0] == "2\t/é\n0\t-x\n"
    assert run("query", "a", stdin=b"\xef\xbb\xbf/a\r\n\n/z")[0] == "4\t/a\n1\t/z\n"
    assert json.loads(run("query", "a", "/a", "--json")[0]) == {"key": "/a", "estimate": 4}
    shown = run("show", "a", "-n", "2")[0]
    assert shown.startswith("class\tTopK\nwidth\t1024\n")
    assert shown.endswith("\n\n4\t/a\n2\t/é\n")

    CountMinSketch().save("plain")
    assert "differ in class" in refusal("merge", "-o", "out", "a", "plain")
    with open("a", "rb") as file:
        write("damaged", file.read()[:-1])
    for arguments in (["show"], ["query"], ["merge", "-o", "out", "a"]):
        assert "damaged: the sketch is cut short" in refusal(*arguments, "damaged")


def test_show_reads_every_class():
    CountMinSketch([1], dtype="uint8").save("plain", metadata={"note": "\x1b"})
    assert "dtype\tuint8\n" in run("show", "plain")[0]
    assert json.loads(run("show", "plain", "--json")[0])["metadata"] == {"note": "\x1b"}
    filled(WindowedSketch(top=2, clock=None), [(1, "\n"), 7, 7], at=5).save("window")
    assert run("show", "window")[0].endswith("\n2\t7\n1\t(1, '\\n')\n")


def test_without_the_extra_one_line_says_what_to_install():
    program = "import sys; sys.modules['rich'] = None; import countmin.__main__ as m; m.main()"
    done = python("-c", program, "top", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'pip install "countmin[cli]"' in done.stderr


def test_which_ranks_are_unsure():
    from countmin._cli.output import unsure_ranks

    bounds = [(90, 90, True), (50, 39, True), (40, 40, True), (20, 20, True), (9, 1, False)]
    assert unsure_ranks([HotKey("", *hot) for hot in bounds]) == [False, True, True, False, True]


def start(*arguments, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*COMMAND, *arguments],
        **pipes | streams,
        env={**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "utf-8"},
        # A job started in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


@posix_only
def test_a_closed_pipe_ends_quietly():
    with start("top") as process:
        process.stdout.close()
        assert (process.communicate(LOG)[1], process.returncode) == (b"", 0)


@posix_only
def test_query_answers_each_line_as_it_comes():
    TopK(1, ["a key"]).save("sketch")
    with start("query", "sketch") as process:
        process.stdin.write(b"a key\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"1\ta key\n"


@posix_only
def test_ctrl_c_prints_the_counts_so_far():
    with start("top", "--save", "out") as process:
        process.stdin.write(b"/a\n" * 200_000 + b"/unfinished")  # more than a pipe holds
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        count, key = process.stdout.read().split()
        assert (key, 150_000 < int(count) <= 200_000) == (b"/a", True)
        assert b"partial" in process.stderr.read()
    assert not os.listdir()


@posix_only
def test_a_terminal_gets_progress_and_a_table_that_marks_doubt():
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    shown, deadline = b"", time.monotonic() + 120

    def read_screen():
        with contextlib.suppress(OSError):
            return os.read(screen, 1 << 16)
        return b""

    sizing = ["-n", "2", "--capacity", "2", "--width", "1"]
    with start("top", *sizing, stdout=terminal, stderr=terminal) as process:
        while "━".encode() not in shown:
            assert time.monotonic() < deadline
            process.stdin.write(b"[bold]\x1b]0;x\a:smile:\n" * 60_000)
            shown += read_screen()
        process.stdin.write(b"b\nc\nd\ne\nf\n")
        process.stdin.close()
        while (more := read_screen()) or process.poll() is None:
            shown += more
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", (shown + read_screen()).decode())
    os.close(screen)
    os.close(terminal)
    assert re.search(r"1 +[\d,]+ +100.00% +█+ +\[bold\]\\x1b\]0;x\\x07:smile:", text)
    assert re.search(r"\?2 +~3 +0.00% .* f", text)
    assert "\x1b" not in text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif(SANITIZED, reason="would measure the sanitizer")
def test_memory_is_the_same_at_ten_times_the_input():
    def peak_kib(rounds):
        with start("top") as process:
            for number in range(rounds):
                process.stdin.write(block.replace(b"#", b"%d" % number))
            with open(f"/proc/{process.pid}/status") as status:
                peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
            process.communicate()
        return peak

    block = b"".join(b"/a/new/key/on/every/line/#/%d\n" % number for number in range(100_000))
    small, large = peak_kib(8), peak_kib(80)
    assert large < min(small + 8000, 100_000)
