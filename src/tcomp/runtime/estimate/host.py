"""A guess at what the host's ops and transfers take, so that they do not pass as free."""

from tcomp.layout.mesh import Mesh
from tcomp.runtime.estimate.cost import Cost
from tcomp.targets import rates
from tcomp.targets.ttnn.l1.launch import Launch


def transfer_seconds(size: int) -> float:
    return rates.HOST_CALL + size / rates.PCIE_BYTES


def cost(op: Launch, mesh: Mesh, multiply_adds: int) -> Cost:
    """A tensor that the library creates is made on the host too, and sent to each chip."""
    sizes = [spec.nbytes for spec, _ in op.tensors()]
    if any(placement.on_device for _, placement in op.tensors()):
        return Cost(bound="host", host=transfer_seconds(max(sizes) * mesh.size))
    work = max(sum(sizes) / rates.HOST_BYTES, multiply_adds / rates.HOST_MULTIPLY_ADDS)
    return Cost(bound="host", host=rates.HOST_CALL + work)
