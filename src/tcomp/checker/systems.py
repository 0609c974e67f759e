"""For a model that does not fit Tenstorrent's DRAM, the smallest system that it does.

The answer is no guess from sizes: the source is compiled for that system, and audited.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from tcomp.binary.model import Package
from tcomp.core import progress
from tcomp.core.errors import Error
from tcomp.core.options import Options
from tcomp.frontend.source import Outline, Source
from tcomp.ir.rewrite import clone
from tcomp.layout.mesh import Mesh
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.pipelines.mesh import can_spread
from tcomp.runtime.audit import audit, total
from tcomp.runtime.sizing import SMALLEST_SYSTEM
from tcomp.targets import CHIPS, SYSTEMS, family_of
from tcomp.targets.description import recorded
from tcomp.targets.tenstorrent import DEVICES


def compiled(source: Source, options: Options) -> Package:
    return advised(lower(load_ttir(source, options.input_shapes), options), source, options)


def advised(package: Package, source: Source, options: Options) -> Package:
    """If it is short of DRAM, its metadata names a system that is not, or has "" for none."""
    is_spent = source in ("-", Outline("-"))  # Standard input cannot be read again.
    if family_of(package.target) != "tenstorrent" or _has_room_for_all(package) or is_spent:
        return package
    audited = audit(package)
    peaks = [usage.peaks["dram"] for usage in audited.usages]
    if all(peak.bytes <= peak.capacity for peak in peaks):
        return package
    with warnings.catch_warnings(action="ignore"):
        module = load_ttir(source, options.input_shapes)
        spreads = bool(options.shard) or can_spread(module)
        larger = _larger(package, total(audited.weights) + total(audited.state), spreads)
        found = next((name for name in larger if _fits(module, options, name)), "")
    return replace(package, metadata={**package.metadata, SMALLEST_SYSTEM: found})


def _has_room_for_all(package: Package) -> bool:
    """Even if nothing were freed. It spares most programs a second audit."""
    device = recorded(package.target, package.device)
    called = (inner for p in package.programs for op in p.walk() for inner in op.programs)
    tensors = Counter(tensor for p in (*package.programs, *called) for tensor in p.tensors)
    return sum(n * device.stored_bytes(*t) for t, n in tensors.items()) <= device.dram_capacity


def _larger(package: Package, lasting: int, spreads: bool) -> Iterator[str]:
    """The systems that might do, by their memory. `lasting` is a chip's weights and state."""
    chips = {name: Mesh(*SYSTEMS.get(name, ())).size for name in DEVICES if name not in CHIPS}
    now = recorded(package.target, package.device).dram_capacity
    for name in sorted(chips, key=lambda name: chips[name] * DEVICES[name].dram_capacity):
        gain = max(chips[name] / package.mesh.size, 1) if spreads else 1
        if max(now, lasting - 1) < gain * DEVICES[name].dram_capacity:
            yield name


def _fits(module: ModuleOp, options: Options, system: str) -> bool:
    progress.show(f"trying {system}")
    mesh = Mesh.of(options.mesh) if options.mesh else None
    keeps_mesh = mesh and mesh.size == Mesh(*SYSTEMS.get(system, ())).size
    shard = options.shard if system in SYSTEMS else {}
    there = replace(options, target=system, mesh=mesh if keeps_mesh else None, shard=shard)
    try:
        return audit(lower(clone(module), there)).fits
    except Error:  # It is written for another mesh, or for other chips.
        return False
