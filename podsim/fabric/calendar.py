"""The event queue: a radix heap of timers. Setting, moving and cancelling one each take constant time.

A timer's level is the highest digit in which its time differs from the present, and its slot is that digit.
So slots are in order of time, and a slot of level 0 holds a single time. When the first slot is of a higher
level, the present moves up to it, and its timers spread over the lower levels. Ties keep their order.

A slot lists its timers in a chain of chunks, so an engine can see what is coming and fetch it from memory.
"""

from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.clock import NEVER
from podsim.compiled import Row, Table, highest_bit, hot, outlined, prefetch, record

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
SLOTS = 8 * DIGITS
WORD_BITS = 5  # A word of `occupied` has a bit for each of 32 slots.
WORD = 1 << WORD_BITS
CHUNK = 32  # So many entries. The last, at `LINK`, is the place of the next chunk.
LINK = CHUNK - 1

CLOCK = record(now="i8", timers="i8", lowest_word="i8", free_chunk="i8", unused="i8")
"""Free chunks form a chain. The entries from `unused` on have never been handed out."""
SLOT = record(earliest="i8", latest="i8", first="u4", end="u4", timers="i4", gaps="i4")
"""Its entries run from `first` to `end`. A cancelled timer leaves a gap there, which holds NONE."""
TIMER = record(time="i8", place="i4", owner="u4", kind="i2")
"""`place` is that of its entry, or NONE if it is not set. `kind` and `owner` say what it is for."""


