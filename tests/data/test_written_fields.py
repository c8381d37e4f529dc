"""Meshes and fields, read with no OpenFOAM and compared with what OpenFOAM makes of them."""

import gzip
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamrl import InputError
from foamrl.config.system import Snapshot
from foamrl.foam.dictionaries import header
from foamrl.foam.file_format import FoamFile
from foamrl.foam.installation import openfoam
from foamrl.foam.mesh import read_centres
from foamrl.foam.templates import write_files
from foamrl.foam.written_fields import read_snapshots, written_times

WINDOW = Snapshot(x=(-0.8, 0.8), y=(-0.8, 0.8), points=(9, 9))
SYSTEM = {
    "controlDict": "application none; startFrom latestTime; stopAt endTime; endTime 9; deltaT 1;"
    "writeControl timeStep; writeInterval 1; writePrecision 12;",
    "fvSchemes": "gradSchemes {} divSchemes {} laplacianSchemes {}",
    "fvSolution": "",
    "blockMeshDict": "vertices ((-1 -1 -1) (1 -1 -1) (1 1 -1) (-1 1 -1) (-1 -1 1) (1 -1 1) (1 1 1) (-1 1 1));"
    "blocks (hex (0 1 2 3 4 5 6 7) (8 8 8) simpleGrading (1 1 1)); defaultPatch { name box; type patch; }",
    "snappyHexMeshDict": """castellatedMesh true; snap true; addLayers false; mergeTolerance 1e-6;
        geometry { ball { type sphere; origin (0 0 0); radius 0.35; } }
        castellatedMeshControls { maxLocalCells 99999; maxGlobalCells 99999; minRefinementCells 0;
            nCellsBetweenLevels 1; features (); refinementSurfaces { ball { level (2 2); } }
            resolveFeatureAngle 30; refinementRegions {} locationInMesh (0.91 0.92 0.93);
            allowFreeStandingZoneFaces true; }
        snapControls { nSmoothPatch 1; tolerance 2; nSolveIter 5; nRelaxIter 2; }
        addLayersControls {}
        meshQualityControls {
        #includeEtc "caseDicts/meshQualityDict"
        nSmoothScale 2; errorReduction 0.75; }""",
}


def field(value, before=""):
    return f"{header('U')}{before}\ndimensions [0 1 -1 0 0 0 0]; internalField {value}; boundaryField {{}}\n"


@pytest.mark.parametrize("form", ["ascii", "binary", "ascii; writeCompression on"])
def test_snapshots_on_a_snappy_mesh(tmp_path, form):
    write_files(tmp_path / "system", {name: header(name) + text for name, text in SYSTEM.items()})
    with (tmp_path / "system/controlDict").open("a") as file:
        file.write(f"writeFormat {form};")
    for command in (
        ["blockMesh"],
        ["snappyHexMesh"],
        ["postProcess", "-func", "writeCellCentres", "-latestTime"],
    ):
        openfoam().run(tmp_path, *command)
    true = FoamFile(tmp_path / "2/C").internal_field()
    assert len(true) > 1000 and read_centres(tmp_path / "2/polyMesh")[0] == pytest.approx(true, abs=1e-4)

    for time in ("3", "4"):
        (tmp_path / time).mkdir()
        for name, like in [("U", "C"), ("p", "Cx")]:
            source = FoamFile(tmp_path / "2" / like).path
            shutil.copy(source, tmp_path / time / (name + source.suffix))
    x, y = np.meshgrid(*[np.linspace(-0.8, 0.8, 9)] * 2)
    snapshots = read_snapshots(tmp_path, written_times(tmp_path), WINDOW)
    assert snapshots[1] == pytest.approx(np.array([x, y, x]) * (np.hypot(x, y) > 0.35), abs=1e-3)
    shutil.copytree(tmp_path / "2/polyMesh", tmp_path / "4/polyMesh")
    with pytest.raises(InputError, match="the mesh moves"):
        read_snapshots(tmp_path, written_times(tmp_path), WINDOW)


def test_a_prism_whose_long_faces_span_lines_and_whose_last_cell_owns_none(tmp_path):
    ring = [(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6]
    points = [f"({x} {y} {z})" for z in (0, 3) for x, y in ring]
    faces = ["\n12\n(\n" + "\n".join(map(str, range(start, start + 12))) + "\n)\n" for start in (0, 12)]
    faces += [f"4({k} {(k + 1) % 12} {(k + 1) % 12 + 12} {k + 12})" for k in range(12)]
    lists = {"points": f"24({' '.join(points)})", "faces": f"14({' '.join(faces)})"}
    # Cell 1 is the neighbour at every face, so it has the same centre.
    lists |= {"owner": "14{0}", "neighbour": "14{1}", "boundary": "0()"}
    write_files(tmp_path, {name: header(name) + text for name, text in lists.items()})
    assert read_centres(tmp_path)[0] == pytest.approx(np.array([[0, 0, 1.5]] * 2))


@pytest.mark.parametrize(
    ("value", "before"),
    [
        ("uniform (1.5 0 -2e-1)", "// internalField nonuniform List<vector> 1((9 9 9));"),
        ("uniform $speed", "speed (1.5 0 -0.2);"),
        ("uniform (${u} 0 $inlet.w)", "/* u 9; */ u 1.5; inlet { u 7; w -0.2; }"),
        ("$start", '#include "include/start"'),
        ("uniform $flow", '#include "<case>/0/include/flow"\n#inputMode merge'),
    ],
)
def test_macros_and_includes_are_followed(tmp_path, value, before):
    included = {
        "include/start": '#include "flow"\nstart uniform $flow;',
        "include/flow": "flow (1.5 0 -0.2);",
    }
    write_files(tmp_path / "0", {"U": field(value, before), **included})
    assert FoamFile(tmp_path / "0/U").internal_field().tolist() == [[1.5, 0, -0.2]]


@pytest.mark.parametrize(
    "value", ['uniform (#calc "2*3" 0 0)', "#codeStream { code #{ os << 1; #}; }", "$lost"]
)
def test_a_start_that_needs_code_is_left_out(tmp_path, value, caplog):
    files = {f"{time}/{name}": field("uniform 0") for time in range(3) for name in "Up"}
    write_files(tmp_path, files | {"0/U": field(value), "constant/polyMesh/faces": ""})
    assert written_times(tmp_path) == [tmp_path / "1", tmp_path / "2"] and "0/U" in caplog.text


@given(
    values=st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=5
    ),
    binary=st.booleans(),
    space=st.sampled_from([" ", "\n", "\r\n"]),
    cut=st.floats(0, 0.99),
)
def test_any_field_reads_back_and_a_cut_one_is_named(tmp_path_factory, values, binary, space, cut):
    path = tmp_path_factory.getbasetemp() / "any.gz"
    start = f"FoamFile {{ format {'binary' if binary else 'ascii'}; }} internalField nonuniform List<vector>"
    text = space.join(f"({x!r} {y!r} {z!r})" for x, y, z in values)
    body = f"{space}{len(values)}{space}(".encode() + (
        np.array(values).tobytes() if binary else text.encode()
    )
    path.write_bytes(gzip.compress(start.encode() + body + b");"))
    assert np.array_equal(FoamFile(path).internal_field(), values)
    path.write_bytes(gzip.compress(start.encode() + body[: int(cut * len(body))]))
    with pytest.raises(InputError, match=r"any\.gz is cut short"):
        FoamFile(path).internal_field()
