"""Train any stable-baselines3 agent inside the surrogate of `foamrl run cylinder`."""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

import foamrl

env = VecMonitor(foamrl.make_latent_vec_env("runs/cylinder", count=96))
PPO("MlpPolicy", env, n_steps=50, batch_size=1200, verbose=1).learn(10_000)
