"""Figures of what a choice costs: fewer sensors, or less power."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foamrl.report.style import legend_above, panels, plain
from foamrl.report.summary import Results, is_flow


def sensor_counts(found: dict[str, Any], results: Results) -> Figure:
    """`found` is the contents of `sensors.json`."""
    figure, ((result,), (error,)) = panels(2, sharex=True)
    tried, before = found["counts"], found["before"]
    result.plot(*([each[key] for each in tried] for key in ("count", "forecast")), "C1s--", label="Forecast")
    result.plot(before["count"], before["forecast"], "C1s", fillstyle="none")
    if results["validated"]:
        result.plot(len(found["chosen"]), results["controlled"]["reward_mean"], "C0o", label="Validated")
        result.axhline(results["uncontrolled"]["reward_mean"], color="0.55", label="No control")
    result.set(ylabel="Final reward per step")
    shares = [each["unexplained"] for each in found["ranking"]]
    error.plot(range(1, len(shares) + 1), shares, "k.-")
    error.set(xlabel="Sensors", ylabel="State and action\nleft unexplained", ylim=(0, None))
    error.yaxis.set_major_formatter(PercentFormatter(1, 0))
    error.locator_params("x", integer=True)
    legend_above(figure, result)
    return figure


def trade_off(runs: dict[str, Results]) -> Figure:
    """Drag against power. Another system's quantities are set against the size of its actions."""
    flows = all(map(is_flow, runs.values()))
    figure, ((panel,),) = panels(1, height=3.2)
    for name, results in runs.items():
        objective, figures = results["conditions"]["objective"], results["controlled"]
        first = next(iter(objective["linear"] | objective["absolute"] | objective["square"]), "reward")
        keys = ("actuation_power", "cd_mean") if flows else ("action_rms", f"{first}_mean")
        panel.plot(*map(figures.get, keys), "o", fillstyle="none", label=plain(name))
    panel.axhline(results["uncontrolled"][keys[1]], color="0.55", label="No control")
    panel.set(xlabel="Actuation power, in units of Cd" if flows else "Action RMS")
    panel.set(ylabel="Mean Cd" if flows else plain(f"Final mean {first}"))
    panel.grid(alpha=0.3)
    legend_above(figure, panel)
    return figure
