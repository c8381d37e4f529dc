"""Cases that read files and variables from beyond their folder."""

import gzip
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import foamrl
from foamrl.foam import own_case
from foamrl.foam.case import prepare_own
from foamrl.foam.installation import openfoam
from foamrl.foam.mentions import expansions, in_dictionary, in_script
from foamrl.systems.environments import open_system


@pytest.fixture
def case(tmp_path, monkeypatch):
    foam = openfoam()
    (tmp_path / "home/params").mkdir(parents=True)
    monkeypatch.setenv("FOAMRL_TOOLS", str(foam.root.parent))
    monkeypatch.setenv("FOAMRL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PARAMS", str(tmp_path / "home/params"))
    return shutil.copytree(
        foam.root / "tutorials/incompressible/icoFoam/cavity/cavity", tmp_path / "home/case"
    )


def add(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}\n")


def viscosity(folder):
    return float(
        openfoam().ask(folder, "foamDictionary", "-entry", "nu", "-value", "constant/transportProperties")
    )


def copy_of(case, copy):
    copy.mkdir()
    own_case.copy_inputs(case, "0", copy)
    return copy


def lid_table(name):
    table = f'uniformValue {{ type table; file "{name}"; }}'
    return f"boundaryField {{ movingWall {{ type uniformFixedValue; {table} }} }}"


@pytest.mark.parametrize(
    ("entry", "file"),
    [
        ('#include "$PARAMS/nu"', "params/nu"),
        ("#include nu", "case/constant/nu"),
        ('#include "${UNSET_HERE:-${PARAMS}}/nu"', "params/nu"),
        ('#include "~/params/nu"', "params/nu"),
        ('#include "@/params/nu"', "params/nu.gz"),
        ('#sinclude "<case>/../params/nu"', "params/nu"),
        ('#includeIfPresent "$FOAM_CASE/../params/nu"', "params/nu"),
        ('#include "./../params/nu"', "params/nu"),
        ('#include"<constant>/../../params/.nu"', "params/.nu"),
        ('where "@/params"; which nu;\n#include "${where}/$which"', "params/nu"),
        ('#includeEtc "nu"', ".OpenFOAM/nu"),
        ('#include "<etc>/nu"', ".OpenFOAM/2412/nu"),
        ('#include ".nu"', "case/constant/.nu"),
        ('#include "../postProcessing/nu"', "case/postProcessing/nu"),
        ('#include "@/case/system/nu"', "case/system/nu"),
        ('#include "@/params/first"', "params/deeper/nu"),
        ('#include "linked/../nu"', "params/nu"),
    ],
)
def test_an_included_file_is_followed_and_the_copy_keeps_its_own(case, tmp_path, entry, file):
    def write(value):
        text = f"nu {value};\n".encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)

    home, path = case.parent, case.parent / file
    add(home / "params/first", '#include "deeper/nu"')
    (home / "params/empty").mkdir()
    (case / "constant/linked").symlink_to(home / "params/empty")
    add(case / "constant/transportProperties", entry.replace("@", str(home)))
    path.parent.mkdir(parents=True, exist_ok=True)
    write(0.25)
    digest, copy = own_case.digest_of(case, "0"), copy_of(case, tmp_path / "copy")
    cached = shutil.copytree(copy, tmp_path / "cached", ignore=shutil.ignore_patterns(".*", "postProcessing"))
    write(0.5)
    assert own_case.digest_of(case, "0") != digest
    assert viscosity(cached) == 0.25
    # OpenFOAM itself reads that file from the original.
    ask = ("foamDictionary", "-entry", "nu", "-value", "constant/transportProperties")
    settings = (f"{name}={os.environ[name]}" for name in ("HOME", "PARAMS"))
    assert float(openfoam().ask(case, "env", *settings, *ask)) == 0.5


def test_a_variable_is_followed_and_the_copy_keeps_its_value(case, tmp_path, monkeypatch):
    add(case / "constant/transportProperties", "nu ${VISCOSITY:-0.125}; // not $OTHER")
    digests = []
    for index, value in enumerate([None, "0.25", "0.5"]):
        if value:
            monkeypatch.setenv("VISCOSITY", value)
        digests.append(own_case.digest_of(case, "0"))
        copy_of(case, tmp_path / str(index))
    assert [viscosity(tmp_path / name) for name in "012"] == [0.125, 0.25, 0.5]
    monkeypatch.setenv("OTHER", "1")
    assert len(set(digests)) == 3 and own_case.digest_of(case, "0") == digests[-1]


def test_an_optional_file_that_appears_makes_another_case_and_leaves_the_copy(case, tmp_path):
    add(case / "constant/transportProperties", f'#sinclude "{case.parent}/params/nu"')
    digest, copy = own_case.digest_of(case, "0"), copy_of(case, tmp_path / "copy")
    add(case.parent / "params/nu", "nu 0.5;")
    assert own_case.digest_of(case, "0") != digest and viscosity(copy) == 0.01


@pytest.mark.parametrize("packed", [False, True])
def test_a_table_is_followed_from_a_large_binary_field(case, tmp_path, packed):
    field, table = case / "0/U", case.parent / "params/lid"
    values = np.random.default_rng(0).normal(size=(100_000, 3)).tobytes()
    text = field.read_bytes().replace(b"ascii", b"binary")
    text = text.replace(b"uniform (0 0 0)", b"nonuniform List<vector> 100000(%s)" % values, 1)
    text += lid_table("../params/lid").encode()
    field.unlink()
    field.with_suffix(".gz" * packed).write_bytes(gzip.compress(text, 1) if packed else text)
    table.write_text("((0 (1 0 0)))")
    digest, copy = own_case.digest_of(case, "0"), copy_of(case, tmp_path / "copy")
    table.write_text("((0 (2 0 0)))")
    assert own_case.digest_of(case, "0") != digest
    (kept,) = (copy / "included").iterdir()
    copied = gzip.decompress((copy / "0/U.gz").read_bytes()) if packed else (copy / "0/U").read_bytes()
    assert copied == text.replace(b"../params/lid", b"<case>/included/" + kept.name.encode())
    assert kept.read_text() == "((0 (1 0 0)))"


