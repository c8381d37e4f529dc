import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamrl import InputError, load_experiment
from foamrl.config.loading import builtin_experiments, parse_overrides, to_toml
from foamrl.config.times import in_periods


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("system.reynold", "system.reynolds"),
        ("System.Reynolds", "system"),
        ("reynolds", "system.reynolds"),
        ("agent.lerner", "agent.learner"),
        ("surrogate.dynamics.cell", "surrogate.dynamics.cells"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(typed, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        load_experiment("cylinder", {typed: 1})


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("system.reynolds", -1, "system.reynolds"),
        ("system.reynolds", float("nan"), "finite"),
        ("system.reynolds", True, "system.reynolds"),
        ("system.mesh", "medium", "'coarse', 'default', 'fine'"),
        ("system.probes", [], "system.probes"),
        ("system.probes", [[0.3, 0.2]] * 1001, "at most 1000"),
        ("system.body.patches", ["a); #include x"], "system.body.patches"),
        ("system.snapshot.x", [1, 0], "low to high"),
        ("objective.linear", {"drag": 1}, "'drag' is not one of cd, cl, power"),
        ("rounds.goal", {"cl": 1}, "rounds.goal"),
        ("hardware.dead", [12], "there are 12 sensors"),
        ("validation", {"duration": 8, "window": 9}, "cannot exceed"),
        ("collect.duration", 1e9, "collect.duration"),
        ("validation.episodes", 9, "at most 8"),
        ("collect.duration", "3 weeks", "collect.duration"),
        ("system.actuators", [{"patch": "a"}, {"patch": "b", "follows": "c"}], "can follow only one of: a"),
        ("system.actuators", [{}, {}], "two of them"),
        ("slurm.account", "a\nrm -r x", "slurm.account"),
        ("surrogate.latent", 500, "surrogate.cae.features"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(key, value, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_experiment("cylinder", {key: value})


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_builds_on_a_builtin_and_overrides_win(tmp_path, saved):
    path = tmp_path / "2 my study.toml"
    path.write_bytes(
        saved('base = "Cylinder"\nseed = 3\n[system]\nsolver = "Fast"\nreynolds = 80\nbody.depth = 0.01\n')
    )
    experiment = load_experiment(path, {"seed": 4})
    assert (experiment.name, experiment.seed, experiment.system.reynolds) == ("_2_my_study", 4, 80)
    assert len(experiment.system.probes) == 12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = ", "not TOML"),
        ('base = "sphere"', "'sphere'"),
        ("seed = 1", "names no case"),
        ("#" * 2_000_000, "1 MB"),
    ],
    ids=["syntax", "base", "case", "size"],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml.*{cause}"):
        load_experiment(tmp_path / "bad.toml")


@given(
    st.recursive(st.integers(-(10**9), 10**9) | st.floats(-1e9, 1e9) | st.booleans(), st.lists, max_leaves=5)
)
def test_override_values_are_toml(value):
    assert parse_overrides([f" a.b = {json.dumps(value)}"]) == {"a.b": value}


@given(st.text(st.characters(codec="utf-8")))
def test_an_override_sets_one_key_whatever_its_text(text):
    assert list(parse_overrides([f"name={text}"])) == ["name"]


@given(
    reynolds=st.floats(1, 2000),
    mesh=st.sampled_from(["coarse", "default", "fine"]) | st.floats(0.5, 4),
    interval=st.floats(0.002, 0.2),
    solver=st.sampled_from(["fast", "paper"]),
)
def test_a_resolved_experiment_reads_back_and_its_step_divides_the_interval(
    tmp_path_factory, reynolds, mesh, interval, solver
):
    values = {"reynolds": reynolds, "mesh": mesh, "control_interval": interval, "solver": solver}
    experiment = load_experiment("cylinder", {"system": values})
    path = tmp_path_factory.getbasetemp() / "resolved.toml"
    path.write_text(to_toml(experiment))
    assert load_experiment(path) == experiment
    steps = experiment.system.control_interval / experiment.system.time_step
    assert steps == pytest.approx(round(steps))


@given(st.floats(0.01, 100), st.sampled_from(["{} periods", "{}period", " {} Periods "]))
def test_a_time_in_periods_stays_one_through_a_file(tmp_path_factory, count, form):
    path = tmp_path_factory.getbasetemp() / "periods.toml"
    path.write_text(to_toml(load_experiment("cylinder", {"collect.duration": form.format(count)})))
    assert dict(in_periods(load_experiment(path)))["collect.duration"] == count


@pytest.mark.parametrize("name", builtin_experiments())
def test_each_builtin_is_valid_and_reads_back(name, tmp_path):
    for quick in (False, True):
        experiment = load_experiment(name, quick=quick)
        (tmp_path / "resolved.toml").write_text(to_toml(experiment))
        assert load_experiment(tmp_path / "resolved.toml").model_dump_json() == experiment.model_dump_json()


def test_the_time_step_follows_reynolds_mesh_and_solver():
    def step(**system):
        return load_experiment("cylinder", {"system": system}).system.time_step

    assert step(mesh="coarse") > step() > step(mesh="fine")
    assert step(reynolds=20) == step() > step(reynolds=400)
    assert step(solver="paper") == pytest.approx(5e-4)
