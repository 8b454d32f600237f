"""What the three sketches share, away from the hot paths."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from countmin._engine import whole
from countmin._engine.engine import Engine
from countmin._engine.parameters import Parameters, SketchClass
from countmin._engine.window import new_engine
from countmin._sketches.key_types import KeyT
from countmin._sketches.methods import CompiledSketch
from countmin._sketches.sizing import k_and_capacity, sized
from countmin._storage import reader, shared_file, writer
from countmin._storage.format import Bytes, Path
from countmin._storage.reader import Clock, Default
from countmin._support.arguments import proportion
from countmin._support.errors import SketchFormatError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self


class Sketch(CompiledSketch[KeyT]):
    __slots__ = ()
    _class: ClassVar[SketchClass]

    # Making sketches. None of these calls a subclass's __init__.

    def _open(self, parameters: Parameters, shared: Path | None, clock: Clock = None) -> None:
        if shared is None:
            self._start(new_engine(parameters, clock))
        else:
            self._start(shared_file.attach(shared, parameters, clock, may_make=True))

    @classmethod
    def _around(cls, engine: Engine, metadata: dict[str, Any] | None = None) -> Self:
        if (found := engine.parameters.sketch_class) != cls._class:
            raise SketchFormatError(f"this is a stored {found.name}, not a {cls._class.name}")
        sketch = cls.__new__(cls)
        sketch._start(engine)
        if metadata:
            sketch.metadata = metadata
        return sketch

    @classmethod
    def _empty(cls, parameters: Parameters) -> Self:
        return cls._around(new_engine(parameters))

    @classmethod
    def _attach(cls, path: str, parameters: Parameters, clock: Clock) -> Self:
        return cls._around(shared_file.attach(path, parameters, clock))

    def _counts_as(self, parameters: Parameters) -> Self:
        return self._around(whole.copy(self._engine, parameters, self._engine.clock))

    def copy(self) -> Self:
        """An independent, private sketch with the same counts."""
        twin = self._counts_as(self._parameters)
        twin.__setstate__(self.__getstate__())
        return twin

    def resized(
        self,
        width: int | None = None,
        depth: int | None = None,
        *,
        epsilon: float | None = None,
        delta: float | None = None,
        memory: int | str | None = None,
        k: int | None = None,
        capacity: int | None = None,
    ) -> Self:
        """A private sketch of another size, with the same total, that never undercounts either.

        Args:
            width, epsilon, memory: The new width, as for the constructor. A wider table keeps the
                noise that the counts have, and gives later ones less.
            depth, delta: The new depth, which cannot be greater.
            k, capacity: For a sketch that keeps keys. A new k brings its default capacity.
        """
        old = self._parameters
        new = sized(old, epsilon, delta, width, depth, memory)
        if new.depth > old.depth:
            raise ValueError(
                f"depth can only fall, not rise from {old.depth} to {new.depth}: a new row would "
                "not know what was counted"
            )
        if k is not None or capacity is not None:
            if not old.k:
                raise TypeError("k and capacity are for a sketch that keeps keys")
            if k is None or (k == old.k and capacity is None):
                k, capacity = old.k, old.capacity if capacity is None else capacity
            k, capacity = k_and_capacity("k", k, capacity)
            new = new._replace(k=k, capacity=capacity)
        resized = self._counts_as(new)
        resized.__setstate__(self.__getstate__())
        return resized

    def clear(self) -> None:
        """Forget everything counted, so that every estimate is 0."""
        whole.clear(self._engine)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self._counts_as(self._parameters)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Sketch):
            return NotImplemented
        result = self._counts_as(self._parameters)
        result.merge(other)
        return result

    def __radd__(self, other: int) -> Self:
        """Lets sum() start from 0."""
        if isinstance(other, int) and other == 0:
            return self._counts_as(self._parameters)
        return NotImplemented

    def __iadd__(self, other: Self) -> Self:
        self.merge(other)
        return self

    # Properties

    @property
    def width(self) -> int:
        """Cells in a row. Twice as many halve the noise."""
        return self._parameters.width

    @property
    def depth(self) -> int:
        """Rows in the table. Each makes it rarer for an estimate to be far too high."""
        return self._parameters.depth

    @property
    def seed(self) -> int:
        """The number that the hash functions are drawn from."""
        return self._parameters.seed

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger[Any]]:
        """The type of a cell."""
        return np.dtype(f"u{self._parameters.cell_bytes}")

    @property
    def conservative(self) -> bool:
        """Whether an add raises only the counters that it must."""
        return bool(self._parameters.conservative)

    @property
    def packed(self) -> bool:
        """Whether each cell holds up to 16 counters, which join as they grow."""
        return self._parameters.packed

    @property
    def saturated(self) -> bool:
        """Whether a narrow cell was capped since clear(). If so, large estimates may be too low."""
        return self._engine.status()[2]

    @property
    def nbytes(self) -> int:
        """The bytes that the cells and candidates take."""
        return self._engine.nbytes()

    @property
    def table(self) -> NDArray[np.unsignedinteger[Any]]:
        """A live, read-only view of the cells, depth by width."""
        return np.frombuffer(self._engine.view(), self.dtype).reshape(self.depth, self.width)

    @property
    def epsilon(self) -> float:
        """An estimate is at most `epsilon * total()` too high, but for a chance of `delta`."""
        return math.e / self.width

    @property
    def delta(self) -> float:
        """The chance that one key's estimate is more than `epsilon * total()` too high."""
        return math.exp(-self.depth)

    # Storage

    def to_bytes(self, metadata: Mapping[str, Any] | None = None) -> bytes:
        """The stored form of the sketch and of `metadata`, a dict that JSON can hold."""
        return writer.to_bytes(self._engine, metadata)

    def save(self, path: Path, metadata: Mapping[str, Any] | None = None) -> None:
        """Write what to_bytes() gives to a file, which a crash never leaves half written."""
        writer.save(self._engine, path, metadata)

    @classmethod
    def from_bytes(cls, data: Bytes, clock: Clock | Default = Default.AS_STORED) -> Self:
        """The sketch that to_bytes() wrote. Raises SketchFormatError if `data` is damaged.

        `clock` is for a window, as in countmin.load.
        """
        return cls._around(*reader.from_bytes(data, clock))

    @classmethod
    def load(cls, path: Path, *, clock: Clock | Default = Default.AS_STORED) -> Self:
        """As countmin.load, but raises SketchFormatError if the file holds another class."""
        return cls._around(*reader.load(path, clock))

    def __reduce__(self) -> tuple[Any, ...]:
        clock = self._engine.clock
        if self.shared is not None:
            return type(self)._attach, (self.shared, self._parameters, clock), self.__getstate__()
        stored = (self.to_bytes(),) if clock is None else (self.to_bytes(), clock)
        return type(self).from_bytes, stored, self.__getstate__()

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return copy.deepcopy(self.metadata) if self.metadata else {}, getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        self.metadata, attributes = state
        if attributes:  # a subclass's own
            vars(self).update(attributes)

    # The rest of Counter's protocol

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sketch):
            return NotImplemented
        return whole.are_equal(self._engine, other._engine)

    def __bool__(self) -> bool:
        return self.total() > 0

    def __repr__(self) -> str:
        if self.closed:
            return f"<{type(self).__name__} closed>"
        total, noise, saturated = self._engine.status()
        arguments = {**self._parameters.arguments(), "total": total}
        words = [
            f"{name}={value}" for name, value in arguments.items() if name != "packed" or value
        ]
        words += [f"noise~{noise}"] + ["saturated"] * saturated
        if self.shared is not None:
            words.append(f"shared={self.shared!r}")
        return f"<{type(self).__name__} {' '.join(words)}>"

    def __sizeof__(self) -> int:
        return super().__sizeof__() + (0 if self.closed else self.nbytes)

    def __iter__(self) -> NoReturn:
        raise TypeError("a sketch cannot list its keys: for the hottest, use TopK.most_common()")

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError(
            "a sketch cannot tell whether it has seen a key, since unseen keys soon estimate above "
            "0: compare sketch[key] with a threshold, or use a set or a Bloom filter"
        )


class WithDecay(Sketch[KeyT]):
    __slots__ = ()

    def decay(self, factor: float) -> None:
        """Multiply every count by a factor from 0 to 1.

        Counts stay whole numbers. They are rounded up or down by turns, so that they do not drift
        from the exact products, however often this is called.
        """
        ratio = proportion("the decay factor", factor)
        if ratio.denominator > 2**64 and ratio.denominator.bit_count() > 1:
            raise ValueError("the decay factor's denominator must be at most 2**64")
        if ratio < 1:
            # Rounded up to 128 binary places, it scales every 64-bit count as the ratio would.
            whole.decay(self._engine, *divmod(min(math.ceil(ratio * 2**128), 2**128 - 1), 2**64))
