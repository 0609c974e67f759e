"""Run emitted scripts on the library's mock device, and print what it says of each as JSON.

This runs in the Python that has ttnn, and needs no tcomp. The mock compiles and dispatches each
kernel but computes nothing, so tensors are made on the device and their values never move.
"""

import json
import os
import runpy
import sys

import numpy as np
import ttnn


def upload(array, device, dtype, layout, memory_config=None):
    memory = memory_config or ttnn.DRAM_MEMORY_CONFIG
    return ttnn.allocate_tensor_on_device(ttnn.Shape(array.shape), dtype, layout, device, memory)


def download(tensor):
    dtype = np.float32 if tensor.dtype in (ttnn.float32, ttnn.bfloat16) else np.uint32
    return np.zeros(list(tensor.shape), dtype)


def refusal(path, device):
    for program in runpy.run_path(path)["PROGRAMS"]:
        program.run.__globals__.update(upload=upload, download=download)
        device.clear_program_cache()
        try:
            program.run(device, *(np.zeros(each.shape, each.dtype) for each in program.inputs))
        except RuntimeError as error:
            return " ".join(str(error).partition("backtrace")[0].split())
    return None


if __name__ == "__main__":
    mock = ttnn.open_device(device_id=0, l1_small_size=1 << 15)
    for script in sys.argv[1:]:
        print("\nverdict", json.dumps([script, refusal(script, mock)]), flush=True)
    os._exit(0)
