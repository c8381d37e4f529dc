"""Model files: safetensors, with what is needed to build the model as JSON in the header."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from foamrl.errors import InputError
from foamrl.storage import FORMAT_VERSION, atomic, check_format


def save_weights(path: Path, layout: BaseModel, tensors: dict[str, Tensor], origin: object) -> None:
    """`origin` says what made the model."""
    # One entry: safetensors writes several in a random order, which would change the file's digest.
    header = {
        "foamrl": to_json({"format_version": FORMAT_VERSION, "layout": layout, "origin": origin}).decode()
    }
    with atomic(path) as draft:
        draft.write_bytes(save({name: t.cpu().contiguous() for name, t in tensors.items()}, header))


def load_weights[Layout: BaseModel](path: Path, layout: type[Layout]) -> tuple[Layout, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["foamrl"])
            check_format(path, header["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return layout.model_validate(header["layout"]), tensors
    except (OSError, KeyError, SafetensorError, ValidationError) as error:
        raise InputError(f"{path} is not a whole foamrl model of this kind: {error}") from error
