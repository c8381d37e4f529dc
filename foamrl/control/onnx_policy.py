"""An ONNX file as a policy, on ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnxruntime

from foamrl.errors import InputError
from foamrl.systems.spec import Spec

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def _open(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    # ONNX Runtime's errors have no base of their own.
    except Exception as error:
        raise InputError(f"{path} is not a whole ONNX model in one file: {error}") from None


def trained_for(path: Path) -> Spec | None:
    """Known if foamrl wrote the file."""
    spec = _open(path).get_modelmeta().custom_metadata_map.get("spec")
    return Spec.model_validate_json(spec) if spec else None


class OnnxPolicy:
    """The first input is the observation, and the first output the action in [-1, 1].

    Any other input NAME starts as zeros, and is then fed from the output `next_NAME`.
    """

    def __init__(self, path: Path, spec: Spec) -> None:
        self._session = _open(path)
        inputs, outputs = self._session.get_inputs(), [output.name for output in self._session.get_outputs()]
        if not inputs or any(given.type not in TYPES for given in inputs):
            raise InputError(f"{path} must take floating-point inputs, the observation first.")
        # An axis of free length is a batch of one.
        self._zeros = {
            given.name: np.zeros([n if isinstance(n, int) else 1 for n in given.shape], TYPES[given.type])
            for given in inputs
        }
        self._observation, *self._memories = self._zeros
        self._outputs = [outputs[0], *(f"next_{name}" for name in self._memories)]
        if missing := set(self._outputs) - set(outputs):
            raise InputError(f"{path} has more inputs than the observation, but no output {min(missing)!r}.")
        size, self._shape = len(spec.sensors) + len(spec.signals), self._zeros[self._observation].shape
        if math.prod(self._shape) != size:
            raise InputError(
                f"{path} takes an observation of shape {self._shape}; the system gives {size} values."
            )
        self.reset()
        if (count := len(self.act(np.zeros(size)))) != len(spec.actions):
            raise InputError(f"{path} gives {count} actions; the system takes {len(spec.actions)}.")
        self.reset()

    def reset(self) -> None:
        self._feed = dict(self._zeros)

    def act(self, observation: np.ndarray) -> np.ndarray:
        kind = self._zeros[self._observation].dtype
        self._feed[self._observation] = np.asarray(observation, kind).reshape(self._shape)
        action, *memories = self._session.run(self._outputs, self._feed)
        self._feed.update(zip(self._memories, memories, strict=True))
        return action.ravel()
