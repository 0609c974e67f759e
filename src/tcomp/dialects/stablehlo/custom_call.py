"""`custom_call`, for the targets whose meaning is known."""

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, StringAttr, TensorType
from xdsl.irdl import opt_prop_def, prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.stablehlo.annotations import Expectation
from tcomp.dialects.stablehlo.attributes import Transposition
from tcomp.dialects.stablehlo.base import Op
from tcomp.dialects.stablehlo.chlo import AsinhOp, ErfOp, TopKOp
from tcomp.dialects.stablehlo.elementwise import TanOp
from tcomp.dialects.stablehlo.numerics import CholeskyOp, TriangularSolveOp
from tcomp.dialects.stablehlo.syntax import Properties
from tcomp.ir.attributes import boolean
from tcomp.ir.parser import kind_of
from tcomp.ir.types import spec_of

MARKS = ("tt.mark_argument", "tt.weight_dtype_override")
"""They give their operand, and describe the argument that it comes from."""

CONSTRAINTS = ("Sharding", "tt.sharding_constraint", "xla.sdy.FuncResultSharding")
"""They give their operand, and say how it is cut."""

_ANNOTATIONS = (
    *MARKS,
    *CONSTRAINTS,
    "LayoutConstraint",
    "annotate_device_placement",
    "xla.sdy.PropagationBarrier",
)

TO_SHARDS, TO_WHOLE = "SPMDFullToShardShape", "SPMDShardToFullShape"
GLOBAL_TO_LOCAL, LOCAL_TO_GLOBAL = "xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"
BOUNDARIES = (TO_SHARDS, TO_WHOLE, GLOBAL_TO_LOCAL, LOCAL_TO_GLOBAL)
"""Between tensors and one device's parts of them. Shapes are checked as they are converted."""
SHARDING_GROUP = "xla.sdy.ShardingGroup"

TENSTORRENT = (
    "tenstorrent.argmax",
    "tenstorrent.distributed_rms_norm",
    "tenstorrent.gather",
    "tenstorrent.gather_dim",
    "tenstorrent.gelu",
    "tenstorrent.gelu_tanh",
    "tenstorrent.group_norm",
    "tenstorrent.layer_norm",
    "tenstorrent.rms_norm",
    "tenstorrent.scaled_dot_product_attention",
    "tenstorrent.topk",
    "tenstorrent.topk_indices",
    "tenstorrent.topk_values",
    "tt.fill_cache",
    "tt.flash_mla_prefill",
    "tt.indexer_score_dsa",
    "tt.scaled_dot_product_attention",
    "tt.scaled_dot_product_attention_decode",
    "tt.update_cache",
)
"""They name TTIR's ops, and are checked as they become those."""

_CHECKS = {
    "check.expect_eq": Expectation("equal"),
    "check.expect_close": Expectation("ulps", 3),
    "check.expect_almost_eq": Expectation("absolute", 1e-3),
}
"""The `check` dialect's ops of the same names are stricter by default."""

_OPS: dict[str, type[Op]] = {
    "mhlo.asinh": AsinhOp,
    "mhlo.erf": ErfOp,
    "mhlo.tan": TanOp,
    "mhlo.topk": TopKOp,
    "lapack_spotrf_ffi": CholeskyOp,
    "lapack_dpotrf_ffi": CholeskyOp,
    "lapack_strsm_ffi": TriangularSolveOp,
    "lapack_dtrsm_ffi": TriangularSolveOp,
}
"""How JAX spells some ops: in older exports, and when it lowers for a CPU."""

_SYMBOLIC = (
    "shape_assertion",
    "stablehlo.dynamic_reduce_window",
    "stablehlo.dynamic_rng_bit_generator",
    "stablehlo.dynamic_top_k",
)
"""They take sizes as operands, and go as a dynamic program is made static."""


