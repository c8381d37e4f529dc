"""The figures and the verdict, on made-up flows whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from scipy.signal import lfilter

from foamrl.config import Objective
from foamrl.config.experiment import Validation
from foamrl.report.verdict import sentences
from foamrl.runs.results import comparison
from foamrl.runs.verdict import judge_range
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Action, Spec

SPEC = Spec(
    sensors=("p",),
    actions=(Action(name="omega", unit="", low=-1, high=1),),
    field=None,
    quantities=("cd", "cl", "power"),
    parameters={},
    control_interval=0.125,
    time_scale=1.0,
)
TIME = 0.125 * np.arange(193)
SWING = np.sin(2 * np.pi * TIME)
DRAG = Objective(linear={"cd": 1})


def flow(cd, cl=SWING, power=0.0, steps=192):
    quantities = np.stack(np.broadcast_arrays(cd, cl, power, TIME)[:3], 1)
    whole = Episode(SPEC, TIME, quantities[:, :1], np.zeros((193, 0)), quantities, np.zeros((192, 1)))
    return whole.part(0, steps)


def judged(still, controlled, objective=DRAG, window=6):
    sides = ({f"{k}.h5": episode for k, episode in enumerate(side)} for side in (still, controlled))
    return comparison(*sides, objective, Validation(duration=24, window=window))


def said(results):
    config = {"episodes": 1, "duration": 24, "window": 6}
    rest = {"changes": {}, "divergences": [], "given": True, "time_unit": "s", "solver": "it"}
    return "\n".join(sentences(results | rest | {"conditions": {"validation": config}}))


def test_drag_power_and_net_saving_have_their_signs_and_sizes():
    still = [flow(4 + 0.1 * SWING)]
    good = judged(still, [flow(3.0, 0.25 * SWING, power=0.2)])
    assert (good["drag_reduction"], good["net_saving"]) == pytest.approx((0.25, 0.2))
    assert (good["controlled"]["actuation_power"], good["gain"]) == pytest.approx((0.2, 1))
    assert good["lift_fluctuation_reduction"] == pytest.approx(0.75)
    assert (good["verdict"], good["settled"], good["worsened"]) == ("better", True, [])

    bad = judged(still, [flow(5.0, 2 * SWING, power=0.4)])
    assert (bad["drag_reduction"], bad["net_saving"]) == pytest.approx((-0.25, -0.35))
    assert (bad["verdict"], bad["worsened"]) == ("worse", ["drag", "lift fluctuation", "net power"])
    assert "worse than no control" in said(bad) and "Drag up 25.00%" in said(bad)
    assert judged(still, still)["verdict"] == "no gain"


def test_the_verdict_follows_the_objective_and_names_what_that_leaves_out():
    still, costly = [flow(2.2)], [flow(1.15, 2.06, power=1.5)]
    results = judged(still, costly)
    assert (results["verdict"], results["worsened"]) == ("better", ["mean lift", "net power"])
    assert "What got worse: mean lift (0.000 to 2.060), net power." in said(results).replace(
        "-0.000", "0.000"
    )
    assert judged(still, costly, Objective(linear={"cd": 1, "power": 1}))["verdict"] == "worse"


@pytest.mark.parametrize(("steps", "window", "settled"), [(192, 6, True), (40, 2, False), (10, 1, False)])
def test_a_flow_that_is_still_changing_is_not_settled(steps, window, settled):
    falling = 2.94 + (0.24 + 0.03 * SWING) * np.exp(-TIME / 2.5)
    results = judged([flow(3.18 + 0.03 * SWING, steps=steps)], [flow(falling, steps=steps)], window=window)
    assert results["settled"] == settled == ("Not settled" not in said(results))


@pytest.mark.parametrize(("episodes", "shared"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize("memory", [0.5, 2])
def test_chance_in_a_chaotic_flow_is_seldom_called_a_gain_and_a_real_gain_is_found(episodes, shared, memory):
    """`memory` is the correlation time in periods. `shared` episodes have not parted from each other."""
    random, keep = np.random.default_rng(0), np.exp(-0.125 / memory)

    def side(cd):
        noise = lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=(episodes, 400)))[:, -193:]
        return [flow(cd + 0.1 * noise[0 if shared else k]) for k in range(episodes)]

    trials = [judged(side(3), side(3)) for _ in range(100)]
    assert Counter(results["verdict"] for results in trials)["no gain"] >= 92
    assert sum(results["settled"] for results in trials) >= 70
    assert all(judged(side(3), side(2.3))["verdict"] == "better" for _ in range(10))


def test_gains_that_differ_across_a_range_are_still_sure():
    each = [{"gain": gain, "uncertainty": 0.01} for gain in (0.05, 0.1, 0.3, 2)]
    assert judge_range(each) == {"verdict": "better", "uncertainty": pytest.approx(0.01)}
    assert judge_range([{**one, "uncertainty": 1} for one in each])["verdict"] == "no gain"
