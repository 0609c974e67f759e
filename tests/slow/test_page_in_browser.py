"""The HTML report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.harness import cli, graph_of

HOSTILE = "</title></td><img src=x onerror='window.ran=1'><script>window.ran=1</script>"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def long_chain(x):
    for _ in range(500):
        x = x.sin() + x
    return x.reshape(64, 1)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    text = str(graph_of(long_chain, (8, 8))).replace("@main(", f'@"{HOSTILE}"(')
    text = text.replace(
        "%arg0: tensor<8x8xf32>", f'%arg0: tensor<8x8xf32> {{ttir.name = "{HOSTILE}"}}'
    )
    (folder / "a.mlir").write_text(text.replace("xf32>\n", f'xf32> loc("{HOSTILE}")\n'))
    cli("check", folder / "a.mlir", "--dtype=bf16", "--html", folder / "a.html")
    return folder / "a.html"


@pytest.fixture
def page(browser, report):
    page = browser.new_page()
    page.events = []
    page.on("pageerror", page.events.append)
    page.on("request", lambda request: page.events.append(request.url))
    page.goto(report.as_uri())
    return page


def test_it_needs_nothing_else_and_names_stay_text(page, report):
    assert page.events == [report.as_uri()]
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0
    assert HOSTILE in page.locator("h2").inner_text()
    assert HOSTILE in page.locator("tr#p0-0").inner_text()


def test_a_thousand_ops_can_be_filtered_and_followed(page):
    rows = page.locator(".graph tr[id]")
    assert rows.count() > 1000
    rows.filter(has_text="ttnn.add").nth(400).click()
    assert page.locator("tr.near").count() == 5  # Itself, its two operands and its two users.
    page.fill("input", "RESHAPE")
    assert page.locator(".graph tr[id]:visible").count() == 1


def test_edges_end_at_their_rows(page):
    edge = page.locator(".graph path").last
    box, ends = edge.bounding_box(), edge.get_attribute("data-ends").split()
    first, last = (page.locator(f"#{end}").bounding_box() for end in ends)
    assert box["y"] == pytest.approx(first["y"] + first["height"] / 2, abs=3)
    assert box["y"] + box["height"] == pytest.approx(last["y"] + last["height"] / 2, abs=3)


def test_errors_are_coloured_and_padding_is_listed(page):
    colours = page.eval_on_selector_all(
        ".graph tr[id]", "rows => rows.map(row => getComputedStyle(row).backgroundColor)"
    )
    assert len(set(colours)) > 2
    assert "64x1xf32" in page.locator("table.padding tr").nth(1).inner_text()
