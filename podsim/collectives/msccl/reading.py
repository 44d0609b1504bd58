"""Reading an MSCCL file into thread blocks and their steps."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from podsim.inputs.errors import InputError, brief, suggest
from podsim.inputs.files import reading
from podsim.inputs.units import show_size

MAX_BYTES = 128 * 2**20
MAX_CHUNKS = 2**23  # In all the buffers, and in all the steps.

KINDS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "custom": None,
}
_INSIDE = {"": "algo", "algo": "gpu", "gpu": "tb", "tb": "step"}


class Action(NamedTuple):
    """A step sums what it receives and reads, and then writes or sends the sum."""

    receives: bool = False
    reads: tuple[str, ...] = ()
    writes: bool = False
    sends: bool = False


ACTIONS = {
    "s": Action(reads=("src",), sends=True),
    "r": Action(receives=True, writes=True),
    "rcs": Action(receives=True, writes=True, sends=True),
    "rrs": Action(receives=True, reads=("src",), sends=True),
    "rrc": Action(receives=True, reads=("src",), writes=True),
    "rrcs": Action(receives=True, reads=("src",), writes=True, sends=True),
    "cpy": Action(reads=("src",), writes=True),
    "re": Action(reads=("src", "dst"), writes=True),
    "ra": Action(reads=("dst",), writes=True),  # It adds residuals from outside the collective's buffers.
    "nop": Action(),
}


class Chunks(NamedTuple):
    """A step's chunks start at `offset` in the buffer i (input), o (output) or s (scratch)."""

    buffer: str
    offset: int


@dataclass(eq=False)
class Block:
    """A thread block runs its steps in turn. It sends to one GPU, and receives from one, or -1 for none."""

    gpu: int
    id: int
    send: int
    recv: int
    channel: int
    steps: list["MscclStep"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class MscclStep:
    block: Block
    index: int
    line: int
    type: str
    count: int
    reads: list[Chunks]
    writes: Chunks | None
    after: tuple[int, int] | None
    """The block on its GPU, and the step there, that it waits for."""
    signals: bool

    def __str__(self) -> str:
        return f"gpu {self.block.gpu}, tb {self.block.id}, step {self.index} ({self.type}, line {self.line})"


@dataclass(eq=False)
class Algo:
    kind: str | None = None
    """None if the file does not say."""
    chunks: int = 0
    """Those of the whole buffer."""
    in_place: bool = False
    scratch: dict[int, int] = field(default_factory=dict)
    """Each GPU's chunks of scratch."""
    copies: list[tuple[int, int, int]] = field(default_factory=list)
    """Chunks that are copied from the input to the output before any step: a GPU, and the two offsets."""
    blocks: dict[tuple[int, int], Block] = field(default_factory=dict)
    """By GPU and id."""

    @property
    def gpus(self) -> int:
        return len(self.scratch)


def read_algo(path: Path) -> Algo:
    parser = expat.ParserCreate()
    reader = _Reader(parser)
    with reading(path):
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"it holds {show_size(size)}; the limit is {show_size(MAX_BYTES)}")
        with path.open("rb") as file:
            try:
                parser.ParseFile(file)
            except InputError as error:
                raise InputError(f"line {reader.line}: {error.message}") from None
            except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are of encodings.
                raise InputError(f"it is not XML ({error}); give the file that the compiler wrote") from None
    return reader.finished()


