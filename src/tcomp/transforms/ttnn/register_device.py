"""What text for a mesh says of its machine."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.dialects.ttcore import DeviceOp
from tcomp.ir.functions import outline, programs
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import Emitter
from tcomp.layout.mesh import Mesh
from tcomp.targets.tenstorrent import Device
from tcomp.transforms.ttmetal.device import DEVICE, LoadSystemDesc, device_of

_SYSTEM = "ttcore.system_desc"


def forget_machine(module: ModuleOp) -> None:
    """The source's may have fewer chips, or an older spelling. We keep its figures in our words."""
    holders = [op for op in (module, *outline(module)) if _SYSTEM in op.attributes]
    if holders and DEVICE not in module.attributes:
        LoadSystemDesc().run(module)
    for holder in holders:
        del holder.attributes[_SYSTEM]
    for device in [op for op in outline(module) if isinstance(op, DeviceOp)]:
        Rewriter.erase_op(device)


def register_device(module: ModuleOp) -> None:
    """Beside the programs. tt-mlir's folders of TTNN's collectives crash if there is none."""
    for program in programs(module):
        block, mesh = program.parent, mesh_of(program)
        if block and not any(isinstance(op, DeviceOp) for op in block.ops):
            description = StringAttr(_described(device_of(module), mesh))
            properties = {"sym_name": StringAttr("default_device"), "description": description}
            emit = Emitter(InsertPoint.at_start(block), program.location)
            emit.insert(DeviceOp.create(properties=properties))


def _described(chip: Device, mesh: Mesh) -> str:
    """The grids and maps are one chip's. DRAM's pages, of s4 bytes, go round the channels."""
    address = "((d0 * s1) * (s2 * (s3 * s6)) + d1 * (s2 * (s3 * s6)) + d2)"
    page, channels = f"({address} floordiv s4)", chip.dram_channels
    fields = {
        "workerGrid": f"#ttcore.grid<{chip.grid[0]}x{chip.grid[1]}, "
        "virt_to_physical_map = (d0, d1) -> (0, d0, d1), "
        "physical_to_virt_map = (d0, d1, d2) -> (d1, d2)>",
        "dramGrid": f"#ttcore.grid<1x{channels}>",
        "l1Map": "(d0, d1, d2)[s0] -> (0, d0, d1, d2 + s0)",
        "dramMap": f"(d0, d1, d2)[s0, s1, s2, s3, s4, s5, s6] -> (0, 0, {page} mod {channels}, "
        f"({page} floordiv {channels}) * s4 + {address} mod s4 + s5)",
        "meshShape": mesh,
        "chipIds": list(range(mesh.size)),
    }
    return ", ".join(f"{name} = {value}" for name, value in fields.items())
