"""What the classes are generic in."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import datetime
    import decimal
    import enum
    import ipaddress as ip
    import uuid

    import numpy as np
    from typing_extensions import TypeVar

    AnyKey: TypeAlias = (
        str | bytes | bytearray | memoryview | float | decimal.Decimal | np.generic | enum.Enum
        | datetime.date | datetime.timedelta | uuid.UUID | tuple[Any, ...]
        | ip.IPv4Address | ip.IPv6Address | ip.IPv4Network | ip.IPv6Network
    )  # fmt: skip
    KeyT = TypeVar("KeyT", bound=AnyKey, default=Any)
else:
    from typing import TypeVar

    KeyT = TypeVar("KeyT")

# What a constructor takes. Only from the first can a checker tell the keys' type.
Keys: TypeAlias = Iterable[KeyT] | object
