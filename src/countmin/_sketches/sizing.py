"""Checks constructor arguments, and turns them into a table's shape."""

import math
import numbers
import operator
from fractions import Fraction
from typing import Any

from countmin._engine.engine import DEPTH_LIMIT, WIDTH_LIMIT

DEFAULT_SHAPE = 2719, 7  # epsilon = delta = 0.001
UINT64_MAX = 2**64 - 1


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if not least <= number <= most:
        shown = f", not {number}" if number.bit_length() < 200 else ""
        raise ValueError(f"{name} must be from {least} to {most}{shown}")
    return number


def real_number(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return value


def probability(name: str, value: Any) -> float:
    if not 0 < real_number(name, value) < 1:
        raise ValueError(f"{name} must be greater than 0 and less than 1, not {value}")
    return float(value)


def proportion(name: str, value: Any) -> Fraction:
    """A number from 0 to 1 as its writer meant it: 0.3 is 3/10, though the float is just under."""
    if not 0 <= real_number(name, value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    if isinstance(value, Fraction):
        return value
    exact = Fraction(float(value))
    simple = exact.limit_denominator(10**6)
    return simple if float(simple) == value else exact


def table_shape(
    epsilon: float | None,
    delta: float | None,
    width: int | None,
    depth: int | None,
    memory: int | None,
    seed: int,
    bytes_per_cell: int = 8,
    default: tuple[int, int] = DEFAULT_SHAPE,
) -> dict[str, Any]:
    """The width, depth and seed that the sizing keywords ask for."""
    default_width, default_depth = default
    _at_most_one(epsilon=epsilon, width=width, memory=memory)
    _at_most_one(delta=delta, depth=depth)
    if delta is not None:
        depth = _depth_for(probability("delta", delta))
    depth = whole_number("depth", default_depth if depth is None else depth, 1, DEPTH_LIMIT)
    if epsilon is not None:
        width = _width_for(probability("epsilon", epsilon))
    elif memory is not None:
        column = depth * bytes_per_cell
        width = whole_number("memory", memory, column, column * WIDTH_LIMIT) // column
    return {
        "width": whole_number("width", default_width if width is None else width, 1, WIDTH_LIMIT),
        "depth": depth,
        "seed": whole_number("seed", seed, 0, UINT64_MAX),
    }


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
