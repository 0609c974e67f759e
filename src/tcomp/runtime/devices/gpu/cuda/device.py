"""Memory, copies and launches on one GPU, all in the order of one stream."""

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from ctypes import addressof, byref, c_int, c_size_t, c_uint64, c_void_p, create_string_buffer

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, byte_size
from tcomp.runtime.devices.gpu.cuda import card, driver
from tcomp.runtime.devices.gpu.cuda.context import Context
from tcomp.runtime.devices.gpu.cuda.driver import Driver, DriverError, KernelNode, Result
from tcomp.runtime.native.gpu.assembly import assembly
from tcomp.runtime.native.gpu.device import Call, Device, Entry, Memory

_LOG_BYTES = 4096


class Cuda(Device):
    def __init__(self, ordinal: int, chip: str) -> None:
        if chip not in card.NEEDS:
            raise Error(f"cuda runs binaries for {', '.join(card.NEEDS)}; this one is for {chip}")
        library = driver.load()
        self.card = card.find(library, ordinal, chip)
        self.context = Context(library, self.card.handle)
        weakref.finalize(self, self.context.close)
        self._functions: dict[str, int] = {}
        self._loading = threading.Lock()

    def allocate(self, size: int) -> Memory:
        try:
            if size >> 64:  # ctypes would wrap it.
                raise DriverError("", Result.OUT_OF_MEMORY)
            return _Memory(self, "cuMemAlloc_v2", size)
        except DriverError as error:
            if error.result != Result.OUT_OF_MEMORY:
                raise
        total = c_size_t()
        with self.context.current() as cuda:
            free = cuda.get("cuMemGetInfo_v2", byref(total))
        raise Error(
            f"{self.card} is out of memory: {byte_size(size)} was asked for, "
            f"and {byte_size(free)} of its {byte_size(total.value)} is free"
        )

    def upload(self, address: int, array: Array) -> None:
        self._copy("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array)

    def download(self, address: int, array: Array) -> None:
        self._copy("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array)

    def _copy(self, function: str, destination: int, source: int, array: Array) -> None:
        """Straight from or to the array: the driver stages it in pieces, overlapped with DMA."""
        assert array.flags.c_contiguous
        with self.context.current() as cuda:
            if array.nbytes:
                cuda.call(function, destination, source, array.nbytes, self.context.stream)
            cuda.call("cuStreamSynchronize", self.context.stream)

    def record(self, calls: Sequence[Call]) -> Callable[[], None]:
        """The graph is built node by node. Capturing a stream would forbid calls of others."""
        if not (calls := [call for call in calls if call.entry.blocks]):
            return lambda: None
        self._load(call.entry for call in calls)
        with self.context.current() as cuda:
            graph, node = cuda.get("cuGraphCreate", 0), 0
            try:
                for call in calls:
                    node = self._append(cuda, graph, node, call)
                return _Graph(self, "cuGraphInstantiate_v2", graph, None, None, 0)
            finally:
                cuda.call("cuGraphDestroy", graph)

    def _append(self, cuda: Driver, graph: int, previous: int, call: Call) -> int:
        entry, values = call.entry, [c_uint64(address) for address in call.arguments]
        node = KernelNode(
            self._functions[entry.name],
            (entry.blocks, 1, 1),
            (entry.threads, 1, 1),
            entry.shared_bytes,
            (c_void_p * len(values))(*map(addressof, values)),
        )
        after = (byref(c_void_p(previous)), 1) if previous else (None, 0)
        try:
            return cuda.get("cuGraphAddKernelNode", graph, *after, byref(node))
        except DriverError as error:
            error.message += f", for {entry.name}: {entry.blocks} blocks of {entry.threads} threads"
            raise

    def _load(self, entries: Iterable[Entry]) -> None:
        """Those that are new, as one module."""
        with self._loading:
            new = {entry.name: entry for entry in entries if entry.name not in self._functions}
            if not new:
                return
            for entry in new.values():
                self._require_fit(entry)
            module = self._compile(assembly(list(new.values())))
            with self.context.current() as cuda:
                for name, entry in new.items():
                    function = cuda.get("cuModuleGetFunction", module, name.encode())
                    if entry.shared_bytes > self.card.shared_bytes:
                        limit = driver.FUNCTION_MAX_DYNAMIC_SHARED_BYTES
                        cuda.call("cuFuncSetAttribute", function, limit, entry.shared_bytes)
                    self._functions[name] = function

    def _require_fit(self, entry: Entry) -> None:
        if entry.shared_bytes > self.card.most_shared_bytes:
            raise Error(
                f"the kernel {entry.name} needs {entry.shared_bytes:,} bytes of shared memory, "
                f"and {self.card} gives a block {self.card.most_shared_bytes:,}"
            )

    def _compile(self, ptx: str) -> int:
        log = create_string_buffer(_LOG_BYTES)
        options = (c_int * 2)(driver.JIT_ERROR_LOG, driver.JIT_ERROR_LOG_BYTES)
        values = (c_void_p * 2)(addressof(log), len(log))
        try:
            return self.context.create("cuModuleLoadDataEx", ptx.encode(), 2, options, values)
        except DriverError as error:
            error.message = f"{error.message}\n{log.value.decode(errors='replace')}".strip()
            raise


class _Owned:
    """A handle that is destroyed when this is collected. Until then, the device stays open."""

    def __init__(self, device: Cuda, constructor: str, *arguments: object) -> None:
        self._device, self._handle = device, device.context.create(constructor, *arguments)
        finalizer = weakref.finalize(self, device.context.destroy, constructor, self._handle)
        finalizer.atexit = False  # The context then closes in one step, which no thread can split.


class _Memory(_Owned):
    @property
    def address(self) -> int:
        return self._handle


class _Graph(_Owned):
    def __call__(self) -> None:
        context = self._device.context
        with context.current() as cuda:
            cuda.call("cuGraphLaunch", self._handle, context.stream)
