"""Run the controller of `foamrl run cylinder` in live pimpleFoam."""

import foamrl

controller = foamrl.load_controller("runs/cylinder")
with foamrl.make_env("runs/cylinder") as env:
    observation, info = env.reset(seed=0)
    controller.reset()
    truncated = False
    while not truncated:
        observation, reward, terminated, truncated, info = env.step(controller.act(observation))
print(f"t = {info['time']:.2f} s: Cd = {info['cd']:.3f}, Cl = {info['cl']:.3f}")
