"""The figures by which episodes are judged."""

import math

import numpy as np

from foamrl.config import Objective
from foamrl.systems.episode import Episode

Figures = dict[str, float]
SETTLED_BAND, BATCHES = 0.05, 4


def judged_steps(episode: Episode) -> int:
    """An episode of training is judged by its last quarter."""
    return math.ceil(episode.steps / 4)


def episode_figures(episode: Episode, objective: Objective, window: int) -> Figures:
    """`return` and `settling_time` cover the whole episode, the rest its last `window` steps."""
    rewards, end = episode.rewards(objective), episode.part(-window)
    actions = end.actions - episode.spec.rest if end.actions.size else np.zeros(1)
    figures = {"return": rewards.sum(), "settling_time": settling_time(episode, rewards, window)}
    series = {"reward": rewards[-window:], "action": actions}
    for name, values in ({name: end.quantity(name) for name in episode.spec.quantities} | series).items():
        figures |= {f"{name}_mean": values.mean(), f"{name}_std": values.std()}
    figures["action_rms"] = np.sqrt(np.mean(actions**2))
    if "power" in episode.spec.quantities:
        # A live flow's is clipped already, for each actuator. A log's may not be.
        figures["actuation_power"] = end.quantity("power").clip(0).mean()
    figures |= _steadiness(rewards, episode.spec.steps_in(1), window)
    return {name: float(value) for name, value in figures.items()}


def _steadiness(rewards: np.ndarray, period: int, window: int) -> Figures:
    """How far `reward_mean` can be trusted, from the reward's running mean over a period.

    `reward_error` is its standard error, from the means of four stretches of the episode's second half.
    `reward_drift` is the rise of a line fitted over the window, and `reward_scatter` what that line leaves.
    An episode that is too short to tell has the whole range of its rewards for both error and drift.
    """
    smooth = np.convolve(rewards, np.ones(period) / period, "valid")
    if len(rewards) < 2 * period + BATCHES:
        return {"reward_error": np.ptp(rewards), "reward_drift": np.ptp(rewards), "reward_scatter": 0.0}
    batches = np.array_split(smooth[-max(window, len(rewards) // 2, BATCHES) :], BATCHES)
    error = np.std([batch.mean() for batch in batches], ddof=1) * min(1, len(batches[0]) / window) ** 0.5
    end = smooth[-max(window, 2 * period, BATCHES) :]
    share = np.linspace(0, 1, len(end))
    line = np.polyfit(share, end, 1)
    return {
        "reward_error": error,
        "reward_drift": line[0],
        "reward_scatter": np.std(end - np.polyval(line, share)),
    }


def settling_time(episode: Episode, rewards: np.ndarray, window: int) -> float:
    """From when the reward's mean over a period stays within 5% of its whole change from its final mean."""
    period = min(episode.spec.steps_in(1), episode.steps)
    distance = abs(np.convolve(rewards, np.ones(period) / period, "valid") - rewards[-window:].mean())
    outside = np.flatnonzero(distance > SETTLED_BAND * distance.max())
    return (outside[-1] + period) * episode.spec.control_interval if len(outside) else 0.0


def pooled(episodes: list[Figures]) -> dict[str, object]:
    """The mean of each figure over episodes, then their standard deviations and the episodes themselves."""
    columns = {name: [figures[name] for figures in episodes] for name in episodes[0]}
    return {
        **{name: float(np.mean(values)) for name, values in columns.items()},
        "spread": {name: float(np.std(values)) for name, values in columns.items()},
        "episodes": episodes,
    }


def gains(still: Figures, controlled: Figures) -> Figures:
    """Shares of a flow's uncontrolled drag, lift fluctuation and drag power that are saved."""
    if "actuation_power" not in still or not still["cd_mean"]:
        return {}
    drag = 1 - controlled["cd_mean"] / still["cd_mean"]
    return {
        "drag_reduction": drag,
        "lift_fluctuation_reduction": 1 - controlled["cl_std"] / max(still["cl_std"], 1e-12),
        "net_saving": drag - controlled["actuation_power"] / abs(still["cd_mean"]),
    }
