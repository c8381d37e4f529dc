"""The `export` command."""

from collections.abc import Iterator
from pathlib import Path

from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.runs.results import load_validated


def export(source: Path, onnx: Path | None, paraview: Path | None) -> Iterator[Path]:
    """Yields each file when it has been written."""
    if not onnx and not paraview:
        raise InputError("Say what to write: --onnx FILE, --paraview FOLDER, or both.")
    if onnx:
        if onnx.suffix.lower() != ".onnx":
            raise InputError(f"{onnx}: the file's name must end in .onnx.")
        from foamrl.commands.trained import load_controller
        from foamrl.control.onnx_export import export_onnx

        export_onnx(load_controller(source), onnx)
        yield onnx
    if paraview:
        from foamrl.report.paraview import write_series

        file = source if source.is_file() else source / load_validated(source)["controlled"]["files"][0]
        yield write_series(open_episode(file), paraview)
