"""Train PPO straight on live pimpleFoam. A good controller takes far more steps than these."""

import gymnasium
from stable_baselines3 import PPO

import foamrl  # noqa: F401  (registers the environment)

with gymnasium.make("foamrl/Cylinder-v0", mesh="coarse") as env:
    PPO("MlpPolicy", env, n_steps=200, batch_size=50, seed=0, verbose=1).learn(400)
