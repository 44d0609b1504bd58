"""From an MSCCL file to a schedule: a stage for each round of messages, and what each waits for."""

from collections import Counter
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from podsim.arrays import Ints
from podsim.collectives.msccl.reading import Block, MscclStep, read_algo
from podsim.collectives.msccl.running import Message, MscclRun
from podsim.collectives.proof import ScheduleError, check
from podsim.collectives.schedule import Action, AnyKind, Schedule, Stage, even_cuts
from podsim.inputs.errors import InputError


class MscclSchedule:
    """A file that has been read, and proved to perform `kind` among `chips` chips."""

    def __init__(self, path: Path, kind: AnyKind, chips: int, root: int) -> None:
        try:
            algo = read_algo(path)
            if algo.kind not in (None, kind):
                raise InputError(
                    f"it is a schedule for {algo.kind}, not for {kind}; change the step or the file"
                )
            if algo.gpus != chips:
                raise InputError(
                    f"it is for {algo.gpus} GPUs, and each group has {chips} chips; set `over` or `chips`"
                )
            messages = MscclRun(algo, kind, root).messages
        except InputError as error:
            raise InputError(f"{path.name}: {error.message}") from None
        self.kind, self.chips, self.chunks, self.root = kind, chips, algo.chunks, root
        in_rounds = dict(sorted(messages.items(), key=lambda item: item[1].round))
        self.stages = [
            self._stage(list(each)) for _, each in groupby(in_rounds.values(), attrgetter("round"))
        ]
        self.waits = None if _are_in_step(in_rounds) else _waits(in_rounds)

    def of_size(self, size: int) -> Schedule:
        """Chunks differ by a byte at most. Timing all as the largest keeps equal chips exactly in step."""
        edges, chunk = even_cuts(0, size, self.chunks), -(-size // self.chunks)
        stages = [
            replace(
                each, start=edges[each.start], stop=edges[each.stop], padded=np.full_like(each.start, chunk)
            )
            for each in self.stages
        ]
        return Schedule(stages, in_order=True, waits=self.waits)

    def check_playable(self) -> None:
        """A schedule says which chunks travel, but not which of a chip's copies of them."""
        try:
            check(self.kind, Schedule(self.stages), self.chunks, self.chips, self.root)
        except ScheduleError:
            raise InputError(
                "this file has a GPU hold several versions of a chunk, and a player shows one; run it instead"
            ) from None

    def _stage(self, messages: list[Message]) -> Stage:
        """With chunks in the place of bytes."""
        path = np.array([(message.source, message.target) for message in messages]).ravel()
        first = (2 * np.arange(len(messages))).repeat([len(message.data) for message in messages])
        chunks, terms = np.array(
            [(data.chunk, data.gpus.bit_count()) for each in messages for data in each.data]
        ).T
        finished = (terms == self.chips) | (self.kind in ("all_gather", "broadcast"))
        action: Action = "move" if self.kind == "all_to_all" else "copy" if finished.all() else "add"
        return Stage(
            action, path, first, np.ones_like(first), chunks, chunks + 1, packed=True, finished=finished
        )


def _are_in_step(messages: dict[MscclStep, Message]) -> bool:
    """Whether each message waits for all that earlier rounds bring its GPU. Stages then say it all."""
    sent: Counter[Block] = Counter()
    arrived: Counter[int] = Counter()
    ordinal = {}  # A message arrives after those that its thread block has sent before.
    for _, steps in groupby(messages, lambda step: messages[step].round):
        in_round = {step: messages[step] for step in steps}
        for step, message in in_round.items():
            ordinal[step] = sent[step.block] = sent[step.block] + 1
            if sum(ordinal[each] for each in message.awaits) < arrived[message.source]:
                return False
        arrived.update(message.target for message in in_round.values())
    return True


def _waits(messages: dict[MscclStep, Message]) -> Ints:
    number = {step: index for index, step in enumerate(messages)}
    return np.array([(number[each], number[step]) for step in messages for each in messages[step].awaits]).T
