"""A model as a list of layers, and the parameters and operations that follow from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

from podsim.chip.tiles import ceil_div
from podsim.workloads.transformer.models.attention import Attention, Multiply


def weights_of(multiplies: Iterable[Multiply]) -> int:
    return sum(each.inputs * each.outputs for each in multiplies)


@dataclass(frozen=True)
class Mlp:
    width: int
    gated: bool = True
    has_bias: bool = False

    def share(self, ways: int) -> Self:
        return replace(self, width=ceil_div(self.width, ways))

    def multiplies(self, hidden: int) -> list[Multiply]:
        inward = [Multiply(name, hidden, self.width) for name in ("gate", "up")[not self.gated :]]
        return [*inward, Multiply("down", self.width, hidden)]

    def parameters(self, hidden: int) -> int:
        multiplies = self.multiplies(hidden)
        return weights_of(multiplies) + (sum(each.outputs for each in multiplies) if self.has_bias else 0)


@dataclass(frozen=True)
class Experts:
    count: int
    per_token: int
    each: Mlp


@dataclass(frozen=True, eq=False)
class Layer:
    """Attention, then a dense `mlp`, routed `experts`, or both. Equal layers of a model are one object."""

    hidden: int
    attention: Attention
    mlp: Mlp | None
    experts: Experts | None = None
    is_parallel: bool = False
    """Whether attention and the MLP read the same input, so that one sum serves both."""
    norms: int = 2
    own_input: int = 0
    """The width of an embedding that it has to itself, and mixes in."""
    small_parameters: int = 0
    """Norms, and biases outside the MLPs."""

    @lru_cache(maxsize=4096)  # noqa: B019 (layers are small)
    def share(self, ways: int, expert_ways: int | None = None) -> Self:
        """What one of `ways` devices holds. Each expert is cut as many ways, or else `expert_ways`."""
        return replace(
            self,
            attention=self.attention.share(ways),
            mlp=self.mlp and self.mlp.share(ways),
            experts=self.experts and replace(self.experts, each=self.experts.each.share(expert_ways or ways)),
        )

    def splits(self, ways: int, expert_ways: int | None = None) -> bool:
        """Whether `share` pads nothing. Keys and values with too few heads are copied, all as often."""
        heads, kv_heads = self.attention.heads, self.attention.kv_heads
        return not (
            heads % ways
            or (kv_heads % ways and ways % kv_heads)
            or (self.mlp and self.mlp.width % ways)
            or (self.experts and self.experts.each.width % (expert_ways or ways))
        )

    @property
    def has_output_norms(self) -> bool:
        """Whether the results of attention and of the MLP are normed too, as in Gemma."""
        return self.norms >= 4

    @cached_property
    def projections(self) -> list[Multiply]:
        """The multiplies on either side of attention, with the router's and those of its own input."""
        hidden, own = self.hidden, self.own_input
        others = [Multiply("up", hidden, self.experts.count)] if self.experts else []
        if own:
            others += [Multiply("up", hidden, 2 * own), Multiply("down", own, hidden)]
        return self.attention.multiplies(hidden) + others

    @cached_property
    def dense_multiplies(self) -> list[Multiply]:
        return self.mlp.multiplies(self.hidden) if self.mlp else []

    @cached_property
    def expert_multiplies(self) -> list[Multiply]:
        """The multiplies of one expert."""
        return self.experts.each.multiplies(self.hidden) if self.experts else []

    @cached_property
    def shared_parameters(self) -> int:
        """The parameters that every token uses."""
        mlp = self.mlp.parameters(self.hidden) if self.mlp else 0
        return weights_of(self.projections) + mlp + self.small_parameters

    @cached_property
    def expert_parameters(self) -> int:
        """The parameters of all the layer's routed experts."""
        return self.experts.count * self.experts.each.parameters(self.hidden) if self.experts else 0

    @cached_property
    def active_weights(self) -> int:
        """The weights that one token is multiplied by."""
        return weights_of(self.projections + self.dense_multiplies) + self.routed_weights

    @property
    def routed_weights(self) -> int:
        """The weights of the experts that one token is sent to."""
        return self.experts.per_token * weights_of(self.expert_multiplies) if self.experts else 0


@dataclass(frozen=True, eq=False)
class Architecture:
    """A decoder."""

    hidden: int
    vocab: int
    layers: tuple[Layer, ...]
    tied: bool = False
    positions: int = 0
    """The rows of a learnt position table."""
    own_input_rows: int = 0
    """The rows of each layer's own embedding."""
    small_parameters: int = 0
    """The parameters outside the layers and the tables."""

    @cached_property
    def kinds(self) -> Counter[Layer]:
        """Each distinct layer, and how many there are of it."""
        return Counter(self.layers)

    @cached_property
    def experts(self) -> Experts | None:
        """The routed experts, which are alike in every layer that has any."""
        return next((layer.experts for layer in self.kinds if layer.experts), None)

    @property
    def head_parameters(self) -> int:
        return self.vocab * self.hidden

    @cached_property
    def embedding_parameters(self) -> int:
        """The parameters of the tables that tokens are looked up in."""
        own = self.own_input_rows * sum(layer.own_input for layer in self.layers)
        return self.head_parameters + own

    @cached_property
    def parameters(self) -> int:
        layers = sum(layer.shared_parameters + layer.expert_parameters for layer in self.layers)
        tables = self.embedding_parameters + (0 if self.tied else self.head_parameters)
        return layers + tables + self.positions * self.hidden + self.small_parameters

    def layer_flops(self, length: int) -> float:
        """The useful operations of the layers' forward pass, for one token of a sequence of `length`."""
        each = {layer: layer.active_weights + layer.attention.products(length) for layer in self.kinds}
        return 2 * sum(count * each[layer] for layer, count in self.kinds.items())

    def flops_per_token(self, length: int) -> float:
        """The useful operations of a forward and a backward pass. Recomputed and masked ones do not count."""
        return 3 * (self.layer_flops(length) + 2 * self.head_parameters)
