"""A stand-in for NVIDIA's driver library, whose kernels run in the emulator.

It is called through C function pointers, and holds each call to cuda.h and the Driver API manual.
It does the least that they promise: work on a stream is put off until somebody waits for it. What a
correct program can meet, such as a full memory, is only a result. `misuses` keeps the rest.
"""

import ctypes
import gc
import itertools
import re
import struct
import threading
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, partial
from unittest import mock

import numpy as np

import tcomp
from tcomp.runtime.devices.gpu.cuda import device, driver
from tcomp.runtime.devices.gpu.emulator import Emulator
from tcomp.runtime.native.gpu.device import Call


class Result(IntEnum):
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_PTX = 218
    UNSUPPORTED_PTX_VERSION = 222
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    ILLEGAL_ADDRESS = 700
    UNKNOWN = 999


PROTOTYPES = {
    "cuInit": "unsigned",
    "cuDriverGetVersion": "int*",
    "cuGetErrorName": "CUresult char**",
    "cuGetErrorString": "CUresult char**",
    "cuDeviceGetCount": "int*",
    "cuDeviceGet": "CUdevice* int",
    "cuDeviceGetName": "char* int CUdevice",
    "cuDeviceGetAttribute": "int* CUdevice_attribute CUdevice",
    "cuDevicePrimaryCtxRetain": "CUcontext* CUdevice",
    "cuDevicePrimaryCtxRelease_v2": "CUdevice",
    "cuCtxPushCurrent_v2": "CUcontext",
    "cuCtxPopCurrent_v2": "CUcontext*",
    "cuStreamCreate": "CUstream* unsigned",
    "cuStreamSynchronize": "CUstream",
    "cuStreamDestroy_v2": "CUstream",
    "cuMemGetInfo_v2": "size_t* size_t*",
    "cuMemAlloc_v2": "CUdeviceptr* size_t",
    "cuMemFree_v2": "CUdeviceptr",
    "cuMemcpyHtoDAsync_v2": "CUdeviceptr void* size_t CUstream",
    "cuMemcpyDtoHAsync_v2": "void* CUdeviceptr size_t CUstream",
    "cuModuleLoadDataEx": "CUmodule* void* unsigned CUjit_option* void**",
    "cuModuleGetFunction": "CUfunction* CUmodule char*",
    "cuModuleUnload": "CUmodule",
    "cuFuncSetAttribute": "CUfunction CUfunction_attribute int",
    "cuGraphCreate": "CUgraph* unsigned",
    "cuGraphAddKernelNode": "CUgraphNode* CUgraph CUgraphNode* size_t CUDA_KERNEL_NODE_PARAMS_v1*",
    "cuGraphInstantiate_v2": "CUgraphExec* CUgraph CUgraphNode* char* size_t",
    "cuGraphDestroy": "CUgraph",
    "cuGraphLaunch": "CUgraphExec CUstream",
    "cuGraphExecDestroy": "CUgraphExec",
}
"""By symbol. One without its version, such as cuMemAlloc, has 32-bit sizes and is left out."""

_INTS = {
    "int",
    "CUresult",
    "CUdevice",
    "CUdevice_attribute",
    "CUfunction_attribute",
    "CUjit_option",
}
_NODE = struct.Struct("P7IPP")
_BEFORE_INIT = ("cuInit", "cuDriverGetVersion", "cuGetError")
_WITHOUT_CONTEXT = (*_BEFORE_INIT, "cuDevice", "cuCtx")

_SHARED_BYTES = 48 << 10
_MOST_SHARED_KIB = {(7, 5): 64, (8, 0): 163, (8, 6): 99, (9, 0): 227, (10, 0): 227, (12, 0): 99}
"""For a block, from the programming guide's table of compute capabilities."""
_PTX_OF_TARGET = {"sm_80": (7, 0), "sm_90": (7, 8), "sm_90a": (8, 0)}
_PARAMETER_BYTES = 4096


def _ctype(name):
    if name in _INTS:
        return ctypes.c_int
    return {"unsigned": ctypes.c_uint, "char": ctypes.c_char}.get(name, ctypes.c_uint64)


def _size(name):
    return _NODE.size if name.endswith("PARAMS_v1") else ctypes.sizeof(_ctype(name))


