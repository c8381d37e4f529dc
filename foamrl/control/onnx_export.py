"""The whole controller as one ONNX file. docs/deploying.md describes its inputs and outputs."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from foamrl.control.controller import Controller
from foamrl.storage import atomic


class _Step(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.controller.exported_step(observation, memory)


def export_onnx(controller: Controller, path: Path, notes: Mapping[str, str]) -> None:
    """`notes` go into the file's metadata, beside the spec."""
    spec, step = controller.spec, _Step(controller).eval()
    inputs = (torch.zeros(len(spec.sensors) + len(spec.signals)), controller.blank())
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
    onnx.helper.set_model_props(model, {"spec": spec.model_dump_json(), **notes})
    with atomic(path) as draft:
        draft.write_bytes(model.SerializeToString())
