"""Finding and reading files."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from podsim.inputs.errors import InputError, suggest
from podsim.inputs.units import show_size

_PACKAGE = Path(__file__).parent.parent


def bundled(folder: str) -> dict[str, Path]:
    """The YAML files that ship in `folder` (such as "scenarios"), by name."""
    # A wheel holds them inside the package, and a checkout beside it.
    root = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
    return {path.stem: path for path in sorted((root / folder).glob("*.yaml"))}


def expanded(path: str | Path) -> Path:
    """`path` with the home folder in place of a leading ~ or ~user."""
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a path; remove its null character")
    start, *rest = Path(path).parts or [""]
    if not start.startswith("~"):
        return Path(path)
    home = os.path.expanduser(start)  # noqa: PTH111 (Path's own fails on an unknown user)
    if home == start or not Path(home).exists():
        raise InputError(f"{path} starts with {start}, which is not a home folder here; give the full path")
    return Path(home, *rest)


def find(source: str | Path, folder: str) -> Path:
    """The file at `source`, or else the one bundled in `folder` under that name."""
    with reading(Path(source)):
        if (path := Path(source)).is_file() or (path := expanded(source)).is_file():
            return path
    names = bundled(folder)
    name = str(source).lower().removesuffix(".yaml")
    if name not in names:
        raise InputError(f"{str(source)!r} is neither a file nor a bundled name; {suggest(name, names)}")
    return names[name]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read `path` as an input error."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    """A file's bytes, unpacked if it is gzip under any name. `remedy` is for more than `limit` of them."""
    with reading(path):
        with path.open("rb") as file:
            is_packed = file.read(2) == b"\x1f\x8b" or path.suffix == ".gz"
        try:
            with gzip.open(path) if is_packed else path.open("rb") as file:
                # `read` reserves all the memory that it is asked for.
                data = file.read(limit + 1 if is_packed else min(path.stat().st_size, limit + 1))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{path} is cut short, or is not gzip; copy the whole file again") from None
    if len(data) > limit:
        raise InputError(f"{path} is past the limit of {show_size(limit)}; {remedy}")
    return data


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, with plain line ends."""
    with reading(path):
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} holds {show_size(size)}; the limit is {show_size(limit)}")
        return path.read_text(encoding="utf-8-sig")
