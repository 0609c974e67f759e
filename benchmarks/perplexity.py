"""SmolLM2-135M's perplexity under `--dtype bf16`, beside eager PyTorch's, at several positions.

A rotary embedding makes the model see only distances, so where the text starts must not matter.
"""

from collections.abc import Iterator

import torch
import transformers

import tcomp

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
STARTS = (0, 1000, 4000)
TEXT = (
    "The harbour was quiet when the last ferry came in. A few passengers walked up the hill with "
    "their bags, and the crew tied the boat to the pier for the night. By morning the wind had "
    "turned, and the first crossing was cancelled until the sea had calmed down again."
)


class Logits(torch.nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype).eval()

    def forward(self, ids: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, position_ids=positions, use_cache=False).logits


def perplexity(logits: object, ids: torch.Tensor) -> float:
    loss = torch.nn.functional.cross_entropy(torch.as_tensor(logits)[0, :-1].float(), ids[0, 1:])
    return float(loss.exp())


@torch.no_grad()
def rows() -> Iterator[tuple[int, float, float, float]]:
    """The first position; then tcomp's perplexity, and eager's in bf16 and in f32."""
    ids = transformers.AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    ids, steps = ids[:, :48], torch.arange(48)[None]
    half, single = Logits(torch.bfloat16), Logits(torch.float32)
    binary = tcomp.compile(torch.export.export(single, (ids, steps)), dtype="bf16", fallback=False)
    for start in STARTS:
        results = (
            binary.run(ids, steps + start)[0],
            *(m(ids, steps + start) for m in (half, single)),
        )
        ours, in_bf16, in_f32 = (perplexity(logits, ids) for logits in results)
        yield start, ours, in_bf16, in_f32


if __name__ == "__main__":
    for start, ours, half, single in rows():
        gap = ours / half - 1
        print(f"from {start}: {ours:.2f}; eager bf16 {half:.2f} ({gap:+.1%}), f32 {single:.2f}")
