"""Copying the rounds of a loop that would repeat exactly.

A run is deterministic. So once the chips end their rounds just as far apart as they ended earlier ones, what
follows is a copy of what lay between. The loop is then cut short, and the copies are put back afterwards.
If they all enter at once and each round ends with a barrier, that is known from the start.

If the whole pod repeats with one period, the copies are *cut* from the clock. If it falls into independent
parts with periods of their own, each part *sleeps* for as long as its copies would take.

No copy reaches past the next event of a timed fault. After that event, the loop must prove its period again.
"""
