"""Whether a controller beats no control by the objective, how surely, and at what cost in other respects."""

import math
from typing import Any

import numpy as np

from foamrl.report.summary import BETTER, NEGLIGIBLE, NO_GAIN, WORSE
from foamrl.runs.statistics import BATCHES, gains

Side = dict[str, Any]
"""The pooled figures of a validation's episodes, with or without control."""
CONFIDENCE = 0.95
# The share of the gain by which a settled reward may still drift over the window.
DRIFT = 0.05


def measure_of(side: Side) -> str:
    """A flow is judged by the state that it is brought to, and any other system by its whole episodes."""
    return "reward_mean" if "actuation_power" in side else "return"


def judge(still: Side, controlled: Side) -> dict[str, Any]:
    measure = measure_of(still)
    gain, floor = controlled[measure] - still[measure], NEGLIGIBLE * abs(still[measure])
    uncertainty = max(_uncertainty(still, controlled, measure), floor)
    tolerance = max(
        DRIFT * abs(controlled["reward_mean"] - still["reward_mean"]),
        NEGLIGIBLE * abs(still["reward_mean"]),
        # What chaos does by itself. A periodic flow has no scatter.
        6 * _column(still, "reward_scatter").mean(),
    )
    return {
        "verdict": _verdict(gain, uncertainty),
        "judged_by": measure,
        "gain": gain,
        "uncertainty": uncertainty,
        "settled": all(_settled(side, tolerance) for side in (still, controlled)),
        "worsened": _worsened(still, controlled),
    }


def judge_range(each: list[dict[str, Any]]) -> dict[str, Any]:
    """From the judgements at a range's values. That their gains differ is no uncertainty."""
    gain, uncertainty = (float(np.mean([one[key] for one in each])) for key in ("gain", "uncertainty"))
    return {"verdict": _verdict(gain, uncertainty), "uncertainty": uncertainty}


def _verdict(gain: float, uncertainty: float) -> str:
    return BETTER if gain > uncertainty else WORSE if gain < -uncertainty else NO_GAIN


def _column(side: Side, name: str) -> np.ndarray:
    return np.array([figures[name] for figures in side["episodes"]])


def _uncertainty(still: Side, controlled: Side, measure: str) -> float:
    """Half the confidence interval of the gain. Both sides have the same starts, so episodes are paired."""
    from scipy.special import stdtrit

    def student(samples: int) -> float:
        return float(stdtrit(samples - 1, (1 + CONFIDENCE) / 2))

    pairs = _column(controlled, measure) - _column(still, measure)
    between = student(len(pairs)) * pairs.std(ddof=1) / math.sqrt(len(pairs)) if len(pairs) > 1 else 0.0
    if measure == "return":
        # These starts are independent. One alone says nothing of the others.
        return float(between if len(pairs) > 1 else abs(pairs[0]))
    # A flow's starts are close, so its episodes may wander alike: their number does not shrink this error.
    variance = sum(np.mean(_column(side, "reward_error") ** 2) for side in (still, controlled))
    return float(max(between, student(BATCHES) * math.sqrt(variance)))


def _settled(side: Side, tolerance: float) -> bool:
    """A chaotic flow drifts too, but not alike in all episodes, and not by much more than it scatters."""
    drift, scatter = _column(side, "reward_drift"), _column(side, "reward_scatter")
    alike = (drift > 0).all() or (drift < 0).all()
    return not (alike and abs(drift.mean()) > max(tolerance, 3 * scatter.mean()))


def _worsened(still: Side, controlled: Side) -> list[str]:
    if not (shares := gains(still, controlled)):
        return []
    drag, swing = abs(still["cd_mean"]), still["cl_std"]
    found = {
        "drag": shares["drag_reduction"] < -NEGLIGIBLE,
        # A window that is no whole number of periods leaves some of the swing in the mean.
        "mean lift": abs(controlled["cl_mean"]) - abs(still["cl_mean"]) > max(0.01 * drag, 0.1 * swing),
        "lift fluctuation": controlled["cl_std"] > 1.05 * swing + NEGLIGIBLE * drag,
        "net power": shares["net_saving"] < -NEGLIGIBLE,
    }
    return [name for name, worse in found.items() if worse]