@pytest.mark.parametrize(
    "script",
    [
        "cp ../params/mesh system/blockMeshDict",
        'from="$(dirname "$0")/../params"\ncp $from/m* system/blockMeshDict',
        'cp -r "$PARAMS"/. kept; cp kept/mesh system/blockMeshDict',
        ". ./.steps",
    ],
)
def test_what_a_script_reads_from_elsewhere_is_followed(case, script):
    mesh = (case / "system/blockMeshDict").rename(case.parent / "params/mesh")
    add(case / ".steps", "cp ~/params/mesh system/blockMeshDict".replace("~", "$HOME"))
    add(case / "Allrun", f"{script}\nblockMesh")
    digest = own_case.digest_of(case, "0")
    mesh.write_text(mesh.read_text().replace("20 20 1", "5 5 1"))
    assert own_case.digest_of(case, "0") != digest
    assert prepare_own(openfoam(), case).survey.cells == 25


def test_a_table_that_a_script_brings_in_is_kept_in_the_copy(case):
    (case.parent / "params/lid").write_text("((0 (1 0 0)))")
    add(case.parent / "params/lid-entry", lid_table("../params/lid"))
    add(case / "Allrun", "cat ../params/lid-entry >> 0/U\nblockMesh")
    folder = prepare_own(openfoam(), case).folder
    shutil.rmtree(case.parent / "params")
    openfoam().run(folder, "icoFoam")
    assert (folder / "0.5/U").exists()


def test_a_case_within_the_case_finds_its_includes(case):
    shutil.copytree(case / "system", case.parent / "system")
    (case / "part").mkdir()
    mesh = (case.parent / "system").rename(case / "part/system") / "blockMeshDict"
    includes = '#include "../../system/across"\n#include "<case>/../../params/along"\nvertices'
    mesh.write_text(mesh.read_text().replace("20 20 1", "$across $along 1").replace("vertices", includes))
    add(case / "system/across", "across 3;")
    add(case.parent / "params/along", "along 4;")
    add(case / "Allrun", "blockMesh -case part\ncp -r part/constant/polyMesh constant")
    assert prepare_own(openfoam(), case).survey.cells == 12


def test_function_objects_write_in_the_copy_whatever_path_they_name(case, tmp_path):
    writers = {"inside": case / "pictures", "outside": case.parent / "pictures"}
    for name, place in writers.items():
        entries = "type vtkWrite; libs (utilityFunctionObjects); fields (p); writeControl onEnd;"
        entries += f'directory "{place}";'
        add(case / "system/controlDict", f"functions {{ {name} {{ {entries} }} }}")
    copy = copy_of(case, tmp_path / "copy")
    for program in ("blockMesh", "icoFoam"):
        openfoam().run(copy, program)
    assert not any(place.exists() for place in writers.values())
    assert len(list(copy.rglob("internal.vtu"))) == 2


def test_doing_nothing_gains_nothing_after_an_outside_table_changes(case):
    add(case / "0/U", lid_table(case.parent / "params/lid"))
    (case.parent / "mine.toml").write_text("""
        objective.linear.cd = 1
        [system]
        folder = "case"
        spin_up = 10
        control_interval = 0.05
        probes = [[0.05, 0.05]]
        actuators = [{ kind = "rotation", patch = "fixedWalls", limit = 5 }]
        body = { patches = ["fixedWalls"], centre = [0.05, 0.05], length = 0.1, velocity = 1, depth = 0.01 }
        snapshot = { x = [0.01, 0.09], y = [0.01, 0.09], points = [4, 4] }
    """)
    drags = []
    for speed in (1, 0.5):
        (case.parent / "params/lid").write_text(f"((0 ({speed} 0 0)) (1000 ({speed} 0 0)))")
        experiment = foamrl.load_experiment(case.parent / "mine.toml")
        system = open_system(experiment.system)
        with system.environment(experiment.objective, 8) as env:
            env.reset(options={"start": 0})
            for _ in range(8):
                env.step(np.zeros(1))
            drags.append(env.solver.reading.quantities[0])
        assert drags[-1] == pytest.approx(system.developed.spin_up.cd_mean, rel=1e-3)
    assert drags[1] == pytest.approx(drags[0] / 2, rel=0.05)


NAMES = st.text("abc/._-$ ", min_size=1, max_size=12)


@given(st.binary(), NAMES, st.binary())
def test_a_path_is_found_between_any_bytes(before, name, after):
    content = before + b'\n    file "%s";\n' % name.encode() + after
    found = [each for each in in_dictionary(content, plain=False).paths if each.keyword == "file"]
    assert any(content[slice(*each.span)] == b'"%s"' % name.encode() and each.text == name for each in found)


@given(st.text('"#{}/*$:-\\\n ;=()abforincp', max_size=60))
def test_any_text_is_read_and_expanded_in_bounded_time(text):
    for each in in_dictionary(text.encode(), plain=True).paths:
        assert not each.span or text[slice(*each.span)].strip('"') == each.text
    assert all("\n" not in each.text for each in in_script(text.encode()).paths)
    assert len(list(expansions(text, lambda name: ["$a$b", "x"]))) <= 200
