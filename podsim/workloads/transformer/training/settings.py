"""The keys of the `transformer` step."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from podsim.inputs.extensible import key_of
from podsim.inputs.schema import Count, Number, Word, plain_word
from podsim.workloads.transformer.model_step import Length, ModelStep
from podsim.workloads.transformer.training.activations import OFFLOADING_POLICIES, activations
from podsim.workloads.transformer.training.schedule import MAX_MICROBATCHES, Order

MAX_EXPERT_CHUNKS = 64  # Each is simulated. Real runs have 2 to 8.


def _offloaded(value: Any) -> tuple[str, ...]:
    """`none` and `full` say how much is offloaded here, but how much is recomputed in `remat`."""
    word = plain_word(value) if isinstance(value, str) else ""
    return activations({"none": "nothing", "full": "all"}.get(word, value))


Kept = Annotated[tuple[str, ...], BeforeValidator(activations, json_schema_input_type=str | list[str])]
Offloaded = Annotated[tuple[str, ...], BeforeValidator(_offloaded, json_schema_input_type=str | list[str])]


class TrainingSettings(ModelStep):
    sequence_length: Length
    remat: Kept = ()
    offload: Offloaded = ()
    weight_dtype: Annotated[Literal["fp32", "bf16"], Word] = "fp32"
    optimizer: Annotated[Literal["adam", "sgd"], Word] = "adam"
    microbatches: Annotated[Count, Field(le=MAX_MICROBATCHES)] | None = None
    schedule: Annotated[Order, Word] | None = None
    virtual_stages: Annotated[Count, Field(ge=2)] | None = None
    context_attention: Annotated[Literal["gathered", "ring"], Word] | None = None
    capacity_factor: Annotated[Number, Field(gt=0, le=4096)] | None = None
    dispatch: Annotated[Literal["all_to_all", "ring"], Word] | None = None
    expert_chunks: Annotated[Count, Field(le=MAX_EXPERT_CHUNKS)] = 1
    vocab_tiles: Length = 1

    @property
    def queries(self) -> int:
        return self.sequence_length

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Some of MaxText's remat policies say what goes to the host."""
        remat = data.get(key_of(data, "remat")) if isinstance(data, Mapping) else None
        if not (isinstance(remat, str) and plain_word(remat) in OFFLOADING_POLICIES):
            return data
        key = key_of(data, "offload") or "offload"
        return {**data, key: [*activations(remat), *_offloaded(data.get(key, ()))]}
