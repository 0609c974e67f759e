"""Say which device a module is for, and check its layouts against that device."""

from collections.abc import Iterator

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.core.errors import Error, located
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.attributes import i64, i64_array, plain
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of, maker_of
from tcomp.ir.passes import Pass
from tcomp.ir.types import spec_of
from tcomp.targets.description import Description, described, first_of, read_description
from tcomp.targets.system_desc import chips_in_text
from tcomp.targets.tenstorrent import STORABLE, Device

DEVICE = "tcomp.device"
"""The module's attribute: a built-in device as `base`, and the figures that differ from its own."""


_SYSTEM_DESCS = ("ttcore.system_desc", "tt.system_desc")


def description_of(module: ModuleOp) -> Description:
    """The device that was asked for, or else the source's own, or else Wormhole."""
    if isinstance(written := module.attributes.get(DEVICE), DictionaryAttr):
        figures = plain(written)
        return str(figures.pop("base", "wormhole")), figures
    for holder in _modules(module):
        for system in filter(None, map(holder.attributes.get, _SYSTEM_DESCS)):
            with located(location_of(holder)):
                return first_of(chips_in_text(str(system)))
    return "wormhole", {}


def _modules(root: Operation) -> Iterator[Operation]:
    yield root
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        if op.regions and not isinstance(op, FuncOp):
            yield from _modules(op)


def device_of(module: ModuleOp) -> Device:
    with located(location_of(module)):
        return described(*description_of(module))


class LoadSystemDesc(Pass):
    """Name the device: a card, a chip, a .ttsys or a .toml file. By default, the source's own."""

    name = "ttir-load-system-desc"

    path: str = ""

    def run(self, module: ModuleOp) -> None:
        name, figures = read_description(self.path) if self.path else description_of(module)
        written = {k: i64_array(v) if k == "grid" else i64(v) for k, v in figures.items()}
        module.attributes[DEVICE] = DictionaryAttr({"base": StringAttr(name), **written})


class ImplicitDevice(Pass):
    """Refuse layouts that the device has no cores or no type for."""

    name = "ttir-implicit-device"

    def run(self, module: ModuleOp) -> None:
        device = device_of(module)
        for function in functions(module):
            results = (result for op in function.body.ops for result in op.results)
            for value in filter(has_layout, (*function.args, *results)):
                with located(location_of(maker_of(value)) or location_of(function)):
                    device.banks(placement := placement_of(value))
                    if placement.on_device and (dtype := spec_of(value).dtype) not in STORABLE:
                        raise Error(f"the device stores {', '.join(STORABLE)}, not {dtype}")
