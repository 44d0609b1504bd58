"""Trace files: one for each rank, holding protobuf messages that each follow their length."""

import re
from collections.abc import Iterator
from pathlib import Path

from podsim.inputs.errors import InputError, brief
from podsim.inputs.files import reading
from podsim.inputs.units import counted

MAX_BYTES = 2**31
_RANKED = re.compile(r"(.+)\.(0|[1-9]\d{0,8})\.et(\.gz)?", re.DOTALL)


def rank_file(stem: Path, rank: int) -> Path:
    return stem.with_name(f"{stem.name}.{rank}.et")


def groups_file(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.json")


def files_present(stem: Path) -> dict[int, Path]:
    """Each rank's file. Of a .gz and its unpacked copy, the copy is taken."""
    found = {}
    for path in sorted(stem.parent.glob("*.et*"), reverse=True):
        if (name := _RANKED.fullmatch(path.name)) and name[1] == stem.name:
            found[int(name[2])] = path
    return dict(sorted(found.items()))


def without_rank(path: Path) -> Path:
    """The user may name one rank's file for them all."""
    named = _RANKED.fullmatch(path.name)
    return path.with_name(named[1]) if named else path


def stem_of(path: Path) -> Path:
    """What the files' names start with. The user may also name a folder that holds one trace."""
    with reading(path):
        if files_present(path):
            return path
        folder = path if path.is_dir() else path.parent
        stems = sorted({name[1] for each in folder.glob("*.et*") if (name := _RANKED.fullmatch(each.name))})
    if folder == path and len(stems) == 1:
        return folder / stems[0]
    remedy = f"name one of {', '.join(stems[:10])} in {folder}" if stems else "check the path"
    raise InputError(f"there is no {path}.0.et; {remedy}")


def rank_files(stem: Path, ranks: int) -> list[Path]:
    present = files_present(stem)
    if absent := sorted(set(range(ranks)).difference(present)):
        raise InputError(
            f"rank {absent[0]} has no file {rank_file(stem, absent[0])}; the step has {ranks:,} chips and "
            f"there are {len(present):,} files, so add those missing, change the topology, list `chips`, "
            f"or let one stand for all with `all_as_rank: {min(present)}`"
        )
    if (last := max(present)) >= ranks:
        raise InputError(
            f"{present[last]} is rank {last}'s, but the step has only "
            f"{counted(ranks, 'chip')}; use a topology of {last + 1:,}"
        )
    return list(present.values())


def one_rank_file(stem: Path, rank: int) -> Path:
    if rank not in (present := files_present(stem)):
        raise InputError(f"there is no {rank_file(stem, rank)}; give one of the ranks {brief(list(present))}")
    return present[rank]


def split(data: bytes) -> Iterator[bytes]:
    """Each message. Raises EOFError if the last is cut short."""
    at, end = 0, len(data)
    while at < end:
        length = shift = 0
        while (byte := data[at]) >= 128 and at + 1 < end and shift < 64:
            length |= (byte & 127) << shift
            at, shift = at + 1, shift + 7
        start = at + 1
        at = start + (length | byte << shift)
        if at > end:
            raise EOFError
        yield data[start:at]


def delimited(message: bytes) -> bytes:
    """The message behind its length, which is written seven bits at a time."""
    length, prefix = len(message), bytearray()
    while length >= 128:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + message
