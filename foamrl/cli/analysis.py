"""The commands that ask about a controller: why it works, and which sensors it needs."""

import json
from typing import Annotated

import typer

from foamrl.cli.terminal import Folder, Number, conclude, progress_bars, say, show
from foamrl.report.summary import MATRICES, Table

app = typer.Typer()


@app.command()
def explain(folder: Folder, controller: Number = None) -> None:
    """Linearise the closed loop: its modes, the controller's gains, and the margins."""
    from foamrl.commands import judging
    from foamrl.report import explanation

    file = judging.explain(folder, controller)
    figures = json.loads(file.read_bytes())
    say(explanation.method(figures))
    show(explanation.table(figures))
    say(f"Wrote {file} and {MATRICES}. The report there has the pictures.")


@app.command()
def sensors(
    folder: Folder,
    count: Annotated[int, typer.Option(help="How many sensors the new controller uses.")],
    among: Annotated[
        str, typer.Option(help="own: the run's. field: any pressure in the snapshots. body: taps on it.")
    ] = "own",
    controller: Number = None,
) -> None:
    """Rank sensors, then learn and validate a controller that uses the best few."""
    from foamrl.commands import sensing

    with progress_bars() as progress:
        found, results = sensing.choose_sensors(folder, count, among, controller, progress)
    rows = [
        [each["sensor"], f"{each['unexplained']:.1%}", str(found["chosen"][rank]) if rank < count else ""]
        for rank, each in enumerate(found["ranking"])
    ]
    show(Table(["Sensor, best first", "Left unexplained", "Used, as reading"], rows))
    conclude(folder, results)
    say(f"Figure: {folder / sensing.FIGURE}")
