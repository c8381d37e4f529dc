"""What a solver's log tells of a blow-up."""

import re
from pathlib import Path

# A solution has blown up once its Courant number is this many times what it was at the last reading.
RUNAWAY = 5
LINE = re.compile(rb"Time = (\S+)\n|(ExecutionTime)|Courant Number mean: \S+ max: (\S+)\n")


def before_blow_up(log: Path, start: float, sound: float) -> tuple[float, float, bool]:
    """The time and maximum Courant number of the last step before any blow-up, and whether one followed.

    The solver began at `start`, and was still right at the time `sound`.
    """
    begun = done = start
    last, limit = (start, 0.0), float("inf")
    with log.open("rb") as lines:
        for found in filter(None, map(LINE.match, lines)):
            if found[1]:
                begun = float(found[1])
            elif found[2]:
                done = begun
            # Each solver logs the number of the step that it has finished, before or after naming the next.
            elif not (courant := float(found[3])) < limit:
                return *last, True
            else:
                last = done, courant
                if done <= sound + 1e-9 * abs(sound):
                    limit = RUNAWAY * max(courant, 1)
    return *last, False
