"""`.pt2` files: ordinary ones mean what was saved, and none runs code.

Each hostile file here would only make the folder `ran`, in the test's own folder.
"""

import collections
import dataclasses
import enum
import io
import json
import os
import pickle
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tcomp
from tests.harness import cli, refusal

torch = pytest.importorskip("torch")
nn = torch.nn

X = torch.linspace(-2, 2, 16).reshape(4, 4)
MKDIR = "__import__('os').mkdir('ran')"
GRAPH, WEIGHTS, CONSTANTS = (
    "models/model.json",
    "data/weights/model_weights_config.json",
    "data/constants/model_constants_config.json",
)


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text(MKDIR)
    yield
    sys.modules.pop("planted", None)
    assert not Path("ran").exists()


class Model(nn.Module):
    """With each kind of stored tensor, a subgraph, a symbol and a constant input."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({"first one": nn.Linear(4, 4), "größe-2": nn.Linear(4, 4)})
        self.layers["größe-2"].weight = self.layers["first one"].weight
        self.register_buffer("corner", torch.arange(30.0).reshape(5, 6)[1:, 2:].T)
        self.register_buffer("scale", torch.tensor(3, dtype=torch.bfloat16), persistent=False)
        self.table, self.nothing = torch.arange(4), nn.Parameter(torch.empty(0, 4))

    def forward(self, x, *, mode):
        for layer in self.layers.values():
            x = layer(x)
        x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)) * self.scale + self.corner
        return {"y": torch.cat([x, self.nothing]) + self.table * x.argmax().item()}


@pytest.fixture(scope="module")
def program():
    torch.manual_seed(0)
    return torch.export.export(Model(), (X,), {"mode": "plain"})


@pytest.fixture(scope="module")
def saved(program):
    torch.export.save(program, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def members(saved):
    return {k: json.loads(v) if k.endswith(".json") else v for k, v in saved.items()}


def packed(members, root="model/"):
    with zipfile.ZipFile("model.pt2", "w") as archive:
        for name, data in members.items():
            archive.writestr(root + name, data if isinstance(data, bytes) else json.dumps(data))
    return "model.pt2"


def pickled(value):
    torch.save(value, file := io.BytesIO())
    return file.getvalue()


def as_of_2_8(members, weights, constants):
    pickles = {"weights": weights, "constants": constants}
    return packed(members | {f"data/{k}/model.pt": pickled(v) for k, v in pickles.items()})


def as_of_2_7(members, weights, constants):
    flat = {
        "version": b"8.8",
        "serialized_exported_program.json": members[GRAPH],
        "serialized_state_dict.pt": pickled(weights),
        "serialized_constants.pt": pickled(constants),
        "serialized_example_inputs.pt": members["data/sample_inputs/model.pt"],
    }
    return packed(flat, root="")


def assert_same(path, program, *arrays):
    read, given = tcomp.compile(path), tcomp.compile(program)
    np.testing.assert_equal(read.run(*arrays), given.run(*arrays))
    for key in ("inputs", "outputs", "ops"):
        assert read.summary()["programs"][0][key] == given.summary()["programs"][0][key]


def test_a_file_means_what_was_saved_and_its_graph_runs(members, program):
    from tcomp.frontend.torch.archive import obtain

    assert_same(packed(members), program, X)
    read, _ = obtain("model.pt2")
    held = read.state_dict | read.constants
    stored = [held[spec.target] for spec in read.graph_signature.input_specs if spec.target]
    (result,) = torch.fx.Interpreter(read.graph_module).run(*stored, X, "plain")
    torch.manual_seed(0)
    assert result.equal(Model()(X, mode="")["y"])


@pytest.mark.parametrize("older", [as_of_2_7, as_of_2_8])
def test_older_layouts_are_read(older, members, program):
    assert_same(older(members, program.state_dict, program.constants), program, X)


class Pair(NamedTuple):
    first: torch.Tensor
    second: torch.Tensor


@dataclasses.dataclass
class Record:
    value: torch.Tensor
    absent: None = None


class Side(enum.Enum):
    LEFT = 1


torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="planted.Pair")
torch.export.register_dataclass(Record, serialized_type_name="planted.Record")


def test_classes_give_their_names_without_being_imported():
    class Structured(nn.Module):
        def forward(self, pair, *rest, record):
            x = pair.first * 2 + pair.second * 3 + rest[0]["k"] * 5 + record.value
            with torch.no_grad(), torch.autocast("cpu"):
                squares = torch.vmap(torch.dot)(x, x)
            lists = collections.defaultdict(list, {"all": [squares, None]})
            return Pair(-x, Record(x + 1)), lists, {Side.LEFT: [*x.max(0)], 7: x + 2}

    program = torch.export.export(
        Structured(), (Pair(X + 0, X + 1), {"k": X + 2}), {"record": Record(X + 3)}
    )
    torch.export.save(program, "model.pt2")
    read, given, arrays = tcomp.compile("model.pt2"), tcomp.compile(program), [X, -X, X.T, X * X]
    np.testing.assert_equal(read.run(*arrays), given.run(*arrays))
    (ports,) = read.summary()["programs"]
    assert ports["inputs"] == given.summary()["programs"][0]["inputs"]
    names = "0.first 0.second.value 1.all.0 2.LEFT.0 2.LEFT.1 2.7"
    assert [port["name"] for port in ports["outputs"]] == names.split()


def test_dynamic_shapes_are_refused_as_such():
    rows = 2 * torch.export.Dim("half", min=2)
    program = torch.export.export(nn.Flatten(0), (X,), dynamic_shapes=({0: rows},))
    torch.export.save(program, "model.pt2")
    assert "shapes must be static" in refusal(tcomp.compile, "model.pt2")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def graph_module(members):
    return members[GRAPH]["graph_module"]


def nodes(members):
    return graph_module(members)["graph"]["nodes"]


def call_of(members, op):
    return next(node for node in nodes(members) if op in node["target"])


def replace(members, old, new):
    """Wherever it stands as a whole string."""
    for name in (GRAPH, WEIGHTS, CONSTANTS):
        text = json.dumps(members[name]).replace(json.dumps(old), json.dumps(new))
        members[name] = json.loads(text)


def results_are(members, kind, context):
    signature = graph_module(members)["module_call_graph"][0]["signature"]
    version, tree = json.loads(signature["out_spec"])
    signature["out_spec"] = json.dumps([version, tree | {"type": kind, "context": context}])


def sample_inputs(members):
    members["data/sample_inputs/model.pt"] = pickled(((Trap(),), {}))


def result_class(members):
    results_are(members, "planted.Output", '["y"]')


def result_enum(members):
    results_are(members, "builtins.dict", '[{"__enum__": true, "fqn": "planted:K", "name": "y"}]')


def result_factory(members):
    factory = {"default_factory_module": "planted", "default_factory_name": "f"}
    results_are(members, "collections.defaultdict", factory | {"dict_context": ["y"]})


def argument_names(members):
    signature = graph_module(members)["module_call_graph"][0]["signature"]
    signature["forward_arg_names"] = ["x", f"mode={MKDIR}"]


def constant_input(members):
    replace(members, "plain", f"' or {MKDIR} or '")


def guards(members):
    members[GRAPH]["guards_code"] = [f"{MKDIR} is None"]


def machine_code(members):
    members["data/aotinductor/model/model.so"] = b"not even a library"


@pytest.mark.parametrize(
    "plant",
    [
        sample_inputs,
        result_class,
        result_enum,
        result_factory,
        argument_names,
        constant_input,
        guards,
        machine_code,
    ],
)
def test_what_tcomp_does_not_need_is_passed_over(plant, members, program):
    plant(members)
    assert_same(packed(members), program, X)


def pickled_weight(members):
    entry = members[WEIGHTS]["config"]["corner"]
    entry["use_pickle"] = True
    members[f"data/weights/{entry['path_name']}"] = pickled(Trap())


def opaque_constant(members):
    entry = {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True}
    members[CONSTANTS]["config"]["thing"] = entry | {"tensor_meta": None}
    members["data/constants/opaque_obj_0"] = pickle.dumps(Trap())


def size(text):
    def plant(members):
        for value in graph_module(members)["graph"]["sym_int_values"].values():
            value["as_expr"]["expr_str"] = text

    return pytest.param(plant, id=text)


def call(target, *operands):
    def plant(members):
        inputs = [{"name": "", "arg": operand, "kind": 1} for operand in operands]
        node = {"target": target, "inputs": inputs, "outputs": [{"as_none": True}], "metadata": {}}
        nodes(members).insert(0, node)

    return pytest.param(plant, id=target)


def input_name(members):
    replace(members, "x", f"x={MKDIR}")
    replace(members, "mode", "mode=0")


def subgraph_name(members):
    replace(members, "true_graph_0", 'a", print("ran")) or getattr(self, "b')


def weight_name(members):
    replace(members, "corner", 'corner", eval(bytes([49]))) + getattr(self, "corner')


def weight_path(members):
    replace(members, "corner", "forward.__globals__")


def keyword_name(members):
    operand = {"name": f"a={MKDIR}, b", "arg": {"as_int": 0}, "kind": 2}
    call_of(members, "cond")["inputs"].append(operand)


def branch_that_is_no_graph(members):
    call_of(members, "cond")["inputs"][1]["arg"] = {"as_tensor": {"name": "b_corner"}}


def function_as_operand(members):
    call_of(members, "aten.add")["inputs"][1]["arg"] = {"as_operator": "torch.os.mkdir"}


def device(members):
    replace(members, "cpu", "planted")


@pytest.mark.parametrize(
    "plant",
    [
        pickled_weight,
        opaque_constant,
        size(MKDIR),
        size(f'Max(1, "{MKDIR}")'),
        size(f'Float("{MKDIR}")'),
        size(f"Symbol('u0', integer={MKDIR})"),
        size("Integer(1).__class__"),
        call("torch.os.mkdir", {"as_string": "ran"}),
        call("_operator.call", {"as_operator": "torch.os.mkdir"}, {"as_string": "ran"}),
        call("torch.sym_max", {"as_string": MKDIR}, {"as_int": 1}),
        call("torch.ops.import_module", {"as_string": "planted"}),
        call("torch.ops.aten.from_file.default", {"as_string": "ran"}),
        call("torch.ops.aten.save.default", {"as_int": 1}, {"as_string": "ran"}),
        call("torch.ops.higher_order.wrap", {"as_operator": "torch.os.mkdir"}),
        input_name,
        subgraph_name,
        weight_name,
        weight_path,
        keyword_name,
        branch_that_is_no_graph,
        function_as_operand,
        device,
    ],
)
def test_what_could_run_code_is_refused(plant, members):
    plant(members)
    status, _, err = cli("inspect", packed(members))
    assert (status, err.startswith("model.pt2: error: ")) == (2, True)
    assert "load it in Python" in err


@pytest.mark.parametrize("older", [as_of_2_7, as_of_2_8])
def test_older_layouts_unpickle_only_tensors(older, members, program):
    weights, constants, trap = program.state_dict, program.constants, {"thing": Trap()}
    for parts in ((weights | trap, constants), (weights, constants | trap)):
        assert "load it in Python" in refusal(tcomp.compile, older(members, *parts))


def test_damage_is_refused(members):
    member = f"data/weights/{members[WEIGHTS]['config']['corner']['path_name']}"
    for changes, words in (
        ({member: b""}, "'corner' has no values"),
        ({member: bytes(8)}, "out of bounds"),
        ({GRAPH: b"{"}, "cannot load this file"),
    ):
        assert words in refusal(tcomp.compile, packed(members | changes))
    whole = Path(packed(members)).read_bytes()
    Path("model.pt2").write_bytes(whole.replace(members[member], members[member][::-1]))
    assert "Bad CRC" in refusal(tcomp.compile, "model.pt2")
    only_code = {"data/aotinductor/model/model.so": b""}
    assert "machine code" in refusal(tcomp.compile, packed(only_code))


def test_a_file_that_is_cut_short_says_so(program):
    torch.export.save(program, file := io.BytesIO())
    for length in range(1000, len(whole := file.getvalue()) - 100, 997):
        Path("model.pt2").write_bytes(whole[:length])
        assert "cut short" in refusal(tcomp.compile, "model.pt2")
