"""Continue a prompt with a language model, and print its text as it comes."""

import argparse
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcomp.binary.reader import is_binary
from tcomp.cli import flags
from tcomp.cli.status import Status
from tcomp.core import progress
from tcomp.core.errors import Error, Location, located
from tcomp.frontend import hf
from tcomp.frontend.hf import text
from tcomp.runtime import generation
from tcomp.runtime.binary import Binary

if TYPE_CHECKING:
    from tcomp.frontend.hf.checkpoint import Checkpoint


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="SOURCE", help="hf:NAME_OR_FOLDER, or a .tcb file compiled from one")
    add("--prompt", required=True, metavar="TEXT", help="the user's turn, if it is a chat model")
    add("--raw", action="store_true", help="continue the text itself, with no chat template")
    add(
        "--max-new-tokens",
        type=int,
        metavar="N",
        help=f"default: {generation.NEW_TOKENS}, or as many as the context has room for",
    )
    add("--tokenizer", metavar="NAME_OR_FOLDER", help="default: that of the model")
    flags.add_device(parser)
    flags.add_compile_flags(parser, default_target="cpu")


def run(args: argparse.Namespace) -> int:
    with located(Location(args.file)):
        with progress.shown(args.file):
            prepare = _compiled if hf.is_named(args.file) else _loaded
            binary, tokenizer, prompt = prepare(args)
            ends = generation.LanguageModel.of(binary).end_tokens
            columns = generation.stream(binary, prompt, args.max_new_tokens)
            columns = chain(list(islice(columns, 1)), columns)  # The prompt is read by now.
        tokens = (int(column[0]) for column in columns if column[0] not in ends)
        before = [] if _is_chat(args, tokenizer) else prompt
        for piece in text.pieces(tokenizer, before, tokens):
            print(piece, end="", flush=True)
        print()
    return Status.DONE


def _compiled(args: argparse.Namespace) -> tuple[Binary, Any, list[int]]:
    """The prompt comes first: it may be refused, or call for a longer context than the default."""
    options = replace(flags.options(args), target=args.target or "cpu")
    checkpoint = hf.checkpoint_of(args.file)
    limit = checkpoint.max_context
    tokenizer = (hf.checkpoint_of(args.tokenizer) if args.tokenizer else checkpoint).tokenizer
    prompt = _prompt(args, tokenizer)
    count = generation.new_tokens(len(prompt), args.max_new_tokens, args.context or limit)
    if args.context is None and len(prompt) + count > hf.CONTEXT:
        args.context = min(limit, 1 << (len(prompt) + count - 1).bit_length())
    package = flags.compiled(flags.source(args, args.file), options)
    return Binary(package, args.device), tokenizer, prompt


def _loaded(args: argparse.Namespace) -> tuple[Binary, Any, list[int]]:
    if not is_binary(args.file):
        found = "this is neither" if Path(args.file).exists() else "there is no such file"
        raise Error(f"generate takes hf:NAME_OR_FOLDER or a .tcb file, and {found}")
    package = flags.package(args)
    generation.LanguageModel.of(binary := Binary(package, args.device))
    tokenizer = _home_of_tokenizer(args, package.metadata).tokenizer
    return binary, tokenizer, _prompt(args, tokenizer)


def _home_of_tokenizer(args: argparse.Namespace, metadata: Any) -> "Checkpoint":
    """A binary knows its model's name on the Hub, or only the last name of its folder."""
    if name := args.tokenizer or metadata.get("model"):
        return hf.checkpoint_of(name)
    here, name = Path(args.file).resolve().parent, metadata.get("folder", "")
    for folder in (here / name, here.parent / name):
        if folder.is_dir():
            return hf.checkpoint_of(folder)
    raise Error(f"its model's folder '{name}' is not beside it; name that with --tokenizer")


def _is_chat(args: argparse.Namespace, tokenizer: Any) -> bool:
    return bool(tokenizer.chat_template) and not args.raw


def _prompt(args: argparse.Namespace, tokenizer: Any) -> list[int]:
    return text.encoded(tokenizer, args.prompt, as_chat=_is_chat(args, tokenizer))
