"""Results as sentences and tables, for the terminal and the page alike."""

from dataclasses import dataclass
from typing import Any

Results = dict[str, Any]

REPORT = "report.html"
FIGURES = "report-figures"
LABELS = {"cd": "Cd", "cl": "Cl"}
FLOW_ROWS = {
    "cd_mean": "Mean Cd",
    "cl_mean": "Mean Cl",
    "cl_std": "Cl standard deviation",
    "action_rms": "Action RMS",
    "actuation_power": "Actuation power",
}
STAGES = {
    "set-up": "Setting up",
    "import": "Importing the data",
    "collect": "Real episodes",
    "fit": "Fitting the surrogate",
    "train": "Training the agent",
    "judge": "Judging the rounds",
    "validate": "Validation",
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def with_unit(name: str, unit: str) -> str:
    return f"{name}, {unit}" if unit not in ("", "time units") else name


def is_flow(results: Results) -> bool:
    return "drag_reduction" in results


def gain(results: Results) -> str:
    def change(reduction: float) -> str:
        return f"{'down' if reduction >= 0 else 'up'} {abs(reduction):.2%}"

    if not results["validated"]:
        if results["controller"]:
            return "Not validated: the controller has run only in the surrogate, which proves nothing."
        return (
            "No controller: this run has a surrogate alone."
            if results["surrogate_errors"]
            else "No controller yet."
        )
    if not is_flow(results):
        controlled, still = (results[side]["return"] for side in ("controlled", "uncontrolled"))
        return f"Return {controlled:.4g}, against {still:.4g} with no control."
    # A flow that hardly oscillates has no fluctuation to speak of.
    swings = results["uncontrolled"]["cl_std"] > 1e-3
    lift = f"lift fluctuation {change(results['lift_fluctuation_reduction'])}, " if swings else ""
    net = results["net_saving"]
    balance = (
        f"net saving {net:.2%}" if net >= 0 else f"but a net loss of {-net:.2%} with the actuators' power"
    )
    return f"Drag {change(results['drag_reduction'])}, {lift}{balance}."


def cost(results: Results) -> str:
    if results["given"]:
        return "The policy was made elsewhere, and what it was learned from is not counted here."
    used = (
        f"{results['real_time']:g} s of flow"
        if results["time_unit"] == "s"
        else f"{results['real_steps']:,} real steps"
    )
    return f"Learned from {used}; {results['wall_seconds']:.0f} s of wall time."


def verdict(results: Results) -> list[str]:
    """What was gained, at what cost, and where it was validated."""
    if not results["validated"]:
        return [gain(results), cost(results)]
    config, unit = results["conditions"]["validation"], results["time_unit"]
    count = config["episodes"]
    episodes = f"{count} episode{'s' * (count > 1)} of {config['duration']:g} {unit}"
    scope = f"{episodes}, judged by the last {config['window']:g} {unit}" if is_flow(results) else episodes
    return [gain(results), f"{cost(results)} Validated in {results['solver']}: {scope}."]


def figures_table(results: Results) -> Table:
    def cell(side: str, name: str) -> str:
        mean, spread = results[side][name], results[side]["spread"][name]
        form = ".2f" if abs(mean) >= 10 or name in ("return", "settling_time") else ".4f"
        if 0 < abs(mean) < 1e-3 and name not in FLOW_ROWS:
            form = ".1e"
        return f"{mean:{form}}" + (f" ± {spread:{form}}" if len(results[side]["files"]) > 1 else "")

    means = [name.removesuffix("_mean") for name in results["controlled"] if name.endswith("_mean")]
    shown = {"action", "reward", *(("cd", "cl", "power") if is_flow(results) else ())}
    labels = {
        **(FLOW_ROWS if is_flow(results) else {"action_rms": "Action RMS"}),
        **{f"{name}_mean": f"Final mean {name}" for name in means if name not in shown},
        "return": "Return",
    }
    rows = [[label, cell("uncontrolled", name), cell("controlled", name)] for name, label in labels.items()]
    rows.append([with_unit("Settling time", results["time_unit"]), "", cell("controlled", "settling_time")])
    return Table(["Over episodes", "Uncontrolled", "Controlled"], rows)


def data_used(results: Results, time: Any, flows: bool) -> Any:
    """Simulated `time`, a number or an array, as seconds of a flow or else as steps."""
    return time if flows else time * results["real_steps"] / (results["real_time"] or 1)


def used_label(flows: bool) -> str:
    return "Flow used, s" if flows else "Real steps used"


def rounds_table(results: Results) -> Table:
    flows = is_flow(results)
    rows = [
        [
            f"{entry['number'] + 1}{' (chosen)' if entry['chosen'] else ''}",
            f"{data_used(results, entry['real_time'], flows):g}",
            f"{entry['predicted_return']:.1f}",
            f"{entry['real_return']:.1f}",
            f"{entry['score']:.4f}",
        ]
        for entry in results["rounds"]
    ]
    return Table(["Round", used_label(flows), "Predicted return", "Real return", "Score"], rows)


def errors_table(errors: dict[str, float]) -> Table:
    return Table(["Block", "Relative error, held out"], [[name, f"{e:.1%}"] for name, e in errors.items()])


def stages_table(results: Results) -> Table:
    rows = [[STAGES.get(name, name), f"{time:.1f}"] for name, time in results["stage_seconds"].items()]
    return Table(["Stage", "Wall time, s"], rows)


def comparison_table(runs: dict[str, Results]) -> Table:
    flows = all(map(is_flow, runs.values()))

    def outcome(results: Results) -> list[str]:
        if flows:
            lift = (f"{results['controlled'][name]:.3f}" for name in ("cl_std", "cl_mean"))
            return [f"{results['drag_reduction']:.2%}", *lift]
        return [f"{results[side]['return']:.4g}" for side in ("controlled", "uncontrolled")]

    rows = [
        [
            label,
            results["method"],
            f"{results['real_time' if flows else 'real_steps']:g}",
            f"{results['wall_seconds']:.0f}",
            *outcome(results),
        ]
        for label, results in runs.items()
    ]
    if flows:
        return Table(["Run", "Method", "Flow, s", "Wall, s", "Drag down", "Cl std", "Cl mean"], rows)
    return Table(["Run", "Method", "Real steps", "Wall, s", "Return", "No control"], rows)
