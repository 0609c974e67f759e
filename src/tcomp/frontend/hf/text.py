"""From a prompt to its tokens, and from tokens to text, with a model's own tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tcomp.core.errors import Error

_PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


def encoded(tokenizer: Any, prompt: str, *, as_chat: bool) -> list[int]:
    """A chat template is Jinja, which transformers renders in a sandbox."""
    from tcomp.frontend.hf.chatter import quietly

    try:
        prompt.encode()
        with quietly():
            if as_chat:
                turns = [{"role": "user", "content": prompt}]
                found = tokenizer.apply_chat_template(turns, add_generation_prompt=True)
            else:
                found = tokenizer(prompt)
    except Exception as error:
        raise Error(f"cannot tokenize the prompt: {error}") from error
    if not found["input_ids"]:
        raise Error("the prompt is empty; it needs at least one token")
    return list(found["input_ids"])


def pieces(tokenizer: Any, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """The text that `tokens` add to `prompt`, as they come, in whole characters.

    A token's spelling can depend on those before it, so all are decoded each time.
    """

    def spelled() -> str:
        plain = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(tokenizer.decode(ids, **plain))

    ids = list(prompt)
    given = text = spelled()
    for token in tokens:
        ids.append(token)
        if not (text := spelled()).endswith(_PART_OF_A_CHARACTER):
            yield text[len(given) :]
            given = text
    yield text[len(given) :]
