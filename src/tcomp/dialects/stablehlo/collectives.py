"""Collectives in which each device is alone, as JAX writes them on a mesh of one."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation
from xdsl.irdl import opt_prop_def, prop_def, region_def

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.stablehlo.annotations import Identity
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr


class Collective(Identity):
    replica_groups = prop_def()
    channel_handle = opt_prop_def()
    use_global_device_ids = opt_prop_def()

    def infer(self) -> list[TensorSpec]:
        groups = self.replica_groups
        is_alone = isinstance(groups, DenseAttr) and groups.data.spec.shape == (1, 1)
        if not is_alone or _is_partitioned(self):
            raise self.error("it is a multi-device op, and tcomp compiles for one device")
        return super().infer()


def _is_partitioned(op: Operation | None) -> bool:
    """Then a group of one replica may span all its partitions."""
    if op is None:
        return False
    count = op.attributes.get("mhlo.num_partitions")
    return (isinstance(count, IntegerAttr) and plain(count) > 1) or _is_partitioned(op.parent_op())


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
