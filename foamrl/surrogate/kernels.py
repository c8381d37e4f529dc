"""Runs a traced step through time, and back for its gradients, with no Python between the operations.

A frame is [slots, batch]: each number that the step reads or computes has a row. An instruction is
(kind, first slot of its result, size of its result, first of its operands, their count, first weight,
whether those are trained). Operands are slots, listed in one array for all instructions.
"""

import numpy as np
from numba import njit

# a * b + c; 1 / (1 + exp(-a)); max(a, b); a matrix times all the operands.
MULTIPLY_ADD, SIGMOID, MAXIMUM, MATRIX = range(4)
F = np.float32

compiled = njit(cache=True, nogil=True, fastmath={"contract", "arcp", "nsz"}, error_model="numpy")


@njit(inline="always")
def _sigmoid(x: F) -> F:
    """To 1e-6, from exp(x) = exp(x / 16) ** 16. Unlike the library's exp, this uses vector instructions."""
    y = F(-16) if x < -16 else F(16) if x > 16 else x
    y *= F(-1 / 16)
    high = F(1 / 24) + y * (F(1 / 120) + y * (F(1 / 720) + y * F(1 / 5040)))
    power = F(1) + y * (F(1) + y * (F(1 / 2) + y * (F(1 / 6) + y * high)))
    for _ in range(4):
        power *= power
    return F(1) / (F(1) + power)


@compiled
def _gather(frame: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
    for k in range(len(slots)):
        slot = slots[k]
        for j in range(frame.shape[1]):
            rows[k, j] = frame[slot, j]


@compiled
def _scatter(rows: np.ndarray, slots: np.ndarray, frame: np.ndarray) -> None:
    for k in range(len(slots)):
        slot = slots[k]
        for j in range(frame.shape[1]):
            frame[slot, j] += rows[k, j]


@compiled
def forward(
    frames: np.ndarray, instructions: np.ndarray, operands: np.ndarray, weights: np.ndarray, state: np.ndarray
) -> None:
    """Each frame but the last is computed, and its `state` slots become the first slots of the next."""
    batch = frames.shape[2]
    rows = np.empty((instructions[:, 4].max(), batch), F)
    for time in range(len(frames) - 1):
        frame = frames[time]
        for kind, first, size, listed, count, weight, _ in instructions:
            slots, out = operands[listed : listed + count], frame[first : first + size]
            if kind == MULTIPLY_ADD:
                for k in range(size):
                    a, b, c = slots[k], slots[size + k], slots[2 * size + k]
                    for j in range(batch):
                        out[k, j] = frame[a, j] * frame[b, j] + frame[c, j]
            elif kind == MAXIMUM:
                for k in range(size):
                    a, b = slots[k], slots[size + k]
                    for j in range(batch):
                        out[k, j] = frame[b, j] if frame[a, j] < frame[b, j] else frame[a, j]
            elif kind == SIGMOID:
                _gather(frame, slots, rows)
                given, result = rows.reshape(-1), out.reshape(-1)
                for j in range(size * batch):
                    result[j] = _sigmoid(given[j])
            else:
                _gather(frame, slots, rows)
                np.dot(weights[weight : weight + size * count].reshape(size, count), rows[:count], out)
        _gather(frame, state, frames[time + 1])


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
    """The gradient by the weights, from that by the `outputs` slots, which is [steps, outputs, batch]."""
    batch, gradient = frames.shape[2], np.zeros_like(weights)
    rows, slope = np.empty((instructions[:, 4].max(), batch), F), np.zeros_like(frames[0])
    later = np.empty((len(state), batch), F)
    product = np.empty((instructions[:, 2] * instructions[:, 4] * instructions[:, 6]).max(), F)
    for time in range(len(frames) - 2, -1, -1):
        frame = frames[time]
        _gather(slope, np.arange(len(state), dtype=np.uint32), later)
        slope.fill(0)
        _scatter(later, state, slope)
        _scatter(wanted[time], outputs, slope)
        for kind, first, size, listed, count, weight, trained in instructions[::-1]:
            slots, out = operands[listed : listed + count], slope[first : first + size]
            if kind == MULTIPLY_ADD:
                for k in range(size):
                    a, b = slots[k], slots[size + k]
                    for j in range(batch):
                        slope[a, j] += out[k, j] * frame[b, j]
                    for j in range(batch):
                        slope[b, j] += out[k, j] * frame[a, j]
                _scatter(out, slots[2 * size :], slope)
            elif kind == MAXIMUM:
                for k in range(size):
                    a, b = slots[k], slots[size + k]
                    for j in range(batch):
                        slope[b if frame[a, j] < frame[b, j] else a, j] += out[k, j]
            elif kind == SIGMOID:
                for k in range(size):
                    a, s = slots[k], np.uint32(first + k)
                    for j in range(batch):
                        slope[a, j] += out[k, j] * frame[s, j] * (F(1) - frame[s, j])
            else:
                if trained:
                    _gather(frame, slots, rows)
                    np.dot(out, rows[:count].T, product[: size * count].reshape(size, count))
                    total = gradient[weight : weight + size * count]
                    for j in range(size * count):
                        total[j] += product[j]
                np.dot(weights[weight : weight + size * count].reshape(size, count).T, out, rows[:count])
                _scatter(rows, slots, slope)
    return gradient
