"""Results as tables of text, for the terminal and the page alike."""

from dataclasses import dataclass
from typing import Any

Results = dict[str, Any]

FIGURES = {
    "cd_mean": "Mean Cd",
    "cl_mean": "Mean Cl",
    "cl_std": "Cl standard deviation",
    "action_rms": "Action RMS",
    "actuation_power": "Actuation power",
    "return": "Return",
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


def verdict(results: Results) -> list[str]:
    def change(reduction: float) -> str:
        return f"{'down' if reduction >= 0 else 'up'} {abs(reduction):.2%}"

    validation = results["conditions"]["validation"]
    return [
        f"Drag {change(results['drag_reduction'])}, lift fluctuation "
        f"{change(results['lift_fluctuation_reduction'])}, net saving {results['net_saving']:.2%}.",
        f"Learned from {results['real_time']:g} s of flow; {results['wall_seconds']:.0f} s of wall time. "
        f"Validated in pimpleFoam: the last {validation['window']:g} s of "
        f"{validation['episodes']} x {validation['duration']:g} s.",
    ]


def figures_table(results: Results) -> Table:
    def cell(side: str, name: str) -> str:
        return f"{results[side][name]:.4f} ± {results[side]['spread'][name]:.4f}"

    rows = [[label, cell("uncontrolled", name), cell("controlled", name)] for name, label in FIGURES.items()]
    rows.append(["Settling time, s", "", cell("controlled", "settling_time")])
    return Table(["Mean ± spread over episodes", "Uncontrolled", "Controlled"], rows)


def rounds_table(results: Results) -> Table:
    rows = [
        [
            f"{entry['number'] + 1}{' (chosen)' if entry['chosen'] else ''}",
            f"{entry['real_time']:g}",
            f"{entry['predicted_return']:.1f}",
            f"{entry['real_return']:.1f}",
            f"{entry['score']:.4f}",
        ]
        for entry in results["rounds"]
    ]
    return Table(["Round", "Flow used, s", "Predicted return", "Real return", "Score"], rows)


def errors_table(errors: dict[str, float]) -> Table:
    return Table(["Block", "Relative error, held out"], [[name, f"{e:.1%}"] for name, e in errors.items()])


def comparison_table(runs: dict[str, Results]) -> Table:
    rows = [
        [
            label,
            results["method"],
            f"{results['real_time']:g}",
            f"{results['wall_seconds']:.0f}",
            f"{results['drag_reduction']:.2%}",
            *(f"{results['controlled'][name]:.3f}" for name in ("cl_std", "cl_mean")),
        ]
        for label, results in runs.items()
    ]
    return Table(["Run", "Method", "Flow, s", "Wall, s", "Drag down", "Cl std", "Cl mean"], rows)
