"""The walk over an exported program.

Needs: static shapes, and the form that `program.functional` gives.
Guarantees: one program, whose arguments are the user's tensors and whose weights are constants
that share the model's memory. What depends on neither, nor on state, is computed here, by PyTorch.

    mask = arange(2) >= 1                 %0 = constant [false, true]
    where(mask, linear(x, w), 0)    ->    where(%0, linear(%x, constant loc("w")), constant 0)
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree
from xdsl.dialects.builtin import ModuleOp

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.core.errors import Error, Location, located, plural
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch import (
    arithmetic,
    contraction,
    elementwise,
    indexing,
    movement,
    normalization,
    reduction,
    resizing,
    window,
)
from tcomp.frontend.torch.arrays import from_numpy, is_static, spec_of, to_numpy
from tcomp.frontend.torch.assertions import require_nonzero
from tcomp.frontend.torch.conditions import evaluated, tensors_behind
from tcomp.frontend.torch.places import place_of
from tcomp.frontend.torch.program import may_raise, sources_of
from tcomp.frontend.torch.quiet import first_line
from tcomp.frontend.torch.rule import Call
from tcomp.frontend.torch.sharing import Sharing, changes_state
from tcomp.frontend.torch.stored import has_values, inputs_of, stored_in
from tcomp.frontend.torch.values import Builder, Constant, Hollow, Known, Stored, cast, type_of

_FAMILIES = (
    arithmetic,
    contraction,
    elementwise,
    indexing,
    movement,
    normalization,
    reduction,
    resizing,
    window,
)
RULES = {name: rule for family in _FAMILIES for name, rule in family.rules.items()}

_TAKE_ITEMS = {
    f"aten.{op}" for op in ("select.int", "add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor")
}
"""Ops whose rules take a scalar tensor in place of the number that `item` makes of it."""

_LOST = object()
"""The value of a refused node, if no tensor can stand in for it."""


def to_ttir(
    program: ExportedProgram, whole: Location, sharing: Sharing | None = None, key: str = "main"
) -> ModuleOp:
    """`whole` is the place of whatever has none of its own. `sharing` is for one of several."""
    graph, roles = Builder(whole), program.graph_signature.output_specs
    with located(whole):
        inputs = _Inputs(graph, program, sharing or Sharing({key: program}), key)
        arguments = [inputs.value(*pair) for pair in inputs_of(program).items()]
    walk = _Walk(graph, whole)
    results = list(zip(walk.run(program.graph_module, arguments), roles, strict=True))
    walk.report()
    if not any(isinstance(result, Tensor) for result, _ in results):
        raise Error("the program returns no tensor", whole)
    graph.place = whole
    given = [result for result, role in results if not changes_state(role)]
    for result, name in zip(given, _output_names(program, len(given)), strict=True):
        if isinstance(result, Tensor):
            graph.output(result, name=name)
    with located(whole):
        for result, role in results:
            if changes_state(role):
                inputs.assign(role.target, result)
    return graph._module()


@dataclass
class _Walk:
    graph: Builder
    whole: Location
    needed: set[Node] = field(default_factory=set)
    """The nodes that lead to a result, or to an error that eager mode would raise."""
    only_asserted: set[Node] = field(default_factory=set)
    """Those of them that only assertions read, which are computed here even from weights."""
    refused: dict[str, list[Location]] = field(default_factory=dict)

    def run(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        nodes, output = module.graph.nodes, module.graph.output_node()
        asserted = [x for n in nodes if _asserts(n) for x in tensors_behind(n.args[0])]
        computed = sources_of([output, *filter(may_raise, nodes)])
        self.needed |= sources_of([*computed, *asserted])
        self.only_asserted |= sources_of([output, *asserted]) - computed
        for node in nodes:
            if node.op == "get_attr":
                values[node] = getattr(module, node.target)
            elif node.op == "call_function" and (node in self.needed or _asserts(node)):
                self.graph.place = place_of(node, self.whole)
                if _asserts(node):
                    self._assert(node, values)
                else:
                    values[node] = self._call(node, *map_arg((node.args, node.kwargs), values.get))
        return map_arg(output.args[0], values.get)

    def report(self) -> None:
        if not self.refused:
            return
        lines = [
            f"  {what}: {plural(len(places), 'use')}, first at {places[0]}"
            for what, places in self.refused.items()
        ]
        first = next(iter(self.refused.values()))[0]
        header = f"the program has {plural(len(lines), 'unsupported op')}:"
        raise Error("\n".join([header, *lines]), Location(first.file, first.line, first.column))

    def _call(self, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if node.target is operator.getitem:
            return _LOST if args[0] is _LOST else args[0][args[1]]
        name, given = _name_of(node), pytree.tree_leaves((args, kwargs))
        if any(value is _LOST for value in given):
            is_aten = name.startswith("aten.") and not name.startswith("aten.sym_")
            return self._refuse(node, name) if is_aten and name not in RULES else _LOST
        if name == "aten._local_scalar_dense.default" and _TAKE_ITEMS.issuperset(
            str(user.target) for user in self.needed & node.users.keys()
        ):
            return args[0].reshape(())
        try:
            if node.target is torch.ops.higher_order.cond:
                return self._cond(*args)
            keeps_weights = name in RULES and node not in self.only_asserted
            if _can_fold(node, given, Known if keeps_weights else Stored):
                return self._fold(node, args, kwargs)
            if name in RULES:
                return self._apply(node, args, kwargs)
        except Error as error:
            return self._refuse(node, f"{name} ({error.message})")
        return self._refuse(node, f"{name} ({why})" if (why := _why_no_rule(node)) else name)

    def _assert(self, node: Node, values: dict[Node, Any]) -> None:
        condition, message = node.args
        if any(values[tensor] is _LOST for tensor in tensors_behind(condition)):
            return
        try:
            is_tensor = node.target is torch.ops.aten._assert_async.msg
            holds = values[condition] if is_tensor else evaluated(self.graph, condition, values)
            require_nonzero(holds, f"assertion failed: {message}")
        except Error as error:
            self.refused.setdefault(f"{node.target} ({error.message})", []).append(self.graph.place)

    def _apply(self, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        call = Call(self.graph, node, _specs(node))
        if not any(spec.size for spec in call.results):
            return self._zeros(node)
        made = RULES[str(node.target)](call, *args, **kwargs)
        results = [made] if isinstance(made, Tensor) else list(made)
        for i, spec in enumerate(call.results):
            if i < len(results):
                assert results[i].shape == spec.shape, f"{node.target} gave {results[i]} for {spec}"
                results[i] = cast(results[i], spec.dtype)
            elif call.is_used(i):
                raise Error(f"its result {i} is not supported")
        return results if isinstance(node.meta["val"], Sequence) else results[0]

    def _fold(self, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if "empty" in str(node.target):  # Whatever memory held would make binaries differ.
            return self._zeros(node)
        args, kwargs = pytree.tree_map_only(Stored, lambda v: from_numpy(v.array), (args, kwargs))
        args, kwargs = pytree.tree_map_only(torch.device, lambda _: "cpu", (args, kwargs))
        try:
            with torch.autocast("cpu", enabled=False):
                results = node.target(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            raise Error(first_line(error)) from None
        return pytree.tree_map_only(torch.Tensor, lambda t: Known(self.graph, to_numpy(t)), results)

    def _cond(self, choice: Any, yes: GraphModule, no: GraphModule, operands: list[Any]) -> Any:
        if isinstance(choice, bool | Known):
            taken = choice.array.item() if isinstance(choice, Known) else choice
            return self.run(yes if taken else no, operands)
        branches = [self._branch(module, operands) for module in (no, yes)]
        if _LOST in branches:
            return _LOST
        passed = [x for x in operands if isinstance(x, Tensor) and not isinstance(x, Constant)]
        return self.graph.case(cast(choice, DType.BOOL).reshape(()), branches, passed)

    def _branch(self, module: GraphModule, operands: Sequence[Any]) -> Any:
        """Constants are the branch's own, and other tensors its arguments."""
        graph = self.graph.branch()

        def inside(x: Any) -> Any:
            if isinstance(x, Constant):
                return x.within(graph)
            return graph.argument(x._spec) if isinstance(x, Tensor) else x

        results = replace(self, graph=graph).run(module, list(map(inside, operands)))
        if any(result is _LOST for result in results):
            return _LOST
        if not all(isinstance(result, Tensor) for result in results):
            raise Error("its branches must give only tensors")
        graph.output(*results)
        return graph

    def _zeros(self, node: Node) -> Any:
        def zeros(tensor: torch.Tensor) -> Tensor:
            shape, dtype = spec_of(tensor)
            return Known(self.graph, np.broadcast_to(np.zeros((), dtype.numpy), shape))

        return pytree.tree_map_only(torch.Tensor, zeros, node.meta["val"])

    def _refuse(self, node: Node, what: str) -> Any:
        """Go on with a stand-in, so that one error can list every unsupported op."""
        self.refused.setdefault(what, []).append(self.graph.place)
        try:
            stand_ins = [Tensor(self.graph, self.graph.zeros(*s)._value) for s in _specs(node)]
        except Error:
            return _LOST
        return stand_ins if isinstance(node.meta["val"], Sequence) else stand_ins[0]


