"""One layer of attention with a KV cache, as the programs `prefill` and `decode`."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import tcomp
from tcomp.core.dtypes import DType

VOCABULARY, HEADS, CHUNK = 40, 2, 5


@dataclass(frozen=True)
class Decoder:
    dtype: str = "bf16"
    context: int = 64
    width: int = 32
    users: int = 1
    window: int | None = None
    index: str = "i32"

    @property
    def table(self):
        values = np.random.default_rng(0).normal(size=(VOCABULARY, HEADS * self.width))
        return values.astype(DType.of(self.dtype).numpy)

    def source(self):
        return {"prefill": self._prefill(), "decode": self._decode()}

    def calls(self):
        """A chunk that straddles two tiles, then tokens at a position for each user."""
        tokens = np.random.default_rng(1).integers(0, VOCABULARY, (self.users, CHUNK + 2))
        integers = partial(np.array, dtype=DType.of(self.index).numpy)
        ends = 29 + CHUNK - np.arange(self.users)
        yield "prefill", (integers(tokens[:, :CHUNK]), integers([29]), integers(ends))
        yield from (("decode", (integers(tokens[:, [i]]),)) for i in (CHUNK, CHUNK + 1))

    def expected(self):
        """The result of each call, in float64."""
        table, users = self.table.astype(float), np.arange(self.users)
        cache = np.zeros((self.users, HEADS, self.context, self.width))
        for function, (tokens, *rest) in self.calls():
            if function == "prefill":
                (start,), position = rest
                places = np.tile(start + np.arange(CHUNK), (self.users, 1))
            else:
                places, position = position[:, None], position + 1
            x = table[tokens].reshape(*tokens.shape, HEADS, self.width)
            cache[users[:, None], :, places] = x
            behind = places[:, None, :, None] - np.arange(self.context)
            scores = np.einsum("uqhw,uhkw->uhqk", x, cache) / 16
            powers = np.exp(scores) * ((behind >= 0) & (behind < (self.window or np.inf)))
            yield powers / powers.sum(-1, keepdims=True) @ -cache

    def assert_run_by(self, run, atol=0.05):
        for (function, arrays), expected in zip(self.calls(), self.expected(), strict=True):
            (result,) = run(*arrays, function=function)
            np.testing.assert_allclose(result.astype(float), expected, rtol=0, atol=atol)

    def _start(self, tokens):
        g = tcomp.Graph()
        ids = g.input((self.users, tokens), self.index)
        x = ids.embedding(g.constant(self.table)).reshape(self.users, tokens, HEADS, self.width)
        zeros = np.broadcast_to(0, (self.users, HEADS, self.context, self.width))
        caches = [g.state(zeros, self.dtype, name=name) for name in ("keys", "values")]
        return g, x, caches, g.state(np.zeros(self.users), self.index, name="position")

    def _prefill(self):
        g, x, caches, position = self._start(CHUNK)
        x, start = x.permute(0, 2, 1, 3), g.input((1,), self.index)
        new = [cache.fill_cache(each, start) for cache, each in zip(caches, (x, -x), strict=True)]
        for pair in zip(
            (*caches, position), (*new, g.input((self.users,), self.index)), strict=True
        ):
            g.assign(*pair)
        g.output(x.prefill_attention(*new, start, scale=1 / 16, sliding_window=self.window))
        return g

    def _decode(self):
        g, x, caches, at = self._start(1)
        by_head = x.permute(1, 2, 0, 3)
        new = [c.update_cache(x, at) for c, x in zip(caches, (by_head, -by_head), strict=True)]
        for pair in zip((*caches, at), (*new, at + 1), strict=True):
            g.assign(*pair)
        attend = x.permute(1, 0, 2, 3).scaled_dot_product_attention_decode
        g.output(attend(*new, at, scale=1 / 16, sliding_window=self.window).permute(1, 2, 0, 3))
        return g
