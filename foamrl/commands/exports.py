"""The `export` command."""

from collections.abc import Iterator
from pathlib import Path

from foamrl.config import Flow
from foamrl.data.episodes import open_episode
from foamrl.data.histories import write_histories
from foamrl.errors import InputError
from foamrl.foam.folders import check_outside_cases
from foamrl.report.verdict import sentences
from foamrl.runs.folder import RunFolder
from foamrl.storage import atomic, write_text


def export(
    source: Path,
    onnx: Path | None = None,
    paraview: Path | None = None,
    number: int | None = None,
    c: Path | None = None,
    case: Path | None = None,
    csv: Path | None = None,
) -> Iterator[str]:
    """Yields what to tell the user: each file when it has been written, then a run's verdict."""
    if not any((onnx, paraview, c, case, csv)):
        raise InputError(
            "Say what to write: --onnx FILE, --c FILE, --case FOLDER, --csv FILE or --paraview FOLDER."
        )
    for file, endings in ((onnx, [".onnx"]), (c, [".c", ".h"]), (csv, [".csv"])):
        if file and file.suffix.lower() not in endings:
            raise InputError(f"{file}: the file's name must end in {' or '.join(endings)}.")
    results = None if source.is_file() else RunFolder(source).results(number)
    if (paraview or csv) and results and not results["validated"]:
        raise InputError(
            f"{source} is not validated, so it has no episode to show. Run `foamrl validate` first."
        )
    if case:
        _check_case(source, number, case)
    verdict = sentences(results) if results else []
    if onnx:
        from foamrl.commands.trained import load_controller
        from foamrl.control.onnx_export import export_onnx

        notes = {"verdict": results["verdict"], "summary": "\n".join(verdict)} if results else {}
        export_onnx(load_controller(source, number), onnx, notes)
        yield f"Wrote {onnx}"
    if c:
        write_text(c, _c_source(source, number, verdict))
        yield f"Wrote {c}"
    if case:
        yield f"Wrote {case}. Run {_write_case(source, number, verdict, case)} in it."
    if paraview or csv:
        episode = open_episode(source / results["controlled"]["files"][0] if results else source)
        if csv:
            write_histories(episode, csv)
            yield f"Wrote {csv}"
        if paraview:
            from foamrl.report.paraview import write_series

            yield f"Wrote {write_series(episode, paraview)}"
    yield from verdict


def _c_source(source: Path, number: int | None, verdict: list[str]) -> str:
    from foamrl.commands.trained import load_controller
    from foamrl.control.c_export import c_source

    return c_source(load_controller(source, number), verdict)


def _check_case(source: Path, number: int | None, case: Path) -> None:
    if not isinstance(RunFolder(source).controller(number).restored().system, Flow):
        raise InputError(f"{source} is not a run of a flow, so it has no OpenFOAM case.")
    if case.exists() and not (case.is_dir() and not any(case.iterdir())):
        raise InputError(f"{case} exists already. Give a new folder.")
    check_outside_cases(case)


def _write_case(source: Path, number: int | None, verdict: list[str], case: Path) -> str:
    """It repeats the first episode of validation. Returns the solver's name."""
    from foamrl.commands.trained import load_controller
    from foamrl.foam.closed_loop import write_closed_loop
    from foamrl.foam.installation import openfoam
    from foamrl.systems.flow import VALIDATION_STARTS, FlowSystem
    from foamrl.systems.interface import check_fits

    text, experiment = _c_source(source, number, verdict), RunFolder(source).controller(number).restored()
    flow = experiment.system.members[0]
    assert isinstance(flow, Flow)
    live, steps = FlowSystem(flow), flow.steps_in(experiment.validation.span)
    check_fits(load_controller(source, number).spec, live.spec, source)
    with atomic(case.resolve()) as draft:
        write_closed_loop(openfoam(), live.flow, live.developed, VALIDATION_STARTS[0], steps, text, draft)
    return live.solver
