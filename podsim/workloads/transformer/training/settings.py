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
    """The tokens in each sequence."""
    remat: Kept = ()
    """What the backward pass recomputes: `full` (the default) or `none`. Or else a list of the activations
    that are kept in HBM, from `q`, `k`, `v`, `attention`, `out`, `gate`, `up` and `down`. MaxText's names and
    policies, such as `minimal_with_context`, work too."""
    offload: Offloaded = ()
    """The activations that are kept on the host, named as in `remat`, and `input` for a layer's input. They
    cross PCIe once each way."""
    weight_dtype: Annotated[Literal["fp32", "bf16"], Word] = "fp32"
    """The format of the stored weights and of the optimiser's state."""
    optimizer: Annotated[Literal["adam", "sgd"], Word] = "adam"
    """The optimiser, which sets the size of its state and the time of the update."""
    microbatches: Annotated[Count, Field(le=MAX_MICROBATCHES)] | None = None
    """The number of parts that the batch goes through in. Their gradients are accumulated. The default is 1,
    or up to 4 for each stage of a pipeline."""
    schedule: Annotated[Order, Word] | None = None
    """The order of a pipeline's microbatches: `1f1b` (the default), `gpipe` or `interleaved`. The last needs
    a number of microbatches that is a multiple of the stages."""
    virtual_stages: Annotated[Count, Field(ge=2)] | None = None
    """The runs of layers that each stage holds under `interleaved`. The default is 2."""
    context_attention: Annotated[Literal["gathered", "ring"], Word] | None = None
    """How keys and values travel along the `context` axis: `gathered` all at once (the default), or passed
    round a `ring` while each block is attended to."""
    capacity_factor: Annotated[Number, Field(gt=0, le=4096)] | None = None
    """Each expert's slots, as a multiple of its even share of the tokens. Tokens then reach the experts by
    one-hot multiplies, as in GShard, and those past the slots are dropped. By default tokens are sorted for
    grouped multiplies, and none is dropped."""
    dispatch: Annotated[Literal["all_to_all", "ring"], Word] | None = None
    """How tokens travel along the `expert` axis. With `all_to_all` (the default), a token is sent once for
    each expert that it picks. With `ring`, as in MaxText's `use_ring_of_experts`, all tokens are gathered and
    sorted at every place on the axis, and a reduce-scatter sums the results. `ring` cannot have a
    `capacity_factor`."""
    expert_chunks: Annotated[Count, Field(le=MAX_EXPERT_CHUNKS)] = 1
    """The number of parts that a microbatch's tokens are cut into, as in MaxText's batch splitting, so that
    one part's experts run while the others travel. The experts' weights are read once for each part. It needs
    an `expert` axis, and cannot have a `capacity_factor`."""
    vocab_tiles: Length = 1
    """The number of parts that the logits are made in, to save HBM. With more than one, they are computed
    twice."""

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
