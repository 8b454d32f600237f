"""What the three sketches share, away from the hot paths."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from countmin._sketches import noise as _noise
from countmin._sketches.methods import Counting
from countmin._sketches.sizing import proportion
from countmin._storage import files as _files
from countmin._storage import format as _format
from countmin._storage.atomic import writing
from countmin._storage.format import Bytes, Kind, Shape, Stored
from countmin._support.errors import SketchFormatError

if TYPE_CHECKING:
    from typing_extensions import Self

KIND_NAMES = {Kind.PLAIN: "CountMinSketch", Kind.TOP_K: "TopK", Kind.WINDOW: "WindowedSketch"}


class Sketch(Counting):
    __slots__ = ()
    _kind: ClassVar[Kind]

    # Each class provides these.

    def _blank(self) -> Self:
        """An empty sketch like this one."""
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        """The constructor's arguments that a merge needs equal, beyond the shape."""
        raise NotImplementedError

    def _store(self) -> Stored:
        raise NotImplementedError

    @classmethod
    def _restore(cls, stored: Stored) -> Self:
        raise NotImplementedError

    # Making sketches

    @classmethod
    def _new(cls, shape: Shape, **options: Any) -> Self:
        sketch = cls.__new__(cls)
        sketch._setup(shape.width, shape.depth, shape.seed, **options)
        return sketch

    def _frozen(self) -> Self:
        """One moment's counts, where no other thread can change them."""
        twin = self._blank()
        twin.merge(self)
        return twin

    def copy(self) -> Self:
        """An independent sketch with exactly the same counts."""
        twin = self._frozen()
        twin.__setstate__(self.__getstate__())
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Sketch):
            return NotImplemented
        result = self._frozen()
        result.merge(other)
        return result

    def __radd__(self, other: int) -> Self:
        """Lets sum() start from 0."""
        return self._frozen() if isinstance(other, int) and other == 0 else NotImplemented

    def __iadd__(self, other: Self) -> Self:
        self.merge(other)
        return self

    # Accuracy

    @property
    def epsilon(self) -> float:
        """An estimate is at most `epsilon * total()` too high, but for a chance of `delta`."""
        return math.e / self.width

    @property
    def delta(self) -> float:
        """The chance that one key's estimate is more than `epsilon * total()` too high."""
        return math.exp(-self.depth)

    def error_bound(self, confidence: float | None = None) -> int:
        """How far any one key's estimate can be too high, at `confidence` (1 - delta by default).

        It is measured from the cells, and usually far below `epsilon * total()`. It is too low for
        a share `1 - confidence` of keys, and for keys crafted to collide.
        """
        return _noise.error_bound(self, self._scans, confidence)[0]

    def bounds(self, key: Any, confidence: float | None = None) -> tuple[int, int]:
        """The key's (lower, upper) count. Upper is never too low; lower holds at `confidence`."""
        while True:
            rewrites, _ = self._age()
            lower, upper = self._hard_bounds(key)
            error, holds_for = _noise.error_bound(self, self._scans, confidence)
            if holds_for == rewrites:  # or the noise has expired or decayed since the estimate
                return max(lower, upper - error), upper

    # Storage

    def _shape(self) -> Shape:
        size = self.dtype.itemsize
        return Shape(self._kind, size, self.conservative, self.depth, self.width, self.seed)

    def to_bytes(self, metadata: Mapping[str, Any] | None = None) -> bytes:
        """The stored form, from which from_bytes() gives exactly this sketch."""
        return b"".join(_format.encode(self._store(), metadata))

    def save(self, path: _files.Path, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the sketch and a JSON-like dict to one file, for countmin.load.

        The file is never half written: after a crash it is the old one or the new.
        """
        parts = _format.encode(self._store(), metadata)
        with writing(path) as file:
            file.writelines(parts)

    @classmethod
    def from_bytes(cls, data: Bytes) -> Self:
        """Exactly the sketch that to_bytes() wrote. Raises SketchFormatError if it is damaged."""
        return cls._from_records(*_format.decode(data))

    @classmethod
    def _from_records(cls, stored: Stored, metadata: dict[str, Any], **options: Any) -> Self:
        if stored.shape.kind != cls._kind:
            raise SketchFormatError(
                f"this is a stored {KIND_NAMES[stored.shape.kind]}, not a {KIND_NAMES[cls._kind]}"
            )
        try:
            sketch = cls._restore(stored, **options)
        except ValueError as error:
            raise _format.inconsistent(error) from None
        sketch.metadata = metadata
        return sketch

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),), self.__getstate__()

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return copy.deepcopy(self.metadata) if self.metadata else {}, getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        self.metadata, attributes = state
        if attributes:  # a subclass's own
            vars(self).update(attributes)

    # The rest of Counter's protocol

    def _identity(self) -> dict[str, Any]:
        shape = {"width": self.width, "depth": self.depth, "seed": self.seed}
        return {"class": KIND_NAMES[self._kind], **self._options(), **shape}

    def _contents(self) -> list[Any]:
        """What equal sketches have in common: counts, but not the types that keys came as."""
        return [
            part
            for table in self._store().tables
            for part in (
                table.cells,
                (table.total, table.saturated, table.cutoff),
                [candidate[:4] for candidate in table.candidates],
            )
        ]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sketch):
            return NotImplemented
        return self is other or (
            self._identity() == other._identity()
            and all(
                np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
                for ours, theirs in zip(self._contents(), other._contents(), strict=True)
            )
        )

    def __bool__(self) -> bool:
        return self.total() > 0

    def __repr__(self) -> str:
        _, *parameters = self._identity().items()
        shown = " ".join(f"{name}={value}" for name, value in parameters)
        return f"<{type(self).__name__} {shown} total={self.total()}>"

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes

    def __iter__(self) -> NoReturn:
        raise TypeError("a sketch cannot list its keys: for the hottest, use TopK.most_common()")

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError(
            "a sketch cannot tell whether it has seen a key, since unseen keys soon estimate above "
            "0: compare sketch[key] with a threshold, or use a set or a Bloom filter"
        )


class Decaying(Sketch):
    __slots__ = ()

    def decay(self, factor: float) -> None:
        """Multiply every count by a factor from 0 to 1, rounding down.

        Estimates are never too low for the counts so rounded, but small ones fade faster.
        """
        ratio = proportion("the decay factor", factor)
        if ratio.denominator > 2**64 and ratio.denominator.bit_count() > 1:
            raise ValueError("the decay factor's denominator must be at most 2**64")
        if ratio < 1:
            # Rounded up to 128 binary places, it floors every 64-bit count as the ratio would.
            self._decay(*divmod(min(math.ceil(ratio * 2**128), 2**128 - 1), 2**64))
