"""Times that are given in seconds, or in periods of the uncontrolled system until that is measured."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, WrapValidator

from foamrl.config.section import Positive


class Periods(float):
    """A time written as "9 periods"."""


def _read(value: Any, positive: Callable[[Any], float]) -> float:
    if isinstance(value, str) and (found := re.fullmatch(r"(.*?)periods?\s*", value, re.IGNORECASE)):
        return Periods(positive(found[1].strip()))
    return Periods(positive(value)) if isinstance(value, Periods) else positive(value)


def _write(time: float) -> Any:
    return f"{float(time)!r} periods" if isinstance(time, Periods) else time


Time = Annotated[Positive, WrapValidator(_read), PlainSerializer(_write)]


def in_periods(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key whose value is, or includes, a time in periods."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from in_periods(value, f"{prefix}{name}.")
        elif any(isinstance(part, Periods) for part in (value if isinstance(value, tuple) else [value])):
            yield prefix + name, value


def in_seconds(time: Any, period: float, grain: float) -> Any:
    """Periods become the nearest whole number of `grain` seconds, at least one."""
    if isinstance(time, tuple):
        return [in_seconds(part, period, grain) for part in time]
    if not isinstance(time, Periods):
        return time
    return float(f"{max(1, round(time * period / grain)) * grain:.12g}")
