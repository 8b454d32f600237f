"""countmin top on logs."""

import bz2
import gzip
import json
import lzma
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from helpers import python, stream
from running import INPUTS, LOG, TOP, needs, refusal, run, said, write

import countmin
from countmin import HotKey, TopK
from countmin._cli.listing import unsure_ranks
from countmin._cli.readers.streams import Stream, decompressed

needs("isal")
zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

ACCESS = INPUTS / "access.log"
COMPRESSORS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\4\0\0\0size"  # pzstd starts with one


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


SAVED_FORMS = {
    "plain": LOG,
    "unended": LOG[:-1],
    "crlf": LOG.replace(b"\n", b"\r\n"),
    "cr": LOG.replace(b"\n", b"\r"),
    "blanks": LOG.replace(b"\n", b"\n \n\r\n"),
    "boms": b"\xef\xbb\xbf" + LOG[:7] + b"\xef\xbb\xbf" + LOG[7:],
    "truncated in use": bytes(5000) + LOG,
    "utf-16": LOG.decode().encode("utf-16"),
    "utf-16-be": f"\ufeff{LOG.decode()}".encode("utf-16-be"),
    "utf-32, gzip": gzip.compress(LOG.decode().encode("utf-32")),
    "pzstd": SKIPPABLE_FRAME + zstd.compress(LOG),
    **{
        name: library.compress(LOG[:8]) + bytes(8) + library.compress(LOG[8:]) + bytes(4)
        for name, library in COMPRESSORS.items()
    },
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_log_however_it_was_saved(form):
    assert run("top", write("log.gz", SAVED_FORMS[form]))[0] == TOP


@pytest.mark.parametrize("form", ["unended", "utf-16", "pzstd", "gzip"])
def test_a_pipe(form):
    assert run("top", stdin=SAVED_FORMS[form])[0] == TOP


@pytest.mark.parametrize("name", [*COMPRESSORS, "gzip with a name"])
@pytest.mark.parametrize("size", [1, 2, 7])
def test_an_archive_that_comes_a_few_bytes_at_a_time(name, size):
    with gzip.open("a long name.gz", "wb") as file:
        file.write(LOG)
    with open("a long name.gz", "rb") as file:
        data = SAVED_FORMS.get(name) or file.read()
    pieces = (data[start : start + size] for start in range(0, len(data) * 2, size))
    assert b"".join(iter(decompressed(Stream(pieces)).read, b"")) == LOG


@pytest.mark.parametrize("name", COMPRESSORS)
def test_damage_to_any_stream_of_an_archive_ends_the_run(name):
    whole = COMPRESSORS[name].compress(LOG * 9)
    for damaged, cause in [(whole[:-3], "cut off"), (b"?" + whole[1:], "damaged|cut off")]:
        message = refusal("top", write("log", whole + damaged), "--save", "out")
        assert re.match(f"countmin: log: the compressed data is ({cause})", message)


def test_archives_that_pythons_own_readers_end_early():
    assert run("top", INPUTS / "padded.xz") == ("2000\ta\n", "")
    assert "damaged" in refusal("top", INPUTS / "damaged-second-stream.xz", "--field", "1")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(LOG)[:-8] + bytes(8), "damaged"),
        (gzip.compress(gzip.compress(LOG)), "twice"),
        (LOG.decode().encode("utf-16-le"), "--encoding utf-16-le"),
        ("東京都\n大阪府\n京都府\n".encode("utf-16-be"), "--encoding utf-16-be"),
        (b"PK\3\4 and so on", "zip"),
        (b"PAR1\x15 and so on", "--column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_no_output(data, cause):
    message = refusal("top", write("input", data), "--save", "out")
    assert message.startswith("countmin: input: ")
    assert cause in message


def test_text_that_only_looks_like_something_else():
    assert run("top", INPUTS / "nul-before-newline.log", "--field", "1")[0] == "2\tfw1\n1\tfw2\n"
    assert run("top", write("log", b"BZh9 is a word\n"))[0] == "1\tBZh9 is a word\n"


def test_any_encoding_by_name():
    for name in ("cp1252", "utf-16-be", "cp500"):
        assert run("top", write("log", LOG.decode().encode(name)), "--encoding", name) == (TOP, "")
    assert "--encoding" in refusal("top", "log", "--encoding", "rot13", status=2)


def test_several_files_and_options_in_any_order():
    write("log", LOG[:-1])
    assert run("top", "log", "-n", "1", "-", "log", stdin=LOG) == ("9\t/a\n", "")
    assert run("top", write("empty", b"")) == ("", "")


def test_lines_without_a_key_are_reported_with_the_first_ones_place():
    write("one", b"  1.2.3.4 \t GET  /a\r\n\n")
    write("two", b"5.6.7.8 GET /a 200\n" * 300_000 + b"short\n\nshort")
    assert run("top", "--field", "3", "one", "two") == (
        "300001\t/a\n",
        said(
            "2 blank lines skipped: the first is line 2 of one",
            "2 lines had no field 3: the first is line 300001 of two",
        ),
    )
    report = json.loads(run("top", "--field", "3", "two", "--json", "--skip", "5")[0])
    assert (report["total"], report["lacking"], report["blank"]) == (299_995, 2, 1)


def test_keys_of_several_fields():
    write("log", b"a x 1\na y 1\nb x 2\na z 1\n")
    for options in (["--field", "3,1"], ["--field", "3", "--field", "1"]):
        assert run("top", "log", *options, "--save", "saved") == ("3\t1\ta\n1\t2\tb\n", "")
        assert countmin.load("saved").most_common() == [(("1", "a"), 3), (("2", "b"), 1)]
    assert json.loads(run("top", "log", *options, "--json")[0])["keys"][0]["key"] == ["1", "a"]


def test_weights():
    write("log", b"a 5\nb 700\na -\na 6\nb 1.5\nb\n")
    lacking = said("3 lines had no whole number in field 2: the first is line 3 of log")
    assert run("top", "log", "--field", "1", "--weight", "2") == ("700\tb\n11\ta\n", lacking)
    write("log", b"a %d\n" % 2**63 * 2)
    assert "log: " in refusal("top", "log", "--field", "1", "--weight", "2")


def test_a_combined_logs_quoted_fields():
    assert run("top", ACCESS, "--quoted", "--field", "6") == ("2\t200\n1\t408\n", "")
    assert "1\tMozilla/5.0 (X11) Firefox/1\n" in run("top", ACCESS, "--quoted", "--field", "9")[0]
    assert run("top", ACCESS, "--quoted", "--field", "4", "-n", "1")[0].endswith(" +0000\n")


@pytest.mark.skipif(not (shutil.which("awk") and shutil.which("cut")), reason="needs awk and cut")
def test_fields_are_those_of_awk_and_cut():
    write("log", b' a  b:"c\td:e\nf:: g h:\n:i:j  k\na b:"c d:e\n')
    for ours, theirs in [
        (["--field", "2"], ["awk", "{ print $2 }"]),
        (["-d", ":", "--field", "2"], ["cut", "-d:", "-f2"]),
        (["-d", " ", "--field", "3"], ["cut", "-d ", "-f3"]),
    ]:
        keys = subprocess.run([*theirs, "log"], capture_output=True, text=True).stdout.splitlines()
        report = json.loads(run("top", "log", "--json", *ours)[0])
        assert {hot["key"]: hot["estimate"] for hot in report["keys"]} == Counter(keys)


def test_patterns():
    unmatched = said("1 line did not match: line 2 of access.log")
    assert run("top", ACCESS, "--regex", r"HTTP/\S+\d") == ("2\tHTTP/1.1\n", unmatched)
    assert run("top", ACCESS, "--regex", r'"(\w+) (\S+)') == ("2\tGET\t/a\n", unmatched)
    assert run("top", ACCESS, "--regex", "GET", "--weight", "10")[0] == "10\tGET\n"
    by_group = ["--regex", r'(GET).*" 200 (?P<size>\d+)', "--weight", "size"]
    assert run("top", ACCESS, *by_group)[0] == "10\tGET\n"


def test_keys_stay_text():
    write("log", b"\x1b[2J\tx\\\n\xff\n\xff\n\xfe\n" + "\u202e\x9b\n".encode())
    output, notes = run("top", "log")
    assert output.splitlines() == [
        "2\t\\xff",
        "1\t\\x1b[2J\\tx\\\\",
        "1\t\\u202e\\u009b",
        "1\t\\xfe",
    ]
    assert re.fullmatch("countmin: .* not UTF-8.* --encoding .*\n", notes)
    first, second, *_ = json.loads(run("top", "log", "--json")[0])["keys"]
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
    ("arguments", "status", "cause"),
    [
        ("log nope --save out", 1, "nope: "),
        ("log --save no/out", 1, "folder"),
        (".", 1, "folder"),
        ("log --save log", 2, "overwrite the input"),
        ("log --epsilon=.1 --width=9", 2, "epsilon and width"),
        ("log --field 0", 2, "--field"),
        ("log --field 1,", 2, "--field"),
        ("log --field 1 --column a", 2, "not allowed"),
        ("log --field 1 --weight bytes", 2, "--weight bytes"),
        ("log --field 1 -d ::", 2, "one ASCII character"),
        ("log -d ,", 2, "add --field"),
        ("log --format csv", 2, "add --column"),
        ("log --regex (", 2, "not a regular expression"),
        ("log --window soon", 2, "60s"),
    ],
)
def test_bad_arguments(arguments, status, cause):
    write("log", LOG)
    assert cause in refusal("top", *arguments.split(), status=status)


def without(libraries, *arguments):
    program = f"import sys; sys.modules.update(dict.fromkeys({libraries})); "
    program += "import countmin.__main__ as m; m.main()"
    return python("-c", program, "top", *arguments, check=False)


def test_a_log_needs_no_table_library_and_one_line_says_what_to_install():
    write("log", LOG)
    write("t", b'a\n"b\nc"\n')
    assert without(["pyarrow", "msgspec"], "log").stdout == TOP
    for done in (without(["rich"], "log"), without(["pyarrow"], "t", "--column", "a")):
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert 'pip install "countmin[cli]"' in done.stderr


def test_the_program_starts_before_numpy_and_leaves_the_collector_on():
    write("log", LOG)
    program = """import gc, os, sys, _countmin_program
assert "numpy" not in sys.modules
os._exit = lambda status: print(status, gc.isenabled())
_countmin_program.main()"""
    assert python("-c", program, "top", "log").stdout == f"{TOP}0 True\n"


def test_which_ranks_are_unsure():
    bounds = [(90, 90, True), (50, 39, True), (40, 40, True), (20, 20, True), (9, 1, False)]
    assert unsure_ranks([HotKey("", *hot) for hot in bounds]) == [False, True, True, False, True]
