"""Which sensors tell most about the latent state."""

from collections.abc import Sequence

import torch
from torch import Tensor


def rank(
    histories: Tensor, known: Tensor, targets: Sequence[Tensor], count: int, noise: float
) -> list[tuple[int, float]]:
    """Adds, each time, the sensor that lowers the error of a linear estimate of the targets most.

    `histories` is [sensors, samples, steps], with white `noise` still to come. `known` is [samples, size],
    and is had without any sensor. Each target is [samples, size], and all count alike.
    Returns each sensor with the RMS share of the targets that is left unexplained.
    """
    samples, steps = histories.shape[1:]
    wanted = torch.cat([target / target.norm().clamp(min=1e-12) for target in targets], 1).double()
    columns, ridge = histories.double(), samples * noise**2 * torch.eye(steps, dtype=torch.float64)
    # Block Gram-Schmidt on inner products, where each column's noise is orthogonal to all else.
    flat = columns.transpose(1, 2).flatten(0, 1)
    own, crossed = columns.transpose(1, 2) @ columns + ridge, flat @ wanted
    left, factors = float(wanted.square().sum()), flat.new_zeros(len(flat), 0)

    def take(products: Tensor, gram: Tensor, with_targets: Tensor) -> None:
        nonlocal own, crossed, left, factors
        root = torch.linalg.cholesky(gram)
        factor, explained = (
            torch.linalg.solve_triangular(root, m, upper=False) for m in (products.T, with_targets)
        )
        blocks = factor.T.unflatten(0, (-1, steps))
        own, crossed = own - blocks @ blocks.transpose(1, 2), crossed - factor.T @ explained
        left, factors = left - float(explained.square().sum()), torch.cat([factors, factor.T], 1)

    free = known.double()
    take(flat @ free, free.T @ free + 1e-6 * samples * torch.eye(free.shape[1]), free.T @ wanted)
    ranked: dict[int, float] = {}
    for _ in range(min(count, len(columns))):
        parts = crossed.unflatten(0, (-1, steps))
        gains = (parts * torch.linalg.solve(own, parts)).sum((1, 2))
        gains[list(ranked)] = -1
        best = int(gains.argmax())
        rows = slice(best * steps, (best + 1) * steps)
        products = flat @ flat[rows].T - factors @ factors[rows].T
        products[rows] = 0
        take(products, own[best], parts[best])
        ranked[best] = (max(left, 0) / len(targets)) ** 0.5
    return list(ranked.items())
