"""Model files: safetensors, with what is needed to build the model as JSON in the header."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from foamrl.errors import InputError
from foamrl.storage import FORMAT_VERSION, atomic, check_format

Layout = TypeVar("Layout", bound=BaseModel)


def save_weights(path: Path, layout: BaseModel, tensors: dict[str, Tensor]) -> None:
    header = {"format_version": str(FORMAT_VERSION), "layout": layout.model_dump_json()}
    with atomic(path) as draft:
        draft.write_bytes(save({name: t.cpu().contiguous() for name, t in tensors.items()}, header))


def load_weights(path: Path, layout: type[Layout]) -> tuple[Layout, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            check_format(path, header["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return layout.model_validate_json(header["layout"]), tensors
    except (OSError, KeyError, SafetensorError, ValidationError) as error:
        raise InputError(f"{path} is not a whole foamrl model of this kind: {error}") from error
