"""DuckDB relations give what their fetched rows give."""

import pytest
from columns import assert_reads_as

from countmin import CountMinSketch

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
