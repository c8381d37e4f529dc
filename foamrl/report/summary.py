"""Results as tables, for the terminal and the page alike."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

Results = dict[str, Any]

BETTER, NO_GAIN, WORSE, NOT_VALIDATED = "better", "no gain", "worse", "not validated"
# A difference below this share of a figure is within what solver settings change.
NEGLIGIBLE = 1e-3
REPORT = "report.html"
FIGURES = "report-figures"
EXPLANATION, MATRICES = "explain.json", "explain.mat"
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


def conditions_of(results: Results) -> str:
    """How they differ from those that the controller was made for. Paths are left out."""

    def shown(key: str, value: Any) -> str:
        text = PurePath(value).name if key == "system.folder" else str(value)
        return (
            f"{key}: {text}" if key == "system" else f"{key}={text if len(text) < 40 else f'{text[:37]}...'}"
        )

    return ", ".join(shown(key, value) for key, value in results["changes"].items())


def label_of(results: Results, name: str, numbered: bool) -> str:
    label = f"{name} #{results['number']}" if numbered else name
    return f"{label} ({conditions_of(results)})" if results["changes"] else label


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
    settling = cell("controlled", "settling_time") if results["settled"] else "not settled"
    rows.append([with_unit("Settling time", results["time_unit"]), "", settling])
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
            "diverged" if entry.get("diverged") else f"{entry['score']:.4f}",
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
            results["verdict"],
        ]
        for label, results in runs.items()
    ]
    if flows:
        return Table(
            ["Run", "Method", "Flow, s", "Wall, s", "Drag down", "Cl std", "Cl mean", "Verdict"], rows
        )
    return Table(["Run", "Method", "Real steps", "Wall, s", "Return", "No control", "Verdict"], rows)


def controllers_table(every: list[Results], current: int | None) -> Table:
    def outcome(results: Results) -> str:
        if not results["validated"]:
            return ""
        if is_flow(results):
            return f"drag {-results['drag_reduction']:+.2%}"
        return f"return {results['controlled']['return']:.4g}"

    rows = [
        [
            f"{results['number']}{' (current)' * (results['number'] == current)}",
            results["method"],
            str(results["seed"]),
            conditions_of(results) or "its own",
            results["verdict"],
            outcome(results),
        ]
        for results in every
    ]
    return Table(["Controller", "Method", "Seed", "Conditions", "Verdict", "Result"], rows)
