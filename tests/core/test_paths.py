"""Locations lead with their module, and what is passed on names nobody's folders."""

import shutil

import pytest

import tcomp
from tcomp.core.errors import Location
from tcomp.core.paths import short_path, without_folders
from tests.harness import SAMPLES, break_kernel, cli, function

T = "tensor<4x4xf32>"
THEIRS = [
    '"/localdev/grace/nets/a.py":3:4',
    r'"neg"("C:\\Users\\grace h\\nets\\a.py":3:4)',
    r'"\\\\server\\grace\\a.py":3:4',
    '"Net[net]|Mlp[net.layers[3].mlp]|/home/grace/nets/a.py:1|forward|3|aten__neg"',
    '"jit(f)/block/neg"(callsite("/Users/grace/a.py":3:4 at "/Users/grace/b.py":1:1))',
    'fused<"/home/grace/notes">["/home/grace/env/site-packages/flax/a.py":3:4]',
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home/lovelace/deep/er").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return folder


def negations(*locations):
    lines = [
        f'%{i + 1} = "ttir.neg"(%{i}) : ({T}) -> {T} loc({location})'
        for i, location in enumerate(locations)
    ]
    last = f'%99 = "ttir.exp"(%{len(lines)}) : ({T}) -> {T}'
    return function(f"%0: {T}", *lines, last)


@pytest.mark.parametrize(
    ("working", "path", "short"),
    [
        ("/home/ada/nets", "/home/ada/nets/src/a.py", "src/a.py"),
        ("/home/ada/nets", "./src/../a.py", "a.py"),
        ("/home/ada/nets", "../../grace/a.py", "a.py"),
        ("/home/ada/nets", "/home/ada/nets2/a.py", "a.py"),
        ("/home/ada/nets", ".venv/lib/site-packages/timm/a.py", "timm/a.py"),
        ("/home", "ada/nets/a.py", "nets/a.py"),
        ("/", "/localdev/ada/a.py", "a.py"),
        ("/", "home/ada/a.py", "a.py"),
        ("/srv", "/srv/app/users/a.py", "app/users/a.py"),
        ("/srv", r"D:\ada\env\Lib\site-packages\timm\a.py", "timm/a.py"),
        ("/srv", "hf:/home/ada", "hf:~"),
        ("/srv", "hf:org/model", "hf:org/model"),
        ("/srv", "hf:/home/ada/.cache/hub/models--org--model/snapshots/0a1b", "hf:org/model"),
        ("/srv", "<stdin>", "<stdin>"),
    ],
)
def test_a_path_is_short_and_stays_so(working, path, short, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.getcwd", lambda: working)
        once = short_path(path)
        patch.setattr("os.getcwd", lambda: "/opt/other")
        twice = short_path(once)
    assert once == twice == short


@pytest.mark.parametrize("text", ["/layers.0/attn/MatMul", "jit(f)/a/b.py", "1 / 2", "</td>"])
def test_what_is_no_file_is_left_alone(text):
    assert without_folders(text) == text


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (THEIRS[3], "net.layers.3.mlp (<text>:2:1)"),
        (THEIRS[4], "block (<text>:2:1)"),
        ('"encoder.layers.0.fc"', "encoder.layers.0.fc (<text>:2:1)"),
        ('"mul_3"("m.Mlp::mlp"("m.Block::blocks.0"("m.Net::")))', "blocks.0.mlp (<text>:2:1)"),
        ('"add.367"', "<text>:2:1"),
        ('"unknown|unknown|-1|unknownxla__device_data"', "<text>:2:1"),
    ],
)
def test_a_location_leads_with_its_module(written, shown):
    program = tcomp.compile(tcomp.parse(negations(written)))._package.programs[0]
    assert shown in [str(op.location) for op in program.ops]


def test_an_argument_is_known_by_its_weights_name():
    name = '{ttir.name = "l__self___layers_2_fc_weight"} loc("p1.7")'
    text = function(f"%a: {T} {name}", f'%0 = "ttir.neg"(%a) : ({T}) -> {T}')
    (port,) = tcomp.compile(tcomp.parse(text))._package.programs[0].inputs
    assert port.location.module == "layers.2.fc.weight"


def test_nothing_that_is_passed_on_names_a_home(home, tmp_path, monkeypatch):
    (source := home / "net.mlir").write_text(negations(*THEIRS))
    assert cli("compile", "-O0", source).status == 0
    texts = [
        cli(*words, source).out
        for words in (
            ["compile", "-O0", "--emit=python"],
            ["compile", "-O0", "--emit=llvm"],
            ["inspect", "-O0", "--json", "--html=inspect.html"],
            ["inspect", "-O0"],
            ["opt", "--mlir-print-debuginfo"],
        )
    ]
    break_kernel(monkeypatch, "ttnn.neg", lambda result, _: result + 1)
    texts.append(cli("check", "-O0", source, "--html=check.html", "--reproducer=.").out)
    files = sorted((tmp_path / "elsewhere").iterdir())
    assert len(files) == 5
    for data in [*map(str.encode, texts), *(file.read_bytes() for file in files)]:
        assert b"net.mlir" in data or data.startswith(b"PK")
        assert not [word for word in ("lovelace", "grace", str(tmp_path)) if word.encode() in data]


def test_a_binary_is_the_same_from_any_folder(home, tmp_path):
    tcomp.compile(shutil.copy(SAMPLES / "mlp.mlir", home)).save(tmp_path / "a.tcb")
    tcomp.compile(shutil.copy(SAMPLES / "mlp.mlir", tmp_path)).save(tmp_path / "b.tcb")
    assert (tmp_path / "a.tcb").read_bytes() == (tmp_path / "b.tcb").read_bytes()


def test_an_error_can_still_be_opened(home):
    (source := home / "net.mlir").write_text(negations(THEIRS[3]).replace("ttir.neg", "ttir.add"))
    with pytest.raises(tcomp.Error) as caught:
        tcomp.compile(source)
    assert caught.value.location.file == str(source)
    first, note, excerpt, _ = cli("compile", source).err.splitlines()
    assert first.startswith(f"{source}:2:")
    assert note == "  note: from net.layers.3.mlp at a.py:3"
    assert "ttir.add" in excerpt


def test_patterns_match_whole_paths_and_short_ones(home):
    (source := home / "net.mlir").write_text(negations(THEIRS[0], THEIRS[3]))
    for pattern in (f"{source}:2", "net.mlir:2", "/localdev/grace/nets/a.py:3", "layers.3.mlp"):
        assert cli("inspect", source, "--dtype=bf16", "--keep-f32", pattern).status == 0


def test_a_weight_without_a_line_is_its_name():
    assert str(Location("hf:/home/ada/llama", origin="lm_head.weight")) == "lm_head.weight"
