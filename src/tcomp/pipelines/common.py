"""What every target's pipeline is made of, and the front half that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tcomp.backend.serialize import Distributions, Serializer, completes
from tcomp.binary.model import Package
from tcomp.core.dtypes import DType
from tcomp.core.errors import Error, plural
from tcomp.core.options import Options
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.ir.attributes import plain
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.verify import verify
from tcomp.targets.ttnn import NEEDS
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.common.inline import Inline
from tcomp.transforms.common.keep_caches import KeepCaches
from tcomp.transforms.stablehlo.convert_to_ttir import ConvertStableHLOToTTIR
from tcomp.transforms.ttir.caches import FuseCaches
from tcomp.transforms.ttir.canonicalize import Canonicalize
from tcomp.transforms.ttir.decompose import Decompose
from tcomp.transforms.ttir.erase_inverse import EraseInverseOps
from tcomp.transforms.ttir.fold_literals import FoldLiterals
from tcomp.transforms.ttir.fusion import Fuse
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttir.narrow_types import NarrowTypes
from tcomp.transforms.ttir.profile import ANY_TYPE, Fused, Profile
from tcomp.transforms.ttir.weights import weight_arguments
from tcomp.transforms.ttnn.runtime_calls import InlineRuntimeCalls


class Pipeline(Pass):
    @abstractmethod
    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        """Each is applied before the next is asked for, so a pipeline may check in between."""

    def run(self, module: ModuleOp) -> None:
        for step in self.passes(module):
            step.apply(Context(), module)


class Backend(ABC):
    """The back half of the compiler, for one family of targets."""

    passes: ClassVar[Sequence[type[ModulePass]]]
    """For `tcomp opt`."""
    serializer: ClassVar[type[Serializer]] = Serializer

    @abstractmethod
    def default_target(self, module: ModuleOp) -> str: ...

    @abstractmethod
    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        """From inlined TTIR or any stage of its own, to `until`, or else to what it serializes."""

    def specialize(self, module: ModuleOp, target: str) -> None:  # noqa: B027
        """Settle what the target decides of how arguments are passed, for the reference to see."""

    def weights(self, function: FuncOp) -> list[int]:
        """The positions of the arguments that must fit the device together."""
        return [argument.index for argument in weight_arguments(function)]

    def serialize(self, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        return self.serializer.package(module, target, distributions)


class ToTTIR(Pipeline):
    """Convert StableHLO to TTIR, and inline."""

    name = "stablehlo-to-ttir-pipeline"

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield InlineRuntimeCalls()
        yield ConvertStableHLOToTTIR()
        yield Inline()
        yield KeepCaches()
        yield FoldLiterals()


def simplifying() -> Iterator[ModulePass]:
    """From any TTIR, to the fewer ops that the targets lower."""
    yield Decompose()
    yield Canonicalize()


def optimizing(profile: Profile) -> Iterator[ModulePass]:
    """After `simplifying`, for every target. The back end's profile is all that it knows of one."""
    yield CommonSubexpressions()
    yield Fuse(profile)
    yield EraseInverseOps(profile)
    yield Fuse(profile)  # For the patterns that had permutes in them.
    yield FuseCaches(profile)


class _FuseAnyCaches(Pipeline):
    """Decompose and fuse, then recognise the writes of KV caches and attention over them."""

    name = FuseCaches.name

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        profile = Profile(dict.fromkeys(Fused, ANY_TYPE))
        yield from simplifying()
        yield CommonSubexpressions()
        yield Fuse(profile)
        yield FuseCaches(profile)


def check_lowered(module: ModuleOp, fallback: bool, options: Options | None = None) -> None:
    """Invalid IR is now our own fault. With no `fallback`, an op left on the host is an error."""
    try:
        verify(module)
    except Error as error:
        raise AssertionError(f"lowering made invalid IR: {error}") from error
    if not fallback:
        refuse_host_ops(module, options)


def refuse_host_ops(module: ModuleOp, options: Options | None = None) -> None:
    """With the `options` of this compilation, it says which others might help."""
    on_host = (op for op in module.walk() if ttnn.ON_HOST_BECAUSE in op.attributes)
    if not (refused := [op for op in on_host if completes(op) != ()]):
        return
    lines = [
        f"  {location_of(op)}: {' + '.join(completes(op) or [op.name])}: "
        f"{plain(op.attributes[ttnn.ON_HOST_BECAUSE])}"
        for op in refused[:20]
    ]
    raise Error(
        f"{plural(len(refused), 'op')} would run on the host, and fallback is off"
        f"{_advice(refused, options) if options else ''}:\n" + "\n".join(lines),
        location_of(refused[0]),
    )


def _advice(refused: Sequence[Operation], options: Options) -> str:
    if not options.narrow:
        return " (--narrow may put more on the device)"
    if options.dtype and any(map(_lacks_only_f32, refused)):
        return " (--dtype bf16 keeps f32 where it matters; --narrow alone rounds that to bf16)"
    return ""


def _lacks_only_f32(op: Operation) -> bool:
    if not isinstance(op, Signature) or (needs := NEEDS.get(op.name)) is None:
        return False
    floats = [dtype for dtype in needs.dtypes if dtype.is_float]
    return op.operand_dtype() is DType.F32 and floats == [DType.BF16]


PASSES: tuple[type[ModulePass], ...] = (
    InlineRuntimeCalls,
    Inline,
    ConvertStableHLOToTTIR,
    KeepCaches,
    FoldLiterals,
    Decompose,
    NarrowTypes,
    Canonicalize,
    CommonSubexpressions,
    _FuseAnyCaches,
    LeaveOnHost,
    ToTTIR,
)
