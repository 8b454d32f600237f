from typing import Any, SupportsIndex

from typing_extensions import disjoint_base

from countmin._sketches.owner import EngineOwner

DEPTH: int

@disjoint_base
class TokenBuckets(EngineOwner):
    def _set_rate(self, burst: int, token_ticks: int, ticks_per_nanosecond: int) -> None: ...
    def allow(self, key: Any, cost: SupportsIndex = 1) -> bool: ...
    def retry_after(self, key: Any, cost: SupportsIndex = 1) -> float: ...
