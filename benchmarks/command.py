"""Times `countmin top`, as a whole process, beside DuckDB and the shell's own tools."""

import gzip
import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import inputs
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from timing import Report

from countmin import TopK

LINES = 20_000_000
TABLE_ROWS = 5_000_000
PYTHON = shlex.quote(sys.executable)
TOP = f"{shlex.quote(str(Path(sys.executable).with_name('countmin')))} top"
RANK = "sort | uniq -c | sort -rn | head"
DUCKDB = """import duckdb, sys
duckdb.sql(f'''select approx_top_k(line, 10) from read_csv('{sys.argv[1]}', auto_detect=false,
    delim='\t', quote='', columns={{line: 'varchar'}})''').fetchall()"""

DUCKDB_COLUMN = """import duckdb, sys
duckdb.sql(f"select approx_top_k(url, 10) from '{sys.argv[1]}'").fetchall()"""


def shell(command):
    environment = {**os.environ, "LC_ALL": "C"}  # in which sort is fastest
    return subprocess.run(command, shell=True, check=True, capture_output=True, env=environment)


def job(command):
    return partial(shell, command)


def awk(field, source=""):
    tally = f"{{ n[${field}]++ }} END {{ for (key in n) print n[key], key }}"
    return f"awk '{tally}' {source} | sort -rn | head"


def write_inputs():
    urls = [inputs.url(rank) for rank in range(1_000_000)]
    ranks = inputs.zipf_ranks(LINES).tolist()
    Path("words").write_text("\n".join((inputs.words() * 4)[:LINES]))
    Path("URLs").write_text("\n".join(urls[rank] for rank in ranks))
    Path("URLs.gz").write_bytes(gzip.compress(Path("URLs").read_bytes(), 1))
    Path("log").write_text(
        "".join(
            f'10.0.{i % 251}.{i % 13} - - [02/Jan/2027:14:{i % 60:02}:07 +0000] "GET {urls[rank]} '
            f'HTTP/1.1" 200 {i % 9000} "-" "Mozilla/5.0 (X11; Linux x86_64)"\n'
            for i, rank in enumerate(ranks[: LINES // 4])
        )
    )


def write_tables():
    """One of two columns and one of seven, in each format."""
    urls = inputs.urls(TABLE_ROWS)
    numbers = np.arange(TABLE_ROWS)
    wide = {
        "time": numbers + 1_800_000_000,
        "client": [f"10.0.{i % 251}.{i % 13}" for i in range(TABLE_ROWS)],
        "method": pa.repeat("GET", TABLE_ROWS),
        "url": urls,
        "status": np.where(numbers % 17, 200, 404),
        "bytes": numbers % 9000,
        "agent": pa.repeat("Mozilla/5.0 (X11; Linux x86_64)", TABLE_ROWS),
    }
    for name, columns in {"narrow": {"n": numbers, "url": urls}, "wide": wide}.items():
        table = duckdb.from_arrow(pa.table(columns))
        for suffix in ("csv", "jsonl", "parquet"):
            table.query("rows", f"copy rows to '{name}.{suffix}'")
        pyarrow.csv.write_csv(pa.table(columns), f"{name}.quoted.csv")  # it quotes all text


def peak_megabytes(command):
    # From a small new process, since a child's peak starts at its parent's size.
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1], shell=True); "
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    output = shell(f"{PYTHON} -c {shlex.quote(report)} {shlex.quote(command)}").stdout
    return int(output.split()[-1]) / 1000


