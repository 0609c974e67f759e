"""Make state of the arguments that are marked as key-value caches.

Needs: no calls. Guarantees: a cache's last update is a result, so no pass drops it. Programs share
the caches that have one name and one type; one with no name goes by its place among the caches.
A cache that no program is seen to update stays an ordinary argument.

    @f(%c {kv_cache}, %x, %i) {             @f(%c {kv_cache, tcomp.state = "cache0"}, %x, %i) {
      %d = update_cache(%c, %x, %i)    ->     %d = update_cache(%c, %x, %i)
      return attention(%d) }                  return attention(%d), %d }
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.dialects import ttnn
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttcore import Role, role_of
from tcomp.ir.attributes import plain
from tcomp.ir.functions import NAME, argument_attribute, programs, return_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import users
from tcomp.ir.state import STATE, keep_argument
from tcomp.ir.types import is_tensor, spec_of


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
        if _is_marked(function, i)
        and is_tensor(argument)
        and argument_attribute(function, i, STATE) is None
    ]
    given = [plain(argument_attribute(function, each.index, NAME)) for each in marked]
    found = [next_value(function, argument) for argument in marked]
    for i, (argument, name, following) in enumerate(zip(marked, given, found, strict=True)):
        if following is not None and found.count(following) == 1:
            is_named = name and given.count(name) == 1
            yield _Cache(str(name) if is_named else f"cache{i}", function, argument, following)


def _is_marked(function: FuncOp, index: int) -> bool:
    """By its role, or by an attribute of its own beside the role of an input."""
    has_mark = argument_attribute(function, index, "ttcore.kv_cache") is not None
    return has_mark or role_of(function, index) is Role.KV_CACHE


def next_value(function: FuncOp, cache: BlockArgument) -> SSAValue | None:
    """Its next value. None if that cannot be told."""
    returned = list(return_of(function).operands)
    alias = plain(argument_attribute(function, cache.index, "tf.aliasing_output"))
    if alias in range(len(returned)) and returned[alias].type == cache.type:
        return returned[int(alias)]
    newest: SSAValue = cache
    while writes := [op for op in users(newest) if _writes(op, newest)]:
        if len(writes) > 1:
            return None
        newest = writes[0].results[0]
    if newest is not cache:
        return newest
    versions = {v for v in _as_large(cache) if v in returned and v.type == cache.type}
    return None if len(versions) > 1 else next(iter(versions), cache)


def _writes(op: object, cache: SSAValue) -> bool:
    return isinstance(op, CacheWrite) and op.written is cache


def _as_large(cache: SSAValue) -> list[SSAValue]:
    """It, and all that is made of it by way of tensors of its size."""
    found, size = [cache], spec_of(cache).size
    for value in found:
        made = (result for op in users(value) for result in op.results if is_tensor(result))
        found += [each for each in made if spec_of(each).size == size and each not in found]
    return found
