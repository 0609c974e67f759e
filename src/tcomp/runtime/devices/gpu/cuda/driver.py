"""NVIDIA's driver library, through ctypes. Prototypes and numbers are those of its cuda.h.

A symbol is the newest version of its function that CUDA 11.0 has, as cudaTypedefs.h dates them.
"""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any

from tcomp.core.errors import Error

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

STREAM_NON_BLOCKING = 1
FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8
JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES = 5, 6


class Attribute(IntEnum):
    """Of a device."""

    SHARED_BYTES = 8
    CAPABILITY_MAJOR = 75
    CAPABILITY_MINOR = 76
    SHARED_BYTES_ON_REQUEST = 97


class Result(IntEnum):
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    NO_DEVICE = 100


_FAULTS = {700, 702, 710, *range(714, 720)}
"""Results that tell of an earlier kernel, and that every later call of the process repeats."""


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v1."""

    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("parameters", POINTER(c_void_p)),
        ("extra", POINTER(c_void_p)),
    )


_HANDLE, _HANDLES, _INT = c_void_p, POINTER(c_void_p), POINTER(c_int)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (_INT,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (_INT,),
    "cuDeviceGet": (_INT, c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDeviceGetAttribute": (_INT, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_HANDLES, c_int),
    "cuDevicePrimaryCtxRelease_v2": (c_int,),
    "cuCtxPushCurrent_v2": (_HANDLE,),
    "cuCtxPopCurrent_v2": (_HANDLES,),
    "cuStreamCreate": (_HANDLES, c_uint),
    "cuStreamSynchronize": (_HANDLE,),
    "cuStreamDestroy_v2": (_HANDLE,),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyHtoDAsync_v2": (c_uint64, c_void_p, c_size_t, _HANDLE),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_uint64, c_size_t, _HANDLE),
    "cuModuleLoadDataEx": (_HANDLES, c_char_p, c_uint, _INT, POINTER(c_void_p)),
    "cuModuleGetFunction": (_HANDLES, _HANDLE, c_char_p),
    "cuModuleUnload": (_HANDLE,),
    "cuFuncSetAttribute": (_HANDLE, c_int, c_int),
    "cuGraphCreate": (_HANDLES, c_uint),
    "cuGraphAddKernelNode": (_HANDLES, _HANDLE, _HANDLES, c_size_t, POINTER(KernelNode)),
    "cuGraphInstantiate_v2": (_HANDLES, _HANDLE, _HANDLES, c_char_p, c_size_t),
    "cuGraphDestroy": (_HANDLE,),
    "cuGraphLaunch": (_HANDLE, _HANDLE),
    "cuGraphExecDestroy": (_HANDLE,),
}


class DriverError(Error):
    def __init__(self, message: str, result: int = 0) -> None:
        super().__init__(message)
        self.result = result


class Driver:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._process = os.getpid()
        self._functions = {}
        for name, parameters in _PROTOTYPES.items():
            if function := getattr(library, name, None):  # An old driver is refused by its version.
                function.argtypes, function.restype = parameters, c_int
                self._functions[name] = function
        self.version = self.get("cuDriverGetVersion")
        """Of the newest CUDA that it supports, as 1000 * major + 10 * minor."""

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def require_own(self) -> None:
        if self.is_inherited:
            raise Error(
                "CUDA cannot be used in a process that was forked from one that had used it; "
                "start processes with multiprocessing's 'spawn' method"
            )

    def call(self, name: str, *arguments: object) -> None:
        if result := self._functions[name](*arguments):
            raise DriverError(self._failure(name, result), result)

    def get(self, name: str, *arguments: object) -> int:
        """What a function writes through its first parameter."""
        value = _PROTOTYPES[name][0]._type_()
        self.call(name, byref(value), *arguments)
        return value.value or 0

    def _failure(self, name: str, result: int) -> str:
        code, meaning = c_char_p(), c_char_p()
        self._functions["cuGetErrorName"](result, byref(code))
        self._functions["cuGetErrorString"](result, byref(meaning))
        reason = f"error {result}"
        if code.value and meaning.value:
            reason = f"{meaning.value.decode()} ({code.value.decode()})"
        if result in _FAULTS:
            return f"a kernel faulted: {reason}; this process can no longer use the GPU"
        return f"the NVIDIA driver failed in {name}: {reason}"


@cache
def load() -> Driver:
    try:
        return Driver(ctypes.CDLL(LIBRARY))
    except OSError as error:
        raise Error(
            f"found no NVIDIA driver ({error}); "
            "the device 'emulator' runs the same kernels without a GPU"
        ) from None