def _asserts(node: Node) -> bool:
    return str(node.target) in ("aten._assert_async.msg", "aten._assert_scalar.default")


def _name_of(node: Node) -> str:
    """A custom op that writes to an operand, or has another effect, comes wrapped."""
    wrapped = (x for x in node.args if isinstance(x, torch._ops.OpOverload))
    return str(next(wrapped, node.target))


def _specs(node: Node) -> list[TensorSpec]:
    results = pytree.tree_leaves(node.meta.get("val"))
    if not all(isinstance(result, torch.Tensor) for result in results):
        raise Error("its result is not a tensor")
    return list(map(spec_of, results))


def _why_no_rule(node: Node) -> str | None:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        return "it is random; is the model in eval mode?"
    for result in pytree.tree_leaves(node.meta.get("val")):
        if isinstance(result, torch.SymInt | torch.SymFloat | torch.SymBool):
            return "it turns a tensor into a Python number"
        if isinstance(result, torch.Tensor) and not all(map(is_static, result.shape)):
            return "its shape depends on the data"
    return None


def _can_fold(node: Node, given: Sequence[Any], kind: type[Stored]) -> bool:
    return (
        str(node.target).startswith(("aten.", "prims."))
        and ("as_strided" not in str(node.target) or _lies_as_an_array(node.args[0].meta["val"]))
        and all(isinstance(value, kind) for value in given if isinstance(value, Tensor))
        and _why_no_rule(node) is None
    )


