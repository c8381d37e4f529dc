"""Run the file of `foamrl export runs/cylinder --onnx controller.onnx` with ONNX Runtime alone."""

import numpy as np
import onnxruntime

import foamrl

session = onnxruntime.InferenceSession("controller.onnx")
memory = np.zeros(session.get_inputs()[1].shape, np.float32)
with foamrl.make_env("runs/cylinder") as env:
    observation, info = env.reset(seed=0)
    truncated = False
    while not truncated:
        action, omega, memory = session.run(None, {"observation": observation, "memory": memory})
        observation, reward, terminated, truncated, info = env.step(action)
print(f"Cd = {info['cd']:.3f} at {omega[0]:.3f} rad/s")
