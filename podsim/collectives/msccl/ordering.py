"""What each step of an MSCCL file waits for, and an order in which they can all run."""

from collections import defaultdict, deque
from itertools import zip_longest

from podsim.collectives.msccl.reading import ACTIONS, Algo, Block, MscclStep
from podsim.inputs.errors import InputError

_HANG = "so the schedule would hang"


class Ordering:
    """A step waits for the one before it, for its dependency, and for the send that it receives."""

    def __init__(self, algo: Algo) -> None:
        steps = [step for block in algo.blocks.values() for step in block.steps]
        self.sender_of = _matched(algo)
        self.local = {step: step.block.steps[max(0, step.index - 1) : step.index] for step in steps}
        # For two blocks, each step of the first that waits for one of the second. That spares most searches.
        self._waits: dict[tuple[Block, Block], list[tuple[int, int]]] = defaultdict(list)
        for step in steps:
            if step.after:
                self.local[step].append(signal := _signal(algo, step, *step.after))
                self._waits[step.block, signal.block].append((step.index, signal.index))
        self.steps = self._sorted(steps)
        self._turn = {step: turn for turn, step in enumerate(self.steps)}

    def awaited(self, step: MscclStep) -> list[MscclStep]:
        return [*self.local[step], self.sender_of[step]] if step in self.sender_of else self.local[step]

    def precedes(self, early: MscclStep, late: MscclStep) -> bool:
        """Whether `late` must wait for `early`. The search tries their own GPU first."""
        if any(
            own <= late.index and other >= early.index for own, other in self._waits[late.block, early.block]
        ):
            return True
        waiting, seen = deque([late]), {late}
        while waiting:
            for other in self.awaited(waiting.popleft()):
                if other not in seen and self._turn[other] >= self._turn[early]:
                    if other.block is early.block:
                        return True
                    seen.add(other)
                    (waiting.appendleft if other.block.gpu == late.block.gpu else waiting.append)(other)
        return False

    def _sorted(self, steps: list[MscclStep]) -> list[MscclStep]:
        followers, unmet = defaultdict(list), {step: len(self.awaited(step)) for step in steps}
        for step in steps:
            for other in self.awaited(step):
                followers[other].append(step)
        done = [step for step in steps if not unmet[step]]
        for step in done:
            for follower in followers[step]:
                unmet[follower] -= 1
                if not unmet[follower]:
                    done.append(follower)
        if len(done) < len(steps):
            raise InputError(f"{self._circle({step: None for step in steps if unmet[step]})}, {_HANG}")
        return done

    def _circle(self, stuck: dict[MscclStep, None]) -> str:
        """Some steps that wait for each other, in words."""
        trail: dict[MscclStep, int] = {}
        step = next(iter(stuck))
        while step not in trail:
            trail[step] = len(trail)
            step = next(other for other in self.awaited(step) if other in stuck)
        first, *others = list(trail)[trail[step] :]
        words = [str(other) for other in others[:4]] + [f"{len(others) - 4} more"] * (len(others) > 4)
        return f"{first} waits for {', which waits for '.join([*words, 'the first' if others else 'itself'])}"


def _matched(algo: Algo) -> dict[MscclStep, MscclStep]:
    """The send that each receive takes: on a channel between two GPUs, they pair up in order."""
    sends: dict[tuple[int, int, int], list[MscclStep]] = {}
    receives: dict[tuple[int, int, int], list[MscclStep]] = {}
    for block in algo.blocks.values():
        if own := [step for step in block.steps if ACTIONS[step.type].sends]:
            _connect(sends, (block.gpu, _peer(algo, block, "send", own[0]), block.channel), own)
        if own := [step for step in block.steps if ACTIONS[step.type].receives]:
            _connect(receives, (_peer(algo, block, "recv", own[0]), block.gpu, block.channel), own)

    sender_of = {}
    for key in sends | receives:
        source, target, channel = key
        for send, receive in zip_longest(sends.get(key, []), receives.get(key, [])):
            if send is None:
                raise InputError(
                    f"{receive} waits for a send that gpu {source} lacks on channel {channel}, {_HANG}"
                )
            if receive is None:
                raise InputError(
                    f"{send} sends on channel {channel}, and no step of gpu {target} receives it"
                )
            if send.count != receive.count:
                raise InputError(
                    f"{send} has cnt {send.count}, but {receive} receives it with cnt {receive.count}"
                )
            sender_of[receive] = send
    return sender_of


def _peer(algo: Algo, block: Block, side: str, step: MscclStep) -> int:
    peer = block.send if side == "send" else block.recv
    if peer == block.gpu or peer not in algo.scratch:
        raise InputError(
            f"{step} is in a tb whose `{side}` is {peer}; that should be another of the {algo.gpus} GPUs"
        )
    return peer


def _connect(
    ends: dict[tuple[int, int, int], list[MscclStep]], key: tuple[int, int, int], steps: list[MscclStep]
) -> None:
    if key in ends:
        raise InputError(
            f"{steps[0]} has the peer and channel of tb {ends[key][0].block.id}; give it another `chan`"
        )
    ends[key] = steps


def _signal(algo: Algo, step: MscclStep, block_id: int, index: int) -> MscclStep:
    """A block tells its progress only at steps with `hasdep`, so a wait lasts until the next of those."""
    block = algo.blocks.get((step.block.gpu, block_id))
    if not block or index >= len(block.steps):
        raise InputError(f"{step} waits for step {index} of tb {block_id}, which does not exist, {_HANG}")
    for at in range(index, len(block.steps)):
        if block.steps[at].signals:
            return block.steps[at]
    raise InputError(f'{step} waits for {block.steps[index]}, which lacks hasdep="1", {_HANG}')
