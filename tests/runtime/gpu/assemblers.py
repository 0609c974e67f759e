"""The assemblers' verdicts on a listing: NVIDIA's `ptxas`, and LLVM's `llvm-mc` for AMD."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest


def _program(name):
    in_wheels = Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/bin/{name}")
    return next(in_wheels, None) or shutil.which(name) or pytest.skip(f"it needs {name}")


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stderr


def assert_assembles(listing, chip, folder):
    """With every kernel in registers alone. Gives their number."""
    (source := folder / "kernels.s").write_text(listing)
    if chip.startswith("sm_"):
        said = _run(_program("ptxas"), "-v", f"-arch={chip}", source, "-o", folder / "kernels.o")
        assert "Performance Loss" not in said, said
        spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores)", said)
        count = listing.count(".entry ")
    else:
        machine = ("-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-filetype=obj")
        assert not _run(_program("llvm-mc"), *machine, source, "-o", folder / "kernels.o")
        spills = re.findall(r"\.(?:private_segment_fixed_size|vgpr_spill_count): +(\d+)", listing)
        count = listing.count(".amdhsa_kernel ")
    assert spills == ["0"] * 2 * count, spills
    return count
