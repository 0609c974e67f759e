"""A model's files, on the Hub or in a folder. None of their code is ever run."""

import json
import os
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import HFValidationError, validate_repo_id

from tcomp.core import progress
from tcomp.core.errors import Error, Location, located, plural
from tcomp.frontend.hf import architectures
from tcomp.frontend.hf.chatter import progress_bar, quietly

_NO_CODE = {"trust_remote_code": False, "attn_implementation": "eager"}
"""A config may name an attention kernel on the Hub, which is code too."""
_TOKENIZERS = ("token*", "vocab*", "*.model", "tekken.json")
_NO_TOKENIZER = "it has no tokenizer; tcomp generate takes another model's by --tokenizer"


class Checkpoint:
    """Each part is read when it is first asked for."""

    def __init__(self, name: str, place: Location) -> None:
        folder = os.path.expanduser(name)  # noqa: PTH111  A shell leaves the ~ of hf:~/model.
        self._is_folder = os.path.isdir(folder)  # noqa: PTH112  Path's raises for a name too long.
        self._name, self.place = folder if self._is_folder else name, place
        if os.path.isfile(folder):  # noqa: PTH113
            raise Error("this is a file; name the folder that holds config.json", place)
        if not (self._is_folder or _is_hub_name(name)):
            raise Error("there is no such folder, and no model's name looks like this", place)

    def __repr__(self) -> str:
        return f"Checkpoint({self._name!r})"

    @property
    def origin(self) -> dict[str, Any]:
        """Where a binary's tokenizer is to be found. A folder's path is no business of a binary."""
        return (
            {"folder": Path(self._name).resolve().name}
            if self._is_folder
            else {"model": self._name}
        )

    @cached_property
    def config(self) -> Any:
        if self._is_folder and not self._has("config.json"):
            raise Error("this folder has no config.json", self.place)
        with self._reading("config"), self._with_clean("config.json") as name:
            settings, _ = transformers.PreTrainedConfig.get_config_dict(name)
            is_in_transformers = settings.get("model_type") in transformers.CONFIG_MAPPING
            architectures.require_listed(settings, is_in_transformers)
            config = transformers.AutoConfig.from_pretrained(name, **_NO_CODE)
            architectures.require_plain(config)
        return config

    @property
    def max_context(self) -> int:
        return architectures.max_context(self.config)

    @cached_property
    def tokenizer(self) -> Any:
        if self._is_folder and not any(map(self._has, _TOKENIZERS)):
            raise Error(_NO_TOKENIZER, self.place)
        with self._reading("tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self._name, trust_remote_code=False
            )
            # With a config and no tokenizer's files, transformers makes an empty one.
            if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
                raise Error(_NO_TOKENIZER)
        return tokenizer

    def model(self, dtype: str | None, weights: bool) -> Any:
        """`dtype` is torch's name for one. Without `weights`, it is on the meta device."""
        config, kind = self.config, transformers.AutoModelForCausalLM
        if not weights:
            with self._reading("config"), torch.device("meta"):
                chosen = getattr(torch, dtype) if dtype else config.dtype or torch.float32
                return kind.from_config(config, dtype=chosen, **_NO_CODE).eval()
        rules = self._generation_config()
        with self._reading("weights"):
            model, found = kind.from_pretrained(
                self._name,
                config=config,
                generation_config=rules,
                dtype=dtype or "auto",
                weights_only=True,
                use_kernels=False,
                ignore_mismatched_sizes=True,  # So that they are listed, and refused below.
                output_loading_info=True,
                tqdm_class=progress_bar(),
                **_NO_CODE,
            )
            _require_whole(found)
        if unused := found["unexpected_keys"]:
            warnings.warn(
                f"the config has no use for the checkpoint's {_some(unused)}", stacklevel=3
            )
        return model

    def _generation_config(self) -> Any:
        """Left to itself, transformers drops a file that it cannot read, and its end tokens."""
        if not self._is_folder:
            return None
        with self._reading("generation config"):
            if not self._has("generation_config.json"):
                return transformers.GenerationConfig.from_model_config(self.config)
            with self._with_clean("generation_config.json") as name:
                return transformers.GenerationConfig.from_pretrained(name)

    def _has(self, pattern: str) -> bool:
        return any(Path(self._name).glob(pattern))

    @contextmanager
    def _with_clean(self, file: str) -> Iterator[str]:
        """A name under which transformers can read that JSON file, however an editor saved it."""
        if not self._is_folder:
            yield self._name
            return
        with tempfile.TemporaryDirectory() as folder:
            settings = json.loads(Path(self._name, file).read_bytes())
            Path(folder, file).write_text(json.dumps(settings), "ascii")
            yield folder

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        """transformers and the libraries under it have no one kind of error for bad files."""
        with progress.shown(self.place.file), located(self.place), quietly():
            progress.show(f"reading its {part}")
            try:
                yield
            except (Error, MemoryError):
                raise
            except Exception as error:
                reason = " ".join(str(error).split()) or type(error).__name__
                raise Error(f"cannot read its {part}: {reason}") from error


def _require_whole(found: dict[str, Any]) -> None:
    """transformers fills such weights at random, and goes on."""
    if missing := found["missing_keys"]:
        raise Error(f"the checkpoint lacks {_some(missing)}")
    for name, stored, wanted in sorted(found["mismatched_keys"]):
        raise Error(f"the checkpoint's {name} is {list(stored)}, not its config's {list(wanted)}")


def _some(names: Collection[str]) -> str:
    listed = ", ".join(sorted(names)[:3]) + ", ..." * (len(names) > 3)
    return f"{plural(len(names), 'weight')}: {listed}"


def _is_hub_name(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True
