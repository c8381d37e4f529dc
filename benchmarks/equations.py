"""Each equation's environment and batch against a plain NumPy loop over the same scheme."""

import gymnasium
import numpy as np
from timing import seconds

import foamrl  # noqa: F401  (registers the environments)


def stencil(u, first, weights):
    """The sum of weights[k] u[i + first + k] on a periodic grid."""
    padded = np.concatenate([u[-4:], u, u[:4]])
    return np.correlate(padded[4 + first : 4 + first + len(u) + len(weights) - 1], weights)


def burgers(u, f):
    flux, curvature = 150 / 4 * np.array([1, -4, 3]), 0.01 * 150**2 / 12 * np.array([-1, 16, -30, 16, -1])
    for _ in range(500):
        u = u + 1e-3 * (stencil(u, -2, curvature) - stencil(u * u, -2, flux) + f)
    return u


def kuramoto_sivashinsky(u, f):
    dx = 8 * np.pi / 64
    second = np.array([1 / 90, -3 / 20, 3 / 2, -49 / 18, 3 / 2, -3 / 20, 1 / 90])
    fourth = np.array([7 / 240, -2 / 5, 169 / 60, -122 / 15, 91 / 8, -122 / 15, 169 / 60, -2 / 5, 7 / 240])
    backward = np.array([1 / 4, -4 / 3, 3, -4, 25 / 12])
    forward, cost = -backward[::-1], 0

    def slope(u):
        bend, flux = (
            stencil(u, -3, second),
            np.where(u >= 0, stencil(u * u, -4, backward), stencil(u * u, 0, forward)),
        )
        return f - bend / dx**2 - stencil(u, -4, fourth) / dx**4 - flux / (2 * dx), bend, flux

    for _ in range(250):
        k1, bend, flux = slope(u)
        cost += np.mean(bend**2 + flux**2 + u * f)
        k2 = slope(u + 5e-4 * k1)[0]
        k3 = slope(u + 5e-4 * k2)[0]
        u = u + 1e-3 / 6 * (k1 + 2 * k2 + 2 * k3 + slope(u + 1e-3 * k3)[0])
    return u


def measure(name, plain):
    env, batch = gymnasium.make(name), gymnasium.make_vec(name, 256)
    start, action = env.reset(seed=0)[1]["field"], np.full(env.action_space.shape, 0.3, np.float32)
    forcing = env.unwrapped.system.physical(action) @ env.unwrapped._equation.shapes
    assert np.allclose(env.step(action)[4]["field"], plain(start, forcing), atol=1e-9)
    batch.reset(seed=0)
    loop = seconds(lambda: plain(start, forcing))
    one, many = (
        seconds(lambda: env.step(action)[3] and env.reset()),
        seconds(lambda: batch.step(np.tile(action, (256, 1)))) / 256,
    )
    print(f"| {name} | {1 / one:,.0f} | {loop / one:.0f}x | {loop / many:.0f}x |")


print("| Environment | Steps a second | Against NumPy | Each of a batch of 256 |")
measure("foamrl/Burgers-v0", burgers)
measure("foamrl/KuramotoSivashinsky-v0", kuramoto_sivashinsky)
