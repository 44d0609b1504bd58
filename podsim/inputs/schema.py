"""The base of every model that users fill in, and the field types they share."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from podsim.inputs import units
from podsim.inputs.descriptions import field_descriptions
from podsim.inputs.errors import InputError, brief, suggest


def plain_word(word: Any) -> Any:
    """One spelling for a key or a choice.

    >>> plain_word("All-Reduce")
    'all_reduce'
    """
    if not isinstance(word, str):
        return word
    return word.lower() if word.isidentifier() else re.sub(r"[-\s]+", "_", word.strip().lower())


def split_names(value: Any) -> Any:
    """Let text such as "x, y" stand for a list of names."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def choose(word: Any, choices: Iterable[str], what: str) -> str:
    """The one of `choices` that `word` spells, whatever its case and hyphens."""
    names = {plain_word(choice): choice for choice in choices}
    if not isinstance(word, str) or plain_word(word) not in names:
        raise InputError(f"unknown {what} {brief(word)}; {suggest(word, names.values())}")
    return names[plain_word(word)]


def _whole(value: Any) -> Any:
    """Take 1e6 and NumPy's integers, but not true, 2.5 or "3"."""
    exact = isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer())
    return int(value) if exact else value


def _quantity(kind: units.Kind) -> BeforeValidator:
    return BeforeValidator(lambda value: float(kind.parse(value)), json_schema_input_type=float | str)


def byte_count(value: Any) -> int:
    size = units.SIZE.parse(value)
    if size < 100 and size != int(size):
        raise InputError(f"{brief(value)} is not a whole number of bytes; add a unit, as in 1.5 MB")
    return round(size)


def beside_document(path: Path, info: ValidationInfo) -> Path:
    context = info.context or {}
    folder: Path = Path() if path in context.get("typed", ()) else context.get("folder", Path())
    return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's own fails on an unknown user)


Integer = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Whole = Annotated[int, Field(strict=True, ge=0, lt=2**63), BeforeValidator(_whole)]
Count = Annotated[int, Field(strict=True, ge=1, lt=2**63), BeforeValidator(_whole)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Fraction = Annotated[Number, Field(gt=0, le=1)]
Seconds = Annotated[float, _quantity(units.TIME)]
Bytes = Annotated[int, BeforeValidator(byte_count, json_schema_input_type=float | str)]
Rate = Annotated[float, Field(gt=0), _quantity(units.RATE)]
Frequency = Annotated[float, Field(gt=0), _quantity(units.FREQUENCY)]
Throughput = Annotated[float, Field(gt=0), _quantity(units.THROUGHPUT)]
RelativePath = Annotated[Path, AfterValidator(beside_document)]
Word = BeforeValidator(plain_word)
"""Annotates a `Literal`, so that it takes any letter case and hyphens."""


def _complete_schema(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Add the fields' descriptions, and admit short forms."""
    descriptions = field_descriptions(model)
    for name, field in model.model_fields.items():
        if name in descriptions and (entry := schema["properties"].get(field.alias or name)):
            entry["description"] = descriptions[name]
    if "expand" in vars(model):
        schema["type"] = ["object", "string", "number", "array"]


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _ExplainsErrors(ModelMetaclass):
    """Has `Model(...)` raise what `Model.parse` does. Pydantic would call an `__init__` while it parses."""

    def __call__(cls, /, **fields: Any) -> Any:
        try:
            return super().__call__(**fields)
        except ValidationError as error:
            raise _explain(error) from None


class Model(BaseModel, metaclass=_ExplainsErrors):
    """Frozen, validated input. Keys may be in any case, with hyphens; unknown keys are errors."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        serialize_by_alias=True,
        json_schema_extra=_complete_schema,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = cls.expand(data)
        if not isinstance(data, Mapping):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        fields = {}
        for key, value in data.items():
            name = key if key in known else plain_word(key)
            if name not in known:
                raise InputError(f"unknown key {brief(key)}; {suggest(key, known)}", str(key))
            if name in fields:
                raise InputError(f"{name!r} is given twice; keep one", str(key))
            fields[name] = value
        return fields

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a short form, such as a name, into the mapping it stands for."""
        return data

    def given(self) -> dict[str, Any]:
        """The keys that were given, with their validated values."""
        fields = type(self).model_fields
        return {fields[name].alias or name: value for name, value in self if name in self.model_fields_set}

    @classmethod
    def parse(
        cls, data: Any, folder: Path = Path(), typed: Collection[Path] = (), opened: tuple[Path, ...] = ()
    ) -> Self:
        """Validate `data`, or raise `InputError`. Paths but the `typed` are relative to `folder`.

        `opened` holds the files that led to this data, which it must not lead back to.
        """
        try:
            return cls.model_validate(data, context={"folder": folder, "typed": typed, "opened": opened})
        except ValidationError as error:
            raise _explain(error) from None


def _explain(error: ValidationError) -> InputError:
    """Restate the most specific of pydantic's findings."""
    finding = max(error.errors(), key=lambda found: (found["type"] == "value_error", len(found["loc"])))
    # Pydantic puts the names of union members, such as list[int], among the keys.
    keys = [key for key in finding["loc"] if not re.search(r"[\[A-Z]|^(int|str|bool|float)$", str(key))]
    cause = finding.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        if cause.place:
            return cause
        return InputError(cause.message, *keys, *cause.keys)
    if finding["type"] == "missing":
        return InputError(f"the key {keys[-1]!r} is missing; add it", *keys[:-1])
    wanted = finding["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    wanted = wanted.replace("Tuple", "the list").replace("tuple", "list").replace(" after validation", "")
    if finding["type"] == "model_type":
        wanted = "it should be a mapping of keys to values"
    return InputError(f"{brief(finding['input'])} is not valid; {wanted}", *keys)