def _read(address, name, count):
    return list((_ctype(name) * count).from_address(address)) if count else []


def _write(address, name, value):
    _require(address, "a null pointer for a result")
    _ctype(name).from_address(address).value = value


def _write_text(address, room, text):
    data = text.encode()[: room - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


def _bytes_at(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class _Failure(Exception):
    def __init__(self, result, misuse=None):
        self.result, self.misuse = result, misuse


def _require(holds, misuse, result=Result.INVALID_VALUE):
    if not holds:
        raise _Failure(result, misuse)


@dataclass(eq=False)
class _Object:
    kind: str
    context: int
    value: object


@dataclass
class _Function:
    module: int
    name: str
    parameters: int
    most_threads: int
    static_bytes: int
    dynamic_bytes: int


@dataclass
class _Node:
    function: int
    call: Call
    after: list


@dataclass
class StandIn:
    """By default one H100, with the driver of CUDA 13."""

    capability: tuple = (9, 0)
    version: int = 13_000
    count: int = 1
    memory: int = 80 << 30
    misuses: list = field(default_factory=list)

    def __post_init__(self):
        self.entries = {}
        """What the emulator runs for each name in the PTX."""
        self._emulator, self._objects, self._allocations = Emulator(), {}, {}
        self._handles = itertools.count(0x7F00 << 32, 16)  # So that half of one is none.
        self._retained, self._faulted, self._is_initialized = Counter(), {}, False
        self._thread, self._lock, self._launching = threading.local(), threading.RLock(), []
        self._texts, self._callbacks = {}, []
        self.library = type("Library", (), {name: self._symbol(name) for name in PROTOTYPES})

    @contextmanager
    def installed(self):
        """As the library that tcomp loads."""
        assembly, load = device.assembly, cache(lambda: driver.Driver(self.library))

        def noting(entries):
            self.entries.update((entry.name, entry) for entry in entries)
            return assembly(entries)

        with mock.patch.object(driver, "load", load), mock.patch.object(device, "assembly", noting):
            yield self

    @property
    def alive(self):
        """How many of each kind of thing have not been freed."""
        kinds = Counter(each.kind for each in self._objects.values())
        return kinds + Counter(memory=len(self._allocations), context=self._retained.total())

    # From C to the methods below.

    def _symbol(self, name):
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *map(_ctype, PROTOTYPES[name].split()))
        self._callbacks.append(callback := prototype(partial(self._enter, name)))
        return ctypes.cast(callback, ctypes.CFUNCTYPE(ctypes.c_int))

    def _enter(self, name, *arguments):
        launch = arguments[:1] if name == "cuGraphLaunch" else ()
        self._launching.append(launch)
        is_raced = launch and self._launching.count(launch) > 1
        with self._lock:
            collects = gc.isenabled()
            gc.disable()  # No finalizer can run inside the real library.
            try:
                _require(not is_raced, "two threads use one graph at once")
                self._admit(name)
                getattr(self, name)(*arguments)
                return 0
            except _Failure as failure:
                self.misuses += [f"{name}: {failure.misuse}"] if failure.misuse else []
                return failure.result
            except Exception as error:  # ctypes would swallow it.
                self.misuses.append(f"{name}: {error!r}")
                return Result.UNKNOWN
            finally:
                self._launching.remove(launch)
                if collects:
                    gc.enable()

    def _admit(self, name):
        declared, wanted = getattr(self.library, name).argtypes or (), PROTOTYPES[name].split()
        _require(len(declared) == len(wanted), f"it is declared with {len(declared)} parameters")
        for ours, theirs in zip(declared, wanted, strict=True):
            is_same = ctypes.sizeof(ours) == ctypes.sizeof(_ctype(theirs))
            if isinstance(ours._type_, type):
                is_same &= theirs.endswith("*") and ctypes.sizeof(ours._type_) == _size(theirs[:-1])
            _require(is_same, f"{theirs} is declared as {ours.__name__}")
        if not name.startswith(_BEFORE_INIT):
            _require(self._is_initialized, "called before cuInit", Result.NOT_INITIALIZED)
        if not name.startswith(_WITHOUT_CONTEXT):
            _require(
                self._retained[self.current_context], "no current context", Result.INVALID_CONTEXT
            )
            if self.current_context in self._faulted:
                raise _Failure(Result.ILLEGAL_ADDRESS)

    # Handles.

    @property
    def _stack(self):
        return vars(self._thread).setdefault("contexts", [])

    @property
    def current_context(self):
        return self._stack[-1] if self._stack else 0

    def _primary(self, ordinal):
        _require(0 <= ordinal < self.count, f"no device {ordinal}", Result.INVALID_DEVICE)
        return (0x7E00 << 32) + ordinal

    def _make(self, out, kind, value):
        _write(out, kind, handle := next(self._handles))
        self._objects[handle] = _Object(kind, self.current_context, value)
        return handle

    def _find(self, handle, kind):
        found = self._objects.get(handle)
        _require(found and found.kind == kind, f"no live {kind}", Result.INVALID_HANDLE)
        _require(
            found.context == self.current_context,
            f"another context's {kind}",
            Result.INVALID_HANDLE,
        )
        return found.value

    def _destroy(self, handle, kind, parts=()):
        self._find(handle, kind)
        for each in (handle, *parts):
            del self._objects[each]

    # The library and its devices.

    def cuInit(self, flags):
        _require(flags == 0, "flags must be 0")
        if not self.count:
            raise _Failure(Result.NO_DEVICE)
        self._is_initialized = True

    def cuDriverGetVersion(self, out):
        _write(out, "int", self.version)

    def _give_text(self, out, text):
        kept = self._texts.setdefault(text, ctypes.create_string_buffer(text.encode()))
        _write(out, "char*", ctypes.addressof(kept))

    def cuGetErrorName(self, result, out):
        self._give_text(out, f"CUDA_ERROR_{Result(result).name}")

    def cuGetErrorString(self, result, out):
        """A fault comes with what the emulator said of it."""
        faults = self._faulted.values() if result == Result.ILLEGAL_ADDRESS else ()
        self._give_text(out, ": ".join([Result(result).name.lower().replace("_", " "), *faults]))

    def cuDeviceGetCount(self, out):
        _write(out, "int", self.count)

    def cuDeviceGet(self, out, ordinal):
        self._primary(ordinal)
        _write(out, "CUdevice", ordinal)

    def cuDeviceGetName(self, out, room, ordinal):
        self._primary(ordinal)
        _write_text(out, room, "Stand-in")

    @property
    def _most_shared_bytes(self):
        return _MOST_SHARED_KIB[self.capability] << 10

    def cuDeviceGetAttribute(self, out, attribute, ordinal):
        self._primary(ordinal)
        major, minor = self.capability
        known = {8: _SHARED_BYTES, 75: major, 76: minor, 97: self._most_shared_bytes}
        _write(out, "int", known[attribute])

    # Contexts.

    def cuDevicePrimaryCtxRetain(self, out, ordinal):
        _write(out, "CUcontext", context := self._primary(ordinal))
        self._retained[context] += 1

    def cuDevicePrimaryCtxRelease_v2(self, ordinal):
        """The last release would reset the context. Only after a fault do we hide leaks so."""
        context = self._primary(ordinal)
        _require(self._retained[context], "it was not retained", Result.INVALID_CONTEXT)
        self._retained[context] -= 1
        if context in self._faulted and not self._retained[context]:
            for owned in (self._objects, self._allocations):
                for key in [key for key, each in owned.items() if each.context == context]:
                    del owned[key]

    def cuCtxPushCurrent_v2(self, context):
        _require(self._retained[context], "no live context", Result.INVALID_CONTEXT)
        self._stack.append(context)

    def cuCtxPopCurrent_v2(self, out):
        _require(self._stack, "no current context", Result.INVALID_CONTEXT)
        _write(out, "CUcontext", self._stack.pop())

    # Streams: queues of work, which looks up its memory and its code only when it is done.

    def cuStreamCreate(self, out, flags):
        _require(flags in (0, 1), f"unknown flags {flags}")
        self._make(out, "CUstream", deque())

    def cuStreamSynchronize(self, stream):
        queue = self._find(stream, "CUstream")
        try:
            while queue:
                queue.popleft()()
        except tcomp.Error as error:
            self._faulted[self.current_context] = str(error)
            raise _Failure(Result.ILLEGAL_ADDRESS) from None

    def cuStreamDestroy_v2(self, stream):
        self.cuStreamSynchronize(stream)
        self._destroy(stream, "CUstream")

    # Memory.

    @property
    def _free(self):
        taken = (each.value[1] for each in self._allocations.values())
        return self.memory - sum(taken)

    def cuMemGetInfo_v2(self, free, total):
        _write(free, "size_t", self._free)
        _write(total, "size_t", self.memory)

    def cuMemAlloc_v2(self, out, size):
        _require(size, "no bytes")
        if size > self._free:
            raise _Failure(Result.OUT_OF_MEMORY)
        memory = self._emulator.allocate(size)
        self._allocations[memory.address] = _Object("memory", self.current_context, (memory, size))
        _write(out, "CUdeviceptr", memory.address)

    def cuMemFree_v2(self, address):
        """It only "may" wait for work that uses the memory."""
        _require(self._allocations.pop(address, None), f"{address:#x} is not allocated")

    def _holds(self, address, size):
        return any(
            each.context == self.current_context
            and start <= address <= start + each.value[1] - size
            for start, each in self._allocations.items()
        )

    def _copy(self, copy, address, host, size, stream):
        def work():
            _require(self._holds(address, size), "memory was freed under a copy")
            copy(address, _bytes_at(host, size))

        _require(host, "a null pointer")
        _require(self._holds(address, size), f"{size} bytes at {address:#x} are not all allocated")
        self._find(stream, "CUstream").append(work)

    def cuMemcpyHtoDAsync_v2(self, address, host, size, stream):
        self._copy(self._emulator.upload, address, host, size, stream)

    def cuMemcpyDtoHAsync_v2(self, host, address, size, stream):
        self._copy(self._emulator.download, address, host, size, stream)

    # Code.

    def cuModuleLoadDataEx(self, out, image, count, options, values):
        given = dict(zip(_read(options, "int", count), _read(values, "void*", count), strict=True))
        _require(set(given) in (set(), {5, 6}), f"options {list(given)} are not a log and its size")
        ptx = re.sub(r"//.*", "", ctypes.string_at(image).decode("ascii"))
        try:
            self._make(out, "CUmodule", (self._kernels(ptx), {}))
        except SyntaxError as error:
            if given:
                _write_text(given[5], given[6], f"ptxas application ptx input; error : {error}")
            raise _Failure(Result.INVALID_PTX) from None

    def _kernels(self, ptx):
        """What `_Function` needs of each, by name."""
        header = re.match(r"\s*\.version (\d+)\.(\d+)\s+\.target (sm_(\d+)(\d)(a?))\s", ptx)
        if not header or not ptx.rstrip().endswith("}"):
            raise SyntaxError("this is not a whole module")
        version, target = (int(header[1]), int(header[2])), header[3]
        needs = int(header[4]), int(header[5])
        # PTX 7.0 came with CUDA 11.0, 8.0 with 12.0, and so on, with minor versions nearly in step.
        if version > (self.version // 1000 - 4, self.version // 10 % 100):
            raise _Failure(Result.UNSUPPORTED_PTX_VERSION, f"PTX {version} is too new")
        is_run = self.capability == needs if header[6] else self.capability >= needs
        _require(is_run, f"{target} on capability {self.capability}", Result.INVALID_PTX)
        _require(version >= _PTX_OF_TARGET[target], f"PTX {version} has no {target}")
        _require(".address_size 64" in ptx, "addresses are not of 64 bits", Result.INVALID_PTX)
        if undefined := re.search(r"\.extern \.func\s+(?:\(.*?\))?\s*(\w+)", ptx):
            raise SyntaxError(f"Unresolved extern function '{undefined[1]}'")
        kernels = {}
        for text in ptx.split(".entry ")[1:]:
            name, listed, directives = re.match(r"([\w$]+)\s*\((.*?)\)(.*?)\{", text, re.S).groups()
            types = re.findall(r"\.param \.(\w+)", listed)
            _require(name not in kernels, f"{name} is defined twice", Result.INVALID_PTX)
            _require(set(types) <= {"u64", "b64"}, f"{name} takes more than pointers")
            if 8 * len(types) > _PARAMETER_BYTES:
                raise SyntaxError(f"Entry function '{name}' uses too much parameter space")
            bound = re.search(r"\.(?:max|req)ntid (\d+)", directives)
            static = sum(map(int, re.findall(r"\.shared \.align \d+ \.b8 \S+\[(\d+)\]", text)))
            kernels[name] = len(types), int(bound[1]) if bound else 1024, static
        return kernels

    def cuModuleGetFunction(self, out, module, name):
        kernels, made = self._find(module, "CUmodule")
        name = ctypes.string_at(name).decode()
        _require(name in kernels, f"the module has no {name}", Result.NOT_FOUND)
        if name not in made:
            function = _Function(module, name, *kernels[name], _SHARED_BYTES - kernels[name][-1])
            made[name] = self._make(out, "CUfunction", function)
        _write(out, "CUfunction", made[name])

    def cuModuleUnload(self, module):
        self._destroy(module, "CUmodule", self._find(module, "CUmodule")[1].values())

    def cuFuncSetAttribute(self, handle, attribute, size):
        function = self._find(handle, "CUfunction")
        _require(attribute == 8, f"unknown attribute {attribute}")
        _require(size + function.static_bytes <= self._most_shared_bytes, "too much shared memory")
        function.dynamic_bytes = size

    # Graphs.

    def cuGraphCreate(self, out, flags):
        _require(flags == 0, "flags must be 0")
        self._make(out, "CUgraph", {})

    def cuGraphAddKernelNode(self, out, graph, dependencies, count, node):
        nodes, after = self._find(graph, "CUgraph"), _read(dependencies, "CUgraphNode", count)
        _require(len(set(after) & set(nodes)) == count, "dependencies are not distinct nodes of it")
        handle, *sizes, shared, pointers, extra = _NODE.unpack(ctypes.string_at(node, _NODE.size))
        function, (blocks, *more_blocks), (threads, *more_threads) = (
            self._find(handle, "CUfunction"),
            sizes[:3],
            sizes[3:],
        )
        _require(more_blocks == more_threads == [1, 1], "the emulator's grids have one dimension")
        _require(0 < blocks < 2**31, f"a grid of {blocks} blocks")
        _require(0 < threads <= min(function.most_threads, 1024), f"a block of {threads} threads")
        _require(shared <= function.dynamic_bytes, f"{shared} bytes of shared memory, unasked")
        _require(not extra and (pointers or not function.parameters), "no kernelParams, or both")
        arguments = [
            _read(at, "void*", 1)[0] for at in _read(pointers, "void*", function.parameters)
        ]
        entry = self.entries[function.name]
        call = Call(entry._replace(blocks=blocks, threads=threads, shared_bytes=shared), arguments)
        nodes[self._make(out, "CUgraphNode", None)] = _Node(handle, call, after)

    def cuGraphInstantiate_v2(self, out, graph, failed_node, log, log_size):
        """Nodes run in the latest-first order that their dependencies allow."""
        _require(log or not log_size, "a size for no log")
        nodes, order = self._find(graph, "CUgraph"), {}
        while len(order) < len(nodes):
            ready = (
                h for h in reversed(nodes) if h not in order and order.keys() >= {*nodes[h].after}
            )
            order[handle] = nodes[handle := next(ready)]
        start = self._emulator.record([node.call for node in order.values()])
        self._make(out, "CUgraphExec", (list(order.values()), start))

    def cuGraphDestroy(self, graph):
        self._destroy(graph, "CUgraph", self._find(graph, "CUgraph"))

    def cuGraphLaunch(self, executable, stream):
        nodes, start = self._find(executable, "CUgraphExec")
        addresses = {address for node in nodes for address in node.call.arguments}
        held = [address for address in addresses if self._holds(address, 1)]

        def work():
            _require(all(self._holds(each, 1) for each in held), "memory was freed under a kernel")
            for node in nodes:
                self._find(node.function, "CUfunction")
            start()

        self._find(stream, "CUstream").append(work)

    def cuGraphExecDestroy(self, executable):
        self._destroy(executable, "CUgraphExec")
