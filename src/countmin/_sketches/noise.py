"""How far an estimate can be above the truth, read from the table's own cells.

The other keys in a key's cell sum to what a random cell holds. An estimate is off by more than q
only if all `depth` of its cells carry more than q, so q is the quantile that a share of
(1 - confidence) ** (1 / depth) of the cells exceed (Ting, "Count-Min: Optimal Estimation and
Tight Error Bounds", KDD 2018).
"""

import math
from typing import NamedTuple

from countmin._engine.engine import Engine
from countmin._sketches.sizing import probability

CACHED_CONFIDENCES = 32


class Scan(NamedTuple):
    """One pass over the cells.

    An add lifts at most `depth` cells over any level. So a slightly higher quantile stays a true
    bound for a known number of adds, and a loop that adds and asks by turns rarely rescans.
    """

    rewrites: int
    adds: int
    bound: int
    spare_adds: int
    lasting_bound: int


def error_bound(
    sketch: Engine, scans: dict[float | None, Scan], confidence: float | None
) -> tuple[int, int]:
    """The bound, and the sketch's count of rewrites for which it holds."""
    if confidence is not None:
        confidence = probability("confidence", confidence)
    rewrites, adds = sketch._age()
    scan = scans.get(confidence)
    if scan is None or scan.rewrites != rewrites or not 0 <= adds - scan.adds <= scan.spare_adds:
        if len(scans) >= CACHED_CONFIDENCES:
            scans.clear()
        scan = scans[confidence] = _scan(sketch, rewrites, adds, confidence)
    return (scan.bound if adds == scan.adds else scan.lasting_bound), rewrites


def _scan(sketch: Engine, rewrites: int, adds: int, confidence: float | None) -> Scan:
    table, _, rounding, _ = sketch._export_table()
    cells = table.ravel()
    share = 1 / math.e if confidence is None else (1 - confidence) ** (1 / sketch.depth)
    above = min(int(share * cells.size), cells.size - 1)
    spare_adds = above // (16 * sketch.depth)
    rank = cells.size - 1 - above
    lasting_rank = rank + spare_adds * sketch.depth
    cells.partition((rank, lasting_rank))
    bound, lasting_bound = int(cells[rank]) + rounding, int(cells[lasting_rank]) + rounding
    return Scan(rewrites, adds, bound, spare_adds, lasting_bound)
