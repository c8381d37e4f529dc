from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

import foamrl
from foamrl.config import Hardware
from foamrl.config.learning import Observer
from foamrl.control.controller import Controller
from foamrl.control.doubt import DoubtedSystem
from foamrl.control.gradient import Imagination
from foamrl.control.latent_env import LatentVecEnv
from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.runs.folder import RunFolder
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.observer import SensorFaults
from foamrl.surrogate.training import Lesson


def learn(fitted, **overrides):
    experiment = foamrl.load_experiment(
        "cylinder", {"agent.td3.steps": 1500, "agent.gradient.steps": 40, **overrides}
    )
    system = LatentSystem(*fitted, experiment)
    return system, train_controller(system, experiment.agent, None, Lesson(0))


@pytest.mark.parametrize("learner", ["gradient", "td3"])
def test_a_learner_stills_the_true_oscillator_from_its_sensors(fitted, oscillator, learner, tmp_path):
    _, trained = learn(fitted, **{"agent.learner": learner})
    trained.save(tmp_path / "controller.safetensors")
    controller = Controller.load(tmp_path / "controller.safetensors")
    assert controller.learner_state.keys() == trained.learner_state.keys()
    # Left alone, it has a standard deviation of 0.71.
    assert oscillator(50, 100, controller).quantity("cl")[-30:].std() < 0.07


def test_refining_replays_the_sensor_heads_errors_and_still_stills_the_oscillator(fitted, oscillator):
    (model, data), experiment = fitted, foamrl.load_experiment("cylinder", {"agent.gradient.steps": 40})
    glitch = torch.zeros_like(data.sensors)
    glitch[20, 1] = 100
    system = LatentSystem(model, replace(data, sensors=data.sensors + glitch), experiment, refining=True)
    start = system.start_from(system.starts[:1], torch.Generator().manual_seed(0))
    errors = system.outside(start, 30)[2][:, 0, 0].abs()
    assert errors.argmax() == 3 * (20 - system.starts[0, -1] - 1) + 1
    system = LatentSystem(model, data, experiment, refining=True)
    controller = train_controller(system, experiment.agent, None, Lesson(refining=True))
    assert oscillator(50, 100, controller).quantity("cl")[-30:].std() < 0.07


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("learner", ["gradient", "td3"])
def test_learning_on_cuda(fit_oscillator, oscillator, learner):
    _, controller = learn(
        fit_oscillator([oscillator(s) for s in range(4)], device="cuda"), **{"agent.learner": learner}
    )
    assert oscillator(50, 100, controller).quantity("cl")[-30:].std() < 0.07


def test_the_environment_and_the_gradient_learner_see_the_same_rewards(fitted, monkeypatch):
    # The two draw their sensor noise in another order.
    quiet = fitted[0].config.observer.model_copy(update={"noise": 0})
    monkeypatch.setattr(fitted[0], "config", fitted[0].config.model_copy(update={"observer": quiet}))
    hardware = {"delay": 1, "lag": 0.1, "dead": [0]}
    system, controller = learn(
        fitted, hardware=hardware, **{"agent.gradient.steps": 1, "agent.unsteadiness": 1}
    )
    # The environment's observations are those of the surrogate's observer.
    controller.observer.load_state_dict(system.surrogate.observer.state_dict())
    env = LatentVecEnv(system, 2 * system.members, 30, shaped=True)
    env.seed(5)
    observations, stepped = env.reset(), []
    for _ in range(30):
        observations, rewards, dones, infos = env.step(
            controller.policy(torch.tensor(observations)).tanh().numpy()
        )
        stepped.append(rewards)
    imagined, _ = Imagination(system, controller, training=True)(
        system.reset(2, torch.Generator().manual_seed(5)), 30
    )
    assert np.array(stepped) == pytest.approx(imagined.transpose(1, 2).flatten(1).numpy(), abs=1e-3)
    assert dones.all() and infos[0]["TimeLimit.truncated"]
    assert not np.array_equal(infos[0]["terminal_observation"], observations[0])


def test_a_warm_start_leaves_the_limit_that_it_was_driven_to(fitted, oscillator):
    experiment = foamrl.load_experiment("cylinder", {"agent.gradient.steps": 100})
    system, stuck = learn(fitted, **{"agent.gradient.steps": 1})
    stuck.policy[-1].bias.fill_(30)
    controller = train_controller(system, experiment.agent, stuck, Lesson(0))
    # Scaling alone would leave tanh(2) = 0.96, so anything less has been learned.
    assert abs(oscillator(50, 100, controller).actions[-30:].mean()) < 0.9


def test_the_hardware_acts_inside_the_surrogate(fitted):
    experiment = foamrl.load_experiment("cylinder", {"hardware": {"dead": [1], "rate_limit": 2, "delay": 2}})
    system = LatentSystem(*fitted, experiment)
    first = system.reset(5, torch.Generator())
    start, state = first.loop, system.advance(first, torch.ones(system.members, 5, 1)).loop
    assert not state.readings[..., 1].any()
    assert torch.equal(system.seen(state)[0][..., -1, :], start.readings[..., -2, :])
    torch.testing.assert_close(state.ramp[..., 1], (state.ramp[..., 0] + 0.2).clamp(max=1))


