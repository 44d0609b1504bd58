"""What a scenario can set of the packet model."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from podsim.inputs.errors import InputError
from podsim.inputs.schema import Bytes, Count, Model, Word
from podsim.inputs.units import show_size


class Settings(Model):
    """ICI's own figures are not published, so every default is an estimate."""

    size: Annotated[Bytes, Field(gt=0, le=2**30)] = 4096
    """A packet's bytes. It has no header."""
    buffer: Annotated[Bytes, Field(le=2**62)] | None = None
    """For each channel of a link. By default, what the link sends in a round trip, and two packets more."""
    virtual_channels: Annotated[Count, Field(le=64)] | None = None
    """By default 8, or 16 for Valiant's two legs, or as many as the routes need to be free of deadlock."""
    arbitration: Annotated[Literal["oldest_first", "round_robin"], Word] = "oldest_first"
    """How a link chooses among the inputs that wait for it."""

    @model_validator(mode="after")
    def _holds_a_packet(self) -> Self:
        if self.buffer is not None and self.buffer < self.size:
            buffer, packet = show_size(self.buffer), show_size(self.size)
            raise InputError(f"a buffer of {buffer} cannot hold a packet of {packet}; enlarge it", "buffer")
        return self
