"""The PyTorch models that the tests and benchmarks use, each with example inputs.

All but the Llama have their trained weights, which `transformers` downloads on first use.
"""

from collections.abc import Callable

import torch
import transformers

Example = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


class Logits(torch.nn.Module):
    """A Hugging Face model that takes its inputs by position and gives only its logits."""

    def __init__(self, model: torch.nn.Module, *names: str, **settings: object) -> None:
        super().__init__()
        self.model, self.names, self.settings = model, names, settings
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings).logits


def _tokens(model: torch.nn.Module, batch: int, length: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(model.config.vocab_size, (batch, length), generator=generator)


def _images(batch: int, size: int) -> torch.Tensor:
    return torch.randn(batch, 3, size, size, generator=torch.Generator().manual_seed(0))


def distilbert(batch: int = 1, length: int = 128) -> Example:
    """Each sentence is shorter than the one before, so that the mask matters."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    mask = torch.arange(length) < length * 0.9 ** torch.arange(1, batch + 1)[:, None]
    inputs = (_tokens(model, batch, length), mask.long())
    return Logits(model, "input_ids", "attention_mask"), inputs


def language_model(name: str, batch: int = 1, length: int = 128) -> Example:
    """In f32, whatever type its weights are stored in."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return Logits(model, "input_ids", use_cache=False), (_tokens(model, batch, length),)


def distilgpt2(batch: int = 1, length: int = 128) -> Example:
    return language_model("distilbert/distilgpt2", batch, length)


def vit(batch: int = 1, size: int = 224) -> Example:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    wrapped = Logits(model, "pixel_values", interpolate_pos_encoding=size != 224)
    return wrapped, (_images(batch, size),)


def resnet50(batch: int = 1, size: int = 224) -> Example:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Logits(model, "pixel_values"), (_images(batch, size),)


def llama(batch: int = 1, length: int = 64) -> Example:
    """Small, with random weights, and with grouped-query attention."""
    config = transformers.LlamaConfig(
        vocab_size=1024,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(config)
    return Logits(model, "input_ids", use_cache=False), (_tokens(model, batch, length),)


MODELS: dict[str, Callable[..., Example]] = {
    builder.__name__: builder for builder in (distilbert, distilgpt2, vit, resnet50, llama)
}
