"""Collectives in which each device is alone, as JAX writes them on a mesh of one."""

from xdsl.irdl import opt_prop_def, prop_def, region_def

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.stablehlo.annotations import Identity
from tcomp.ir.dense import DenseAttr


class Collective(Identity):
    replica_groups = prop_def()
    channel_handle = opt_prop_def()
    use_global_device_ids = opt_prop_def()

    def infer(self) -> list[TensorSpec]:
        groups = self.replica_groups
        if not isinstance(groups, DenseAttr) or groups.data.spec.shape != (1, 1):
            raise self.error("it is a multi-device op, and tcomp compiles for one device")
        return super().infer()


class AllGatherOp(Collective):
    name = "stablehlo.all_gather"
    all_gather_dim = prop_def()


class AllReduceOp(Collective):
    name = "stablehlo.all_reduce"
    computation = region_def()


class AllToAllOp(Collective):
    name = "stablehlo.all_to_all"
    split_dimension = prop_def()
    concat_dimension = prop_def()
    split_count = prop_def()


class ReduceScatterOp(Collective):
    name = "stablehlo.reduce_scatter"
    scatter_dimension = prop_def()
    computation = region_def()