def test_noise_in_the_surrogate_is_in_units_of_the_uncontrolled_spread(finished_run):
    run, random = RunFolder(finished_run), torch.Generator().manual_seed(0)
    model = Surrogate.load(finished_run / run.surrogate.file)
    still = run.load(run.results()["uncontrolled"]["files"])[0].sensors.std(0)
    config, spread = Observer(noise=0, offset=0), model.sensor_scaling.spread
    faults = SensorFaults(config, Hardware(noise=0.1), model.spec, spread, (4000,), random)
    assert faults(torch.zeros(4000, 1, 12))[:, 0].std(0).numpy() == pytest.approx(0.1 * still, rel=0.08)
    assert spread.numpy() != pytest.approx(still, rel=0.15)


def test_a_controller_for_averaged_readings_takes_all_of_an_interval(finished_run):
    plain = foamrl.load_controller(finished_run)
    averaging = Controller(
        plain.layout.model_copy(update={"spec": plain.spec.model_copy(update={"averaged": True})})
    )
    averaging.load_state_dict(plain.state_dict())
    for samples in np.random.default_rng(0).normal(0, 0.1, (14, 5, 12)):
        assert (action := averaging.act(samples)) == pytest.approx(plain.act(samples.mean(0)), abs=1e-5)
    assert action.any()
    with pytest.raises(foamrl.InputError, match="12 finite readings"):
        plain.act(samples)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_latent_environment_passes_both_checkers(finished_run):
    env = foamrl.make_latent_env(finished_run)
    check_env(env, skip_render_check=True)
    env_checker.check_env(env)


def test_the_batch_has_any_size_and_refuses_bad_actions(finished_run):
    env = foamrl.make_latent_vec_env(finished_run, 7)
    assert len(env.reset()) == len(env.step(np.zeros((7, 1)))[1]) == 7
    with pytest.raises(foamrl.InputError, match="not finite"):
        env.step(np.full((7, 1), np.nan))


@pytest.mark.parametrize("observation", [np.zeros(11), np.full(12, np.nan)])
def test_the_controller_refuses_bad_readings(finished_run, observation):
    with pytest.raises(foamrl.InputError, match="12 finite readings"):
        foamrl.load_controller(finished_run).act(observation)


def test_doubt_misplaces_the_actuator_but_not_the_controllers_memory(fitted):
    system = DoubtedSystem(*fitted, foamrl.load_experiment("cylinder"), refining=False)
    start = system.reset(200, torch.Generator().manual_seed(0))
    outside = system.outside(start, 2)
    assert all(torch.equal(*error) for error in outside[3:5])
    resting = start.loop._replace(commands=0 * start.loop.commands)
    after = system.step(resting, torch.full_like(resting.ramp[..., :1], 0.5), [part[0] for part in outside])
    moved = after.ramp[..., -1] / 0.5
    assert 0.4 <= moved.min() < 0.6 and 1.4 < moved.max() <= 1.6
    assert (after.commands[..., -1, 0] == 0.5).all()


@pytest.mark.parametrize("refining", [False, True])
def test_a_controller_trained_in_doubt_stills_the_true_oscillator(fitted, oscillator, refining):
    experiment = foamrl.load_experiment("cylinder", {"agent.gradient.steps": 40})
    system = DoubtedSystem(*fitted, experiment, refining)
    controller = train_controller(system, experiment.agent, None, Lesson(refining=refining))
    assert oscillator(50, 100, controller).quantity("cl")[-30:].std() < 0.07


@pytest.mark.parametrize(("refining", "stirred"), [(False, True), (True, False)])
def test_only_a_first_controllers_flow_is_kept_moving(fitted, refining, stirred):
    system = DoubtedSystem(*fitted, foamrl.load_experiment("cylinder"), refining)
    stirs = system.outside(system.reset(50, torch.Generator().manual_seed(0)), 20)[-1]
    assert (stirs.norm(dim=-1).mean() > 0.03 * system.usual_motion) == stirred


def test_only_a_first_controller_pays_for_the_lifts_swing(fitted):
    experiment = foamrl.load_experiment("cylinder", {"agent.unsteadiness": 0.5})
    first, later = (DoubtedSystem(*fitted, experiment, refining) for refining in (False, True))
    loop = first.reset(1, torch.Generator().manual_seed(0)).loop
    recent = torch.tensor([[1.0, 0.0], [1.0, 0.0], [1.0, 0.6]])[:, None, None].expand(
        -1, *loop.ramp.shape[:2], -1
    )

    def extra(shaped):
        moment = recent, loop.latent, loop.latent, loop.ramp, shaped
        return (later.reward(*moment) - first.reward(*moment)).numpy()

    assert extra(shaped=True) == pytest.approx(0.4, abs=1e-5) and not extra(shaped=False).any()
