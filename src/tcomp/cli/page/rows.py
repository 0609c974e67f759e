"""A program as the rows of the page's tree: its ops, and the weights and arguments that they read.

Each has a module. A dump may name only its weights, so there an op takes the module of those that
it reads, and any other op the module that its neighbours share.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from tcomp.binary.model import ABSENT, Package, Program, TensorType
from tcomp.checker.report import Findings, place_and_origin
from tcomp.core.dtypes import format_shape
from tcomp.core.errors import Location
from tcomp.core.origins import module_path
from tcomp.layout.cut_weights import cut_weights, weight_key
from tcomp.layout.mesh import MeshSharding
from tcomp.layout.placement import Space
from tcomp.runtime.audit import Audit, total
from tcomp.runtime.estimate import Cost, collectives_of, costs
from tcomp.runtime.summary import shown_name
from tcomp.runtime.usage import Allocation
from tcomp.targets import family_of

FREEING = (".deallocate", ".dealloc")
"""How the names end of the ops that the page leaves out."""
_FUSED = 8
"""The most weights that are named as the origins of one tensor."""


@dataclass
class Row:
    kind: str
    """One of "op", "weight", "state" and "argument"."""
    name: str
    module: str
    place: str
    type: str
    layout: str
    bytes: int
    """What a tensor keeps of a chip's memory between runs, or the size of an op's results."""
    takes: Sequence[int] = ()
    """By their rows."""
    cost: Cost | None = None
    errors: Sequence[float] = ()
    """For each chip."""
    cuts: Sequence[tuple[str, MeshSharding]] = ()
    """The name of each tensor that it was made from, and how that is cut among the chips."""
    host_reason: str = ""
    is_culprit: bool = False
    sent: int = 0
    """The bytes of its collectives' results, as the summary counts them."""


class Timeline(NamedTuple):
    """In bytes of one chip. Each list has an entry for each of the ops' rows."""

    capacity: Mapping[str, int]
    weights: int
    state: int
    activations: list[int]
    l1: list[int]
    errors: list[float]
    modules: list[str]


class _Origin(NamedTuple):
    """A weight as its source has it, before the work that is done at load."""

    path: str
    place: Location
    sharding: MeshSharding | None


@dataclass
class Rows:
    package: Package
    audited: Audit
    index: int
    found: Findings | None
    rows: list[Row] = field(default_factory=list)
    """The ops come first, in their order."""

    def __post_init__(self) -> None:
        self._program = program = self.package.programs[self.index]
        self._usage = self.audited.usages[self.index]
        self._shown = {i: op for i, op in enumerate(program.ops) if not op.name.endswith(FREEING)}
        self._origins = _origins(self.package, program)
        self._loaders = {tensor: op for op in program.setup for tensor in op.results}
        self._rows = {t: row for row, op in enumerate(self._shown.values()) for t in op.results}
        self._modules = {op.location.module for op in program.ops if op.operands}
        self._add_ops()
        self._add_tensors()
        for row, op in zip(self.rows, self._shown.values(), strict=False):
            row.takes = [self._row_of(tensor) for tensor in op.operands if tensor != ABSENT]

    def _add_ops(self) -> None:
        program, target, found = self._program, self.package.target, self.found
        estimates = costs(self.package, program) if family_of(target) == "tenstorrent" else None
        stored = {held.tensor: held.stored_bytes for held in self._usage.allocations}
        for (i, op), module in zip(self._shown.items(), self._modules_of_ops(), strict=True):
            results = [program.tensors[tensor] for tensor in op.results]
            size = sum(stored.get(tensor) or tensor.spec.nbytes for tensor in results)
            row = Row(
                "op",
                shown_name(target, op),
                module,
                _place(op.location),
                ", ".join(map(_type, results)),
                self._layout(results, size),
                size,
                cost=estimates[i] if estimates else None,
                errors=found.errors.get(i, ()) if found else (),
                host_reason=op.host_reason or "",
                is_culprit=bool(found and found.report.culprit == op.location),
            )
            if estimates and estimates[i].links:
                row.sent = collectives_of(replace(program, ops=(op,)))["bytes"]
            self.rows.append(row)

    def _modules_of_ops(self) -> list[str]:
        """A projection that was fused with its layer's sum goes with its weights, too."""
        ops = self._shown.values()
        modules = [op.location.module for op in ops]
        is_nameless = 4 * sum(map(bool, modules)) < len(modules)
        for position, op in enumerate(ops):
            read = (each for t in (*op.operands, *op.results) for each in self._origins.get(t, ()))
            theirs = _shared(self._split(each)[0] for each in read if each.path)
            own = modules[position] if op.operands else ""
            if theirs and (not own or theirs.startswith(f"{own}.")):
                modules[position] = theirs
        return _between(modules) if is_nameless else modules

    def _split(self, origin: _Origin) -> tuple[str, str]:
        """Its module and its name. A constant that an op's module made has no name of its own."""
        if not origin.path or origin.path in self._modules:
            return origin.path, "constant"
        module, _, name = origin.path.rpartition(".")
        return module, name

    def _add_tensors(self) -> None:
        usage = self._usage
        for port in self._program.inputs:
            held = usage.state.get(port.state) or usage.weights.get(port.tensor)
            kind = "state" if port.state else "weight" if held else "argument"
            module, _, name = module_path(port.state or port.name).rpartition(".")
            row = self._add_tensor(kind, port.tensor, name, module, port.location, held)
            whole = MeshSharding.replicated(self.package.mesh, self._program.spec(port).shape)
            if self.package.mesh.size > 1 and not port.presharded:
                row.cuts = [(name, port.sharding or whole)]
        for tensor, held in usage.weights.items():
            if tensor not in self._rows or self.rows[self._rows[tensor]].kind == "op":
                self._add_weight(tensor, held)

    def _add_weight(self, tensor: int, held: Allocation | None) -> None:
        """One that was fused from several has all their names."""
        unknown = _Origin("", held.location if held else self._program.location, None)
        origins = self._origins.get(tensor) or [unknown]
        parts = [self._split(origin) for origin in origins]
        module = _shared(own for own, _ in parts)
        names = [f"{own}.{name}".removeprefix(module).lstrip(".") for own, name in parts]
        name = " + ".join(dict.fromkeys(names))
        row = self._add_tensor("weight", tensor, name, module, origins[0].place, held)
        pairs = zip(names, origins, strict=True)
        row.cuts = [(name, origin.sharding) for name, origin in pairs if origin.sharding]

    def _add_tensor(
        self, kind: str, tensor: int, name: str, module: str, at: Location, held: Allocation | None
    ) -> Row:
        own = self._program.tensors[tensor]
        size = held.stored_bytes if held else 0
        layout = self._layout([held.tensor if held else own], size)
        self._rows.setdefault(tensor, len(self.rows))
        self.rows.append(Row(kind, name, module, _place(at), _type(own), layout, size))
        return self.rows[-1]

    def _layout(self, tensors: Sequence[TensorType], stored: int) -> str:
        """Off Tenstorrent, a placement means nothing."""
        if not tensors or family_of(self.package.target) != "tenstorrent":
            return ""
        logical = sum(tensor.spec.nbytes for tensor in tensors)
        padding = f", padded {stored / logical:,.1f}x" if stored > 1.05 * logical > 0 else ""
        return f"{tensors[0].placement}{padding}"

    def _row_of(self, tensor: int) -> int:
        """What is loaded and takes no room of its own is a view of a weight, or is on the host."""
        source = tensor
        while source not in self._rows and (op := self._loaders.get(source)) and op.operands:
            source = op.operands[0]
        if source in self._rows:
            return self._rows[source]
        self._add_weight(tensor, None)
        return self._rows[tensor]

    def timeline(self) -> Timeline | None:
        """None if the target does not follow its memory from op to op."""
        usage, audited = self._usage, self.audited
        if not self._shown or len(usage.history) != len(self._program.ops):
            return None
        others = (other for other in audited.usages if other is not usage)
        theirs = {id(held) for other in others for held in other.weights.values()}
        beside = [held for held in usage.peaks["dram"].live if id(held) in theirs]
        weights, state = _in_dram([*usage.weights.values(), *beside]), _in_dram(audited.state)
        moments, ops = [usage.history[i] for i in self._shown], self.rows[: len(self._shown)]
        return Timeline(
            {str(space): peak.capacity for space, peak in usage.peaks.items()},
            weights,
            state,
            [max(moment["dram"] - weights - state, 0) for moment in moments],
            [moment.get("l1", 0) for moment in moments],
            [max(row.errors, default=0.0) for row in ops],
            [row.module for row in ops],
        )


