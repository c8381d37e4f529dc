"""The `export` command."""

from collections.abc import Iterator
from pathlib import Path

from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.report.verdict import sentences
from foamrl.runs.folder import RunFolder


def export(
    source: Path, onnx: Path | None, paraview: Path | None, number: int | None = None
) -> Iterator[str]:
    """Yields what to tell the user: each file when it has been written, then a run's verdict."""
    if not onnx and not paraview:
        raise InputError("Say what to write: --onnx FILE, --paraview FOLDER, or both.")
    if onnx and onnx.suffix.lower() != ".onnx":
        raise InputError(f"{onnx}: the file's name must end in .onnx.")
    results = None if source.is_file() else RunFolder(source).results(number)
    if paraview and results and not results["validated"]:
        raise InputError(
            f"{source} is not validated, so it has no episode to show. Run `foamrl validate` first."
        )
    verdict = sentences(results) if results else []
    if onnx:
        from foamrl.commands.trained import load_controller
        from foamrl.control.onnx_export import export_onnx

        notes = {"verdict": results["verdict"], "summary": "\n".join(verdict)} if results else {}
        export_onnx(load_controller(source, number), onnx, notes)
        yield f"Wrote {onnx}"
    if paraview:
        from foamrl.report.paraview import write_series

        file = source / results["controlled"]["files"][0] if results else source
        yield f"Wrote {write_series(open_episode(file), paraview)}"
    yield from verdict
