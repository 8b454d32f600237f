"""The package's exceptions, and how a batch says where it stopped."""

import traceback


class IncompatibleSketchError(ValueError):
    """Two sketches differ in class or parameters, so they cannot be combined."""

    __module__ = "countmin"


class SketchFormatError(ValueError):
    """Stored bytes are truncated, altered, inconsistent or from a newer release."""

    __module__ = "countmin"


class LateEventError(ValueError):
    """An event is older than the window."""

    __module__ = "countmin"


def locate(error: BaseException, position: int | None, counted: int | None) -> None:
    """Make `error` say where a batch stopped and, unless it was a query, how much it counted."""
    facts = [] if position is None else [f"at position {position}"]
    if counted is not None:
        error.__dict__["counted"] = counted
        before = f"the {counted} before it {'was' if counted == 1 else 'were'} counted"
        facts.append(before if counted else "nothing was counted")
    remark = "; ".join(facts)
    ours = type(error) in (TypeError, ValueError, OverflowError, LateEventError) and all(
        frame.f_globals.get("__name__", "").startswith("countmin.")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    if ours and len(error.args) == 1:
        error.args = (f"{error.args[0]} ({remark})",)
    elif isinstance(error, KeyboardInterrupt) and not error.args:
        error.args = (f"stopped {remark}",)
    else:  # the caller's own exception keeps its message
        error.__dict__.setdefault("__notes__", []).append(f"countmin stopped {remark}")
