"""Finite-difference solvers of the two equations, compiled, over a batch of periodic states.

Each advances `states`, [batch, points], in place by `steps` time steps under `forcing`, [batch, points].
"""

import numpy as np
from numba import njit

BURGERS_VISCOSITY = 0.01
KS_LENGTH = 8 * np.pi
# The widest stencil reaches this far beyond each end of the grid.
GHOSTS = 4

compiled = njit(cache=True, nogil=True, fastmath={"contract", "arcp", "reassoc"}, error_model="numpy")


@compiled
def _wrap(padded: np.ndarray, points: int) -> None:
    for i in range(GHOSTS):
        padded[i] = padded[points + i]
        padded[points + GHOSTS + i] = padded[GHOSTS + i]


@compiled
def burgers(states: np.ndarray, forcing: np.ndarray, dt: float, steps: int) -> None:
    """u_t + (u²/2)_x = nu u_xx + f on [0, 1): Euler, second-order backward flux, fourth-order diffusion."""
    points = states.shape[1]
    convection, diffusion = points / 4, BURGERS_VISCOSITY * points**2 / 12
    u = np.empty(points + 2 * GHOSTS)
    for member in range(len(states)):
        state, f = states[member], forcing[member]
        for _ in range(steps):
            for i in range(points):
                u[i + 4] = state[i]
            _wrap(u, points)
            for i in range(points):
                flux = 3 * u[i + 4] ** 2 - 4 * u[i + 3] ** 2 + u[i + 2] ** 2
                curvature = 16 * (u[i + 3] + u[i + 5]) - (u[i + 2] + u[i + 6]) - 30 * u[i + 4]
                state[i] += dt * (diffusion * curvature - convection * flux + f[i])


@compiled
def kuramoto_sivashinsky(states: np.ndarray, forcing: np.ndarray, dt: float, steps: int) -> np.ndarray:
    """u_t + u_xx + u_xxxx + (u²/2)_x = f on [0, 8 pi), by RK4.

    Returns [batch, 2]: the means, over space and the starts of the steps, of
    dx⁴ u_xx² + dx² ((u²)_x)² + u f, and of u_xx² + u_x² + u f (eq. 14).
    """
    points = states.shape[1]
    per_dx = points / KS_LENGTH
    per_dx2, per_dx4 = per_dx**2, per_dx**4
    costs = np.zeros((len(states), 2))
    u, slope, change = np.empty(points + 2 * GHOSTS), np.zeros(points), np.zeros(points)
    # dx² u_xx and dx (u²)_x.
    bend, flux = np.empty(points), np.empty(points)
    for member in range(len(states)):
        state, f = states[member], forcing[member]
        published, paper = 0.0, 0.0
        for _ in range(steps):
            for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
                for i in range(points):
                    u[i + 4] = state[i] + reach * dt * slope[i]
                _wrap(u, points)
                # Few arrays in each loop, or the compiler does not vectorise it.
                for i in range(points):
                    here = 25 / 12 * u[i + 4] ** 2
                    back = (
                        here - 4 * u[i + 3] ** 2 + 3 * u[i + 2] ** 2 - 4 / 3 * u[i + 1] ** 2 + u[i] ** 2 / 4
                    )
                    fore = 4 * u[i + 5] ** 2 - 3 * u[i + 6] ** 2 + 4 / 3 * u[i + 7] ** 2 - u[i + 8] ** 2 / 4
                    flux[i] = back if u[i + 4] >= 0 else fore - here
                for i in range(points):
                    one, two, three = u[i + 3] + u[i + 5], u[i + 2] + u[i + 6], u[i + 1] + u[i + 7]
                    bend[i] = 3 / 2 * one - 3 / 20 * two + three / 90 - 49 / 18 * u[i + 4]
                    fourth = 91 / 8 * u[i + 4] - 122 / 15 * one + 169 / 60 * two - 2 / 5 * three
                    slope[i] = -per_dx4 * (fourth + 7 / 240 * (u[i] + u[i + 8]))
                for i in range(points):
                    slope[i] += f[i] - bend[i] * per_dx2 - flux[i] * per_dx / 2
                    change[i] += weight * dt * slope[i]
                if reach == 0:
                    for i in range(points):
                        rise = 45 * (u[i + 5] - u[i + 3]) - 9 * (u[i + 6] - u[i + 2]) + u[i + 7] - u[i + 1]
                        published += bend[i] ** 2 + flux[i] ** 2 + u[i + 4] * f[i]
                        paper += bend[i] ** 2 * per_dx4 + (rise / 60) ** 2 * per_dx2 + u[i + 4] * f[i]
            for i in range(points):
                state[i] += change[i]
                change[i] = 0
        costs[member, 0], costs[member, 1] = published / (steps * points), paper / (steps * points)
    return costs
