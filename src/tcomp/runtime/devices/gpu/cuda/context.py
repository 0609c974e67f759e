"""A share in a GPU's primary context, with a stream in it, and all that was made there."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tcomp.core.errors import Error
from tcomp.runtime.devices.gpu.cuda.driver import STREAM_NON_BLOCKING, Driver

_DESTRUCTORS = {
    "cuStreamCreate": "cuStreamDestroy_v2",
    "cuMemAlloc_v2": "cuMemFree_v2",
    "cuModuleLoadDataEx": "cuModuleUnload",
    "cuGraphInstantiate_v2": "cuGraphExecDestroy",
}


class Context:
    """The primary context is the one that PyTorch and CUDA's runtime use too."""

    def __init__(self, driver: Driver, device: int) -> None:
        self._driver, self._device = driver, device
        self._lock = threading.RLock()  # A collection can free something in the middle of a call.
        self._owned: dict[tuple[str, int], str] = {}
        self._handle = driver.get("cuDevicePrimaryCtxRetain", device)
        try:
            self.stream = self.create("cuStreamCreate", STREAM_NON_BLOCKING)
        except Error:
            self.close()
            raise

    @contextmanager
    def current(self) -> Iterator[Driver]:
        """For one thread at a time, as graphs demand. It gets its own context back afterwards."""
        self._driver.require_own()
        with self._lock:
            if not self._handle:
                raise Error("the GPU has been released, since the interpreter is exiting")
            self._driver.call("cuCtxPushCurrent_v2", self._handle)
            try:
                yield self._driver
            finally:
                with suppress(Error):  # It would only repeat a fault, and hide the first report.
                    self._driver.get("cuCtxPopCurrent_v2")

    def create(self, constructor: str, *arguments: object) -> int:
        """A handle, which lasts until `destroy` or `close`."""
        with self.current() as driver:
            handle = driver.get(constructor, *arguments)
            self._owned[constructor, handle] = _DESTRUCTORS[constructor]
            return handle

    def destroy(self, constructor: str, handle: int) -> None:
        """Once no work can be using it. A finalizer has nobody to tell of a failure."""
        with suppress(Error), self.current() as driver:
            if destructor := self._owned.pop((constructor, handle), None):
                with suppress(Error):
                    driver.call("cuStreamSynchronize", self.stream)
                driver.call(destructor, handle)

    def close(self) -> None:
        if self._driver.is_inherited:
            return
        with self._lock, suppress(Error):
            for each in reversed(self._owned.copy()):
                self.destroy(*each)
            self._handle = 0
            self._driver.call("cuDevicePrimaryCtxRelease_v2", self._device)
