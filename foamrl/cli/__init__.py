"""The command line. Commands import their work when they run, so that `--help` is quick."""

import logging
import signal
import sys

import typer

from foamrl.cli import analysis, learning, tools
from foamrl.cli.terminal import Messages, messages
from foamrl.errors import FoamrlError

app = typer.Typer(
    help="Learn a flow controller in a latent surrogate, and validate it in live pimpleFoam.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(learning.app)
app.add_typer(analysis.app)
app.add_typer(tools.app)


def main() -> None:
    logger = logging.getLogger("foamrl")
    logger.setLevel(logging.INFO)
    logger.addHandler(Messages())
    logger.propagate = False
    # A shell starts background jobs with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        app()
    except (FoamrlError, OSError) as error:
        messages.print(f"Error: {error}")
        sys.exit(1)