def rows(grid, length=3_000_000):
    """For the wide benchmark, beside a script that gives the same keys to a Counter."""
    if not grid.wants("countmin top", ""):
        return
    urls = inputs.urls(length)
    table = pa.table({"n": range(length), "url": urls})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "urls").write_text("\n".join(urls))
        Path(folder, "log").write_text("".join(f"::1 - - GET {url} 200 5\n" for url in urls))
        Path(folder, "t.jsonl").write_text("".join(f'{{"n":1,"url":"{url}"}}\n' for url in urls))
        pyarrow.csv.write_csv(table, Path(folder, "t.csv"))
        pyarrow.parquet.write_table(table, Path(folder, "t.parquet"))
        for subject, name, options, module, keys in [
            ("lines", "urls", "", "sys", "file"),
            ("`--field`", "log", "--field 5", "sys", "line.split()[4] for line in file"),
            ("CSV", "t.csv", "--column url", "csv", "row[1] for row in csv.reader(file)"),
            ("JSON Lines", "t.jsonl", "--column url", "json",
             "json.loads(line)['url'] for line in file"),
            ("Parquet", "t.parquet", "--column url", "pyarrow.parquet as pq",
             "pq.read_table(file.name, columns=['url'])[0].to_pylist()"),
        ]:  # fmt: skip
            path = str(Path(folder, name))
            script = f"import collections, {module}; file = open({path!r}); "
            script += f"collections.Counter({keys}).most_common(10)"
            top = job(f"{TOP} {shlex.quote(path)} {options}")
            grid.row(
                "countmin top", f"3M URLs, {subject}", length,
                lambda sketch, top=top: top if isinstance(sketch, TopK) else None,
                job(f"{PYTHON} -c {shlex.quote(script)}"),
            )  # fmt: skip


def time_lines(report):
    write_inputs()
    report.section("`countmin top` on lines", "s")
    for name in ("words", "URLs"):
        rival = job(f"{PYTHON} -c {shlex.quote(DUCKDB)} {name}")
        report.compare(f"20M {name}", 2, 1, job(f"{TOP} {name}"), DuckDB=rival)
    for options, one_field in [
        ("--field 7,9", 7),
        ("--field 1,9", 1),
        ("--field 1 --weight 10", 1),
        ("--quoted --field 9", 12),  # where the user agent starts
    ]:
        ours, plain = job(f"{TOP} {options} log"), job(f"{TOP} --field {one_field} log")
        report.compare(f"5M log lines, `{options}`", 0.67, 1, ours, **{"one field": plain})
    report.rounds = 2
    for path, ours, by_awk, by_sort in [
        ("20M URLs, piped", f"cat URLs | {TOP}", f"cat URLs | {awk(0)}", f"cat URLs | {RANK}"),
        ("20M URLs, gzip", f"{TOP} URLs.gz", f"zcat URLs.gz | {awk(0)}", f"zcat URLs.gz | {RANK}"),
        ("5M log lines, `--field 7`", f"{TOP} --field 7 log", awk(7, "log"),
         f"awk '{{ print $7 }}' log | {RANK}"),
    ]:  # fmt: skip
        for rival, command in {"awk": by_awk, "sort": by_sort}.items():
            report.compare(path, 2, 1, job(ours), **{rival: job(command)})
    ours, by_grep = f"{TOP} --regex 'GET [^ ]+' log", f"grep -oE 'GET [^ ]+' log | {RANK}"
    report.compare("5M log lines, `--regex`", 2, 1, job(ours), **{"grep and sort": job(by_grep)})


def time_tables(report):
    write_tables()
    report.section("`countmin top --column`", "s")
    for suffix, target in {"csv": 1, "quoted.csv": 1, "jsonl": 0.8, "parquet": None}.items():
        for name in (f"narrow.{suffix}", f"wide.{suffix}"):
            rival = job(f"{PYTHON} -c {shlex.quote(DUCKDB_COLUMN)} {name}")
            ours = job(f"{TOP} --column url {name}")
            report.compare(f"5M rows, {name}", target, 1, ours, DuckDB=rival)
    for options in ("--column url,status", "--column url --weight bytes"):
        ours, plain = job(f"{TOP} {options} wide.csv"), job(f"{TOP} --column url wide.csv")
        report.compare(f"5M rows, wide.csv, `{options}`", 0.67, 1, ours, **{"one column": plain})


def main():
    report = Report(rounds=7)
    time_tables(report)
    time_lines(report)
    once, tenfold = (peak_megabytes(TOP + " URLs" * copies) for copies in (1, 10))
    print(f"\nPeak memory: {once:.0f} MB for 20M URLs, and {tenfold:.0f} MB for 200M.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
