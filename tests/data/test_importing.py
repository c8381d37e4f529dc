import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import foamrl
from foamrl import InputError
from foamrl.config.system import Recordings
from foamrl.data.importing import read_recordings
from foamrl.data.tables import Table
from foamrl.foam import text_output
from foamrl.foam.templates import write_files

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
CLEAN = "time,p2,p10,omega,Cd\n0,1.5,-2,0,3.25\n0.1,2.5,-3,1,3.5\n0.2,3.5,-4,-2,3.75\n0.3,4.5,-5,0.5,4\n"


def imported(source, **settings):
    defaults = {"control_interval": 0.1, "actions": {"omega": (-2, 2)}, "quantities": {"cd": "Cd"}}
    ((_, episode),) = read_recordings(Recordings(sources=[str(source)], **defaults | settings))
    return episode


def from_text(folder, text, **settings):
    (folder / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return imported(folder / "log.csv", **settings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace("\n", ",checked\n").replace("Cd,checked", "Cd,Remarks") + "# the end",
        "# " + CLEAN.replace(",", "   "),
        "Run 3, time in the tunnel\n\n" + CLEAN.replace("\n", ",,\n,,,,\n\n"),
        ("T = 20 °C\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("time,", "Time (s), ").replace("omega", '"Omega [rad/s]"'),
        CLEAN.replace("Cd\n", "Cd\ns,Pa,Pa,rad/s,-\n").replace("-2", "\N{MINUS SIGN}2"),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    ],
)
def test_a_log_gives_the_same_episode_however_it_is_saved(tmp_path, text):
    episode = from_text(tmp_path, text)
    assert episode.sensors.tolist() == [[1.5, -2], [2.5, -3], [3.5, -4], [4.5, -5]]
    assert episode.actions[:, 0].tolist() == [0.5, -1, 0.25]
    assert episode.quantity("cd") == pytest.approx([3.5, 3.75, 4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("Cd", "drag"), "has no column 'Cd'. It has: p2, p10, omega, drag"),
        (CLEAN.replace("time", "clock"), "no header with a column 'time'"),
        (CLEAN.replace("2.5,", "NaN,"), "'p2' is NaN or infinite at t = 0.1"),
        (CLEAN.replace("2.5,", ","), "line 3: column 'p2' is empty"),
        (CLEAN.replace("2.5,", "n/a,"), "line 3: column 'p2' has 'n/a'"),
        (CLEAN.replace("\n0,", "\n#DIV/0!,"), "line 2: column 'time' has '#DIV/0!'"),
        (CLEAN.replace("2.5,", "2,5,"), "line 3: there are more values"),
        (CLEAN.replace("2.5,", '"2,500",'), "decimal mark is ambiguous"),
        (CLEAN.replace("0.3,", "0.4,"), "gap from t = 0.2 to 0.4"),
        (CLEAN.replace("0.3,", "0.2,"), "times must rise"),
        (CLEAN.replace("\n0.", "\n"), "too seldom"),
        (CLEAN.replace(",1,", ",7,"), "outside the range of omega"),
        (CLEAN.replace("time", "time [ticks]"), "line 1: 'ticks' is not a known unit of time"),
        (CLEAN.replace("p10", "p2"), "two columns named 'p2'"),
        (CLEAN.encode("utf-16"), "not text in UTF-8"),
        (CLEAN.partition("\n")[0], "fewer than two rows"),
    ],
)
def test_a_bad_log_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"log.csv.*{cause}"):
        from_text(tmp_path, text)


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 3), min_size=1, max_size=6),
    separator=st.sampled_from([",", ";", "\t", " ", "|"]),
    comma=st.booleans(),
)
def test_any_numbers_read_back(tmp_path_factory, rows, separator, comma):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    cells = [[f'"{value!r}"'.replace(".", ",") if comma else repr(value) for value in row] for row in rows]
    path.write_text("\n".join(map(separator.join, [["time", "a", "b"], *cells])))
    columns = Table(path, "time").read(["b", "a"])
    assert list(zip(columns["a"].time, columns["a"].values, columns["b"].values, strict=True)) == rows


def test_uneven_steps_are_resampled_and_a_held_action_belongs_to_the_next_step(tmp_path):
    time = np.cumsum(np.r_[5, np.random.default_rng(0).uniform(0.002, 0.02, 900)])
    rows = "".join(f"{t},{np.sin(2 * np.pi * t / 0.7)},{(t - 10) / 5},1\n" for t in time)
    episode = from_text(tmp_path, "time,p,omega,Cd\n" + rows, readings="instant")
    assert episode.sensors[:, 0] == pytest.approx(np.sin(2 * np.pi * (5 + episode.time) / 0.7), abs=5e-3)
    assert episode.spec.time_scale == pytest.approx(0.7, rel=0.02)
    assert from_text(tmp_path, CLEAN, held=True).actions[:, 0].tolist() == [0, 0.5, -1]


