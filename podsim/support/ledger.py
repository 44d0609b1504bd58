"""The hidden folder beside podsim's outputs: the checksums of what it wrote there, and its writers' lock."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path

HIDDEN = ".podsim"
_CHECKSUMS = "checksums.json"


@contextmanager
def locked(folder: Path) -> Iterator[Path]:
    """Wait for this writer's turn in `folder`, and yield the hidden folder."""
    from filelock import FileLock

    hidden = folder / HIDDEN
    folder.mkdir(parents=True, exist_ok=True)
    hidden.mkdir(exist_ok=True)
    with suppress(OSError):  # Only its owner can open it to all who may write in the folder.
        hidden.chmod(folder.stat().st_mode & 0o2777)
    with FileLock(hidden / "lock", mode=0o666):
        yield hidden


def unchanged(folder: Path, paths: Iterable[Path]) -> dict[Path, bool]:
    """For those of `paths` that have a checksum, whether it still holds."""
    recorded = _read(folder)
    return {path: _checksum(path) in recorded[path.name] for path in paths if path.name in recorded}


def record(folder: Path, drafts: Path) -> None:
    """Note the files in `drafts`. Those that they replace stay valid, in case the writer gets no further."""
    recorded = {name: sums for name, sums in _read(folder).items() if (folder / name).exists()}
    for draft in drafts.iterdir():
        earlier = [_checksum(folder / draft.name)] if (folder / draft.name).exists() else []
        recorded[draft.name] = sorted({*earlier, _checksum(draft)})
    written = drafts.with_name(_CHECKSUMS)
    written.write_text(json.dumps(recorded), encoding="utf-8")
    written.replace(folder / HIDDEN / _CHECKSUMS)


def _read(folder: Path) -> dict[str, list[str]]:
    """Nothing is lost if it is absent or damaged, as files with no checksum are kept."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / HIDDEN / _CHECKSUMS).read_bytes()))
    return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
