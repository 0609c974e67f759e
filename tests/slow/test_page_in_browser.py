"""The HTML report, in headless Chromium."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import tcomp
from tests.harness import SAMPLES, break_kernel, cli, graph_of

HOSTILE = "</title></script><!--<img src=x onerror='window.ran=1'><script>window.ran=1</script>"
LAYERS = 80
X, W = "tensor<32x64xf32>", "tensor<64x64xf32>"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page, which must then ask for nothing and raise nothing."""
    pages, events = [], []

    def opened(path, **settings):
        pages.append(page := browser.new_page(**settings))
        page.on("pageerror", events.append)
        page.on("request", lambda request: request.url != path.as_uri() and events.append(request))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert events == []


def model(layers, name="main"):
    """Each layer is a product and an activation, of which layer 2's is the only sine."""
    weights = "".join(
        f", %w{i}: {W} {{ttcore.argument_type = #ttcore.argument_type<parameter>, "
        f'ttir.name = "net.layers.{i}.fc.weight"}}'
        for i in range(layers)
    )
    lines = [f"func.func @{name}(%x0: {X}{weights}) -> {X} {{"]
    for i in range(layers):
        lines += [
            f'%y{i} = "ttir.matmul"(%x{i}, %w{i}) : ({X}, {W}) -> {X} loc("net.layers.{i}.fc")',
            f'%x{i + 1} = "ttir.{"sin" if i == 2 else "tanh"}"(%y{i}) : ({X}) -> {X} '
            f'loc("net.layers.{i}.act")',
        ]
    return "\n".join([*lines, f"return %x{layers} : {X}", "}\n"])


def written(folder, text, command, *flags):
    (folder / "a.mlir").write_text(text)
    outcome = cli(command, folder / "a.mlir", *flags, "--html", folder / "a.html")
    assert outcome.status in (0, 1), outcome.err
    return folder / "a.html"


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return written(tmp_path_factory.mktemp("deep"), model(LAYERS), "inspect", "-O0")


def names(page):
    return page.locator(".program:visible .row:not(.heads) .name b").all_inner_texts()


def focused(page):
    return page.evaluate("document.activeElement.innerText")


def test_it_opens_with_the_fit_and_the_estimate_even_with_no_scripts(visit, deep):
    page = visit(deep, java_script_enabled=False)
    assert "Fits wormhole" in page.inner_text("#fit")
    assert re.search(r"(?is)estimate.*\d .?s to .*bound by", page.inner_text("#estimate"))
    assert page.locator("#estimate").bounding_box()["y"] < 200
    assert "capacity 12.0 GiB" in page.inner_text(".charts")
    assert "layers.40" in page.inner_text(".axis")


def test_activations_can_be_read_beside_the_weights(visit, deep):
    page = visit(deep)
    whole, alone = (each.bounding_box() for each in page.locator(".tint.activations").all())
    assert whole["height"] < 5 < 100 < alone["height"]
    assert page.locator(".plot").last.locator(".tick").count() >= 3


def test_layers_start_closed_and_the_page_is_small(visit, deep):
    page = visit(deep)
    assert names(page) == ["net.layers", "arg0"]
    assert f"{LAYERS} layers" in page.inner_text(".grid")
    assert deep.stat().st_size < 100_000


def test_the_tree_goes_by_keyboard(visit, deep):
    page = visit(deep)
    page.focus(".row[tabindex='0']")
    for key in ("Right", "Down", "Down", "Right", "Right", "Right", "Right"):
        page.keyboard.press(f"Arrow{key}")
    page.keyboard.press("Enter")
    assert focused(page).startswith("ttnn.matmul")
    assert "net.layers.1.fc (a.mlir:4:" in page.inner_text(".about")
    page.keyboard.press("Tab")  # To the first of what it takes.
    page.keyboard.press("Enter")
    assert focused(page).startswith("ttnn.tanh")
    page.focus(".charts")
    page.keyboard.press("End")
    assert f"net.layers.{LAYERS - 1}.act" in page.inner_text(".tip")
    page.keyboard.press("Enter")
    assert f"net.layers.{LAYERS - 1}.act" in page.locator(".about").last.inner_text()


def test_it_can_be_searched_grouped_and_sorted(visit, deep):
    page = visit(deep)
    page.fill("input", "SIN layers")
    assert names(page) == ["net.layers.2.act", "ttnn.sin"]
    page.fill("input", "")
    page.select_option("select", "module, layers together")
    assert names(page)[:3] == ["net.layers.*", "fc", "act"]
    page.select_option("select", "kind of op")
    page.click(".heads .held button")
    assert names(page)[0] == "weights"
    page.click(".heads .name button")
    assert names(page) == sorted(names(page))


