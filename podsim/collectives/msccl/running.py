"""Proving an MSCCL file, by running it on chunks that say whose data they hold."""

from collections import defaultdict
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from podsim.collectives.msccl.ordering import Ordering
from podsim.collectives.msccl.reading import ACTIONS, Algo, Block, Chunks, MscclStep
from podsim.collectives.schedule import AnyKind
from podsim.inputs.errors import InputError
from podsim.network.ranks import show_ranks

_NAMES = {"i": "input", "o": "output", "s": "scratch"}

Cell = tuple[int, str, int]
"""A GPU, a buffer and a chunk."""


class Data(NamedTuple):
    """Chunk `chunk` of the whole buffer, summed over the GPUs whose bits are set. Or else what is wrong."""

    chunk: int = 0
    gpus: int = 0
    fault: str = ""


class Message(NamedTuple):
    round: int
    """One more than that of the last message that it waits for."""
    source: int
    target: int
    data: list[Data]
    awaits: list[MscclStep]
    """The sends that must have arrived: for each thread block of its GPU, the last that it depends on."""


class MscclRun:
    """Raises `InputError` unless the file performs `kind`. `messages` are then those that it sends."""

    def __init__(self, algo: Algo, kind: AnyKind, root: int) -> None:
        self.algo, self.kind, self.root, self.ordering = algo, kind, root, Ordering(algo)
        self.shard, rest = divmod(algo.chunks, algo.gpus)
        if rest and kind in ("all_gather", "reduce_scatter", "all_to_all"):
            raise InputError(f"`nchunksperloop` is {algo.chunks}, which {algo.gpus} GPUs cannot share evenly")
        self.memory: dict[Cell, Data] = {}
        self.writer: dict[Cell, MscclStep] = {}
        self.readers: dict[Cell, list[MscclStep]] = defaultdict(list)
        self.messages: dict[MscclStep, Message] = {}
        self.received: dict[MscclStep, dict[Block, MscclStep]] = {}
        """For each step, the last receive of each thread block that it comes after."""
        for gpu, source, target in algo.copies:
            if data := self._held(self._cell(gpu, "i", source)):
                self.memory[self._cell(gpu, "o", target)] = data
        for step in self.ordering.steps:
            self._run(step)
        for gpu in [root] if kind == "reduce" else range(algo.gpus):
            for offset in range(self._length(gpu, "o")):
                self._check_output(gpu, offset)

    def _run(self, step: MscclStep) -> None:
        received, terms = self._received_before(step), []
        if sender := self.ordering.sender_of.get(step):
            received = received | {step.block: step}
            terms.append(self.messages[sender].data)
        self.received[step] = received
        terms += [[self._read(step, cell) for cell in self._cells(step, chunks)] for chunks in step.reads]
        sums = [reduce(lambda a, b: _sum(step, a, b), each) for each in zip(*terms, strict=True)]
        if step.writes:
            for cell, data in zip(self._cells(step, step.writes), sums, strict=True):
                self._write(step, cell, data)
        if ACTIONS[step.type].sends:
            awaits = [self.ordering.sender_of[each] for each in received.values()]
            turn = max((self.messages[each].round + 1 for each in awaits), default=0)
            self.messages[step] = Message(turn, step.block.gpu, step.block.send, sums, awaits)

    def _received_before(self, step: MscclStep) -> dict[Block, MscclStep]:
        earlier = [self.received[other] for other in self.ordering.local[step]]
        if len(earlier) == 1:
            return earlier[0]
        receives = sorted((each for own in earlier for each in own.values()), key=attrgetter("index"))
        return {each.block: each for each in receives}

    def _read(self, step: MscclStep, cell: Cell) -> Data:
        if writer := self.writer.get(cell):
            self._check_order(writer, step, cell)
        self.readers[cell].append(step)
        return self._held(cell) or Data(fault=f"{step} reads {_show(cell)} before anything is written there")

    def _write(self, step: MscclStep, cell: Cell, data: Data) -> None:
        for other in [*self.readers.pop(cell, []), self.writer.get(cell, step)]:
            self._check_order(other, step, cell)
        self.memory[cell], self.writer[cell] = data, step

    def _check_order(self, early: MscclStep, late: MscclStep, cell: Cell) -> None:
        if early.block is not late.block and not self.ordering.precedes(early, late):
            raise InputError(
                f"{early} and {late} both use {_show(cell)}, which one writes, and neither waits for the "
                "other; add a dependency"
            )

    def _held(self, cell: Cell) -> Data | None:
        if cell in self.memory:
            return self.memory[cell]
        gpu, buffer, offset = cell
        own_buffer, first = self._cell(gpu, "i", 0)[1:]
        is_input = buffer == own_buffer and 0 <= offset - first < self._length(gpu, "i")
        if not is_input or (self.kind == "broadcast" and gpu != self.root):
            return None
        return Data(offset - first + (gpu * self.shard if self.kind == "all_gather" else 0), 1 << gpu)

    def _wanted(self, gpu: int, offset: int) -> Data:
        everyone = (1 << self.algo.gpus) - 1
        match self.kind:
            case "all_gather":
                return Data(offset, 1 << offset // self.shard)
            case "all_to_all":
                return Data(gpu * self.shard + offset % self.shard, 1 << offset // self.shard)
            case "reduce_scatter":
                return Data(gpu * self.shard + offset, everyone)
        return Data(offset, 1 << self.root if self.kind == "broadcast" else everyone)

    def _check_output(self, gpu: int, offset: int) -> None:
        cell, wanted = self._cell(gpu, "o", offset), self._wanted(gpu, offset)
        if (held := self._held(cell)) == wanted:
            return
        if held and held.fault:
            raise InputError(held.fault)
        if held and cell in self.writer:
            found = f"{self.writer[cell]} leaves {_describe(held)} in {_show(cell)}"
        else:
            found = f"no step of gpu {gpu} writes {_show(cell)}"
        raise InputError(f"{found}; after the {self.kind} it should hold {_describe(wanted)}")

    def _cells(self, step: MscclStep, chunks: Chunks) -> list[Cell]:
        gpu, (buffer, offset) = step.block.gpu, chunks
        if offset + step.count > (length := self._length(gpu, buffer)):
            last = offset + step.count - 1
            raise InputError(f"{step} uses chunk {last} of the {_NAMES[buffer]} buffer, which has {length}")
        return [self._cell(gpu, buffer, at) for at in range(offset, offset + step.count)]

    def _length(self, gpu: int, buffer: str) -> int:
        if buffer == "s":
            return self.algo.scratch[gpu]
        return self.shard if (self.kind, buffer) in _SHARDS else self.algo.chunks

    def _cell(self, gpu: int, buffer: str, offset: int) -> Cell:
        """In place, the input and the output are one buffer, of which the shorter is the GPU's own shard."""
        if buffer == "s" or not self.algo.in_place:
            return gpu, buffer, offset
        whole = "o" if self.kind == "all_gather" else "i"
        return gpu, whole, offset + (gpu * self.shard if (self.kind, buffer) in _SHARDS else 0)


_SHARDS = {("all_gather", "i"), ("reduce_scatter", "o")}


def _sum(step: MscclStep, first: Data, second: Data) -> Data:
    """A wrong sum is no fault until it reaches the output."""
    if first.fault or second.fault:
        return first if first.fault else second
    if first.chunk != second.chunk:
        return Data(fault=f"{step} adds {_describe(first)} to {_describe(second)}, which is another chunk")
    if twice := first.gpus & second.gpus:
        return Data(fault=f"{step} adds {_describe(Data(first.chunk, twice))} a second time")
    return Data(first.chunk, first.gpus | second.gpus)


def _describe(data: Data) -> str:
    gpus = [gpu for gpu in range(data.gpus.bit_length()) if data.gpus >> gpu & 1]
    return f"chunk {data.chunk} from {show_ranks(gpus).replace('chip', 'gpu')}"


def _show(cell: Cell) -> str:
    return f"{_NAMES[cell[1]]} chunk {cell[2]}"
