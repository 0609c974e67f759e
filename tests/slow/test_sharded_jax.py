"""JAX's sharded programs. It counts its devices as it starts, so most run in a subprocess."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tcomp

ROOT = Path(__file__).parents[2]

AS_AN_ORACLE = """
import jax, numpy as np, tcomp
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec as P

x = np.arange(64, dtype=np.float32).reshape(8, 8)
explicit, abstract = jax.make_mesh((2, 4), ("x", "y")), AbstractMesh((2, 4), ("x", "y"))

def on(mesh, *axes):
    return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, P(*axes)))

def halves(mesh):
    added = lambda part: jax.lax.psum(part, "x")
    return jax.jit(jax.shard_map(added, mesh=mesh, in_specs=P("x"), out_specs=P()))

with jax.set_mesh(explicit):
    terms = jax.jit(lambda a: jax.numpy.matmul(a, a.T, out_sharding=P(unreduced={"y"})))
    unreduced = terms.lower(on(explicit, None, "y"))
rows = jax.export.symbolic_shape("2 * n, 8")
symbolic = jax.ShapeDtypeStruct(rows, x.dtype, sharding=NamedSharding(abstract, P("x")))
for source in (
    jax.export.export(halves(explicit))(on(explicit, "x")),
    jax.export.export(halves(abstract))(symbolic),
    halves(abstract).trace(on(abstract, "x")).lower(lowering_platforms=("cpu",)),
    unreduced,
):
    report = tcomp.check(source, x)
    assert report.ok and "JAX" in str(report) and "no oracle" not in str(report), report
"""


def python(*arguments):
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | flags, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_random_programs_give_jaxs_values():
    assert "16 of 16 agree" in python("-m", "tests.fuzz.sharded_jax", "0", "16")


def test_jax_is_an_oracle_for_exports_abstract_meshes_and_unreduced_results():
    python("-c", AS_AN_ORACLE)


def column_sums():
    rows = NamedSharding(AbstractMesh((32,), ("x",)), P("x"))
    traced = jax.jit(lambda x: x.sum(0)).trace(jax.ShapeDtypeStruct((32, 2), "f4", sharding=rows))
    return traced.lower(lowering_platforms=("cpu",))


def test_with_too_few_devices_the_check_says_why_jax_is_no_oracle():
    report = tcomp.check(column_sums())
    assert report.ok and "the program is for 32 devices, and JAX has" in str(report)


def test_on_one_chip_a_sharded_source_says_so():
    with pytest.warns(UserWarning, match="sharded over 32 chips"):
        binary = tcomp.compile(column_sums(), target="cpu")
    assert binary.run(np.ones((32, 2), np.float32))[0].tolist() == [32, 32]