@pytest.mark.parametrize(("width", "scheme"), [(400, "dark"), (1400, "light")])
def test_it_fits_the_window_and_takes_its_colours(visit, deep, width, scheme):
    page = visit(deep, viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.click(".charts")
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    red = re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (int(red[0]) < 128) == (scheme == "dark")


def test_a_failed_check_leads_to_its_op(visit, tmp_path, monkeypatch):
    break_kernel(monkeypatch, "ttnn.sin", lambda result, _: result * 1.5)
    text = model(1, "right") + model(4, "wrong")
    page = visit(written(tmp_path, text, "check", "-O0", "--reproducer", tmp_path))
    assert "FAILED" in page.inner_text("#verdict")
    assert page.inner_text("[role=tab][aria-selected=true]") == "wrong"
    page.get_by_role("tab", name="right").click()
    page.click("#verdict a")
    assert focused(page).startswith("ttnn.sin")
    errors = page.locator(".program:visible .row[aria-level='2'] .drift").all_inner_texts()
    assert max(map(float, errors[:2])) < 1e-5
    assert float(errors[2]) == pytest.approx(0.5, abs=0.01)
    assert str(tmp_path) not in page.content()


def test_names_stay_text_among_a_thousand_ops(visit, tmp_path):
    def long_chain(x):
        for _ in range(500):
            x = x.sin() + x
        return x.reshape(64, 1)

    text = str(graph_of(long_chain, (8, 8))).replace("@main(", f'@"{HOSTILE}"(')
    text = text.replace("tensor<8x8xf32>)", f'tensor<8x8xf32> {{ttir.name = "{HOSTILE}"}})', 1)
    text = text.replace("xf32>\n", f'xf32> loc("{HOSTILE.replace("/", "")}")\n')
    page = visit(written(tmp_path, text, "check", "--dtype=bf16"))
    assert HOSTILE in page.inner_text(".program h2")
    assert page.locator(".row").count() < 150
    page.get_by_text("Go to the largest error").click()
    assert "onerror" in page.inner_text(".about")
    page.fill("input", "argument")
    page.locator(".row.leaf").click()
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0
    assert "64x1x" in page.locator("table.padding").text_content()


@pytest.mark.parametrize(
    ("sample", "target"),
    [
        ("mlp.mlir", "cpu"),
        ("mlp.mlir", "sm_80"),
        ("view_chain.mlir", "npu1"),
        ("regrid.mlir", None),
    ],
)
def test_every_target_has_a_tree(visit, tmp_path, sample, target):
    flags = ["--target", target] if target else []
    page = visit(written(tmp_path, (SAMPLES / sample).read_text(), "inspect", *flags))
    page.locator(".row.leaf").first.click()
    assert "a.mlir:" in page.inner_text(".about")
    assert page.locator("#estimate").count() == (target is None)


def test_on_a_mesh_it_goes_down_to_each_chip(visit, tmp_path, monkeypatch):
    graph = tcomp.Graph()
    weight = graph.constant(np.random.default_rng(0).normal(size=(96, 64)), "f32", name="fc.weight")
    graph.output(graph.input((32, 96), "f32", name="x").sin() @ weight)
    binary = tcomp.compile(graph, target="wormhole", mesh=(1, 2), shard={"fc.weight": 0})
    binary.save(tmp_path / "a.tcb")
    cli("inspect", tmp_path / "a.tcb", "--html", tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert "1 collective, 8.0 KiB a chip" in page.inner_text("#mesh")
    page.fill("input", "fc weight")
    page.locator(".row.weights").click()
    assert page.locator(".chips > div").all_inner_texts() == [
        "chip 0\n[0:48, :]",
        "chip 1\n[48:96, :]",
    ]

    def spoil(result, x):
        """Only the second chip's half has values above 2."""
        return np.where(x > 2, 1.5 * result, result)

    break_kernel(monkeypatch, "ttnn.sin", spoil)
    np.savez(tmp_path / "x.npz", x=np.float32([1] * 48 + [3] * 48) * np.ones((32, 1), "f4"))
    flags = ["--target=n300", "--shard=x=1", "--input", tmp_path / "x.npz"]
    page = visit(written(tmp_path, str(graph), "check", *flags, "--reproducer", tmp_path))
    page.click("#verdict a")
    first, second = (text.split()[-1] for text in page.locator(".chips > div").all_inner_texts())
    assert float(first) < 1e-6
    assert float(second) == 0.5


def test_results_that_are_not_the_golden_ones_are_not_ok(visit, tmp_path):
    np.savez(golden := tmp_path / "golden.npz", out0=np.zeros((32, 64), "f4"))
    page = visit(written(tmp_path, model(1), "check", "--golden", golden))
    assert "FAILED" in page.inner_text("#verdict")
