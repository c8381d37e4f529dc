"""What OpenFOAM's function objects leave under postProcessing."""

import os
import shutil

import numpy as np
import pytest

from foamrl import InputError
from foamrl.data.columns import matching
from foamrl.foam import text_output
from foamrl.foam.templates import write_files

PROBES = "# Probe 0 (0 0 0)\n# Probe 1 (1 0 0)\n#  Probe 0 1\n#  Time\n"


def solve(case, start, end, drag, rerun=False):
    times, name = (
        np.arange(100 * start + 1, 100 * end + 1) / 100,
        f"coefficient_{start}" if rerun else "coefficient",
    )
    files = {
        f"postProcessing/forces/{start}/{name}.dat": "# Time\tCd\n"
        + "".join(f"{t}\t{drag}\n" for t in times),
        f"postProcessing/probes/{start}/p": PROBES + "".join(f"{t} {np.sin(18 * t)} {drag}\n" for t in times),
        "actions.csv": "time,omega\n0,0\n1,1\n100,1",
    }
    write_files(case, files)


def age(case, start):
    for path in case.glob(f"postProcessing/*/{start}/*"):
        os.utime(path, (0, 0))


@pytest.mark.parametrize("older", [0, 3])
def test_restarts_are_merged_whatever_their_dates(read, tmp_path, older):
    solve(tmp_path, 0, 4, drag=3)
    solve(tmp_path, 3, 8, drag=4)
    age(tmp_path, older)
    episode = read(tmp_path)
    assert episode.quantities[:, 0] == pytest.approx([3] * 75 + [4] * 125) and not episode.spec.averaged
    assert read(tmp_path, readings="mean").sensors[0, 0] == pytest.approx(
        np.sin(0.18 * np.arange(5, 9)).mean()
    )


@pytest.mark.parametrize("older", [0, 3])
@pytest.mark.parametrize(("end", "restart", "steps"), [(2, 3, 49), (5, 3, 124), (8, 3, 199), (5, 7, 199)])
def test_a_restart_counts_only_if_it_continues_the_newest_run(read, tmp_path, older, end, restart, steps):
    solve(tmp_path, 0, 4, drag=3)
    solve(tmp_path, 3, 8, drag=restart)
    solve(tmp_path, 0, end, drag=7, rerun=True)
    age(tmp_path, older)
    episode = read(tmp_path)
    assert episode.steps == steps and np.c_[episode.quantities, episode.sensors[:, 1]] == pytest.approx(7)


def test_a_restart_that_may_be_stale_is_named(read, tmp_path):
    solve(tmp_path, 3, 6, drag=4)
    solve(tmp_path, 0, 8, drag=3)
    age(tmp_path, 3)
    with pytest.raises(InputError, match=r"unclear which run is the newer\. Remove .*forces/3"):
        read(tmp_path)


@pytest.mark.parametrize("text", ["", PROBES, PROBES + "4.01 (1 2"])
def test_a_restart_without_rows_is_passed_over(read, tmp_path, text):
    solve(tmp_path, 0, 4, drag=3)
    shutil.rmtree(tmp_path / "postProcessing/probes")
    rows = "".join(f"{k / 100} (1 2 3) (4 5 6)\n" for k in range(1, 401))
    write_files(tmp_path / "postProcessing", {"probes/0/U": PROBES + rows, "probes/4/U": text})
    assert read(tmp_path).sensors.tolist() == [[1, 2, 3, 4, 5, 6]] * 100


@pytest.mark.parametrize("rows", ["-9,0\n-5,4\n", "0,0\n2,4\n", "1,0\n9,4\n", "0,4\n"])
def test_actions_must_cover_the_run(read, tmp_path, rows):
    solve(tmp_path, 0, 4, drag=3)
    write_files(tmp_path, {"actions.csv": "time,omega\n" + rows})
    with pytest.raises(InputError, match=r"actions\.csv covers t = .*; it must cover \S+ to 4\."):
        read(tmp_path)


ORG_ROW = "((1 2 3) (4 5 6)) ((7 8 9) (10 11 12))"
VECTORS = {"0/x": 1, "0/z": 3, "1/y": 5}
FORCES = {"forces/pressure_x": 1, "forces/viscous_y": 5, "forces/total_x": 5, "moments/total_z": 21}


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("# Time \tforces(pressure viscous)\tmoments(pressure viscous)\n", ORG_ROW, FORCES),
        ("# Time forces(pressure, viscous) moments(pressure, viscous)\n", f"({ORG_ROW})", FORCES),
        ("# Time\tforces(pressure viscous porous)\n", "((1 2 3) (4 5 6) (7 8 9))", {"forces/total_y": 15}),
        (
            "# Time\t(total_x total_y total_z)\t(pressure_x pressure_y pressure_z)\n",
            "(1 2 3)\t(4 5 6)",
            {"total_y": 2, "pressure_x": 4},
        ),
        (
            "# Time\tareaAverage(p)\tareaAverage(U)\n",
            "1\t(2 3 4)",
            {"areaAverage(p)": 1, "areaAverage(U)/z": 4},
        ),
        (PROBES, "1 2 3 4 5 6", VECTORS),
        (PROBES.replace("(", "").replace(")", ""), "1 2 3 4 5 6", VECTORS),
        ("# Probe 0 0 0 0\n# Probe 1 1 0 0\n# Time\n", "1 2 3 4 5 6", VECTORS),
        ("# Time 0 1\n", "1 2 3 4 5 6", VECTORS),
        ("# x 0 1\n# y 0 0\n# z 0 0\n# Time\n", "(1 2 3) (4 5 6)", VECTORS),
    ],
)
def test_vectors_are_named_by_component(tmp_path, header, row, expected):
    (tmp_path / "file").write_text(f"{header}0.5\t{row}\n")
    assert text_output.read_columns([tmp_path / "file"], list(expected)).tolist() == [
        [0.5, *expected.values()]
    ]


def test_a_title_copied_from_the_header_of_forces_dat_means_its_first_column(tmp_path):
    (tmp_path / "file").write_text("# Time\tforces(pressure viscous)\n0.5\t((1 2 3) (4 5 6))\n")
    names = [f"f/{name}" for name in text_output.column_names(tmp_path / "file")]
    assert matching("forces(pressure", names, tmp_path) == ["f/forces/pressure_x"]
