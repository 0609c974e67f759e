"""The two kinds of program. Bytes always move by descriptors here, so `strict` changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tcomp.binary.model import Op, Package, Program
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.core.errors import Location
from tcomp.runtime.devices.aie.array.audit import audit
from tcomp.runtime.devices.aie.array.design import Design
from tcomp.runtime.devices.aie.array.simulate import Simulator
from tcomp.runtime.devices.aie.memory import allocation, no_usage
from tcomp.runtime.devices.in_place import in_state
from tcomp.runtime.engine import Engine
from tcomp.runtime.execute import KERNELS, Executable, require_kernels
from tcomp.runtime.kernels import linalg
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.steps import computing
from tcomp.runtime.usage import Allocation, Usage
from tcomp.targets.aie import SHIM, npu

_LAUNCH = "aiex.launch"


class DesignMachine(Machine):
    """A design on its own, which works in place on copies of its arguments."""

    def audit(self) -> Usage:
        program = self.program
        usage = audit(Design(program), npu(self.package.target))
        usage.allocations = [allocation(SHIM, program.spec(p), p.location) for p in program.inputs]
        usage.peaks["dram"].note(usage.allocations, program.location)
        return usage

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        return partial(self._run, Simulator(Design(self.program)))

    def _run(
        self, simulator: Simulator, inputs: Sequence[Array], in_place: bool = False
    ) -> list[Array]:
        pairs = zip(self.program.inputs, inputs, strict=True)
        buffers = {port.tensor: np.array(array, order="C") for port, array in pairs}
        simulator.run(list(buffers.values()))
        return [buffers[port.tensor] for port in self.program.outputs]


class HostMachine(Machine):
    """Host ops, some of which launch a design on their tensors."""

    def __init__(self, package: Package, program: Program) -> None:
        devices = [op.attributes for op in program.setup if op.name == "aie.device"]
        self._designs = {device["name"]: Design(device["design"]) for device in devices}
        self._simulators: dict[str, Simulator] = {}
        setup = tuple(op for op in program.setup if op.name != "aie.device")
        super().__init__(package, replace(program, setup=setup))
        launch = Kernel(self._bind, binds=True, exact=True)
        self._kernels = {**KERNELS, **linalg.KERNELS, _LAUNCH: launch}

    def prepare(self, strict: bool, engine: Engine) -> Runner:
        self._simulators = {name: Simulator(design) for name, design in self._designs.items()}
        return Executable(self.program, self._kernels, engine).run

    def _bind(self, op: Op, program: Program) -> Callable[..., list[Array]]:
        results = [program.tensors[number].spec for number in op.results]
        return partial(_launch, self._simulators[op.attributes["design"]], results)

    def audit(self) -> Usage:
        require_kernels(self.program, self._kernels)
        array = npu(self.package.target)
        needs = {name: audit(design, array) for name, design in self._designs.items()}
        launches = (op for op in self.program.walk() if op.name == _LAUNCH)
        usage = no_usage()
        for need in (needs[op.attributes["design"]] for op in launches):
            usage.descriptors += need.descriptors
            usage.transferred += need.transferred
            for space, peak in need.peaks.items():
                usage.peaks[space] = max(usage.peaks[space], peak, key=lambda each: each.bytes)
        self._count_tensors(usage)
        return usage

    def _count_tensors(self, usage: Usage) -> None:
        """Arguments, weights and state stay for the whole run, and others until their last use."""
        program, peak = self.program, usage.peaks["dram"]
        ops = computing((*program.setup, *program.ops))
        weights = (op for op in ops if op.name.endswith(".constant"))
        lasting = {port.tensor: port.location for port in program.inputs}
        lasting |= {tensor: op.location for op in weights for tensor in op.results}
        updates = in_state(program, ("ttnn.fill_cache", "ttnn.update_cache"))

        def is_view(op: Op) -> bool:
            return self._kernels[op.name].view or not updates.isdisjoint(op.results)

        liveness = Liveness(ops, is_view=is_view)
        liveness.keep([*lasting, *(port.tensor for port in program.outputs)])

        live: dict[int, Allocation] = {}

        def hold(tensor: int, location: Location) -> None:
            if liveness.buffer(tensor) == tensor and tensor not in live:
                live[tensor] = allocation(SHIM, program.tensors[tensor].spec, location)
                usage.allocations.append(live[tensor])

        for tensor, location in lasting.items():
            hold(tensor, location)
        peak.note(live.values(), program.location)
        usage.state = {port.state: live[port.tensor] for port in program.inputs if port.state}
        weighty = set(program.residents)
        activations = {p.tensor for p in program.inputs if p.state or p.tensor not in weighty}
        usage.weights = {t: held for t, held in live.items() if t not in activations}
        for index, op in enumerate(ops):
            for tensor in op.results:
                hold(tensor, op.location)
            copies = list(self._padded_copies(op)) if op.name == _LAUNCH else []
            usage.allocations += copies
            used = peak.note([*live.values(), *copies], op.location)
            if index >= len(ops) - len(program.ops):
                usage.history.append({"dram": used})
            for buffer in liveness.freed(index):
                live.pop(buffer, None)

    def _padded_copies(self, launch: Op) -> Iterator[Allocation]:
        """They last as long as the launch. Shims can use any other tensor where it is."""
        buffers = self._designs[launch.attributes["design"]].arguments
        for tensor, buffer in zip((*launch.operands, *launch.results), buffers, strict=True):
            if (spec := self.program.tensors[tensor].spec) != buffer:
                yield allocation(SHIM, spec, launch.location)._replace(stored_bytes=buffer.nbytes)


def _launch(simulator: Simulator, results: Sequence[TensorSpec], *inputs: Array) -> list[Array]:
    buffers = [np.zeros(spec.shape, spec.dtype.numpy) for spec in simulator.design.arguments]
    shapes = [*(tensor.shape for tensor in inputs), *(spec.shape for spec in results)]
    corners = [x[tuple(map(slice, shape)) or ...] for x, shape in zip(buffers, shapes, strict=True)]
    for corner, tensor in zip(corners, inputs, strict=False):
        corner[...] = tensor
    simulator.run(buffers)
    return corners[len(inputs) :]