def test_arrays_become_an_episode(tmp_path, oscillator):
    true = oscillator(0, 40)
    omega = np.r_[0, 2 * true.actions[:, 0]]
    np.savez(
        tmp_path / "a.npz",
        time=true.time,
        fields=true.fields[:, 0],
        probes=true.sensors,
        omega=omega,
        cd=true.quantities[:, 0],
    )
    episode = imported(tmp_path / "a.npz")
    for name in ("fields", "sensors", "actions"):
        assert getattr(episode, name) == pytest.approx(getattr(true, name), abs=1e-5)
    np.save(tmp_path / "b.npy", np.ones((9, 4, 6)) * np.arange(9)[:, None, None])
    alone = imported(tmp_path / "b.npy", actions={}, quantities={"energy": "energy"})
    assert alone.fields.shape == (9, 1, 4, 6) and alone.quantity("energy") == pytest.approx(
        np.arange(1, 9) ** 2
    )
    np.save(tmp_path / "c.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match=r"c\.npy cannot be read"):
        imported(tmp_path / "c.npy")


def test_a_finished_run_gives_the_episode_that_the_bridge_saw(kept_case, coarse, tmp_path):
    case, live = shutil.copytree(kept_case[0], tmp_path / "case"), kept_case[1]
    settings = {"control_interval": 0.04, "actions": {"action0": (-5, 5)}, "snapshot": coarse.system.snapshot}
    episode = imported(case, **settings)
    live = live.part(live.steps - episode.steps)
    assert episode.steps >= 29
    assert episode.sensors == pytest.approx(live.sensors, abs=1e-5)
    assert episode.actions == pytest.approx(live.actions, abs=1e-5)
    assert episode.quantity("cd") == pytest.approx(live.quantity("cd"), abs=1e-5)
    assert (episode.fields[0].any(0) != live.fields[0].any(0)).mean() < 0.02
    both = episode.fields[0].any(0) & live.fields[0].any(0)
    assert np.linalg.norm((episode.fields - live.fields)[..., both]) < 0.03 * np.linalg.norm(
        live.fields[..., both]
    )

    field = next(case.glob("*/p"))
    code = f"[open({str(tmp_path / 'ran')!r},'w') 2 -2".encode()
    field.write_bytes(field.read_bytes().replace(b"[0 2 -2", code))
    assert np.array_equal(imported(case, **settings).fields, episode.fields)
    assert not (tmp_path / "ran").exists()

    shutil.rmtree(case / "postProcessing")
    alone = imported(case, **settings, quantities={"energy": "energy"})
    assert alone.steps == 30 and alone.sensors.shape[1] == 12 and alone.sensors.std(0).min() > 0
    assert alone.quantities[:, 0] == pytest.approx((alone.fields**2).mean((1, 2, 3)), rel=1e-4)
    with pytest.raises(InputError, match=r"no output of probes or forces.*give system\.snapshot"):
        imported(case)


@given(st.permutations(["Cd", "Cl", "CmPitch", "Cd(f)"]))
def test_columns_come_by_name_and_the_newer_run_wins(tmp_path_factory, names):
    def text(names, times, lift):
        rows = [
            "\t".join(map(str, [t, *(lift if name == "Cl" else 9 for name in names)])) + "\n" for t in times
        ]
        return "# Force coefficients\n#\n# Time   \t" + "\t".join(names) + "\n" + "".join(rows)

    def lifts():
        return text_output.read_columns(text_output.output_files(case)["f/coefficient"], ["Cl"]).tolist()

    case = tmp_path_factory.mktemp("case")
    files = {
        "0/coefficient.dat": text(names, [1, 2, 3, 11, 12], 1),
        "10/coefficient.dat": text(names[::-1], [11], 2) + "12\t9",
    }
    write_files(case / "postProcessing/f", files)
    assert lifts() == [[1, 1], [2, 1], [3, 1], [11, 2]]
    for name in files:
        os.utime(case / "postProcessing/f" / name, (0, 0))
    write_files(case, {"postProcessing/f/0/coefficient_0.dat": text(names, [1, 2], 3)})
    assert lifts() == [[1, 3], [2, 3]]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs other people's OpenFOAM output")
@pytest.mark.parametrize(
    ("case", "first"), [("org7", [1451.80923611, -0.07438901522322]), ("com", [587.178505, -0.922901167])]
)
def test_output_of_both_openfoam_lines_is_read(case, first):
    episode = imported(
        SAMPLES / case,
        control_interval=0.004,
        sensors=["Cl"],
        actions={},
        quantities={"cd": "cd", "cl": "cl"},
    )
    assert episode.quantities[0] == pytest.approx(first)
    if case == "org7":
        probes = text_output.read_columns(
            text_output.output_files(SAMPLES / case)["probesPrim/p"], ["0", "1"]
        )
        assert probes[0].tolist() == [0.2508, 0.100446803534, 3.07026712666e-06]


def test_a_controller_from_logs_alone_is_marked_and_works(tmp_path, oscillator, cli):
    for seed in range(4):
        episode = oscillator(seed)
        table = np.c_[episode.time, episode.sensors, np.r_[0, episode.actions[:, 0]], episode.quantities]
        np.savetxt(
            tmp_path / f"log{seed}.csv", table, delimiter=",", header="time,a,b,c,force,Cd,Cl", comments=""
        )
    (tmp_path / "logs.toml").write_text(
        "objective.linear.cd = 1\nsurrogate = { latent = 4, dynamics.steps = 200 }\n"
        "agent.gradient.steps = 40\n[system]\n"
        'sources = "log*.csv"\ncontrol_interval = 0.1\n'
        'actions.force = [-1, 1]\nquantities = { cd = "Cd", cl = "Cl" }'
    )
    done = cli("run", "logs.toml", env={**os.environ, "FOAMRL_CACHE": str(tmp_path / "no cache"), "PATH": ""})
    assert "Not validated" in done.stdout, done.stderr
    results = json.loads((tmp_path / "runs/logs/results.json").read_text())
    assert not results["validated"] and "controlled" not in results and results["real_time"] == 60
    assert "Not validated" in (tmp_path / "runs/logs/report.html").read_text()
    assert (
        oscillator(50, 100, foamrl.load_controller(tmp_path / "runs/logs")).quantity("cl")[-30:].std() < 0.1
    )
    assert "--policy" in cli("validate", "runs/logs").stderr
    assert "number of sensors 3" in cli("validate", "burgers", "--policy", "runs/logs").stderr
