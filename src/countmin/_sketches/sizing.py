"""Turns the sizing keywords into a table's shape and a number of candidates."""

import math

from countmin._engine.parameters import CAPACITY_LIMIT, WIDTH_LIMIT, Parameters
from countmin._support.arguments import UINT64_MAX, byte_size, probability, whole_number
from countmin.cmsketch_core import DEPTH_LIMIT

DEFAULT_WIDTH, DEFAULT_DEPTH = 2719, 7  # epsilon = delta = 0.001
PACKED_DEPTH = 4
K_LIMIT = 10_000_000


def sized(
    defaults: Parameters,
    epsilon: float | None,
    delta: float | None,
    width: int | None,
    depth: int | None,
    memory: int | str | None,
) -> Parameters:
    """The defaults, with the width and depth that the sizing keywords ask for."""
    if epsilon is delta is width is depth is memory is None:
        return defaults
    _at_most_one(epsilon=epsilon, width=width, memory=memory)
    _at_most_one(delta=delta, depth=depth)
    if delta is not None:
        depth = _depth_for(probability("delta", delta))
    depth = defaults.depth if depth is None else whole_number("depth", depth, 1, DEPTH_LIMIT)
    if epsilon is not None:
        width = _width_for(probability("epsilon", epsilon))
    elif memory is not None:
        column = depth * defaults.cell_bytes * defaults.tables
        size = byte_size("memory", memory)
        width = whole_number("memory", size, column, column * WIDTH_LIMIT) // column
    width = defaults.width if width is None else whole_number("width", width, 1, WIDTH_LIMIT)
    return defaults._replace(width=width, depth=depth)


def checked_seed(seed: int) -> int:
    return whole_number("seed", seed, 0, UINT64_MAX)


def k_and_capacity(name: str, k: int, capacity: int | None) -> tuple[int, int]:
    k = whole_number(name, k, 1, K_LIMIT)
    if capacity is None:
        capacity = max(8 * k, 256)
    return k, whole_number("capacity", capacity, k, CAPACITY_LIMIT)


def shape_for_top(k: int) -> tuple[int, int]:
    """A width and depth whose noise stays well under the k-th count of a skewed stream."""
    return min(max(200 * k, 8192), 1 << 22), 3


def _at_most_one(**arguments: object) -> None:
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} set the same thing: pass only one of them")


# Both step back where rounding alone crossed a whole number, so that a sketch's own epsilon and
# delta give its shape again.


def _width_for(epsilon: float) -> int:
    if epsilon < math.e / WIDTH_LIMIT:
        raise ValueError(
            f"epsilon must be at least {math.e / WIDTH_LIMIT:.3g}, not {epsilon}: "
            f"a row holds at most {WIDTH_LIMIT} cells"
        )
    width = math.ceil(math.e / epsilon)
    return width - (math.e / (width - 1) <= epsilon)


def _depth_for(delta: float) -> int:
    if delta < math.exp(-DEPTH_LIMIT):
        raise ValueError(
            f"delta must be at least {math.exp(-DEPTH_LIMIT):.3g}, not {delta}: "
            f"the depth is at most {DEPTH_LIMIT}"
        )
    depth = math.ceil(-math.log(delta))
    return depth - (math.exp(1 - depth) <= delta)
