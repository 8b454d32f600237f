"""countmin top --column."""

import gzip
import json
import lzma
import os
import re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from running import INPUTS, LOG, TOP, needs, posix_only, refusal, run, said, write

import countmin

needs("isal", "msgspec")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CSV = "id,url\n1,/a\n2,/é\n3,/a\n4,/c d\n5,/a\n6,/é\n".encode()
JSONL = re.sub(rb"(.+)", rb'{"url": "\1"}', LOG)
RECORDS = [{"url": url} for url in LOG.decode().splitlines()]
OSLO_LIMA = "2\tOslo\n1\tLima\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def header(name, line):
    return f"{name}: line {line} was taken for the header"


@pytest.mark.parametrize(
    ("arguments", "output", "messages"),
    [
        ("stray-quotes.tsv", "3\tOslo\n2\tLima\n", []),
        ("quoted-word.tsv", OSLO_LIMA, []),
        ("quoted-word.tsv --column title", '2\tplain\n1\t"Best" offer\n', []),
        (
            "fields-directive.log --column id.orig_h",
            "2\t192.0.2.1\n1\t192.0.2.2\n",
            [header("FILE", 3), "2 comments skipped: the first is line 4 of FILE"],
        ),
        ("statement.csv --column Currency --skip 3", "2\tUSD\n1\tEUR\n", []),
        ("comment-names-columns.csv", "1\tOslo\n", [header("FILE", 2)]),
        ("comment-with-commas.csv", OSLO_LIMA, [header("FILE", 2)]),
        ("commas-in-header.tsv --format tsv", "2\tOslo\n", []),
        ("name-is-a-value.csv --skip 2", "2\tblue\n", []),
        ("backslash-quote.csv", OSLO_LIMA, []),
        ("cell-and-footer.csv", OSLO_LIMA, ["1 row had no value in column 'city': line 6 of FILE"]),
        ("empty.csv", "", []),
        ("excel-utf16.txt", "2\tZürich\n1\tŁódź\n", []),
        ("excel-1252.csv --encoding cp1252", "2\tZürich\n1\tKöln\n", []),
        ("half-written.jsonl", OSLO_LIMA, ["1 line was not JSON: line 4 of FILE"]),
        ("banner.jsonl", OSLO_LIMA, ["1 line was not JSON: line 2 of FILE"]),
        ("latin1-elsewhere.jsonl", OSLO_LIMA, []),
        ("json-named.log", OSLO_LIMA, []),
        ("nested.jsonl --column request.uri", "2\t/a\n1\t/b\n", []),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_files_that_are_easy_to_misread(arguments, output, messages):
    name, *options = arguments.split()
    options += ["--column", "city"] * ("--column" not in options)
    assert run("top", INPUTS / name, *options) == (output, said(*messages).replace("FILE", name))
    # Neither its name nor an archive changes how it is read.
    write("packed", gzip.compress((INPUTS / name).read_bytes()))
    assert run("top", "packed", INPUTS / "empty.csv", *options)[0] == output


SAVED_FORMS = {
    "plain": CSV,
    "bom": b"\xef\xbb\xbf" + CSV.replace(b"\n", b"\r\n"),
    "mixed line ends": CSV.replace(b"\n", b"\r\n", 3)[:-1],
    "cr": CSV.replace(b"\n", b"\r"),
    "cr, with lf in a value": CSV.replace(b"\n", b"\r").replace(b"1,", b'"o\nne",'),
    "title": b"Report, 2026\n\n" + CSV.replace(b"\n", b",x\n\n"),
    "title as wide": b"Report, 2026\n\n" + CSV,
    "title that is the name": b"URL\n" + CSV,
    "sep": b"sep=;\n" + CSV.replace(b",", b";"),
    "decimal commas": CSV.replace(b",", b",5;"),
    "quoted": re.sub(rb"([^,\n]+)", rb'"\1"', CSV).replace(b'"1"', b'"o""\nne"'),
    "two-line name": CSV.replace(b"id", b'"the\nid"'),
    "spaced": CSV.replace(b",", b", "),
    "spaced and quoted": re.sub(rb",(.*)", rb', "\1"', CSV),
    "capitals": CSV.replace(b"url", b"URL"),
    "rows end in a comma": CSV.replace(b"\n", b",\n").replace(b"url,", b"url"),
    "header ends in a comma": CSV.replace(b"url", b"url,"),
    "short rows": CSV.replace(b"url", b"url,note").replace(b"d\n", b"d,x\n"),
    "joined": CSV[:18] + b"\xef\xbb\xbfid,url\n" + CSV[18:],
    "commented header": b"## made by hand\n# " + CSV,
    "w3c": b"#Version: 1.0\n#Fields: " + CSV.replace(b",", b" ").replace(b"4 /c d", b'4 "/c d"'),
    "one column": b"url\n" + LOG,
    "tabs": CSV.replace(b",", b"\t"),
    "bars": CSV.replace(b",", b"|"),
    "xz": lzma.compress(CSV),
    "jsonl": JSONL,
    "jsonl, bom": b"\xef\xbb\xbf" + JSONL.replace(b"\n", b"\r\n\r\n"),
    "jsonl, banner": b"[INFO] starting, url\n" + JSONL,
    "jsonl, first line cut": JSONL[5:14] + JSONL,
    "jsonl, escaped": "\n".join(map(json.dumps, RECORDS)).replace("/", r"\/").encode(),
    "json array": json.dumps(RECORDS).encode(),
    "json, indented": json.dumps(RECORDS, indent=2).encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_however_it_was_saved(form):
    assert run("top", write("it's [a] table", SAVED_FORMS[form]), "--column", "url")[0] == TOP


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("statement.csv", "--column Currency", "line 2 or line 4: say which with --skip 1 or"),
        ("name-is-a-value.csv", "--column city", "found 'word'; line 3 has it.*--skip 2"),
        ("fields-directive.log", "--column addr", "no column 'addr': found 'ts', 'uid'"),
        ("excel-1252.csv", "--column id,town", "no column 'town': found 'id', 'city'"),
        (b"Stra\xdfe\nx\n", "--column Straße", "--encoding"),
        (b"a,b;a\n1,2;3\n", "--column a", "',' or ';': say which with --delimiter"),
        (gzip.compress(b"a" * 2**24 + b",b,c\n1,2,3\n"), "--column b", "limit of 16 MiB"),
        (b"\n" * 10_001 + CSV, "--column url", "found no columns"),
        (b"a,a\n1,2\n", "--column a", "more than one"),
        (CSV, "--column url --weight size", "no column 'size'"),
        (CSV, "--column url --format tsv", "found 'id,url'"),
        (b"#Fields: a b\n1 2\n#Fields: b a\n2 1\n", "--column a", "other columns"),
        (gzip.compress(CSV)[:-9], "--column url", "cut off"),
        (JSONL, "--column uri", "no column 'uri': found 'url'"),
        (b"PAR1\x15 and no more", "--column a", "Parquet: it is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_read_gets_one_line(data, options, cause):
    write("input", data if isinstance(data, bytes) else (INPUTS / data).read_bytes())
    message = refusal("top", "input", "--save", "out", *options.split())
    assert re.match(f"countmin: input: .*{cause}", message)


def test_a_delimiter_settles_it():
    write("t", b"a,b;a\n1,2;3\n")
    assert run("top", "t", "--column", "a", "-d", ";")[0] == "1\t3\n"
    assert run("top", write("t", CSV.replace(b",", b":")), "--column", "url", "-d", ":")[0] == TOP


def test_bad_rows_are_reported_by_their_true_line_however_far_in():
    rows = b'"two\nlines",/a\n' * 200_000 + b'\n7,/a,b\n8,\n"9,/b\n# end\n' + b"10,/a\n" * 30
    assert run("top", write("t", b"id,url\n" + rows), "--column", "url") == (
        "200030\t/a\n1\t/b\n",
        said(
            "1 blank line skipped: line 400002 of t",
            "1 row had no value in column 'url': line 400004 of t",
            "1 row had more values than the header: line 400003 of t",
            "1 comment skipped: line 400006 of t",
            "1 row had a quote mark that is not closed, which was read as text: line 400005 of t",
        ),
    )


def test_rows_between_two_stray_quotes_of_a_csv_are_counted_or_reported():
    def table(rows):
        return write(
            "t", b'id,query,city\n1,"shoes,Oslo\n' + b"2,hats,Oslo\n" * rows + b'4,55",Oslo'
        )

    assert run("top", table(30), "--column", "city")[0] == "32\tOslo\n"
    assert run("top", table(2), "--column", "city")[1] == said(
        "3 lines were read as part of a quoted value, but could be rows: the first is line 3 of t"
    )


def test_csv_values_are_taken_as_they_are():
    table = b"b,a\r\n'x',1\r\n#y,2\r\n007,3\r\ncaf\xe9\\,4\r\n\"b\r\nb\",5\r\n"
    output = run("top", "--column", "b", "--save", "out", stdin=table)[0]
    assert output == "1\t#y\n1\t'x'\n1\t007\n1\tb\\r\\nb\n1\tcaf\\xe9\\\\\n"
    assert run("top", write("t", table), "--column", "b")[0] == output
    assert countmin.load("out").most_common(1) == [("#y", 1)]
    assert (
        run("top", write("t", b"a\n1,2\n3;4\na\n"), "--column", "a")[0] == "1\t1,2\n1\t3;4\n1\ta\n"
    )


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.jsonl"])
def test_every_format_gives_the_same_keys_and_weights(name):
    table = pa.table(
        {"status": [404, None, 404, 200], "a,b": ["x", "x", "x", "y"], "size": [5, 6, 7.0, None]}
    )
    pq.write_table(table, "t.parquet")
    write("t.csv", b'status,"a,b",size\n404,x,5\n,x,6\n404,x,7.0\n200,y,-\n')
    write("t.jsonl", "\n".join(map(json.dumps, table.to_pylist())).encode())
    place = {"t.parquet": "row {}", "t.csv": "line {1}", "t.jsonl": "line {}"}[name].format
    no_status = f"1 row had no value in column 'status': {place(2, 3)} of {name}"
    no_size = f"1 row had no whole number in column 'size': {place(4, 5)} of {name}"

    assert run("top", name, "--column", "status") == ("2\t404\n1\t200\n", said(no_status))
    by_size = run("top", name, "--column", "status", "--weight", "size")
    assert by_size == ("12\t404\n", said(no_status, no_size))
    run("top", name, "--column", "a,b", "--column", "status,status", "--save", "saved")
    assert countmin.load("saved").most_common(1) == [(("x", "404", "404"), 2)]
    assert re.search("no column 'nope'.*'status'", refusal("top", name, "--column", "nope"))


def test_json_values_of_every_type():
    lines = [
        '{"a": {"b": "inner"}, "a.b": "dotted"}', '{"a": 1, "a.b": "dotted"}', '{"a": {"b": 404}}',
        '{"a": {"b": "404"}, "x": NaN}', '{"a": {"b": [1, {"c": true}]}}', '{"a": {"b": ""}}',
        '{"a": "b"}', '{"a": {"b": null}}', "[1]", "2026-01-01 restarted", "[" * 100_000,
    ]  # fmt: skip
    assert run("top", write("t", "\n".join(lines).encode()), "--column", "a.b") == (
        '2\t404\n2\tdotted\n1\t\n1\t[1,{"c":true}]\n',
        said(
            "3 rows had no value in column 'a.b': the first is line 7 of t",
            "2 lines were not JSON: the first is line 10 of t",
        ),
    )


def test_a_json_file_without_a_name_that_another_has_is_no_error():
    assert run("top", write("one", b'{"id": 1}'), write("two", JSONL), "--column", "url") == (
        TOP,
        said("1 row had no value in column 'url': line 1 of one"),
    )


def test_a_json_array_on_one_line_may_be_of_any_size():
    write("t", b"[" + b'{"a": "x", "padding": "%s"},' % (b"." * 200) * 100_000 + b'{"b": 1}]')
    lacking = said("1 row had no value in column 'a': line 1 of t")
    assert run("top", "t", "--column", "a") == ("100000\tx\n", lacking)


def test_parquet_is_known_by_its_content_from_anywhere():
    pq.write_table(pa.Table.from_pylist(RECORDS), "t.parquet.gz", compression="gzip")
    with open("t.parquet.gz", "rb") as file:
        data = file.read()
    for name in ("t.parquet.gz", write("part", data), write("packed", gzip.compress(data))):
        assert run("top", name, "--column", "url") == (TOP, "")
    assert run("top", "--column", "url", stdin=data) == (TOP, "")


def test_a_folder_of_parts_is_one_table():
    table = pa.Table.from_pylist(RECORDS).append_column("day", [["1 May", "1 May", None] * 2])
    pq.write_to_dataset(table, "t", partition_cols=["day"])
    write("t/_SUCCESS", b"done")
    write("t/.part.crc", b"crc")
    assert run("top", "t", "--column", "url") == (TOP, "")
    assert run("top", "t", "--column", "day")[0] == "4\t1 May\n"
    write("t/notes.txt", b"url\n/a\n")
    assert "notes.txt: this is not Parquet" in refusal("top", "t", "--column", "url")


NOON = datetime(2026, 1, 10, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("value", "kind", "column", "key"),
    [
        (NOON, pa.timestamp("ns", "Asia/Tokyo"), "a", "2026-01-10 12:00:00+00"),
        (datetime(2026, 1, 10, 12, 0, 0, 5000), None, "a", "2026-01-10 12:00:00.005"),
        (date(2026, 1, 10), None, "a", "2026-01-10"),
        (timedelta(seconds=90), None, "a", "0:01:30"),
        (Decimal(10**40 + 1), None, "a", str(10**40 + 1)),
        (Decimal(0), pa.decimal128(20, 10), "a", "0.0000000000"),
        (0.1, pa.float32(), "a", "0.1"),
        (True, None, "a", "true"),
        (b"\xff", pa.binary(1), "a", "\\xff"),
        (UUID(int=7).bytes, pa.uuid(), "a", str(UUID(int=7))),
        ("x", pa.dictionary(pa.int8(), pa.string()), "A", "x"),
        (["x", None], None, "a", '["x",null]'),
        ({"b": {"c": 1}, "z": 2}, None, "a.b.c", "1"),
        ({"b": {"c": 1}, "b.c": 2}, None, "a.b.c", "2"),
        ([("k.1", "v")], pa.map_(pa.string(), pa.string()), "a.k.1", "v"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_parquet_values_of_every_type(value, kind, column, key):
    pq.write_table(pa.table({"a": pa.array([value, None, value], kind)}), "t")
    lacking = said(f"1 row had no value in column {column!r}: row 2 of t")
    output, notes = run("top", "t", "--column", column)
    assert (output, notes.endswith(lacking)) == (f"2\t{key}\n", True)
    if value is NOON:
        assert run("top", "t", "--column", column, TZ="America/Lima")[0] == output


@posix_only
def test_a_path_means_what_it_does_to_cat():
    os.makedirs("elsewhere/inner")
    os.symlink("elsewhere/inner", "link")
    write("elsewhere/d.csv", CSV)
    write("d.csv", b"url\nwrong\n")
    assert run("top", "link/../d.csv", "--column", "url")[0] == TOP
