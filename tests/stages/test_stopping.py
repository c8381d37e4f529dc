"""When rounds and validation episodes end, on made-up flows with a period of eight steps."""

import numpy as np
import pytest

from foamrl.config import Objective
from foamrl.config.experiment import Validation
from foamrl.runs.records import Round
from foamrl.runs.results import figures_of
from foamrl.stages.progress import progress_of
from foamrl.stages.stopping import best_round, out_of_patience, scatter
from foamrl.systems.episode import SETTLED, TIME_LIMIT, Episode
from foamrl.systems.settling import Settling
from foamrl.systems.spec import Action, BaseFlow, Spec

DRAG, STEPS = Objective(linear={"cd": 1}), np.arange(33)
WAVE = np.sin(2 * np.pi * STEPS / 8)
SPEC = Spec(
    sensors=("p",),
    actions=(Action(name="a", unit="", low=-1, high=1),),
    field=None,
    quantities=("cd", "cl"),
    parameters={},
    control_interval=1,
    time_scale=8,
    spread=(0.5**0.5,),
    base=BaseFlow(time=0, steady=(2, 0), shedding=[(3, lift) for lift in WAVE[:24]]),
)


def episode(drag, sensor, lift, ending=TIME_LIMIT):
    quantities = np.c_[drag + 0 * WAVE, lift * WAVE]
    return Episode(
        SPEC, STEPS, (sensor * WAVE)[:, None], np.zeros((33, 0)), quantities, np.zeros((32, 1)), ending
    )


FADING = 0.3 * np.exp(-STEPS / 15)


@pytest.mark.parametrize(
    ("drag", "sensor", "lift", "finishing", "arrived"),
    [
        (2.05, FADING, FADING, True, True),
        (2.05, 0.01, 0.01, False, True),
        # The wake still lengthens, or has stopped short.
        (2.5 - STEPS / 200, 0.01, 0.01, True, False),
        (2.4, 0.01, 0.01, False, False),
        # The lift is cancelled, but the wake sheds.
        (2.05, 0.3, 0.01, False, False),
        # A small motion that grows.
        (2.05, FADING[::-1] / 6, 0.01, False, False),
        # Better than the steady flow, so there may be more to find.
        (1.8, FADING, FADING, False, False),
    ],
)
def test_how_far_a_flow_has_come(drag, sensor, lift, finishing, arrived):
    progress = progress_of(DRAG, [episode(drag, sensor, lift)])
    assert (progress.finishing, progress.arrived(refining=False)) == (finishing, arrived)


def test_a_flow_that_needs_refining_has_to_stay_calm():
    dipping, calm = (progress_of(DRAG, [episode(2.05, swing, swing)]) for swing in (FADING, 0.03))
    assert not dipping.arrived(refining=True) and calm.arrived(refining=True)


def scored(scores):
    same = dict(
        real_time=0, predicted_return=0, real_return=0, steps=1, errors={}, scouting=False, diverged=False
    )
    return [Round(number=k, score=score, **same) for k, score in enumerate(scores)]


def test_scores_scatter_in_a_wandering_flow_but_not_by_one_bad_round_or_a_steady_climb():
    assert scatter(scored([-3.3, -2.1, -3.0, -2.8, -3.1, -2.5, -2.3, -2.5, -2.2, -2.4]))
    assert not scatter(scored([-2.95, -2.94, -3.4, -2.95, -2.96, -2.94, -2.95]))
    assert not scatter(scored(np.linspace(-3.2, -2.9, 7)))


def test_a_round_that_was_lucky_loses_to_one_that_the_surrogate_trusts():
    rounds = scored([-2.94, -2.95])
    assert (best_round(rounds).number, best_round(rounds, [-2.99, -2.95]).number) == (0, 1)


def test_motion_is_a_share_of_the_uncontrolled_swing():
    progress = progress_of(DRAG, [episode(2.75, 0.4, 0.2)])
    assert progress.motion == pytest.approx([0.4] * 4) and progress.way == pytest.approx(0.25)


@pytest.mark.parametrize(("step", "ends"), [(1e-4, True), (0.02, False)])
def test_gains_too_small_to_matter_do_not_renew_the_patience(step, ends):
    assert out_of_patience(scored(-3 + step * np.arange(4)), 3) == ends


@pytest.mark.parametrize(
    ("drag", "swing", "first", "last"),
    [
        (lambda k: 3 + 0.03 * np.sin(1.5 * k), lambda k: 0.7, 48, 48),
        # The halves' means differ by 0.45 exp(-(k - 36) / 40), which is 0.06% at k = 301.
        (lambda k: 1 + np.exp(-k / 40), lambda k: 0, 296, 312),
        # This is 0.2% of the drag at k = 143, which is the middle of the last half at 155.
        (lambda k: 3, lambda k: 0.3 * np.exp(-k / 40), 152, 168),
        # Small but growing, until it saturates at k = 124.
        (lambda k: 3, lambda k: min(0.002 * np.exp(k / 20), 1), 152, 176),
    ],
)
def test_a_validation_goes_on_until_the_flow_holds(drag, swing, first, last):
    enough = Settling(least=48, usual=400, window=48, period=8).watch()
    infos = ({"cd": drag(k), "cl": swing(k) * np.sin(0.75 * k)} for k in range(1000))
    assert first <= next(k + 1 for k, info in enumerate(infos) if enough(info)) <= last


def test_a_flow_that_never_repeats_ends_after_the_usual_length():
    enough, random = Settling(least=48, usual=192, window=48, period=8).watch(), np.random.default_rng(0)
    assert next(k + 1 for k in range(999) if enough({"cd": random.normal(3, 0.3), "cl": 0})) == 192


def test_only_a_settled_episodes_return_is_carried_on_to_the_whole_span():
    drag = np.where(STEPS <= 8, 3, 2)
    both = [episode(drag, 0, 0, ending) for ending in (SETTLED, TIME_LIMIT)]
    returns = [figures["return"] for figures in figures_of(both, DRAG, Validation(window=10))]
    assert returns == [-(8 * 3 + 32 * 2), -(8 * 3 + 24 * 2)]
