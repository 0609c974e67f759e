"""From changes of layout to ttmetal."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.distributions import distributions
from tcomp.backend.tenstorrent import serialize
from tcomp.binary.writer import write
from tcomp.core.errors import Error
from tcomp.core.files import replacing
from tcomp.core.options import Options
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.pipelines.common import Pipeline, ToTTIR, check_lowered
from tcomp.pipelines.tenstorrent import Tenstorrent
from tcomp.transforms.ttmetal.allocate import Allocate
from tcomp.transforms.ttmetal.convert_to_ttmetal import ConvertTTIRToTTMetal
from tcomp.transforms.ttmetal.device import ImplicitDevice, LoadSystemDesc
from tcomp.transforms.ttmetal.isolate_layouts import IsolateLayouts


class ToTTMetal(Pipeline):
    """Everything from TTIR with layouts to ttmetal that is ready to serialize."""

    name = "ttir-to-ttmetal-pipeline"

    system_desc_path: str = ""
    must_fit: bool = True
    fallback: bool = True

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from ToTTIR().passes(module)
        if self.system_desc_path:
            yield LoadSystemDesc(self.system_desc_path)
        yield Allocate(self.must_fit)
        yield ConvertTTIRToTTMetal()
        check_lowered(module, self.fallback)


class SerializeToBinary(Pass):
    """Write the module as a binary, for tcomp run."""

    name = "ttmetal-serialize-to-binary"

    output: str = ""

    def run(self, module: ModuleOp) -> None:
        if not self.output:
            raise Error(f'--{self.name} needs a file, as in --{self.name}="output=out.tcb"')
        if any(op.dialect_name() == "ttir" for op in module.walk()):
            raise Error(f"--{self.name} needs --{ConvertTTIRToTTMetal.name} before it")
        package = serialize(module, list(map(distributions, programs(module))))
        with replacing(self.output) as file:
            write(package, file)


class _TTMetal(Tenstorrent):
    passes = (
        LoadSystemDesc,
        ImplicitDevice,
        IsolateLayouts,
        Allocate,
        ConvertTTIRToTTMetal,
        SerializeToBinary,
        ToTTMetal,
    )

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        # With no `until` the runtime's audit follows, and `inspect` wants its report, not an error.
        return ToTTMetal(options.target or "", until is not None, options.fallback).passes(module)


BACKEND = _TTMetal()
