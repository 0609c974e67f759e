"""From TTIR to TTNN."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.backend.serialize import Distributions
from tcomp.backend.tenstorrent import serialize
from tcomp.binary.model import Package
from tcomp.core.options import Options
from tcomp.ir.mesh import mesh_of
from tcomp.pipelines.common import Backend, Pipeline, ToTTIR, check_lowered, optimizing, simplifying
from tcomp.pipelines.finished_ttnn import finishing, is_laid_out
from tcomp.pipelines.mesh import on_mesh
from tcomp.pipelines.padding import Plan, plan_that_fits
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.common.hoist_constants import HoistConstants
from tcomp.transforms.sharding.partition import Partition
from tcomp.transforms.sharding.presharded import MarkPresharded
from tcomp.transforms.sharding.spell_out_mesh import SpellOutMesh
from tcomp.transforms.sharding.verify import VerifyMesh
from tcomp.transforms.ttir.convert_to_ttnn import ConvertTTIRToTTNN
from tcomp.transforms.ttir.erase_inverse import EraseInverseOps
from tcomp.transforms.ttir.fold_literals import FoldLiterals
from tcomp.transforms.ttir.fusion import Fuse
from tcomp.transforms.ttir.guard_integers import GuardIntegers
from tcomp.transforms.ttir.narrow_types import NarrowTypes
from tcomp.transforms.ttir.spell_out import SpellOut
from tcomp.transforms.ttmetal.device import LoadSystemDesc, description_of
from tcomp.transforms.ttnn.assign_layouts import AssignLayouts
from tcomp.transforms.ttnn.avoid_padding import AvoidPadding
from tcomp.transforms.ttnn.choose_layouts import ChooseLayouts
from tcomp.transforms.ttnn.convert_weights_on_host import ConvertWeightsOnHost
from tcomp.transforms.ttnn.deallocate import Deallocate
from tcomp.transforms.ttnn.decompose_layouts import DecomposeLayouts
from tcomp.transforms.ttnn.fit_l1 import FitL1
from tcomp.transforms.ttnn.fold_broadcasts import FoldBroadcasts
from tcomp.transforms.ttnn.fold_conversions import FoldConversions
from tcomp.transforms.ttnn.fuse import PROFILE, FuseTTNN
from tcomp.transforms.ttnn.meet_requirements import MeetRequirements
from tcomp.transforms.ttnn.merge_batches import MergeBatches
from tcomp.transforms.ttnn.move_on_host import MoveOnHost
from tcomp.transforms.ttnn.normalize_types import NormalizeTypes
from tcomp.transforms.ttnn.pack_weights import PackWeights
from tcomp.transforms.ttnn.place_on_host import PlaceOnHost
from tcomp.transforms.ttnn.place_state import PlaceState
from tcomp.transforms.ttnn.spell_out_mesh import SpellOutMeshInTTNN
from tcomp.transforms.ttnn.unify_caches import UnifyCaches
from tcomp.transforms.ttnn.update_per_user import UpdatePerUser


class ToTTNN(Pipeline):
    """Everything from TTIR to TTNN that is ready to serialize."""

    name = "ttir-to-ttnn-backend-pipeline"

    system_desc_path: str = ""
    mesh_shape: tuple[int, ...] = ()
    optimize: bool = True
    narrow: bool = False
    fallback: bool = True
    enable_implicit_broadcast_folding_pass: bool = True
    enable_fusing_pass: bool = True
    enable_const_eval: bool = True
    spell_out: bool = True
    normalize_types: bool = False
    """Both are for text that goes to tt-mlir. The second changes what programs take and give."""

    def passes(self, module: ModuleOp, settled: Options | None = None) -> Iterator[ModulePass]:
        """`settled` are the options by which the driver has narrowed the types already."""
        yield from ToTTIR().passes(module)
        if settled is None:
            on_mesh(module, Options(mesh=self.mesh_shape or None))
        if self.system_desc_path:
            yield LoadSystemDesc(self.system_desc_path)
        if is_laid_out(module):
            yield from finishing(module)
        else:
            yield from self._lowering(module, settled)
        check_lowered(module, self.fallback, settled or Options(narrow=self.narrow))

    def _lowering(self, module: ModuleOp, settled: Options | None) -> Iterator[ModulePass]:
        if self.narrow and settled is None:
            yield NarrowTypes()
        yield from simplifying()
        if self.narrow:
            yield GuardIntegers()
        if self.optimize and self.enable_fusing_pass:
            yield from optimizing(PROFILE)
        if mesh_of(module).size > 1:
            yield Partition()
            if self.spell_out:
                yield SpellOutMesh(for_ttnn=True)
        if self.spell_out:
            yield SpellOut(for_ttnn=True)
        yield ConvertTTIRToTTNN()
        if self.optimize and self.enable_implicit_broadcast_folding_pass:
            yield FoldBroadcasts()
        if self.optimize and self.enable_fusing_pass:
            yield FuseTTNN()
        if self.optimize:
            yield MergeBatches()
        placing = partial(self._placing, settled, self.spell_out and mesh_of(module).size > 1)
        plan = plan_that_fits(module, placing, self.fallback) if self.optimize else Plan()
        yield from placing(plan)

    def _placing(
        self, settled: Options | None, spell_out_mesh: bool, plan: Plan
    ) -> Iterator[ModulePass]:
        if self.optimize:
            yield AvoidPadding(plan.padding)
        keep_f32 = bool(settled and settled.dtype)  # In mixed precision, what is still f32.
        yield FitL1(self.narrow, keep_f32)

        yield AssignLayouts()
        if plan.uses_host:
            yield MoveOnHost(plan.padding)
        yield UnifyCaches(self.narrow, keep_f32)
        yield MeetRequirements(self.narrow, keep_f32)
        yield PlaceOnHost()
        if self.spell_out:
            yield UpdatePerUser()
        yield PackWeights()
        yield FoldConversions(boundaries=False)
        if self.normalize_types:
            yield NormalizeTypes(self.narrow)
        if self.optimize:
            yield ChooseLayouts(plan.padding)
            yield FoldConversions()
            yield CommonSubexpressions()
        yield PlaceState()
        yield ConvertWeightsOnHost()
        if spell_out_mesh:
            yield SpellOutMeshInTTNN()
        if self.optimize and self.enable_const_eval:
            yield HoistConstants()

        yield DecomposeLayouts()
        yield Deallocate()


class _Renamed(ToTTNN):
    """tt-mlir's later name for --ttir-to-ttnn-backend-pipeline."""

    name = "ttir-to-ttnn-runtime-pipeline"


