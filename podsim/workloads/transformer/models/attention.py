"""The kinds of attention. Each gives its multiplies, what it caches, and one device's share of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from podsim.chip.tiles import ceil_div


class Multiply(NamedTuple):
    """A matrix of weights, and the activation that it makes or helps to make."""

    makes: str
    inputs: int
    outputs: int


class Mask(NamedTuple):
    """A causal mask. A token may see only a `window` of those before it, or only its own `chunk`."""

    window: int | None = None
    chunk: int | None = None

    def reach(self, length: int) -> int:
        """The most keys that any token sees."""
        return min(self.window or self.chunk or length, length)

    def attended(self, length: int) -> float:
        """The mean number of keys that a token sees.

        >>> Mask().attended(8), Mask(window=4).attended(8), Mask(chunk=4).attended(8)
        (4.0, 3.0, 2.0)
        """
        reach = self.reach(length)
        if self.chunk:
            chunks, rest = divmod(length, reach)
            return (chunks * reach**2 + rest**2) / (2 * length)
        return reach - reach**2 / (2 * length)


@dataclass(frozen=True)
class SoftmaxAttention:
    """Multi-head attention, whose query heads may share key and value heads."""

    heads: int
    kv_heads: int
    key_dim: int
    mask: Mask = Mask()  # noqa: RUF009 (a tuple)
    has_gate: bool = False
    """Whether a second projection, as wide as the queries, gates the result."""
    keys_are_values: bool = False
    borrows_cache: bool = False
    """Whether it uses the keys and values of an earlier layer."""

    @property
    def value_dim(self) -> int:
        return self.key_dim

    def share(self, ways: int) -> Self:
        """What one of `ways` devices holds. Heads are padded, or copied, until they go round."""
        return replace(self, heads=ceil_div(self.heads, ways), kv_heads=ceil_div(self.kv_heads, ways))

    def multiplies(self, hidden: int) -> list[Multiply]:
        queries, keys = self.heads * self.key_dim, self.kv_heads * self.key_dim
        own = "" if self.borrows_cache else "k" if self.keys_are_values else "kv"
        return [
            Multiply("q", hidden, queries * (2 if self.has_gate else 1)),
            *(Multiply(name, hidden, keys) for name in own),
            Multiply("out", queries, hidden),
        ]

    @property
    def cache_heads(self) -> int:
        return self.kv_heads

    @property
    def cache_width(self) -> int:
        """The values that it caches for each token."""
        return 0 if self.borrows_cache else 2 * self.kv_heads * self.key_dim

    def cached_tokens(self, length: int) -> int:
        return self.mask.reach(length)

    def products(self, length: int) -> float:
        """The multiply-adds for one token, beside those by weights."""
        return self.heads * 2 * self.key_dim * self.mask.attended(length)


class Indexer(NamedTuple):
    """Scores all earlier tokens cheaply, so that attention sees only the best."""

    heads: int = 0
    dim: int = 0


@dataclass(frozen=True)
class LatentAttention:
    """Keys and values are made from one short vector for each token, which is all that is cached."""

    heads: int
    query_rank: int | None
    rank: int
    plain_dim: int
    rotary_dim: int
    value_dim: int
    mask: Mask = Mask()  # noqa: RUF009 (a tuple)
    """With an indexer, the window is the number of tokens that it picks."""
    indexer: Indexer = Indexer()  # noqa: RUF009 (a tuple)
    cache_heads = 1

    @property
    def key_dim(self) -> int:
        return self.plain_dim + self.rotary_dim

    @property
    def kv_heads(self) -> int:
        return self.heads

    def share(self, ways: int) -> Self:
        return replace(self, heads=ceil_div(self.heads, ways))

    def multiplies(self, hidden: int) -> list[Multiply]:
        source, index = self.query_rank or hidden, self.indexer
        multiplies = [
            Multiply("q", hidden, self.query_rank or 0),
            Multiply("q", source, self.heads * self.key_dim),
            Multiply("k", hidden, self.rank + self.rotary_dim),
            Multiply("k", self.rank, self.heads * self.plain_dim),
            Multiply("v", self.rank, self.heads * self.value_dim),
            Multiply("q", source, index.heads * index.dim),
            Multiply("k", hidden, index.heads + index.dim),
            Multiply("out", self.heads * self.value_dim, hidden),
        ]
        return [each for each in multiplies if each.outputs]

    @property
    def cache_width(self) -> int:
        return self.rank + self.rotary_dim + self.indexer.dim

    def cached_tokens(self, length: int) -> int:
        return length if self.indexer.heads else self.mask.reach(length)

    def products(self, length: int) -> float:
        index = self.indexer.heads * self.indexer.dim * length / 2
        return self.heads * (self.key_dim + self.value_dim) * self.mask.attended(length) + index


@dataclass(frozen=True)
class LinearAttention:
    """The gated delta rule. Each head keeps a matrix for a sequence, and nothing for a token."""

    heads: int
    kv_heads: int
    """The heads of the queries and keys. `heads` counts those of the values."""
    key_dim: int
    value_dim: int
    convolution: int
    cache_width = 0

    def share(self, ways: int) -> Self:
        return replace(self, heads=ceil_div(self.heads, ways), kv_heads=ceil_div(self.kv_heads, ways))

    def multiplies(self, hidden: int) -> list[Multiply]:
        keys, values = self.kv_heads * self.key_dim, self.heads * self.value_dim
        return [
            Multiply("q", hidden, keys),
            Multiply("k", hidden, keys),
            Multiply("v", hidden, 2 * values + 2 * self.heads),  # With a gate, and each head's two rates.
            Multiply("out", values, hidden),
        ]

    @property
    def cache_heads(self) -> int:
        return self.heads

    @property
    def convolved(self) -> int:
        """The channels of the short convolution, which runs over the queries, keys and values."""
        return 2 * self.kv_heads * self.key_dim + self.heads * self.value_dim

    @property
    def state(self) -> int:
        """The values that it keeps for each sequence."""
        return self.heads * self.key_dim * self.value_dim + (self.convolution - 1) * self.convolved

    def cached_tokens(self, length: int) -> int:
        return 0

    def products(self, length: int) -> float:
        """The state is read for the key, updated, and read for the query."""
        return 3 * self.heads * self.key_dim * self.value_dim


Attention = SoftmaxAttention | LatentAttention | LinearAttention
