"""The command line. Commands import the pipeline when they run, so that `--help` is quick."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import rich.table
import typer
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from foamrl.errors import FoamrlError
from foamrl.report import summary

app = typer.Typer(
    help="Learn a flow controller in a latent surrogate, and validate it in live pimpleFoam.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Paths and names are printed as they are, never read as markup.
console = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Experiment = Annotated[str, typer.Argument(help="A built-in name, a TOML file or a run folder.")]
Folder = Annotated[Path, typer.Argument(help="A run folder.")]
Out = Annotated[Path | None, typer.Option(help="The run folder. The default is runs/NAME.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the experiment's seed.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replaces a setting.")]
Quick = Annotated[bool, typer.Option("--quick", help="A smoke run on the coarse mesh.")]


@app.command()
def run(
    experiment: Experiment, out: Out = None, seed: Seed = None, sets: Set = None, quick: Quick = False
) -> None:
    """Collect, fit, train, validate and report. Work that is already in the folder is reused."""
    from foamrl.pipeline import commands

    loaded, folder = commands.resolve(experiment, out, seed, _overrides(sets), quick)
    with _progress() as progress:
        results = commands.run(loaded, folder, progress=progress)
    _conclude(folder, results)


@app.command()
def collect(
    experiment: Experiment, out: Out = None, seed: Seed = None, sets: Set = None, quick: Quick = False
) -> None:
    """Collect episodes of excitation on all cores."""
    from foamrl.pipeline import commands

    loaded, folder = commands.resolve(experiment, out, seed, _overrides(sets), quick)
    with _progress() as progress:
        ledger = commands.collect(loaded, folder, progress)
    _say(f"{len(ledger.episodes)} episodes in {folder / 'episodes'}")


@app.command()
def fit(
    folder: Folder,
    block: Annotated[
        list[str] | None,
        typer.Option(help="Retrain only this: cae, fae, estimator, heads, observer or dynamics."),
    ] = None,
    sets: Set = None,
) -> None:
    """Fit the surrogate to a run's episodes."""
    from foamrl.pipeline import commands

    with _progress() as progress:
        ledger = commands.fit(folder, _overrides(sets), block or [], progress)
    _show(summary.errors_table(ledger.errors))
    _say(f"Next: foamrl train {folder}")


@app.command()
def train(folder: Folder, sets: Set = None) -> None:
    """Train a controller inside a run's surrogate."""
    from foamrl.pipeline import commands

    with _progress() as progress:
        commands.train(folder, _overrides(sets), progress)
    _say(f"The controller is trained, but not validated. Next: foamrl validate {folder}")


@app.command()
def validate(
    folder: Folder,
    sets: Set = None,
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Keep the first episode's OpenFOAM case.")
    ] = False,
) -> None:
    """Test a run's controller in live pimpleFoam. --set takes it to other conditions."""
    from foamrl.pipeline import commands

    with _progress() as progress:
        results = commands.validate(folder, _overrides(sets), keep_case, progress)
    _conclude(folder, results)


@app.command()
def report(folder: Folder) -> None:
    """Write report.html from a run's results."""
    from foamrl.pipeline import commands

    _say(f"Report: {commands.report(folder)}")


@app.command()
def baseline(
    method: Annotated[
        str, typer.Argument(help="none, sinusoid, ppo, sac, td3, or one of the last three with -history.")
    ],
    experiment: Experiment,
    out: Out = None,
    seed: Seed = None,
    sets: Set = None,
    quick: Quick = False,
) -> None:
    """Find a controller without a surrogate, and validate it in the same way."""
    from foamrl.pipeline import commands

    loaded, folder = commands.resolve(experiment, out, seed, _overrides(sets), quick, mark=method)
    with _progress() as progress:
        results = commands.baseline(method, loaded, folder, progress)
    _conclude(folder, results)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or results.json files.")],
    out: Annotated[Path, typer.Option(help="The figure: .png, .pdf or .svg.")] = Path("comparison.png"),
) -> None:
    """Tabulate and plot the results of runs against the flow they used."""
    from foamrl.pipeline import commands

    _show(summary.comparison_table(commands.compare(runs, out)))
    _say(f"Figure: {out}")


@app.command("list")
def list_experiments() -> None:
    """List the built-in experiments."""
    from foamrl.config.loading import builtin_experiments

    for name, path in builtin_experiments().items():
        _say(f"{name}: {path.read_text().splitlines()[0].removeprefix('# ')}")


@app.command()
def doctor() -> None:
    """Say what is installed, and what to do about what is not."""
    from foamrl.pipeline.doctor import examine

    findings = list(examine())
    for finding in findings:
        _say(f"{'PROBLEM' if finding.problem else 'ok':8}{finding.subject}: {finding.found}")
        if finding.advice:
            _say(f"{'':8}{finding.advice}")
    raise typer.Exit(any(finding.problem for finding in findings))


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    from foamrl.config.loading import parse_overrides

    return parse_overrides(assignments or [])


@contextmanager
def _progress() -> Iterator[Progress]:
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as progress:
        yield progress


def _say(text: str) -> None:
    console.print(text, soft_wrap=True)


def _show(content: summary.Table) -> None:
    first, *rest = content.header
    columns = [
        rich.table.Column(first, overflow="fold"),
        *(rich.table.Column(name, justify="right") for name in rest),
    ]
    table = rich.table.Table(*columns, box=None, pad_edge=False)
    for row in content.rows:
        table.add_row(*row)
    console.print(table)


def _conclude(folder: Path, results: summary.Results) -> None:
    _show(summary.figures_table(results))
    _say("\n".join(summary.verdict(results)))
    _say(f"Results and report: {folder / results['folder']}")
    if results["case"]:
        _say(f"OpenFOAM case: {folder / results['case']}")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage())


def main() -> None:
    logger = logging.getLogger("foamrl")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Messages())
    # A shell starts background jobs with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        app()
    except (FoamrlError, OSError) as error:
        messages.print(f"Error: {error}")
        sys.exit(1)
