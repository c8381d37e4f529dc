"""The `[surrogate]` and `[agent]` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foamrl.config.objective import Objective
from foamrl.config.section import Count, Index, NonNegative, Positive, Section, Share, Width

Placement = Annotated[int, Field(ge=1, le=4)]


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
    """Size of the CAE's code. The encoder `fae` starts from as many POD modes."""
    placement: Placement = 3
    """Where the action joins (Fig. 2): 1 input, 2 mid-encoder, 3 code, 4 mid-decoder."""
    readout: bool = False
    """Whether a linear map from the code, solved for after training, corrects the decoded snapshot."""


class Fae(Training):
    steps: Count = 200
    batch: Width = 64
    rate: Positive = 1e-3
    hidden: tuple[Width, ...] = (64,)
    """Hidden layers of the encoder, and of the decoder."""
    placement: Placement = 1
    """Where the action joins: 1 input, 2 mid-encoder, 3 the decoder's input, 4 mid-decoder."""


class Estimator(Training):
    steps: Count = 400
    batch: Width = 32
    rate: Positive = 1e-3
    channels: tuple[Width, ...] = Field(default=(32, 64, 128), min_length=1, max_length=6)
    """Filters of each convolution, which is followed by 2 x 2 pooling."""
    hidden: tuple[Width, ...] = (256, 128)
    """Hidden layers of the MLP."""
    placement: Placement = 3
    """Where the scalars join (Fig. 3): 1 input, 2 mid-CNN, 3 the MLP's input, 4 mid-MLP."""


class Regression(Training):
    steps: Count = 400
    batch: Width = 128
    rate: Positive = 1e-2
    hidden: tuple[Width, ...] = (32,)
    """Hidden layers."""


class Heads(Regression):
    moments: bool = False
    """Whether the reward head also sees the fourth moments of a periodic 1-D field and its slope."""


class Observer(Regression):
    history: int = Field(default=12, ge=1, le=100)
    """Control steps of readings and actions that the observer sees."""
    probes: tuple[Index, ...] = ()
    """The sensors that the controller uses, counted from 0. Empty means all."""
    noise: NonNegative = 0.02
    """Sensor noise added in training, in standard deviations of each sensor."""
    offset: NonNegative = 0.05
    """Constant sensor error drawn for each training rollout, in the same unit."""
    relative: bool = True
    """Whether it sees only how readings differ from their mean over the history."""
    dropout: Share = 0.0
    """Chance that a probe is dead in a training rollout."""


class Dynamics(Training):
    steps: Count = 300
    batch: Width = 16
    rate: Positive = 1e-2
    kind: Literal["lstm", "rnn", "dmd"] = "lstm"
    """`lstm`, a plain `rnn`, or `dmd` with control, which is linear and needs no training."""
    members: int = Field(default=3, ge=1, le=32)
    """Models in the ensemble."""
    cells: Width = 32
    """Recurrent cells of each."""
    warm_up: int = Field(default=2, ge=0, le=100)
    """Recorded steps that fill the memory before a rollout."""
    ridge: Positive = 1e-3
    """Penalty in the least-squares fit of the linear part."""
    quadratic: bool = False
    """Whether that fit, and the reward head's, include the products of pairs of inputs."""
    horizon: float = Field(default=1.5, gt=0, le=100)
    """Length of the training rollouts, in periods of the uncontrolled system."""
    physics: NonNegative = 0.0
    """Weight in the loss of the Navier-Stokes residual of decoded forecasts, as in PiMBRL."""


class Surrogate(Section):
    encoder: Literal["fae-cae", "cae", "fae", "pod"] = "fae-cae"
    """`fae-cae`, `cae`, `fae` or `pod`. A system without a field has no CAE."""
    recipe: Literal["default", "paper"] = "default"
    """`paper` trains CAE, FAE, estimator and LSTM on the MSE, at a constant rate, from no linear start."""
    latent: Width = 32
    """Size of the latent state."""
    embedding: int = Field(default=6, ge=1, le=100)
    """Control steps of sensor readings that stand in for the snapshot of a system without a field."""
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

    @property
    def features(self) -> int:
        """Size of what the first stage of the encoder gives."""
        return self.latent if self.encoder in ("cae", "pod") else self.cae.features

    @property
    def plain(self) -> bool:
        return self.recipe == "paper"

    @model_validator(mode="after")
    def _latent_fits(self) -> Self:
        if self.latent > self.features:
            raise ValueError("latent cannot exceed surrogate.cae.features")
        return self


class Gradient(Training):
    steps: Count = 160
    batch: Width = 16
    """Starts in each step. Every ensemble member runs them all."""
    rate: Positive = 4e-3
    hidden: tuple[Width, ...] = (32,)
    """Hidden layers of the policy."""
    activation: Literal["tanh", "silu"] = "tanh"
    """Of those layers: `tanh` or `silu`."""
    horizon: float = Field(default=6, gt=0, le=100)
    """Length of a rollout, in periods of the uncontrolled system."""
    carry: Share = 0.3
    """Share of the rollouts that go on from where one ended in the last step, to train on the long run."""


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
    smoothing: NonNegative = 0.1
    """Standard deviation of the noise on the target policy."""
    real: Share = 0.0
    """Share of each batch that is recorded steps, not the surrogate's, as in PiMBRL."""
    anneal: bool = True
    """Whether both rates fall to zero over the second half of training."""


class Agent(Section):
    learner: Literal["gradient", "td3"] = "gradient"
    """`gradient`: backpropagation through the surrogate. `td3`: stable-baselines3's TD3."""
    shaping: Objective = Objective()
    """A second objective, added to the first in training and when a round's controller is judged."""
    unsteadiness: NonNegative | Literal["auto"] = "auto"
    """Cost in training of the latent state's speed. `auto` sizes it by what the steady flow gains."""
    focus: Share = 0.4
    """Share of the rollouts that start from the best third of the recorded states."""
    gradient: Gradient = Gradient()
    td3: Td3 = Td3()

    @property
    def training(self) -> Gradient | Td3:
        """The section of the chosen learner."""
        return self.td3 if self.learner == "td3" else self.gradient
