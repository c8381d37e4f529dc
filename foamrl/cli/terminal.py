"""The options that commands share, and how commands print."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import rich.table
import typer
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from foamrl.report import summary, verdict

# Paths and names are printed as they are, never read as markup.
console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Experiment = Annotated[str, typer.Argument(help="A built-in name, a TOML file or a run folder.")]
Folder = Annotated[Path, typer.Argument(help="A run folder.")]
Out = Annotated[Path | None, typer.Option(help="The run folder. The default is runs/NAME.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the experiment's seed.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replaces a setting.")]
Quick = Annotated[bool, typer.Option("--quick", help="A smoke run, too short to learn a good controller.")]
Number = Annotated[
    int | None,
    typer.Option("--controller", help="A controller by its number. The default is the current one."),
]
Submit = Annotated[bool, typer.Option("--submit", help="Hand the work to Slurm, and return at once.")]


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage())


def overrides(assignments: list[str] | None) -> dict[str, Any]:
    from foamrl.config.loading import parse_overrides

    return parse_overrides(assignments or [])


@contextmanager
def progress_bars() -> Iterator[Progress]:
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as progress:
        yield progress


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


def show(content: summary.Table) -> None:
    first, *rest = content.header
    columns = [
        rich.table.Column(first, overflow="fold"),
        *(rich.table.Column(name, justify="right", overflow="fold") for name in rest),
    ]
    table = rich.table.Table(*columns, box=None, pad_edge=False)
    for row in content.rows:
        table.add_row(*row)
    console.print(table)


def conclude(folder: Path, results: summary.Results) -> None:
    if results["validated"]:
        show(summary.figures_table(results))
    say("\n".join(verdict.sentences(results)))
    say(f"Results and report: {folder / results['folder']}")
    if results["case"]:
        say(f"OpenFOAM case: {folder / results['case']}")
