"""Language models from transformers, as the programs `prefill` and `decode`.

`checkpoint` reads a model's files, `architectures` says which models we take, and `programs`
exports them, with the cache and masks of `attention`. Only this file loads without the extra.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tcomp.core import progress
from tcomp.core.errors import Error, Location, located
from tcomp.core.files import PathLike
from tcomp.core.limits import require_count

if TYPE_CHECKING:
    from tcomp.frontend.hf.checkpoint import Checkpoint

PREFIX = "hf:"
CONTEXT = 2048
"""The default, unless the model's own limit is lower."""
DTYPES = {"f32": "float32", "bf16": "bfloat16"}


@dataclass(frozen=True, eq=False)
class Pretrained(Mapping[str, Any]):
    """A source: the two exported programs, by name. Get one from `pretrained`."""

    checkpoint: "Checkpoint"
    model: Any = field(repr=False)
    """transformers' own, as it would run by itself. The programs share its weights."""
    programs: Mapping[str, Any] = field(repr=False)
    metadata: Mapping[str, Any]
    """What `generate` and the partitioner need to know, which the binary carries."""

    @property
    def tokenizer(self) -> Any:
        return self.checkpoint.tokenizer

    def __getitem__(self, name: str) -> Any:
        return self.programs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.programs)

    def __len__(self) -> int:
        return len(self.programs)


def pretrained(
    name_or_folder: PathLike,
    *,
    batch: int = 1,
    context: int | None = None,
    dtype: str | None = None,
    weights: bool = True,
) -> Pretrained:
    """A language model, by its name on the Hugging Face Hub or from a folder.

    It reads `batch` texts at once, each of up to `context` tokens. `dtype` is "f32" or "bf16", in
    place of the checkpoint's own type. Without `weights`, only config.json is read, and the
    source can be sized but not run.
    """
    require_count("batch", batch)
    if context is not None:
        require_count("context", context)
    if dtype not in (None, *DTYPES):
        raise Error(f"a model is loaded as {' or '.join(DTYPES)}, got {dtype!r}")
    checkpoint = checkpoint_of(name_or_folder)
    with progress.shown(checkpoint.place.file), located(checkpoint.place):
        from tcomp.frontend.hf import architectures, metadata, parallel, programs

        context = int(context or min(CONTEXT, checkpoint.max_context))
        architectures.require_context(checkpoint.config, context)
        model = checkpoint.model(DTYPES[dtype] if dtype else None, weights)
        facts: dict[str, Any] = {"context": context, "max_context": checkpoint.max_context}
        facts |= checkpoint.origin | metadata.decoding_rules(model.generation_config)
        facts["tensor_parallel"] = parallel.plan_of(model)
        return Pretrained(checkpoint, model, programs.export(model, int(batch), context), facts)


def checkpoint_of(name_or_folder: PathLike) -> "Checkpoint":
    if not isinstance(name_or_folder, str | os.PathLike):
        raise Error(f"a model is a name or a folder, got {type(name_or_folder).__name__}")
    name = os.fsdecode(name_or_folder).removeprefix(PREFIX)
    with progress.shown(PREFIX + name):
        progress.show("importing transformers")
        for package in ("torch", "transformers"):
            try:
                import_module(package)
            except ImportError as error:
                raise Error(
                    f"a pretrained model needs {package} ({error}): pip install 'tcomp[hf]'"
                ) from None
        from tcomp.frontend.hf.checkpoint import Checkpoint

        return Checkpoint(name, Location(PREFIX + name))


def is_named(source: object) -> bool:
    """Whether it is spelled `hf:NAME_OR_FOLDER`."""
    return isinstance(source, str) and source.startswith(PREFIX)
