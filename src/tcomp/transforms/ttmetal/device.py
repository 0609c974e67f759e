"""Say which device a module is for, and check its layouts against that device."""

from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr

from tcomp.core.errors import Error, located
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.attributes import i64, i64_array, plain
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of, maker_of
from tcomp.ir.passes import Pass
from tcomp.ir.types import spec_of
from tcomp.targets.description import described, read_description
from tcomp.targets.tenstorrent import STORABLE, Device

DEVICE = "tcomp.device"
"""The module's attribute: a built-in device as `base`, and the figures that differ from its own."""


def description_of(module: ModuleOp) -> tuple[str, dict[str, Any]]:
    written = module.attributes.get(DEVICE)
    figures = plain(written) if isinstance(written, DictionaryAttr) else {}
    return str(figures.pop("base", "wormhole")), figures


def device_of(module: ModuleOp) -> Device:
    with located(location_of(module)):
        return described(*description_of(module))


class LoadSystemDesc(Pass):
    """Name the device: wormhole, blackhole, or a .toml file."""

    name = "ttir-load-system-desc"

    path: str = ""

    def run(self, module: ModuleOp) -> None:
        name, figures = read_description(self.path)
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
