from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from typing_extensions import disjoint_base

from countmin._sketches.methods import _Key
from countmin._sketches.tracking import Tracking
from countmin._storage.format import StoredTable

_Time: TypeAlias = float | datetime | np.datetime64 | np.number[Any]

BUCKETS_LIMIT: int

@disjoint_base
class Windowing(Tracking):
    @property
    def buckets(self) -> int: ...
    @property
    def _window(self) -> int: ...
    @property
    def _max_jump(self) -> int: ...
    @property
    def _drops_late(self) -> bool: ...
    @property
    def _clock(self) -> Callable[[], Any] | None: ...
    def _setup(  # type: ignore[override]
        self,
        width: int,
        depth: int,
        seed: int,
        *,
        window: int,
        buckets: int,
        k: int,
        capacity: int,
        clock: Callable[[], Any] | None,
        drops_late: bool,
        max_jump: int,
    ) -> None: ...
    def add(self, key: _Key, count: SupportsIndex = 1, at: _Time | None = None) -> None: ...
    def add_and_estimate(
        self, key: _Key, count: SupportsIndex = 1, at: _Time | None = None
    ) -> int: ...
    def update(
        self, keys: Any = None, counts: Any = None, at: Any = None, *, threads: int = 1
    ) -> None: ...
    def advance(self, to: _Time) -> None: ...
    def _advance(self, time: int) -> None: ...
    def _times(self) -> tuple[int, int, int, int]: ...
    def _last_times(self) -> tuple[int, int, int, int]: ...
    def _export_buckets(self) -> Iterator[tuple[Any, ...]]: ...
    def _export_sum(self) -> tuple[Any, ...]: ...
    def _restore_buckets(
        self, now: int, since: int, dropped: int, stored_buckets: Iterable[StoredTable]
    ) -> None: ...