class _Reader:
    """Takes the elements as they come, so that a large file is never held as a tree."""

    def __init__(self, parser: expat.XMLParserType) -> None:
        self.parser, self.algo, self.open = parser, Algo(), [""]
        self.attributes: dict[str, str] = {}
        self.line, self.gpu, self.gpus, self.moved = 1, 0, 0, 0
        parser.StartElementHandler, parser.EndElementHandler = self._start, lambda name: self.open.pop()
        parser.StartDoctypeDeclHandler = self._refuse_doctype

    def finished(self) -> Algo:
        algo = self.algo
        gpus = self.gpus or max(algo.scratch, default=0) + 1
        if sorted(algo.scratch) != list(range(min(gpus, algo.gpus + 1))):
            raise InputError(
                f"it should have one <gpu> for each id from 0 to {gpus - 1}, and has {algo.gpus}"
            )
        if gpus * algo.chunks > MAX_CHUNKS:
            raise InputError(
                f"{gpus:,} GPUs with {algo.chunks:,} chunks each are past the limit of {MAX_CHUNKS:,}"
            )
        return algo

    def _refuse_doctype(self, *declaration: object) -> None:
        raise InputError("a DOCTYPE can define entities, which podsim does not expand; remove it")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.line = self.parser.CurrentLineNumber
        self.attributes = attributes
        wanted = _INSIDE.get(self.open[-1])
        if name != wanted and (name, wanted) != ("copy", "tb"):
            raise InputError(
                f"<{name[:40]}> stands where MSCCL has {f'<{wanted}>' if wanted else 'no element'}"
            )
        self.open.append(name)
        {"algo": self._algo, "gpu": self._gpu, "tb": self._block, "step": self._step, "copy": self._copy}[
            name
        ]()

    def _algo(self) -> None:
        word = self.attributes.get("coll", "custom").lower().replace("_", "")
        if word not in KINDS:
            raise InputError(f"unknown coll {brief(self.attributes['coll'])}; {suggest(word, KINDS)}")
        self.algo.kind, self.algo.chunks = KINDS[word], self._number("nchunksperloop", least=1)
        self.algo.in_place, self.gpus = bool(self._number("inplace", 0)), self._number("ngpus", 0)

    def _gpu(self) -> None:
        self.gpu = self._number("id")
        if self.gpu in self.algo.scratch:
            raise InputError(f"gpu {self.gpu} is given twice; keep one")
        self.algo.scratch[self.gpu] = self._number("s_chunks", 0)

    def _copy(self) -> None:
        """Early synthesisers write these in the place of `cpy` steps."""
        source, target = self._number("i_off"), self._number("o_off")
        self.algo.copies += [(self.gpu, source + at, target + at) for at in range(self._count())]

    def _count(self) -> int:
        self.moved += (count := self._number("cnt", 1, least=1))
        if self.moved > MAX_CHUNKS:
            raise InputError(f"the steps up to here move over {MAX_CHUNKS:,} chunks, which is the limit")
        return count

    def _block(self) -> None:
        peers = (self._number(name, -1, least=-1) for name in ("send", "recv"))
        self.block = Block(
            self.gpu, self._number("id"), next(peers), next(peers), self._number("chan", 0, least=-1)
        )
        if self.algo.blocks.setdefault((self.gpu, self.block.id), self.block) is not self.block:
            raise InputError(f"gpu {self.gpu} has tb {self.block.id} twice; give each its own id")

    def _step(self) -> None:
        steps, kind = self.block.steps, self._text("type")
        if kind not in ACTIONS:
            raise InputError(f"unknown step type {brief(kind)}; {suggest(kind, ACTIONS)}")
        if self._number("s") != len(steps):
            raise InputError(
                f"step {self._number('s')} stands where step {len(steps)} should; number them in order"
            )
        action, count = ACTIONS[kind], 0 if kind == "nop" else self._count()
        reads = [self._chunks(side) for side in action.reads]
        writes = self._chunks("dst") if action.writes else None
        other = self._number("depid", -1, least=-1)
        after = (other, self._number("deps")) if other >= 0 else None
        signals = bool(self._number("hasdep", 0))
        steps.append(MscclStep(self.block, len(steps), self.line, kind, count, reads, writes, after, signals))

    def _chunks(self, side: str) -> Chunks:
        if (buffer := self._text(f"{side}buf")) not in ("i", "o", "s"):
            raise InputError(f"{side}buf is {brief(buffer)}; it should be i, o or s")
        return Chunks(buffer, self._number(f"{side}off"))

    def _text(self, name: str) -> str:
        if name not in self.attributes:
            raise InputError(f"<{self.open[-1]}> has no `{name}`; add it")
        return self.attributes[name]

    def _number(self, name: str, default: int | None = None, least: int = 0) -> int:
        if default is not None and name not in self.attributes:
            return default
        text = self._text(name).strip()
        if not text.removeprefix("-").isdecimal() or len(text) > 12 or int(text) < least:
            raise InputError(f"`{name}` is {brief(text)}; it should be a whole number of at least {least}")
        return int(text)
