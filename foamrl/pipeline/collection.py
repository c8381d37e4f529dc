"""The `collect` stage: episodes of excitation."""

import logging

import numpy as np

from foamrl.config import Experiment, Hardware
from foamrl.pipeline.jobs import Excite, Feedback, Job, Swing
from foamrl.pipeline.run_folder import Run
from foamrl.storage import seed_of
from foamrl.systems.flow import TRAINING_STARTS, FlowEnv, flow_spec
from foamrl.systems.spec import Spec

log = logging.getLogger(__name__)


def set_up(run: Run) -> Spec:
    """Install, compile and develop whatever the system still lacks, and see that it starts."""
    flow = run.experiment.system
    with run.stage("set-up"), run.task("Setting up", None):
        with FlowEnv(flow, run.experiment.objective, 1) as env:
            env.reset()
        return flow_spec(flow)


def training_job(
    experiment: Experiment, stage: str, index: int, policy: Excite | Swing | Feedback, duration: float
) -> Job:
    seed = seed_of(experiment.seed, stage, index)
    return Job(
        name=f"episodes/{stage}-{index}",
        flow=experiment.system,
        # Excitation reads no sensors, and its signal is taken as the actuator's true motion.
        hardware=Hardware() if isinstance(policy, Excite) else experiment.hardware,
        policy=policy,
        steps=experiment.system.steps_in(duration),
        start=int(np.random.default_rng(seed).choice(TRAINING_STARTS)),
        seed=seed,
    )


def collect(run: Run) -> None:
    """Add the experiment's excitation episodes to those in the ledger."""
    config = run.experiment.collect
    log.info("Collecting %d episodes of excitation, %g s each", config.episodes, config.duration)
    jobs = [
        training_job(run.experiment, "excitation", i, Excite(), config.duration)
        for i in range(config.episodes)
    ]
    with run.stage("collect"):
        files = run.simulate("Collecting", jobs)
        run.ledger.excitation = list(dict.fromkeys([*run.ledger.excitation, *files]))
