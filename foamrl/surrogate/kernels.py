"""Runs a traced step through time, and back for its gradients, with no Python between the operations.

A frame has a slot for each number that the step reads or computes, for `LANES` rollouts side by side. An
instruction is (kind, first slot of its result, size of its result, first of its operands, their count, first
weight, whether those are trained). Operands are places in the frame, in one array for all instructions.
"""

from typing import Any

import numpy as np
from numba import njit

from foamrl.surrogate.lanes import LANES, every, if_less, load, store

# a * b + c; 1 / (1 + exp(-a)); max(a, b); a matrix times all the operands.
MULTIPLY_ADD, SIGMOID, MAXIMUM, MATRIX = range(4)

compiled = njit(cache=True, nogil=True, error_model="numpy")


@njit(inline="always")
def _sigmoid(x: Any) -> Any:
    """To 1e-6, from exp(x) = exp(x / 16) ** 16."""
    one, low, high = every(1), every(-16), every(16)
    y = if_less(x, low, low, if_less(high, x, high, x)) * every(-1 / 16)
    power = every(1 / 24) + y * (every(1 / 120) + y * (every(1 / 720) + y * every(1 / 5040)))
    power = one + y * (one + y * (every(1 / 2) + y * (every(1 / 6) + y * power)))
    for _ in range(4):
        power = power * power
    return one / (one + power)


@njit(inline="always")
def _add(values: np.ndarray, place: int, more: Any) -> None:
    store(values, place, load(values, place) + more)


@njit(inline="always")
def _add_product(
    matrix: np.ndarray, strides: tuple[int, int], source: np.ndarray, read: np.ndarray, target: np.ndarray,
    written: np.ndarray,
) -> None:  # fmt: skip
    """target[written[r]] += matrix[r, c] * source[read[c]], four rows at once so that loads serve several."""
    (down, across), last = strides, len(written) - 1
    for row in range(0, last + 1, 4):
        r0, r1, r2, r3 = (
            row * down,
            min(row + 1, last) * down,
            min(row + 2, last) * down,
            min(row + 3, last) * down,
        )
        s0 = s1 = s2 = s3 = every(0)
        for column in range(len(read)):
            x, at = load(source, read[column]), column * across
            s0 = s0 + every(matrix[np.uintp(r0 + at)]) * x
            s1 = s1 + every(matrix[np.uintp(r1 + at)]) * x
            s2 = s2 + every(matrix[np.uintp(r2 + at)]) * x
            s3 = s3 + every(matrix[np.uintp(r3 + at)]) * x
        _add(target, written[row], s0)
        if row + 1 <= last:
            _add(target, written[row + 1], s1)
        if row + 2 <= last:
            _add(target, written[row + 2], s2)
        if row + 3 <= last:
            _add(target, written[row + 3], s3)


@compiled
def forward(
    frames: np.ndarray, instructions: np.ndarray, operands: np.ndarray, weights: np.ndarray, state: np.ndarray
) -> None:
    """Each frame but the last is computed, and what it has at `state` becomes the beginning of the next."""
    places = np.arange(0, frames.shape[1], LANES).astype(np.uint32)
    for time in range(len(frames) - 1):
        frame = frames[time]
        for kind, first, size, listed, count, weight, _ in instructions:
            given, out = operands[listed : listed + count], places[first : first + size]
            if kind == MULTIPLY_ADD:
                for k in range(size):
                    a, b, c = given[k], given[size + k], given[2 * size + k]
                    store(frame, out[k], load(frame, a) * load(frame, b) + load(frame, c))
            elif kind == MAXIMUM:
                for k in range(size):
                    x, y = load(frame, given[k]), load(frame, given[size + k])
                    store(frame, out[k], if_less(x, y, y, x))
            elif kind == SIGMOID:
                for k in range(size):
                    store(frame, out[k], _sigmoid(load(frame, given[k])))
            else:
                for place in out:
                    store(frame, place, every(0))
                _add_product(weights[weight:], (count, 1), frame, given, frame, out)
        following = frames[time + 1]
        for k in range(len(state)):
            store(following, places[k], load(frame, state[k]))


@compiled
def backward(
    frames: np.ndarray,
    instructions: np.ndarray,
    operands: np.ndarray,
    weights: np.ndarray,
    state: np.ndarray,
    outputs: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """The gradient by the weights, from that by the `outputs`, which is [steps, outputs * LANES]."""
    places, zero = np.arange(0, frames.shape[1], LANES).astype(np.uint32), every(0)
    # A matrix's last columns are done with whole lanes too, which add zeros to what follows.
    gradient, slope = np.zeros(len(weights) + LANES, np.float32), np.zeros_like(frames[0])
    turned, rows = np.empty(LANES * LANES, np.float32), np.empty(instructions[:, 2].max(), np.uint32)
    for time in range(len(frames) - 2, -1, -1):
        frame, later, asked = frames[time], slope[: LANES * len(state)].copy(), wanted[time]
        slope.fill(0)
        for k in range(len(state)):
            _add(slope, state[k], load(later, LANES * k))
        for k in range(len(outputs)):
            _add(slope, outputs[k], load(asked, LANES * k))
        for kind, first, size, listed, count, weight, trained in instructions[::-1]:
            given, out = operands[listed : listed + count], places[first : first + size]
            if kind == MULTIPLY_ADD:
                for k in range(size):
                    a, b, c, d = given[k], given[size + k], given[2 * size + k], load(slope, out[k])
                    _add(slope, a, d * load(frame, b))
                    _add(slope, b, d * load(frame, a))
                    _add(slope, c, d)
            elif kind == MAXIMUM:
                for k in range(size):
                    a, b, d = given[k], given[size + k], load(slope, out[k])
                    _add(slope, a, if_less(load(frame, a), load(frame, b), zero, d))
                    _add(slope, b, if_less(load(frame, a), load(frame, b), d, zero))
            elif kind == SIGMOID:
                for k in range(size):
                    s = load(frame, out[k])
                    _add(slope, given[k], load(slope, out[k]) * s * (every(1) - s))
            else:
                _add_product(weights[weight:], (1, count), slope, out, slope, given)
                for begin in range(0, count * trained, LANES):
                    for k in range(LANES):
                        for lane in range(LANES):
                            turned[lane * LANES + k] = (
                                frame[given[begin + k] + np.uint32(lane)] if begin + k < count else 0
                            )
                    for k in range(size):
                        rows[k] = weight + k * count + begin
                    _add_product(slope[out[0] :], (LANES, 1), turned, places[:LANES], gradient, rows[:size])
    return gradient[: len(weights)]
