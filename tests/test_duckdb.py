"""DuckDB relations give what their fetched rows give."""

import pytest
from columns import assert_reads_as

from countmin import CountMinSketch, WindowedSketch, ngrams

duckdb = pytest.importorskip("duckdb")


def test_a_long_result_is_streamed():
    query = "select nullif(range % 100, 0)::varchar from range(300_000)"
    expected = CountMinSketch({str(number): 3000 for number in range(1, 100)})
    assert CountMinSketch(duckdb.sql(query)) == expected
    assert expected.estimate_many(duckdb.sql(query)).sum() == 297_000 * 3000


def test_rows_of_every_type():
    relation = duckdb.sql("""
        select nullif(range % 3, 0) a, date '2024-02-27' + range::int b,
            timestamp '2024-01-01' + to_seconds(range) c, to_hours(range) + to_days(2) d,
            (range / 8)::decimal(9, 2) e, 'x'::enum('x') f
        from range(50) order by range
    """)
    assert_reads_as(relation, relation.fetchall())


def test_a_group_by_is_counted_in_one_pass_and_refused_in_two():
    relation = duckdb.sql("""
        select range % 50_000 k, sum(range % 7) n, 1.7e9::double t from range(300_000) group by k
    """)
    keys, counts, _ = zip(*relation.fetchall(), strict=True)
    assert CountMinSketch(relation.project("k, n"), counts="n") == CountMinSketch(
        keys, counts=counts
    )
    sketch = WindowedSketch(clock=None)
    for arguments, advice in [
        ({"keys": relation["k"], "counts": relation["n"], "at": 0}, 'counts="n"'),
        ({"keys": relation["k"], "at": relation["t"]}, 'at="n"'),
        ({"keys": keys, "counts": relation["n"], "at": relation["t"]}, 'at="n"'),
        ({"keys": relation.project("k, n"), "counts": "n", "at": relation["t"]}, 'at="n"'),
        ({"keys": ngrams(relation["k"], 1), "counts": relation["n"], "at": 0}, 'counts="n"'),
    ]:
        with pytest.raises(TypeError, match=f"different orders.*{advice}"):
            sketch.update(**arguments)
    assert not sketch
