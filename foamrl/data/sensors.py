"""Which columns of a log are sensors, where the experiment does not say."""

import re

import numpy as np

from foamrl.data.clocks import split_unit
from foamrl.data.columns import Series

DRAG = r"c_?[dx]|drag.*|f_?[dx]|force_?x"
FORCE = (
    rf"({DRAG}|c_?[lsmyz]|cm_?(roll|pitch|yaw|[xyz])|f_?[lyz]|m_?[xyz]|lift.*|side_?force|"
    r"(force|moment|torque|thrust|power)s?(_?[xyz])?)"
    r"(_?(f|r|p|v|\d+|front|rear|raw|mean|avg|rms|total|pressure|viscous|filt|filtered|coeff?|coefficient))?"
)
COUNTER = (
    r"(index|idx|row|line|record|sample|scan|step|time_?step|iter|iteration|frame|packet|seq|sequence|tick|"
    r"cycle|episode|run|trial|count|counter)s?(_?(no|nr|num|number|id|index|idx|count|counter))?|"
    r"no|nr|id|unnamed_\d+|"
)
CLOCK = r"(.*_)?(time|timestamp|clock|date|datetime|elapsed|uptime|epoch|unix|utc)|millis|micros|dt|delta_?t"
# In fewer rows, a sensor may well rise steadily.
TELLING_ROWS = 20


def words(name: str) -> str:
    """A name in lower case, without its unit, its words joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", split_unit(name)[0].casefold()))


def named_otherwise(name: str) -> bool:
    """Whether its name is that of a force, a counter or a clock."""
    return bool(re.fullmatch(f"{FORCE}|{COUNTER}|{CLOCK}", words(name)))


def counts(series: Series) -> bool:
    """Whether it runs like a counter or a clock, which may stand for a while, or start again."""
    values = series.values
    moves = np.diff(values)
    moves = moves[moves != 0]
    if len(values) < TELLING_ROWS or not len(moves) or not np.isfinite(values).all():
        return False
    moves = moves * (1 if np.median(moves) > 0 else -1)
    if (moves > 0).all():
        steady = abs(np.corrcoef(values - values[0], series.time - series.time[0])[0, 1]) > 0.999
        if steady or (values == values.round()).all():
            return True
    usual = np.median(moves)
    return bool(np.mean(abs(moves - usual) < 0.1 * usual) > 0.7 and (moves[moves < 0] < -2 * usual).all())
