"""The commands around runs: starting from a case, comparing, studying, exporting and checking."""

from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import typer

from foamrl.cli.terminal import Experiment, Number, Seed, Set, overrides, progress_bars, say, show
from foamrl.report import summary

app = typer.Typer()


@app.command()
def init(
    case: Annotated[Path, typer.Argument(help="An OpenFOAM case. It is only read.")],
    out: Annotated[
        Path | None, typer.Option(help="The file to write. The default is NAME.toml here.")
    ] = None,
) -> None:
    """Write an experiment for your own case."""
    from foamrl.commands.proposal import write_proposal

    path = write_proposal(case, out)
    say(f"Wrote {path}. Check its actuators, sensors and reference values, then: foamrl run {path}")


@app.command()
def excite(
    experiment: Experiment,
    out: Annotated[Path, typer.Option(help="The table to write.")] = Path("excitation.csv"),
    duration: Annotated[float | None, typer.Option(help="In seconds. The default is 90 periods.")] = None,
    seed: Seed = None,
    sets: Set = None,
) -> None:
    """Propose the actions to play on a rig while you record."""
    from foamrl.commands.excitation import write_excitation
    from foamrl.commands.settings import resolve

    length = write_excitation(resolve(experiment, None, seed, overrides(sets), False)[0], out, duration)
    say(f"Wrote {out}: {length:g} s. Ramp the actuators from row to row, and log them with the sensors.")


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or results.json files.")],
    out: Annotated[Path, typer.Option(help="The figure: .png, .pdf or .svg.")] = Path("comparison.png"),
) -> None:
    """Tabulate and plot the results of runs against the real data they used."""
    from foamrl.commands import judging

    show(summary.comparison_table(judging.compare(runs, out)))
    say(f"Figure: {out}")


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="reduction, actions or scalars.")],
    runs: Annotated[list[Path], typer.Argument(help="A run folder with episodes. `scalars` takes several.")],
    sizes: Annotated[
        list[int] | None,
        typer.Option("--size", min=1, max=1024, help="A latent size for `reduction`; may be repeated."),
    ] = None,
    sets: Set = None,
) -> None:
    """Repeat one of the paper's comparisons of models on a run's episodes."""
    from foamrl.commands.studies import run_study

    with progress_bars() as progress:
        tables, folder = run_study(name, runs, sizes or [], overrides(sets), progress)
    for title, table in tables.items():
        say(f"\n{title}")
        show(table)
    say(f"\nTables and figures: {folder}")


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A run folder, a controller file or an episode file.")],
    onnx: Annotated[Path | None, typer.Option(help="Write the controller to this file.")] = None,
    c: Annotated[Path | None, typer.Option("--c", help="Write the controller to this C file.")] = None,
    case: Annotated[
        Path | None, typer.Option(help="Write a case that runs the closed loop to this new folder.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Write the episode's histories, or those of a run's first one.")
    ] = None,
    paraview: Annotated[
        Path | None,
        typer.Option(help="Write the episode, or a run's first controlled one, to this new folder."),
    ] = None,
    controller: Number = None,
) -> None:
    """Write a controller as ONNX, C or an OpenFOAM case, or an episode as CSV or for ParaView."""
    from foamrl.commands import exports

    for line in exports.export(source, onnx, paraview, controller, c, case, csv):
        say(line)


@app.command("list")
def list_experiments() -> None:
    """List the built-in experiments."""
    from foamrl.config.loading import builtin_experiments

    for name, path in builtin_experiments().items():
        say(f"{name}: {path.read_text().splitlines()[0].removeprefix('# ')}")


@app.command()
def settings(
    words: Annotated[
        list[str] | None, typer.Argument(help="List only those that mention all of these.")
    ] = None,
) -> None:
    """List the settings of an experiment, with their defaults and meanings."""
    from foamrl.config.reference import settings_about

    for group, members in groupby(settings_about(words or []), attrgetter("group")):
        say(f"# {group}")
        for setting in members:
            say(f"{setting.key} = {setting.default}" if setting.default else setting.key)
            say(f"    {setting.meaning}")


@app.command()
def doctor(
    install: Annotated[
        bool, typer.Option("--install", help="First install OpenFOAM, if need be, and compile the bridge.")
    ] = False,
) -> None:
    """Say what is installed, and what to do about what is not."""
    from foamrl.commands.doctor import examine

    findings = list(examine(install))
    for finding in findings:
        say(f"{'PROBLEM' if finding.problem else 'ok':8}{finding.subject}: {finding.found}")
        if finding.advice:
            say(f"{'':8}{finding.advice}")
    raise typer.Exit(any(finding.problem for finding in findings))