class Calendar(NamedTuple):
    clock: Table
    slots: Table
    occupied: Table
    entries: Table
    timers: Table

    @classmethod
    def empty(cls) -> Self:
        clock, occupied = np.zeros(1, CLOCK), np.zeros(SLOTS // WORD, np.int64)
        clock["free_chunk"] = NONE
        return cls(clock, np.zeros(SLOTS, SLOT), occupied, np.empty(0, np.int32), np.empty(0, TIMER))


def entries_for(timers: int) -> int:
    """A slot in use has at most a chunk more gaps than timers, and a part-filled chunk at each end."""
    return 3 * timers + 4 * CHUNK * (min(timers, SLOTS) + 1)


@hot
def now(calendar: Calendar) -> int:
    return int(calendar.clock[0].now)


@hot
def schedule(calendar: Calendar, timer: int, time: int) -> None:
    """Set a timer, or move it, to a time that has not passed."""
    cancel(calendar, timer)
    calendar.timers[timer].time = time
    _file(calendar, timer)


@hot
def cancel(calendar: Calendar, index: int) -> None:
    timer = calendar.timers[index]
    if timer.place == NONE:
        return
    number = _slot_of(calendar, timer.time)
    slot = calendar.slots[number]
    calendar.entries[timer.place] = NONE
    timer.place = NONE
    slot.gaps += 1
    _count_out(calendar, number)
    if slot.gaps > slot.timers + CHUNK:
        _refile(calendar, number)


@hot
def pop_due(calendar: Calendar) -> int:
    """Take the first timer that is due now, if there is one."""
    number = now(calendar) % DIGITS
    if not calendar.slots[number].timers:
        return NONE
    timer = _take(calendar, number)
    calendar.timers[timer].place = NONE
    return timer


@hot
def move_on(calendar: Calendar, until: int) -> int:
    """A time before which no timer is due. The present moves to it if that is before `until`."""
    clock = calendar.clock[0]
    while clock.lowest_word < len(calendar.occupied) and not calendar.occupied[clock.lowest_word]:
        clock.lowest_word += 1
    if clock.lowest_word == len(calendar.occupied):
        return NEVER
    number = _lowest_slot(clock.lowest_word, calendar.occupied[clock.lowest_word])
    time = int(calendar.slots[number].earliest)
    if time < until:
        clock.now = time
        if number >= DIGITS:
            _spread(calendar, number)
    return time


@hot
def list_coming(calendar: Calendar, coming: Ints) -> int:
    """Fill `coming` with timers that are the next to be due, in any order. Returns how many it found."""
    count = 0
    for word in range(calendar.clock[0].lowest_word, len(calendar.occupied)):
        bits = calendar.occupied[word]
        while bits:
            number, bits = _lowest_slot(word, bits), bits & (bits - 1)
            slot = calendar.slots[number]
            # Only a slot of level 0 is in order, so any other is taken whole or not at all.
            if count == len(coming) or (number >= DIGITS and count + slot.timers > len(coming)):
                return count
            place, stop = np.int64(slot.first), min(len(coming), count + slot.timers)
            while count < stop:
                if place % CHUNK == LINK:
                    place = np.int64(calendar.entries[place])
                coming[count] = calendar.entries[place]
                count, place = count + (coming[count] != NONE), place + 1
    return count


@hot
def _spread(calendar: Calendar, number: int) -> None:
    """The present has reached a slot. Chips in step give all its timers one time, so it can move whole."""
    slot = calendar.slots[number]
    if slot.earliest < slot.latest:
        _refile(calendar, number)
    else:
        calendar.slots[slot.latest % DIGITS] = slot
        slot.timers = slot.gaps = 0
        _flip(calendar, slot.latest % DIGITS)
        _flip(calendar, number)


@outlined
def _refile(calendar: Calendar, number: int) -> None:
    """File a slot's timers anew. That closes its gaps or, if the present has reached it, spreads them."""
    slot = calendar.slots[number]
    for _ in range(slot.timers):
        prefetch(calendar.timers, calendar.entries[slot.first + CHUNK // 4])
        _file(calendar, _take(calendar, number))


@hot
def _file(calendar: Calendar, index: int) -> None:
    timer = calendar.timers[index]
    number = _slot_of(calendar, timer.time)
    slot = calendar.slots[number]
    if not slot.timers:
        slot.first = slot.end = _new_chunk(calendar)
        slot.earliest = slot.latest = timer.time
        _flip(calendar, number)
    elif slot.end % CHUNK == LINK:
        calendar.entries[slot.end] = _new_chunk(calendar)
        slot.end = calendar.entries[slot.end]
    calendar.entries[slot.end], timer.place = index, slot.end
    slot.earliest, slot.latest = min(slot.earliest, timer.time), max(slot.latest, timer.time)
    slot.end += 1
    slot.timers += 1
    calendar.clock[0].timers += 1


@hot
def _take(calendar: Calendar, number: int) -> int:
    """Remove a slot's first timer, and the gaps before it."""
    slot = calendar.slots[number]
    timer = _next_entry(calendar, slot)
    while timer == NONE:
        slot.gaps -= 1
        timer = _next_entry(calendar, slot)
    _count_out(calendar, number)
    return timer


@hot
def _next_entry(calendar: Calendar, slot: Row) -> int:
    place = slot.first
    if place % CHUNK == LINK:
        slot.first = calendar.entries[place]
        _free_chunks(calendar, place, place)
    slot.first += 1
    return int(calendar.entries[slot.first - 1])


@hot
def _count_out(calendar: Calendar, number: int) -> None:
    """A slot has one timer fewer."""
    slot = calendar.slots[number]
    slot.timers -= 1
    calendar.clock[0].timers -= 1
    if not slot.timers:
        slot.gaps = 0
        _free_chunks(calendar, slot.first, slot.end)
        _flip(calendar, number)


@hot
def _new_chunk(calendar: Calendar) -> int:
    clock = calendar.clock[0]
    chunk = clock.free_chunk
    if chunk == NONE:
        clock.unused += CHUNK
        return int(clock.unused - CHUNK)
    clock.free_chunk = calendar.entries[chunk + LINK]
    return int(chunk)


@hot
def _free_chunks(calendar: Calendar, first: int, last: int) -> None:
    """Give back a chain, from the chunk that holds the place `first` to that which holds `last`."""
    clock = calendar.clock[0]
    calendar.entries[last | LINK] = clock.free_chunk
    clock.free_chunk = first - first % CHUNK


@hot
def _slot_of(calendar: Calendar, time: int) -> int:
    level = highest_bit((time ^ now(calendar)) | 1) // DIGIT_BITS
    return int(level * DIGITS + (time >> (level * DIGIT_BITS)) % DIGITS)


@hot
def _lowest_slot(word: int, bits: int) -> int:
    return word * WORD + highest_bit(bits & -bits)


@hot
def _flip(calendar: Calendar, slot: int) -> None:
    """Note that a slot has become empty, or has ceased to be."""
    word, clock = int(slot) >> WORD_BITS, calendar.clock[0]
    calendar.occupied[word] ^= 1 << (int(slot) % WORD)
    clock.lowest_word = min(clock.lowest_word, word)
