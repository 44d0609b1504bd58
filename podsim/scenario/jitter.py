"""How much a scenario's work varies from chip to chip, and from run to run."""

from typing import Annotated

from pydantic import Field

from podsim.inputs.schema import Model, Number


class JitterSpec(Model):
    """Random changes in the length of work. The scenario's `seed` fixes them."""

    compute: Annotated[Number, Field(ge=0, le=2)]
    """Each run of each piece of work, on each chip, is scaled by a lognormal of mean 1. This is the standard
    deviation of its logarithm, so 0.05 gives a spread of about 5%.
    """
