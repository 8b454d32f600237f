import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from helpers import ROOT, python, stream

import countmin

EXAMPLES = ROOT / "examples"


def test_collocations():
    output = python(ROOT / "examples/collocations.py").stdout
    packed, default = (int(line.split()[-1]) for line in output.splitlines()[-2:])
    assert (packed >= 97, default < 30) == (True, True)


def test_the_main_job():
    output = python(EXAMPLES / "stdlib_tokens.py").stdout
    rows = re.findall(r"^ *\d+  '\w+' +(\d+) +(\d+) +(\d+)$", output.replace(",", ""), re.M)
    assert len(rows) == 10
    assert all(int(exact) <= int(estimate) for exact, estimate, _ in rows)
    assert "Undercounted: 0 tokens" in output
    assert re.search(r"sketch +[\d.]+ million tokens/s +149 KiB", output)


def test_cache_admission_beats_plain_lru():
    plain, admitting = re.findall(r"([\d.]+)% hits", python(EXAMPLES / "cache_admission.py").stdout)
    assert float(admitting) > 1.3 * float(plain)


def test_a_story_trends_and_then_expires():
    minutes = python(EXAMPLES / "trending_urls.py").stdout.splitlines()
    assert [minute.split()[2] for minute in minutes] == [
        "/news/comet" if minute == 3 else "/page/1" for minute in range(1, 6)
    ]
    assert "comet" not in minutes[4]


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process group")
def test_a_killed_job_resumes_and_counts_nothing_twice(tmp_path):
    shards = [
        [b"key %d" % key for key in stream("skewed", 600_000, seed).tolist()] for seed in range(3)
    ]
    sources = [tmp_path / f"log-{number}" for number in range(3)]
    for source, lines in zip(sources, shards, strict=True):
        source.write_bytes(b"\n".join(lines))
    arguments = [EXAMPLES / "checkpointed_job.py", tmp_path, *sources]

    with subprocess.Popen([sys.executable, *arguments], start_new_session=True) as job:
        while not (tmp_path / "shard-0.cms").exists():
            assert job.poll() is None
            time.sleep(0.001)
        os.killpg(job.pid, signal.SIGKILL)
    assert 0 < sum(countmin.load(path).total() for path in tmp_path.glob("*.cms")) < 1_800_000

    total, first, *_ = python(*arguments).stdout.splitlines()
    key, count = Counter(line for lines in shards for line in lines).most_common(1)[0]
    assert (total, first) == ("1800000 lines", f"{count} {key}")
    for number, lines in enumerate(shards):
        assert countmin.load(tmp_path / f"shard-{number}.cms") == countmin.TopK(5, lines)