def _refusal(target: str) -> str | None:
    if target in (
        *_SYMBOLIC,
        *_ANNOTATIONS,
        *BOUNDARIES,
        SHARDING_GROUP,
        *TENSTORRENT,
        *_CHECKS,
        *_OPS,
    ):
        return None
    kind = kind_of(target) if target.startswith(("tt.", "tenstorrent.")) else None
    what = kind or "code outside the program, which tcomp lacks"
    return f"target @{target} is not supported: it is {what}"


class CustomCallOp(Op):
    name = "stablehlo.custom_call"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    call_target_name = prop_def(StringAttr)
    has_side_effect = opt_prop_def()
    backend_config = opt_prop_def()
    api_version = opt_prop_def()
    called_computations = opt_prop_def()
    output_operand_aliases = opt_prop_def()
    operand_layouts = opt_prop_def()
    result_layouts = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        start, target = parser.pos, parser.parse_symbol_name()
        # Before its types, which might draw a less helpful refusal.
        if refusal := _refusal(target.data):
            parser.raise_error(f"{cls.name}: {refusal}", start)
        properties["call_target_name"] = target
        return parser.parse_op_args_list()

    @property
    def target(self) -> str:
        return self.call_target_name.data

    def frontend_attributes(self) -> dict[str, str]:
        """A framework passes its settings as strings."""
        given = self.attributes.get("mhlo.frontend_attributes")
        entries = given.data.items() if isinstance(given, DictionaryAttr) else ()
        return {key: value.data for key, value in entries if isinstance(value, StringAttr)}

    def expectation(self) -> Expectation | None:
        return _CHECKS.get(self.target)

    def stands_for(self) -> Op | None:
        """The op that the call computes, on the same operands. It is in no block."""
        if (kind := _OPS.get(self.target)) is None:
            return None
        properties: Properties = {}
        if kind is TopKOp:
            properties["k"] = self._setting("k")
        if kind in (CholeskyOp, TriangularSolveOp):
            properties["lower"] = boolean(self._letter("uplo") == "L")
        if kind is TriangularSolveOp:
            transposes = self._letter("trans_x") != "N"
            properties["transpose_a"] = Transposition("TRANSPOSE" if transposes else "NO_TRANSPOSE")
            properties["left_side"] = boolean(self._letter("side") == "L")
            properties["unit_diagonal"] = boolean(self._letter("diag") == "U")
        return kind.create(
            operands=self.operands,
            result_types=self.result_types[: 1 if kind is CholeskyOp else None],
            properties=properties,
            location=self.location,
        )

    def _setting(self, key: str) -> IntegerAttr:
        for settings in (self.properties | self.attributes).values():
            value = settings.data.get(key) if isinstance(settings, DictionaryAttr) else None
            if isinstance(value, IntegerAttr):
                return value
        raise self.error(f"@{self.target} needs the setting '{key}'")

    def _letter(self, key: str) -> str:
        return chr(self._setting(key).value.data % 256)

    def infer(self) -> list[TensorSpec]:
        target, given = self.target, list(map(spec_of, self.inputs))
        if refusal := _refusal(target):
            raise self.error(refusal)
        if target in _SYMBOLIC:
            raise self.error(f"@{target} is for dynamic shapes, and this program has none")
        if target in (TO_SHARDS, TO_WHOLE) and (len(given), len(self.outputs)) != (1, 1):
            raise self.error(f"@{target} takes 1 operand and gives 1 result")
        if target in _ANNOTATIONS:
            return given
        if target == SHARDING_GROUP:
            return []
        if (expectation := self.expectation()) is not None:
            if len(given) != 2:
                raise self.error(f"a check takes 2 operands, got {len(given)}")
            expectation.verify(self, given[1])
            return []
        if _OPS.get(target) is CholeskyOp and given:  # LAPACK also says which matrices failed.
            return [given[0], TensorSpec(given[0].shape[:-2], DType.I32)]
        return list(map(spec_of, self.outputs))  # Those of the op that it stands for.
