"""Make state of the arguments that are marked as key-value caches.

Needs: no calls. Guarantees: a cache's last update is a result, so no pass drops it. Programs share
the caches that have one name and one type; one with no name goes by its place among the caches.
A cache that no program is seen to update stays an ordinary argument.

    @f(%c {kv_cache}, %x, %i) {             @f(%c {kv_cache, tcomp.state = "cache0"}, %x, %i) {
      %d = update_cache(%c, %x, %i)    ->     %d = update_cache(%c, %x, %i)
      return attention(%d) }                  return attention(%d), %d }
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.dialects import host, ttir, ttnn
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ops.indexing import Scatter
from tcomp.dialects.ops.movement import Concat, Permute, Reshape, Slice
from tcomp.dialects.ops.sharding import Boundary, Direction, DirectionAttr, ShardType
from tcomp.dialects.ttcore import is_cache
from tcomp.ir.attributes import plain
from tcomp.ir.functions import NAME, argument_attribute, programs, return_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, users
from tcomp.ir.state import STATE, keep_argument
from tcomp.ir.types import is_tensor, spec_of

_UPDATES = CacheWrite | Scatter | host.ScatterOp | host.DynamicUpdateSliceOp
_MOVES = Reshape | Permute | ttir.TypecastOp | Boundary | ttir.ShardingConstraintOp
_SPLICES = Concat | ttir.WhereOp
"""These may update a cache, or only read it."""


class _Cache(NamedTuple):
    name: str
    function: FuncOp
    argument: BlockArgument
    following: SSAValue

    @property
    def key(self) -> tuple[str, Attribute]:
        return self.name, self.argument.type


class KeepCaches(Pass):
    name = "ttir-keep-caches"

    def run(self, module: ModuleOp) -> None:
        caches = [cache for function in programs(module) for cache in _caches(function)]
        names: dict[tuple[str, Attribute], str] = {}
        for cache in caches:
            if cache.following is not cache.argument and cache.key not in names:
                namesakes = sum(name == cache.name for name, _ in names)
                names[cache.key] = cache.name + f"#{namesakes}" * bool(namesakes)
        for cache in caches:
            if cache.key in names:
                _keep(cache, names[cache.key])


def _keep(cache: _Cache, name: str) -> None:
    for op in users(cache.following):
        if isinstance(op, ttnn.DeallocateOp):
            Rewriter.erase_op(op)
    keep_argument(cache.function, name, cache.argument, cache.following)


def _caches(function: FuncOp) -> Iterator[_Cache]:
    marked = [
        argument
        for i, argument in enumerate(function.args)
        if is_cache(function, i)
        and is_tensor(argument)
        and argument_attribute(function, i, STATE) is None
    ]
    given = [plain(argument_attribute(function, each.index, NAME)) for each in marked]
    found = [next_value(function, each) or _rejoined(function, each) for each in marked]
    for i, (argument, name, following) in enumerate(zip(marked, given, found, strict=True)):
        if following is not None and found.count(following) == 1:
            is_named = name and given.count(name) == 1
            yield _Cache(str(name) if is_named else f"cache{i}", function, argument, following)


def next_value(function: FuncOp, cache: BlockArgument) -> SSAValue | None:
    """The cache itself if it is only read, and None if that cannot be told."""
    if (newest := _last_written(cache)) is None:
        return None
    results = list(return_of(function).operands)
    returned = {value for value in results if value.type == cache.type}
    versions = _reached([newest], _is_version)
    updated = [v for v in versions if any(_writes(v.owner, x, _UPDATES) for x in versions)]
    if found := returned & _reached(updated, _is_version):
        return found.pop() if len(found) == 1 else None
    if newest is not cache:
        return newest
    # XLA pairs a donated argument with any result of its type, so that alone proves nothing.
    alias = plain(argument_attribute(function, cache.index, "tf.aliasing_output"))
    if alias in range(len(results)):
        is_its_own = results[alias] in returned & _reached([cache], _keeps_size)
        return results[int(alias)] if is_its_own else None
    spliced = [v for v in _reached([cache], _splices) if isinstance(v.owner, _SPLICES)]
    return None if updated or returned & _reached(spliced, _splices) else cache


def _last_written(cache: SSAValue) -> SSAValue | None:
    """None if the writes fork."""
    while writes := [op for op in users(cache) if _writes(op, cache, CacheWrite)]:
        if len(writes) > 1:
            return None
        cache = writes[0].results[0]
    return cache


def _rejoined(function: FuncOp, cache: BlockArgument) -> SSAValue | None:
    """A shard of type `identity` is the argument's own buffer, so a write to it lasts."""
    if not cache.has_one_use() or not isinstance(cut := users(cache)[0], ttir.MeshShardOp):
        return None
    newest = _last_written(cut.result)
    if cut.shard_type.data is not ShardType.IDENTITY or newest is None or newest is cut.result:
        return None
    (joined := rebuilt(cut, [newest], cache.type)).shard_direction = DirectionAttr(
        Direction.TO_WHOLE
    )
    return Emitter(InsertPoint.before(return_of(function)), cut.location)(joined)


def _writes(op: object, cache: SSAValue, kinds: Any) -> bool:
    return isinstance(op, kinds) and op.operands[0] is cache


def _is_version(op: Operation, of: SSAValue) -> bool:
    return _writes(op, of, _UPDATES | _MOVES)


def _splices(op: Operation, of: SSAValue) -> bool:
    return isinstance(op, _SPLICES | _MOVES | Slice)


def _keeps_size(op: Operation, of: SSAValue) -> bool:
    sizes = {spec_of(result).size for result in op.results if is_tensor(result)}
    return _splices(op, of) or spec_of(of).size in sizes


def _reached(starts: list[SSAValue], leads: Callable[[Operation, SSAValue], bool]) -> set[SSAValue]:
    found, waiting = set(starts), list(starts)
    for value in waiting:
        made = {x for op in users(value) if leads(op, value) for x in op.results if is_tensor(x)}
        waiting += made - found
        found |= made
    return found
