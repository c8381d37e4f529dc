"""The commands that work on a run: the whole loop, its stages, baselines and sweeps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foamrl.cli.terminal import (
    Experiment,
    Folder,
    Number,
    Out,
    Quick,
    Seed,
    Set,
    Submit,
    conclude,
    overrides,
    progress_bars,
    say,
    show,
)
from foamrl.report import summary

if TYPE_CHECKING:
    from foamrl import config

app = typer.Typer()


@app.command()
def run(
    experiment: Experiment,
    out: Out = None,
    seed: Seed = None,
    sets: Set = None,
    quick: Quick = False,
    submit: Submit = False,
) -> None:
    """Collect, fit, train, validate and report. Work that is already in the folder is reused."""
    from foamrl.commands import learning, settings

    loaded, folder = settings.resolve(experiment, out, seed, overrides(sets), quick)
    if submit:
        return _submit("run", loaded, folder, partial(learning.run, loaded, folder.absolute()))
    with progress_bars() as progress:
        results = learning.run(loaded, folder, progress=progress)
    return conclude(folder, results)


@app.command()
def collect(
    experiment: Experiment,
    out: Out = None,
    seed: Seed = None,
    sets: Set = None,
    quick: Quick = False,
    submit: Submit = False,
) -> None:
    """Collect episodes of excitation, on all cores or on Slurm."""
    from foamrl.commands import learning, settings

    loaded, folder = settings.resolve(experiment, out, seed, overrides(sets), quick)
    with progress_bars() as progress:
        if submit:
            learning.submit_collection(loaded, folder, progress)
            return say(
                f"Follow it with: foamrl status {folder}\nPick it up by the same command without --submit."
            )
        data = learning.collect(loaded, folder, progress)
    return say(f"{len(data.episodes)} episodes in {folder / 'episodes'}")


@app.command("import")
def import_data(experiment: Experiment, out: Out = None, sets: Set = None) -> None:
    """Make episodes from CSV logs, NumPy arrays or finished OpenFOAM runs, which the experiment lists."""
    from foamrl.commands import learning, settings

    loaded, folder = settings.resolve(experiment, out, None, overrides(sets), False)
    data = learning.import_data(loaded, folder)
    say(f"{len(data.episodes)} episodes in {folder / 'episodes'}\nNext: foamrl fit {folder}")


@app.command()
def fit(
    folder: Folder,
    block: Annotated[
        list[str] | None,
        typer.Option(help="Retrain only this: cae, fae, estimator, heads, observer or dynamics."),
    ] = None,
    sets: Set = None,
    submit: Submit = False,
) -> None:
    """Fit the surrogate to a run's episodes."""
    from foamrl.commands import learning, settings

    call = partial(learning.fit, folder.absolute(), overrides(sets), block or [])
    if submit:
        return _submit(
            "fit", settings.stored_experiment(folder, overrides(sets), settings.FIT_KEYS), folder, call
        )
    with progress_bars() as progress:
        surrogate = call(progress)
    show(summary.errors_table(surrogate.errors))
    return say(f"Next: foamrl train {folder}")


@app.command()
def train(folder: Folder, sets: Set = None, submit: Submit = False) -> None:
    """Train a controller inside a run's surrogate."""
    from foamrl.commands import learning, settings

    call = partial(learning.train, folder.absolute(), overrides(sets))
    if submit:
        return _submit(
            "train", settings.stored_experiment(folder, overrides(sets), settings.TRAIN_KEYS), folder, call
        )
    with progress_bars() as progress:
        number = call(progress)
    if number > 1:
        say(
            f"The earlier controllers are kept: `foamrl status {folder}` lists them, and `validate` compares."
        )
    return say(f"Controller {number} is trained, but not validated. Next: foamrl validate {folder}")


@app.command()
def use(folder: Folder, controller: Annotated[int, typer.Argument(help="Its number in `status`.")]) -> None:
    """Make one of a run's controllers current, with its settings, episodes and surrogate."""
    from foamrl.commands import learning

    conclude(folder, learning.use(folder, controller))


@app.command()
def validate(
    source: Annotated[str, typer.Argument(help="A run folder or, with --policy, any experiment.")],
    sets: Set = None,
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Keep the first episode's OpenFOAM case.")
    ] = False,
    policy: Annotated[
        str | None,
        typer.Option(help="An ONNX file, a CSV action table, FILE.py:NAME, or another run's folder."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="With --policy, the run folder to make.")] = None,
    controller: Number = None,
) -> None:
    """Test a controller in the live system. --set takes it to other conditions."""
    from foamrl.commands import judging

    trial = judging.plan_trial(source, overrides(sets), policy, out, controller)
    with progress_bars() as progress:
        results = judging.carry_out(trial, keep_case, progress)
    conclude(trial.folder, results)


@app.command()
def report(
    folder: Folder,
    beside: Annotated[
        Path | None, typer.Option(help="Another run, such as a model-free one, to show too.")
    ] = None,
    controller: Number = None,
) -> None:
    """Write report.html of whatever a run holds."""
    from foamrl.commands import judging

    say(f"Report: {judging.report(folder, beside, controller)}")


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
    from foamrl.commands import learning, settings

    loaded, folder = settings.resolve(experiment, out, seed, overrides(sets), quick, mark=method)
    with progress_bars() as progress:
        results = learning.baseline(method, loaded, folder, progress)
    conclude(folder, results)


@app.command()
def sweep(
    experiment: Experiment,
    over: Annotated[list[str], typer.Option(metavar="KEY=A,B,...", help="A setting and its values.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder of the runs. The default is runs/NAME-sweep.")
    ] = None,
    sets: Set = None,
    quick: Quick = False,
    submit: Submit = False,
) -> None:
    """Run every combination of some settings, and compare them. Objectives share one dataset."""
    from foamrl.commands import judging, learning, sweeps

    runs = sweeps.plan_sweep(experiment, over, out, overrides(sets), quick)
    folder = next(iter(runs)).parent
    if submit and sweeps.is_trade_off(runs):
        whole = partial(sweeps.run_trade_off, {place.absolute(): loaded for place, loaded in runs.items()})
        return _submit("sweep", next(iter(runs.values())), folder / sweeps.SHARED, whole)
    if submit:
        for place, loaded in runs.items():
            _submit("run", loaded, place, partial(learning.run, loaded, place.absolute()))
        return say(f"When they have finished: foamrl compare {folder}/*/")
    with progress_bars() as progress:
        if sweeps.is_trade_off(runs):
            say(f"Trade-off: {sweeps.run_trade_off(runs, progress)}")
        else:
            sweeps.run_sweep(runs, progress)
    show(summary.comparison_table(judging.compare(list(runs), folder / "comparison.png")))
    return say(f"Figure: {folder / 'comparison.png'}")


@app.command()
def status(folder: Folder) -> None:
    """List a run's controllers and results, and how its Slurm jobs stand."""
    from foamrl.commands import submission

    for part in submission.status(folder):
        say(part) if isinstance(part, str) else show(part)


def _submit(name: str, experiment: config.Experiment, folder: Path, call: Callable[[], object]) -> None:
    from foamrl.commands.submission import submit_command

    job = submit_command(name, experiment, folder, call)
    say(f"Submitted Slurm job {job}. Follow it with: foamrl status {folder}")
