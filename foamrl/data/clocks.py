"""Times as loggers write them: numbers in some unit, times of day, and dates with times."""

import re
from datetime import UTC, datetime

DAY = 86_400
SECONDS_IN = {
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "[uμ]s|[uμ]secs?|micros|microseconds?": 1e-6,
    "ms|msecs?|millis|millisecs?|milliseconds?": 1e-3,
    # A time without dimension is in the unit of the control interval.
    "s|secs?|seconds?|sek|sekunden?|-|1|[dlc]/u|utc|unix|epoch": 1.0,
    "mins?|minutes?|minuten": 60.0,
    "h|hrs?|hours?|std|stunden?": 3600.0,
    "d|days?": float(DAY),
}
STAMP = re.compile(
    r"(?:(?P<date>\S*\d.*?)[ T_]+)?(?:(?P<hour>\d+):)?(?P<minute>\d+):(?P<second>\d\d(?:[.,]\d+)?)"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?:Z|UTC|GMT)?"
)


def seconds_in(unit: str) -> float | None:
    """None if it is no unit of time."""
    unit = re.sub(r"^in\s+|\s+since\s.*|\.$", "", unit.strip("()[]{}<> ").casefold())
    return next((seconds for form, seconds in SECONDS_IN.items() if re.fullmatch(form, unit)), None)


def split_unit(name: str) -> tuple[str, str]:
    """The name and the unit of `Time (min)`, `t/ms`, `time_us`, `timeMs` or `time in hours`."""
    name = name.strip()
    if found := re.fullmatch(r"(.+?)\s*[(\[{<]([^()\[\]]*)[)\]}>]", name):
        return found[1], found[2].strip()
    found = re.fullmatch(r"(.+?)(?:[ _]in[ _]|[\s_/,:.-]+|(?<=[a-z])(?=[A-Z]))([^\W\d_]+\.?)", name)
    if found and seconds_in(found[2]):
        return found[1], found[2]
    return ("time", name) if name.casefold() in ("millis", "micros") else (name, "")


class Clock:
    """Reads the timestamps of one log, in their order, as seconds."""

    def __init__(self) -> None:
        self._days, self._date, self._hour = 0, "", 0

    def __call__(self, cell: str) -> float:
        cell = cell.strip()
        if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[.,\dZ:+-]*$", cell):
            moment = datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        found = STAMP.fullmatch(cell)
        # 12:30 may be hours and minutes, or minutes and seconds.
        if not found or (not found["hour"] and found["second"].isdigit()):
            raise ValueError(cell)
        hour, date = int(found["hour"] or 0), found["date"] or ""
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"].lower() == "pm")
        # Only the passing of midnight counts, so it does not matter whether the day or the month is first.
        self._days += bool(self._date and date != self._date) or (not date and (self._hour, hour) == (23, 0))
        self._date, self._hour = date, hour
        second = float(found["second"].replace(",", "."))
        return DAY * self._days + 3600 * hour + 60 * int(found["minute"]) + second