class _FuseAny(Pipeline):
    """Decompose, then recognise softmax, norms, activations, linear and attention."""

    name = Fuse.name

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield FoldLiterals()
        yield from simplifying()
        yield CommonSubexpressions()
        yield Fuse(PROFILE)


class _EraseInverseAny(Pipeline):
    """Decompose, then move permutes and reshapes to where they cancel."""

    name = EraseInverseOps.name

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from simplifying()
        yield EraseInverseOps(PROFILE)


class Tenstorrent(Backend):
    passes: ClassVar[Sequence[type[ModulePass]]] = (
        _FuseAny,
        _EraseInverseAny,
        VerifyMesh,
        MarkPresharded,
        Partition,
        SpellOutMesh,
        SpellOut,
        ConvertTTIRToTTNN,
        FoldBroadcasts,
        FuseTTNN,
        MergeBatches,
        AvoidPadding,
        FitL1,
        AssignLayouts,
        MoveOnHost,
        UnifyCaches,
        MeetRequirements,
        PlaceOnHost,
        UpdatePerUser,
        PackWeights,
        FoldConversions,
        NormalizeTypes,
        ChooseLayouts,
        PlaceState,
        ConvertWeightsOnHost,
        SpellOutMeshInTTNN,
        HoistConstants,
        DecomposeLayouts,
        Deallocate,
        ToTTNN,
        _Renamed,
    )

    def default_target(self, module: ModuleOp) -> str:
        return description_of(module)[0]

    def lowering(
        self, module: ModuleOp, target: str, options: Options, until: str | None
    ) -> Iterator[ModulePass]:
        chosen = (options.target or "", (), options.optimize, options.narrow, options.fallback)
        is_text = until == "ttnn"
        pipeline = ToTTNN(*chosen, spell_out=is_text, normalize_types=is_text)
        return pipeline.passes(module, settled=options)

    def serialize(self, module: ModuleOp, target: str, distributions: Distributions) -> Package:
        return serialize(module, distributions)


BACKEND = Tenstorrent()
