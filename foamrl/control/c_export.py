"""The whole controller as one C99 file, made by tracing `Controller.exported_step`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
import numpy as np
import torch

from foamrl.control.controller import Controller
from foamrl.surrogate.kernels import MATRIX, MAXIMUM, MULTIPLY_ADD, SIGMOID
from foamrl.surrogate.tracing import Program

KINDS = {MULTIPLY_ADD: "MULTIPLY_ADD", SIGMOID: "SIGMOID", MAXIMUM: "MAXIMUM", MATRIX: "MATRIX"}
IN_A_LINE = 8


def _listed(texts: Iterable[object]) -> str:
    items = list(map(str, texts))
    return ",\n    ".join(", ".join(items[k : k + IN_A_LINE]) for k in range(0, len(items), IN_A_LINE))


def _floats(values: Iterable[float]) -> str:
    return _listed(f"{value:.8e}f" for value in values)


def _comment(text: str) -> str:
    """Users' names can neither end a comment nor join its lines."""
    return (
        " ".join(text.split()).replace("*/", "* /").replace("/*", "/ *").replace("?", "? ").replace("\\", " ")
    )


def c_source(controller: Controller, notes: Sequence[str] = ()) -> str:
    """`notes` go into the comment at its head."""
    spec, program = controller.spec, Program()
    inputs = (*spec.sensors, *(signal.name for signal in spec.signals))
    outputs = controller.exported_step(program.new([len(inputs)]), program.new(controller.blank().shape))
    # Column by column, so that a compiler can do all the rows of one at once.
    weights = torch.cat([torch.cat([weight.T, bias[None]]).flatten() for weight, bias in program.layers])
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"listed": _listed, "floats": _floats, "comment": _comment}
    return environment.from_string(Path(__file__).with_name("controller.c.jinja").read_text()).render(
        spec=spec,
        notes=notes,
        inputs=inputs,
        memory=controller.blank().numel(),
        slots=program.size,
        constants=program.constants,
        weights=weights.tolist(),
        operands=np.concatenate(program.operands),
        instructions=[(KINDS[kind], *rest) for kind, *rest in program.instructions],
        results=program.listed(outputs),
    )
