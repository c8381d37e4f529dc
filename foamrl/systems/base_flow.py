"""Find the steady flow, and pulse each actuator on it to measure its effect and check for symmetry."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamrl.config import Objective
from foamrl.config.actuators import KINDS
from foamrl.foam.case import WAIT_SECONDS
from foamrl.foam.installation import openfoam
from foamrl.foam.steady import solve_steady
from foamrl.storage import cache_folder, code_digest, key_of, make_once, read_model
from foamrl.systems.calibration import Uncontrolled
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.flow import FlowSystem
from foamrl.systems.live import STEADY
from foamrl.systems.mirror import find_mirror
from foamrl.systems.rollout import Playback, rollout
from foamrl.systems.spec import BaseFlow

log = logging.getLogger(__name__)

# Of the swing that starts the shedding: small enough for the answer to be linear.
PULSE = 0.1
# An actuator's authority is the amplitude at which one period of it disturbs the steady flow by this share
# of what the shedding does.
EFFECT = 0.25
CODE = ("systems/base_flow.py", "systems/mirror.py", "foam/steady.py")


def examine(live: FlowSystem, still: Uncontrolled, time: float) -> None:
    """Put the findings in the system's spec. The steady solve gets at most `time` of flow."""
    if not live.spec.actions or live.developed.spin_up.strouhal is None:
        return
    step = live.developed.case.survey.time_step
    steady = solve_steady(openfoam(), live.flow, live.developed, int(time / step))
    live.steady_state, base = (
        steady.state,
        BaseFlow(time=steady.iterations * step, shedding=still.quantities.tolist()),
    )

    def write(path: Path) -> None:
        path.write_text(_pulse(live, still, base).model_dump_json())

    if steady.state:
        key = key_of(live.key, live.code, code_digest(*CODE), steady.iterations)
        make_once(path := cache_folder() / "measured" / f"{key}.json", write, WAIT_SECONDS)
        base = read_model(path, BaseFlow)
    if base.steady:
        authority = ", ".join(f"{share:.0%}" for share in base.authority)
        log.info(
            "The steady flow has a Cd of %.4f. The actuators start at %s of their range%s.",
            base.steady[0], authority, ", and the flow has a mirror symmetry" * bool(base.mirror),
        )  # fmt: skip
    else:
        log.info("No steady flow was found, so the run goes on without it.")
    live.spec = live.spec.model_copy(update={"base": base})


def _less(episode: Episode, other: Episode) -> Episode:
    parts = {
        name: getattr(episode, name) - getattr(other, name) for name in ("fields", "sensors", "quantities")
    }
    return replace(episode, **parts)


def _pulse(live: FlowSystem, still: Uncontrolled, base: BaseFlow) -> BaseFlow:
    spec, flow, steps = live.spec, live.flow, live.spec.steps_in(1)
    kicks = [KINDS[a.kind].kick * flow.body.size_of(a.kind) / flow.limit_of(a) for a in flow.leaders.values()]
    sizes, wave = np.minimum(PULSE * np.array(kicks), 1), np.sin(2 * np.pi * np.arange(1, steps + 1) / steps)
    pulses: list[Episode] = []
    # The first has no pulse. The solver's own steady flow is slightly another, and moves towards it.
    for size in np.vstack([0 * sizes, np.diag(sizes)]):
        with live.environment(Objective(), steps) as env:
            pulse = Playback(np.outer(wave, size))
            pulses.append(rollout(env, pulse, may_diverge=True, options={"start": STEADY}))
    time = base.time + sum(pulse.spent_steps for pulse in pulses) * spec.control_interval
    if any(pulse.ending == DIVERGED for pulse in pulses):
        return BaseFlow(time=time, shedding=base.shedding)
    rest, answers = pulses[0], [_less(pulse, pulses[0]) for pulse in pulses[1:]]
    effects = [np.linalg.norm(a.fields[-1, :2]) / np.linalg.norm(still.field_spread[:2]) for a in answers]
    authority = np.minimum(EFFECT * sizes / np.maximum(effects, 1e-12), 1)
    if mirror := find_mirror(flow, rest.fields[-1], answers, still.field_spread):
        authority = (authority + abs(mirror.actions(authority))) / 2
    return BaseFlow(
        time=time,
        steady=rest.quantities[-1].tolist(),
        shedding=base.shedding,
        authority=authority.tolist(),
        mirror=mirror,
    )
