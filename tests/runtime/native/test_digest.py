"""A digest, against NH in plain numpy."""

import numpy as np

from tests.runtime.native.launching import needs_vectors


@needs_vectors
def test_every_byte_counts(monkeypatch):
    from tcomp.runtime.native import digest

    monkeypatch.setattr(digest, "_EACH", 4096)
    data = np.random.default_rng(0).integers(256, size=5 * 4096 + 90, dtype=np.uint8)
    spans = data[1 : 3 * 4096 + 8], data[:0], data[-2 * 4096 :]
    blocks = np.concatenate([spans[0][:-7], spans[2]]).view(np.uint32).reshape(5, 1, -1)
    keyed = (blocks + digest._KEYS).astype(np.uint64)
    sums = (keyed[..., 0::2] * keyed[..., 1::2]).sum(-1)
    assert digest.digest(spans) == sums.tobytes() + spans[0][-7:].tobytes()
