"""Chips, topologies, models and platforms: what users give by name, as a file, or as changes to a `base`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, ValidationInfo, model_validator

from podsim.inputs.document import Document
from podsim.inputs.errors import InputError, at
from podsim.inputs.files import reading
from podsim.inputs.schema import Model, beside_document, plain_word

MAX_BASES = 32
_FILE_SUFFIXES = (".yaml", ".yml", ".json", ".graphml", ".gml")


class Extensible(Model):
    """A name, a file or a mapping. A mapping, in a file or not, may list only its changes to a `base`."""

    @classmethod
    def named(cls, name: Any) -> Any:
        """What `name` stands for: an instance, its fields, or the path of a bundled file."""
        raise NotImplementedError

    @classmethod
    def file_at(cls, path: Path) -> Path | None:
        """The file that `path` means, if there is one. It comes before a name of the same spelling."""
        with reading(path):
            return path if path.is_file() else None

    @classmethod
    def fields_in(cls, path: Path) -> Mapping[str, Any] | None:
        """The fields that a file stands for, if it is not one of YAML or JSON."""
        return None

    @classmethod
    def from_file(cls, data: Any, folder: Path, opened: tuple[Path, ...]) -> Self:
        """Validate what a file holds. Errors raised here are placed in that file."""
        return cls.parse(data, folder, opened=opened)

    def changed(self, changes: Mapping[Any, Any]) -> Any:
        """The fields of this base, with `changes` laid over them."""
        return merged(self.given(), changes)

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, data: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if isinstance(data, str | Path | int):
            return validate(cls._look_up(data, info))
        if (key := key_of(data, "base")) is None:
            return validate(data)
        with at(key):
            base = cls.parse(data[key], **(info.context or {}))
        changes = {name: value for name, value in data.items() if name != key}
        if again := key_of(changes, "base"):
            raise InputError("'base' is given twice; keep one", again)
        return validate(base.changed(changes))

    @classmethod
    def _look_up(cls, source: str | Path | int, info: ValidationInfo) -> Any:
        path = beside_document(Path(str(source)), info)
        try:
            found = cls.file_at(path) or cls.named(str(source) if isinstance(source, Path) else source)
        except InputError as error:
            if path.suffix.lower() not in _FILE_SUFFIXES:
                raise
            raise InputError(f"{error.message}. No file was found at {path}") from None
        if not isinstance(found, Path):
            return found
        return cls.fields_in(found) or cls._read(found, (info.context or {}).get("opened", ()))

    @classmethod
    def _read(cls, path: Path, opened: tuple[Path, ...]) -> Self:
        chain = (*opened, path.resolve())
        if chain[-1] in opened:
            names = " -> ".join(each.name for each in chain)
            raise InputError(f"the bases form a cycle, {names}; give one of these files another `base`")
        if len(chain) > MAX_BASES:
            raise InputError(f"{path} ends a chain of over {MAX_BASES} bases; merge some of the files")
        document = Document.read(path)
        with document.placing_errors():
            return cls.from_file(document.data, path.parent, chain)


def key_of(data: Any, name: str) -> Any:
    """The key of `data` that spells `name`, if `data` is a mapping and has one."""
    keys = data if isinstance(data, Mapping) else ()
    return next((key for key in keys if plain_word(key) == name), None)


def merged(base: Any, changes: Any) -> Any:
    """`base` with `changes` laid over it. Mappings merge, unless the new one has a `base` of its own.

    >>> merged({"link": {"latency": 1, "bandwidth": 2}, "wrap": ["x"]}, {"link": {"latency": 3}, "wrap": []})
    {'link': {'bandwidth': 2, 'latency': 3}, 'wrap': []}
    """
    if not isinstance(changes, Mapping) or key_of(changes, "base"):
        return changes
    if isinstance(base, Extensible):
        return base.changed(changes)
    if isinstance(base, Model):
        base = base.given()
    if not isinstance(base, Mapping):
        return changes
    changed = {plain_word(key) for key in changes}
    kept = {name: value for name, value in base.items() if name not in changed}
    return kept | {key: merged(base.get(plain_word(key)), value) for key, value in changes.items()}
