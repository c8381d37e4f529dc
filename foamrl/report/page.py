"""`report.html`: one file, figures included."""

import base64
import io
from pathlib import Path

import jinja2
import tomli_w
from matplotlib.figure import Figure

from foamrl.data.episodes import load_episode
from foamrl.report import figures, summary
from foamrl.storage import write_text


def write_report(folder: Path, results: summary.Results, path: Path) -> None:
    still, controlled = (
        load_episode(folder / results[side]["files"][0]) for side in ("uncontrolled", "controlled")
    )
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        results=results,
        verdict=summary.verdict(results),
        figures=summary.figures_table(results),
        rounds=summary.rounds_table(results),
        errors=summary.errors_table(results["surrogate_errors"]),
        forces=_embedded(figures.forces(still, controlled)),
        wakes=_embedded(figures.wakes(still, controlled, results["conditions"]["system"]["probes"])),
        conditions=tomli_w.dumps(results["conditions"]),
    )
    write_text(path, page)


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