def _place(at: Location) -> str:
    """A file with no line, such as `<torch.export>`, says nothing of one op."""
    return place_and_origin(at) if at.line or at.origin else ""


def _type(tensor: TensorType) -> str:
    spec, packing = tensor.spec, tensor.placement.packing
    return f"{format_shape(spec.shape)}x{packing}" if packing else str(spec)


def _in_dram(allocations: Iterable[Allocation]) -> int:
    return total(held for held in allocations if held.tensor.placement.space is not Space.L1)


def _origins(package: Package, program: Program) -> dict[int, list[_Origin]]:
    """For each tensor that comes from weights alone, which those are. A splat comes from none."""
    cuts, found = cut_weights(package.metadata, package.mesh), dict[int, list[_Origin]]()
    for port in program.inputs:
        if not port.state and (port.tensor in program.residents or port.location.module):
            found[port.tensor] = [_Origin(port.location.module, port.location, port.sharding)]
    for op in (*program.setup, *program.ops):
        operands = [tensor for tensor in op.operands if tensor != ABSENT]
        if op.name.endswith(".constant"):
            spec, ways = program.tensors[op.results[0]].spec, cuts.get(weight_key(op.location), [])
            fitting = [way for way in ways if math.prod(way.local) == spec.size]
            if package.mesh.size > 1 and math.prod(op.attributes.get("chips", ())) == 1:
                fitting = fitting or [MeshSharding.replicated(package.mesh, spec.shape)]
            sharding = fitting[0] if len(fitting) == 1 else None
            found[op.results[0]] = [_Origin(op.location.module, op.location, sharding)]
        elif all(tensor in found for tensor in operands):
            origins = dict.fromkeys(each for tensor in operands for each in found[tensor])
            found.update(dict.fromkeys(op.results, [*origins][:_FUSED]))
    return found


def _shared(modules: Iterable[str]) -> str:
    """
    >>> _shared(["layers.1.mlp.up", "layers.1.mlp.gate"]), _shared(["layers.1", "layers.10"])
    ('layers.1.mlp', 'layers')
    """
    levels = zip(*(module.split(".") for module in modules), strict=False)
    return ".".join(names[0] for names in takewhile(lambda names: len({*names}) == 1, levels))


def _between(modules: Sequence[str]) -> list[str]:
    """
    >>> _between(["", "a.0.q", "", "a.0.o", "", "a.1.q"])
    ['', 'a.0.q', 'a.0', 'a.0.o', 'a', 'a.1.q']
    """
    filled, last = list(modules), None
    for position, module in enumerate(modules):
        if module:
            if last is not None:
                gap = position - last - 1
                filled[last + 1 : position] = [_shared([modules[last], module])] * gap
            last = position
    return filled
