"""`report.html`: one file, figures included. Each figure is also saved beside it."""

import base64
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import tomli_w
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from foamrl.config import Objective
from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.report import explanation, fields, progress, series, summary, verdict
from foamrl.report.style import DPI, Sides
from foamrl.report.summary import FIGURES, REPORT, Results
from foamrl.storage import atomic, write_text
from foamrl.systems.episode import Episode


def write_report(
    run: Path,
    results: Results,
    other: tuple[Path, Results] | None = None,
    shown: explanation.Shown | None = None,
) -> Path:
    """`run` is the folder that the results' files are in. `other` is another run, to show beside this one."""
    place, surrogate, pictures = run / results["folder"], results["surrogate"], {}
    sides = _sides(run, results, other)
    with atomic(place / FIGURES) as folder:
        folder.mkdir()
        drawn = _pictures(sides, results, run / surrogate if surrogate else None)
        for name, picture in chain(drawn, shown.pictures.items() if shown else ()):
            kind, content = ("webp", picture) if isinstance(picture, bytes) else ("png", _png(picture))
            (folder / f"{name}.{kind}").write_bytes(content)
            pictures[name] = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        results=results,
        flow=summary.is_flow(results),
        verdict=[*verdict.sentences(results), *(explanation.warnings(shown.figures) if shown else ())],
        margins=shown and explanation.table(shown.figures),
        method=shown and explanation.method(shown.figures),
        figures=summary.figures_table(results) if results["validated"] else None,
        rounds=summary.rounds_table(results),
        errors=summary.errors_table(results["surrogate_errors"]),
        stages=summary.stages_table(results),
        pictures=pictures,
        conditions=tomli_w.dumps(_without_paths(results["conditions"])),
        learning=tomli_w.dumps(results["learning"]),
    )
    write_text(place / REPORT, page)
    return place / REPORT


def _without_paths(conditions: dict[str, Any]) -> dict[str, Any]:
    """A report is passed around, so it names the user's case and data, and not where they are kept."""
    system = dict(conditions["system"])
    for key in ("folder", "draft"):
        if isinstance(system.get(key), str):
            system[key] = Path(system[key]).name
    if "sources" in system:
        system["sources"] = [Path(source).name for source in system["sources"]]
    return conditions | {"system": system}


def _sides(run: Path, results: Results, other: tuple[Path, Results] | None) -> Sides:
    def first(folder: Path, of: Results, side: str) -> Episode:
        return open_episode(folder / of[side]["files"][0])

    if not results["validated"]:
        training = results["training"]
        return {"Latest episode": open_episode(run / training[-1]["file"])} if training else {}
    sides = {side.capitalize(): first(run, results, side) for side in ("uncontrolled", "controlled")}
    if other:
        ours, theirs = sides["Controlled"], first(*other, "controlled")
        if any(
            getattr(ours.spec, key) != getattr(theirs.spec, key)
            for key in ("field", "quantities", "control_interval")
        ):
            raise InputError(f"{other[0]} is a run of another system, so it cannot be shown beside this one.")
        sides[f"Other run: {other[1]['method']}"] = theirs
    return sides


def _pictures(sides: Sides, results: Results, surrogate: Path | None) -> Iterator[tuple[str, Figure | bytes]]:
    if not sides:
        return
    episodes, conditions = list(sides.values()), results["conditions"]
    main = episodes[:2][-1]
    spec = main.spec
    yield "histories", series.histories(sides, Objective.model_validate(conditions["objective"]))
    if spec.field and len(spec.field.shape) == 1:
        yield "space-time", fields.space_time(sides)
    elif spec.field:
        if spec.field.channels[:2] == ("u", "v"):
            yield "wakes", fields.wakes(sides)
        window = (
            round(conditions["validation"]["window"] / spec.control_interval)
            if results["validated"]
            else main.steps
        )
        yield "pressure-statistics", fields.pressure_statistics(sides, window)
        yield "pressure-evolution", fields.pressure_evolution(sides)
    if "cl" in spec.quantities:
        yield "lift-spectra", series.spectra(sides, "cl")
    if len(results["training"]) > 1:
        yield "learning", progress.learning(results)
    if surrogate:
        # Only this figure needs torch.
        from foamrl.report.forecast import forecast
        from foamrl.surrogate.model import Surrogate

        model = Surrogate.load(surrogate)
        if (
            model.spec.field == spec.field
            and model.spec.quantities == spec.quantities
            and (figure := forecast(model, main))
        ):
            yield "rollout", figure
    if spec.field and spec.positions:
        yield "sensors", fields.sensor_positions(episodes[0])


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.set_dpi(DPI)
    # `savefig` would draw it twice.
    FigureCanvasAgg(figure).print_png(picture, pil_kwargs={"compress_level": 3})
    return picture.getvalue()