def _lies_as_an_array(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.storage_offset())


class _Inputs:
    """What stands for each: an argument, a constant, or state."""

    def __init__(
        self, graph: Builder, program: ExportedProgram, sharing: Sharing, key: str
    ) -> None:
        self._key = key
        self._graph, self._stored, self._sharing = graph, stored_in(program), sharing
        self._states: dict[str, Tensor] = {}

    def value(self, node: Node, role: InputSpec) -> Any:
        example = node.meta.get("val")
        if role.kind is InputKind.USER_INPUT and not isinstance(example, torch.Tensor):
            return role.arg.value
        try:
            if role.kind is InputKind.USER_INPUT:
                return self._graph.argument(spec_of(example), role.arg.name)
            return self._held(role) if node.users else None
        except Error as error:
            raise Error(f"'{role.target or node.name}': {error.message}") from None

    def assign(self, name: str, value: Tensor) -> None:
        state = self._state(name)
        assert state is not None
        if value.shape != state.shape:
            raise Error(
                f"the program changes the shape of '{name}' from {list(state.shape)} to "
                f"{list(value.shape)}; state keeps its shape, so write into a part of a larger one"
            )
        self._graph.assign(state, cast(value, type_of(state)))

    def _held(self, role: InputSpec) -> Tensor:
        if (tensor := self._stored.get(role.target)) is None:
            raise Error("only tensors can be stored in a binary")
        if (state := self._state(role.target)) is not None:
            return state
        if not has_values(tensor):
            return Hollow(self._graph, self._sharing.stand_in(tensor), role.target)
        kind = Stored if _is_weight(role, tensor) else Known
        return kind(self._graph, to_numpy(tensor), role.target)

    def _state(self, name: str) -> Tensor | None:
        if (state := self._sharing.state(self._key, name)) is None:
            return None
        if state.name not in self._states:
            self._states[state.name] = self._graph.kept(*state)
        return self._states[state.name]


def _is_weight(role: InputSpec, tensor: torch.Tensor) -> bool:
    """Whether it is what a checkpoint holds, leaving aside the masks and positions there."""
    is_bookkeeping = tensor.dtype in (torch.bool, torch.int64)
    return role.kind is InputKind.PARAMETER or (bool(role.persistent) and not is_bookkeeping)


def _output_names(program: ExportedProgram, count: int) -> Iterator[str | None]:
    """The keys of a dict or the fields of a named tuple, joined by dots where they nest."""
    structure = program.call_spec.out_spec
    try:
        paths = pytree.tree_leaves_with_path(pytree.tree_unflatten(range(count), structure))
    except (ValueError, TypeError, AttributeError):
        paths = []
    for path, _ in paths if len(paths) == count else [((), None)] * count:
        if all(isinstance(key, pytree.SequenceKey) for key in path):
            yield None
        else:
            yield ".".join(str(key).strip(".[']") for key in path)
