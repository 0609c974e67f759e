"""From LLVM IR to an address that can be called. Only this module imports llvmlite."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from tcomp.binary.pages import release_library
from tcomp.runtime.native import cache as objects
from tcomp.runtime.native.ir import ENTRY
from tcomp.runtime.native.kernels.kernel import Kernel
from tcomp.runtime.native.processors import INSTRUCTION_SETS, Vectors

_KEPT = 512
"""How many kernels stay loaded after the last binary that uses them is gone."""

_lock, _names = threading.RLock(), count()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of its work.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Code(NamedTuple):
    address: int
    library: object
    """The code is unmapped once this is collected."""


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @staticmethod
    def any_with(vectors: Vectors) -> "Processor":
        features = ",".join(f"+{feature}" for feature in vectors.features)
        return Processor(f"{vectors.architecture}-unknown-linux-gnu", "", features)


@cache
def _host_features() -> dict[str, bool]:
    return dict(llvm.get_host_cpu_features())


@cache
def supported() -> list[Vectors]:
    """The instruction sets that this processor and its system can run, the best first."""
    architecture = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    return [
        vectors
        for vectors in INSTRUCTION_SETS.values()
        if vectors.architecture == architecture and all(map(_host_features().get, vectors.features))
    ]


@cache
def _host(vectors: Vectors) -> Processor:
    """This processor, less any wider vectors."""
    assert vectors in supported()
    wider = () if "avx512f" in vectors.features else ("avx512", "avx10", "amx")
    features = ",".join(
        ("+" if is_there and not name.startswith(wider) else "-") + name
        for name, is_there in sorted(_host_features().items())
    )
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@cache
def _machine(processor: Processor, level: int = 2) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, level, "pic", "small")


def object_code(text: str, processor: Processor, level: int = 2) -> bytes:
    """Only the back end runs. IR passes would double the time, and gain nothing on these loops."""
    with _lock:
        machine = _machine(processor, level)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            if "@llvm.coro." in text:  # The back end cannot take coroutines until they are split.
                passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0))
                passes.getModulePassManager().run(module, passes)
            code: bytes = machine.emit_object(module)
    return code


def assembly(texts: Sequence[str], processor: Processor) -> str:
    """Of those modules as one."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly("", context) as module:
        machine = _machine(processor)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        for text in texts:
            part = llvm.parse_assembly(text, context)
            part.triple, part.data_layout = module.triple, module.data_layout
            module.link_in(part)
        module.verify()
        code: str = machine.emit_assembly(module)
    return code


@cache
def _linker() -> Any:
    """The older linker maps code and constants apart, and aborts if they land 2 GiB apart."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def compiled(name: str, text: Callable[[], str], vectors: Vectors, level: int = 2) -> Code:
    """`name` must tell `text` from any other that this tcomp writes. At the back end's `level` 0,
    the code takes a third of the time to compile, and several times as long to run."""
    processor = _host(vectors)
    key = "\n".join((objects.version(), llvmlite.__version__, *processor, str(level), name))
    if (code := objects.find(key)) is None:
        objects.keep(key, code := object_code(text(), processor, level))
    with _lock:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        linked = library.export_symbol(ENTRY).link(_linker(), f"kernel{next(_names)}")
        return Code(linked[ENTRY], linked)


@lru_cache(_KEPT)
def compiled_kernel(kernel: Kernel) -> Code:
    return compiled(repr(kernel), kernel.text, kernel.vectors)


def let_go() -> None:
    """LLVM's pages, some 60 MB, stop counting until it is next used."""
    release_library(Path(llvm.__file__).resolve().parent)
