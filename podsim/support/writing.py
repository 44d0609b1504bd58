"""How podsim writes: it replaces only files that are as it left them, and an output whole or not at all."""

import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from podsim.inputs.errors import InputError
from podsim.inputs.files import expanded
from podsim.support import ledger
from podsim.support.signals import unwinding_on_termination

MARK = "Made by podsim"
"""Figures and pages carry this in their metadata, so that they can be told from a user's own."""

_DRAFT_PREFIX = "draft-"
_MARK_WITHIN = 2**20  # Bytes from either end of a file. A PDF or TIFF has its metadata last.


@dataclass(frozen=True)
class Output:
    """The files that one command writes in a folder.

    An earlier file with one of these names is replaced or, if it is not written again, removed.
    """

    folder: Path
    names: Sequence[str]
    """The first is always written. It is the first in place, so it can vouch for the others."""
    is_ours: Callable[[Path], bool]
    """Whether podsim wrote an existing file, judged without the folder's checksums."""
    what: str
    """What such a file is, for messages."""
    checks_itself: bool = False
    """Whether `is_ours` is the whole test, as for a `signed` file, so that the folder keeps no checksums."""

    @classmethod
    def file(
        cls, path: str | Path, what: str, is_ours: Callable[[Path], bool], checks_itself: bool = False
    ) -> Self:
        path = expanded(path)
        return cls(path.parent, [path.name], is_ours, what, checks_itself)

    def check(self) -> None:
        """Refuse what `drafting` would refuse. Call it before long work."""
        with writing(self.folder):
            self._check_folder()
            # Another writer's files may be half in place. Any writer makes the hidden folder first.
            with ledger.locked(self.folder) if (self.folder / ledger.HIDDEN).is_dir() else nullcontext():
                self._unverified()

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yield an empty folder to write the files in. They take their places once the block succeeds."""
        self.check()
        target = self.folder / self.names[0] if len(self.names) == 1 else self.folder
        with unwinding_on_termination(), writing(target), _draft_folder(self.folder) as drafts:
            new, old = drafts / "new", drafts / "old"
            new.mkdir()
            old.mkdir()
            yield new
            _flush(new)
            # Drafting takes time, in which a file may have appeared or changed.
            _keep_copies(self._unverified(), drafts / "kept")
            if not self.checks_itself:
                ledger.record(self.folder, new)
            self._swap(new, old)

    def _check_folder(self) -> None:
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot save in {self.folder}, as {nearest} is a file; name a folder")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"cannot save in {self.folder}, as {nearest} is read-only; choose another")

    def _unverified(self) -> list[Path]:
        """Refuse the user's files. Gives those that podsim wrote, but that have no checksum to show edits."""
        paths = [self.folder / name for name in self.names if os.path.lexists(self.folder / name)]
        for path in paths:
            if path.is_symlink() or not path.is_file():
                raise self._refusal(path)
        # An empty file holds nothing to lose. A full disk leaves them, and so does `mktemp`.
        paths = [path for path in paths if path.stat().st_size]
        unchanged = {} if self.checks_itself else ledger.unchanged(self.folder, paths)
        for path in paths:
            if not (unchanged.get(path) if unchanged else self.is_ours(path)):
                raise self._refusal(path)
        return [] if unchanged or self.checks_itself else paths

    def _refusal(self, path: Path) -> InputError:
        return InputError(f"{path} is not {self.what}, or has been edited; move it, or choose another path")

    def _swap(self, new: Path, old: Path) -> None:
        """The earlier files leave before the new ones come, so that even SIGKILL cannot mix the two."""
        first, *others = self.names
        try:
            for name in others:
                with suppress(FileNotFoundError):
                    (self.folder / name).replace(old / name)
            (new / first).replace(self.folder / first)
            _move_all(new, self.folder)
        except BaseException:
            # Until the first file is in place, the earlier output can be restored. After that, go on.
            _move_all(old if (new / first).exists() else new, self.folder)
            raise


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure to write `path` as an input error."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}; put that right, or choose another path"
        ) from None


def is_marked(path: Path, mark: str = MARK) -> bool:
    """Whether `path` is a file with `mark` in it."""
    opener = gzip.open if path.suffix.lower() == ".svgz" else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        head = file.read(_MARK_WITHIN)
        file.seek(max(file.tell(), path.stat().st_size - _MARK_WITHIN))
        return mark.encode() in head + file.read(_MARK_WITHIN)
    return False


def checksum(data: bytes) -> str:
    return sha256(data).hexdigest()[:12]


def signed(name: str, text: str, writer: str) -> bytes:
    """A YAML file that users may edit or rename. Its first line shows when it has become theirs."""
    check = checksum((name + text).encode())
    return f"# {MARK} ({check}). The next {writer} replaces this file, unless you edit it.\n{text}".encode()


def is_unedited(path: Path, writer: str) -> bool:
    """Whether `path` is as `signed` gave it."""
    with suppress(OSError, UnicodeDecodeError):
        if is_marked(path):  # This spares reading a large file of the user's.
            data = path.read_bytes()
            return data == signed(path.name, data.decode().partition("\n")[2], writer)
    return False


@contextmanager
def _draft_folder(folder: Path) -> Iterator[Path]:
    """Writers in a folder take turns, so any drafts found there are those of one that was killed."""
    with ledger.locked(folder) as hidden:
        for abandoned in hidden.glob(f"{_DRAFT_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=hidden) as drafts:
            yield Path(drafts)


def _keep_copies(paths: list[Path], draft: Path) -> None:
    """Copy files that may hold edits to a new folder beside them."""
    if not paths:
        return
    draft.mkdir()
    for path in paths:
        shutil.copy2(path, draft)
    choices = (paths[0].with_name(f"earlier-{number}") for number in count(1))
    draft.rename(next(each for each in choices if not os.path.lexists(each)))


def _flush(folder: Path) -> None:
    """Some file systems report a full disk only now."""
    for path in folder.iterdir():
        with path.open("ab") as file:
            os.fsync(file.fileno())


def _move_all(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        path.replace(target / path.name)
