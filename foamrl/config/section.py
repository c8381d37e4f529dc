"""The base of every section of an experiment."""

import math
from typing import Annotated, Any, Literal, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
Index = Annotated[int, Field(ge=0)]
Width = Annotated[int, Field(ge=1, le=4096)]
# Names go into OpenFOAM dictionaries and file paths, where other characters have a meaning.
Word = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$", max_length=80)]


def _unit_length(vector: tuple[float, float, float]) -> tuple[float, ...]:
    if not (length := math.hypot(*vector)):
        raise ValueError("a direction cannot be zero")
    return vector if math.isclose(length, 1) else tuple(part / length for part in vector)


Point = Annotated[tuple[float, ...], Field(min_length=2, max_length=3)]
Direction = Annotated[tuple[float, float, float], AfterValidator(_unit_length)]
# Meshes made from CAD files have `:`, `%` and `+` in their patch names.
Patch = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_.:%+-]*$", max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Truth is no number, and letter case does not count in a choice."""
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and kind is not bool:
            raise ValueError("it cannot be true or false")
        return value.lower() if isinstance(value, str) and get_origin(kind) is Literal else value
