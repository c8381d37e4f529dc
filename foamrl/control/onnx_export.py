"""The whole controller as one ONNX file. docs/deploying.md describes its inputs and outputs."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from foamrl.control.controller import Controller
from foamrl.storage import atomic


class _Step(nn.Module):
    """`Controller.act` without hidden state. A row of the memory is readings, action, signals and a 1."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        spec, self.controller = controller.spec, controller
        self.sensors, self.width = len(spec.sensors), len(spec.sensors) + spec.known + 1
        self.middle, self.reach, self.rest = (
            torch.tensor(values, dtype=torch.float32) for values in (*spec.action_scale, spec.rest)
        )

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The last row of the memory holds only the last action, less its rest.
        actions = slice(self.sensors, self.sensors + len(self.rest))
        now = [
            observation[: self.sensors],
            memory[-1, actions] + self.rest,
            observation[self.sensors :],
            torch.ones(1),
        ]
        history = torch.cat([memory[:-1], torch.cat(now)[None]])
        wanted = self.controller(history[:, : self.sensors], history[:, self.sensors : -1])
        change = history[0, -1] * (wanted - self.rest)
        last = torch.cat([torch.zeros(self.sensors), change, torch.zeros(self.width - actions.stop)])
        action = self.rest + change
        return action, self.middle + self.reach * action, torch.cat([history[1:], last[None]])


def export_onnx(controller: Controller, path: Path) -> None:
    spec, step = controller.spec, _Step(controller).eval()
    inputs = (
        torch.zeros(len(spec.sensors) + len(spec.signals)),
        torch.zeros(controller.layout.observer.history, step.width),
    )
    # The exporter lists the optional packages that it does without.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            step,
            inputs,
            input_names=["observation", "memory"],
            output_names=["action", "actuator", "next_memory"],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes the source lines, with their paths, that each node came from.
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.helper.set_model_props(model, {"spec": spec.model_dump_json()})
    with atomic(path) as draft:
        draft.write_bytes(model.SerializeToString())
