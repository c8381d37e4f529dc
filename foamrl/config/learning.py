"""The `[surrogate]` and `[agent]` sections."""

from typing import Literal

from pydantic import Field

from foamrl.config.objective import Objective
from foamrl.config.section import Count, Index, NonNegative, Positive, Section, Share, Width


class Training(Section):
    steps: Count
    """Optimiser steps."""
    batch: Width
    """Samples in each step."""
    rate: Positive
    """Peak learning rate."""


class Cae(Training):
    steps: Count = 500
    batch: Width = 16
    rate: Positive = 5e-3
    channels: tuple[Width, ...] = Field(default=(8, 16, 32), min_length=1, max_length=6)
    """Filters of each convolution, which halves the grid."""
    features: Width = 64
    """Size of the CAE's code."""


class Fae(Training):
    steps: Count = 200
    batch: Width = 64
    rate: Positive = 1e-3
    hidden: tuple[Width, ...] = (64,)
    """Hidden layers of the encoder, and of the decoder."""


class Estimator(Training):
    steps: Count = 400
    batch: Width = 32
    rate: Positive = 1e-3
    channels: tuple[Width, ...] = Field(default=(32, 64, 128), min_length=1, max_length=6)
    """Filters of each convolution, which is followed by 2 x 2 pooling."""
    hidden: tuple[Width, ...] = (256, 128)
    """Hidden layers of the MLP."""


class Heads(Training):
    steps: Count = 400
    batch: Width = 128
    rate: Positive = 1e-2
    hidden: tuple[Width, ...] = (32,)
    """Hidden layers."""


class Observer(Heads):
    history: int = Field(default=6, ge=1, le=100)
    """Control steps of readings and actions that the observer sees."""
    probes: tuple[Index, ...] = ()
    """The sensors that the controller uses, counted from 0. Empty means all."""
    noise: NonNegative = 0.05
    """Sensor noise added in training, in standard deviations of each sensor."""
    offset: NonNegative = 0.05
    """Constant sensor error drawn for each training rollout, in the same unit."""
    relative: bool = True
    """Whether it sees only how readings differ from their mean over the history."""
    dropout: Share = 0.0
    """Chance that a probe is dead in a training rollout."""


class Dynamics(Training):
    steps: Count = 700
    batch: Width = 32
    rate: Positive = 5e-3
    members: int = Field(default=3, ge=1, le=32)
    """Models in the ensemble."""
    cells: Width = 32
    """LSTM cells of each."""
    horizon: float = Field(default=1.5, gt=0, le=100)
    """Length of the training rollouts, in periods of the uncontrolled system."""


class Surrogate(Section):
    latent: Width = 24
    """Size of the latent state."""
    reward: Literal["latent", "field"] = "latent"
    """`latent`: a head on the latent state. `field`: the CNN-MLP on the decoded field."""
    holdout: float = Field(default=0.15, gt=0, le=0.5)
    """Share of each excitation episode, at its end, that is kept out of fitting to measure errors."""
    cae: Cae = Cae()
    fae: Fae = Fae()
    estimator: Estimator = Estimator()
    heads: Heads = Heads()
    observer: Observer = Observer()
    dynamics: Dynamics = Dynamics()


class Gradient(Training):
    steps: Count = 130
    batch: Width = 12
    """Starts in each step. Every ensemble member runs them all."""
    rate: Positive = 1.5e-2
    hidden: tuple[Width, ...] = (32,)
    """Hidden layers of the policy."""
    horizon: float = Field(default=6, gt=0, le=100)
    """Length of a rollout, in periods of the uncontrolled system."""


class Td3(Training):
    steps: Count = 4000
    batch: Width = 256
    rate: Positive = 3e-3
    """The critics' learning rate."""
    actor_rate: Positive = 3e-4
    """The actor's learning rate."""
    hidden: tuple[Width, ...] = (64, 64)
    """Hidden layers of the policy."""
    critic: tuple[Width, ...] = (64, 64)
    """Hidden layers of each critic."""
    environments: Width = 192
    """Latent environments stepped together."""
    updates: Width = 4
    """Optimiser steps after each step of the environments."""
    horizon: float = Field(default=10, gt=0, le=100)
    """Length of a latent episode, in periods of the uncontrolled system."""
    discount: Share = 0.97
    """Discount for each control step."""
    return_steps: int = Field(default=3, ge=1, le=100)
    """Steps of the n-step return."""
    exploration: NonNegative = 0.2
    """Standard deviation of the action noise."""
    polyak: Share = 0.05
    """Rate at which the target networks follow."""


class Agent(Section):
    learner: Literal["gradient", "td3"] = "gradient"
    """`gradient`: backpropagation through the surrogate. `td3`: stable-baselines3's TD3."""
    shaping: Objective = Objective()
    """A second objective, added to the first in training and when a round's controller is judged."""
    unsteadiness: NonNegative = 0.0
    """Cost in training of the latent state's speed, which is about 1.5 in the uncontrolled flow."""
    disagreement: NonNegative = 0.0
    """Cost in training of the variance between the ensemble members' latent states."""
    disturbance: NonNegative = 0.02
    """Noise added to the latent state at each step, so that the policy has to damp every mode."""
    margin: NonNegative = 0.17
    """Growth per period added to latent oscillations in training, to leave the real loop spare damping."""
    focus: Share = 0.4
    """Share of the rollouts that start from the best third of the recorded states."""
    gradient: Gradient = Gradient()
    td3: Td3 = Td3()

    @property
    def training(self) -> Gradient | Td3:
        """The section of the chosen learner."""
        return self.td3 if self.learner == "td3" else self.gradient
