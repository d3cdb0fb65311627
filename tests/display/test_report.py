import base64
import csv
import html
import io
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks import dist
from wilks.display.export import as_csv

AWKWARD = ["<script>document.title='ran'</script>", "=1+1", "cost $a_1$ | 5%", "a_very_long_name" * 6]
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 4)), columns=AWKWARD).assign(g=RNG.choice(["east", "west"], 60))
TABLE["y"] = 2 * TABLE["=1+1"] - 3 * (TABLE.g == "west") + RNG.normal(0, 0.5, 60)


@pytest.fixture(scope="module")
def fit():
    return wilks.fit("y ~ .", TABLE)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    fit.report(path := tmp_path_factory.mktemp("report") / "fit.html", title=AWKWARD[0], include=[fit.test("g")])
    return path


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("wilks.display.report.drawn", lambda draw: b"")


def findings(report):
    return html.unescape(re.search(r'id="findings".*?</section>', report, re.DOTALL)[0])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(page):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for width in (1280, 360):
            tab, requests, messages = browser.new_page(viewport={"width": width, "height": 800}), [], []
            tab.on("request", lambda request, seen=requests: seen.append(request.url))
            tab.on("console", lambda message, seen=messages: seen.append(message.text))
            tab.goto(page.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
            assert (messages, tab.title(), tab.locator("script").count()) == ([], AWKWARD[0], 0)
            headings = ["Findings", "Estimates", "Plots", "Checks", "Methods", "To reproduce this"]
            assert tab.locator("h2").all_inner_texts() == headings
            assert set(AWKWARD) <= set(tab.locator("tbody th").all_inner_texts())
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            sizes = tab.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
            assert len(sizes) >= 2
            assert all(natural > 0 and 300 < shown < width for natural, shown in sizes)
        browser.close()


def test_pictures_hold_no_script(page):
    for picture in re.findall(r'base64,([^"]+)', page.read_text(encoding="utf-8")):
        assert not [node for node in ElementTree.fromstring(base64.b64decode(picture)).iter() if "script" in node.tag]


def test_findings_give_each_effect_with_its_sign(fit, page):
    text, table = findings(page.read_text(encoding="utf-8")), fit.table()
    found = re.search(
        r"g west, against east, goes with the mean of y lower by (\S+) \(95% interval (\S+) to (\S+)\)", text
    )
    assert [float(v) for v in found.groups()] == pytest.approx(
        -table.loc["g[T.west]", ["estimate", "upper", "lower"]], abs=0.01
    )
    assert text.count("do not settle") == (table["p_value"].iloc[1:] > 0.05).sum()


@pytest.mark.usefixtures("undrawn")
def test_findings_of_a_logit_are_odds_and_leave_interactions_alone():
    data = {"x": (x := RNG.normal(size=300)), "z": x[::-1], "u": x**2, "y": RNG.random(300) < 1 / (1 + np.exp(x))}
    fit = wilks.fit("y ~ x + z * u", data, family="binomial")
    text = findings(fit.report(checks=False))
    assert float(re.search(r"the odds of y multiplied by (\S+)", text)[1]) == pytest.approx(
        np.exp(fit.params["x"]), abs=0.01
    )
    assert text.count("goes with") == 1


def test_a_failed_fit_says_so_first():
    with pytest.warns(wilks.WilksWarning):
        fit = wilks.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}, family="binomial")
    assert re.search(r"<p>(.*?)</p>", findings(fit.report()))[1].startswith("The fit found no finite optimum")


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        ("y ~ g", TABLE, dict(quantile=np.float64(0.25))),
        (wilks.Curve("y = a + b * `=1+1`", fixed={"a": 1}), TABLE, dict(sigma=2, rescale=True)),
        (dist.StudentT(df=wilks.Parameter(bounds=(1, 9))), TABLE.y, dict(window=(-20, None))),
    ],
)
@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@pytest.mark.usefixtures("undrawn")
def test_the_call_on_the_page_reproduces_the_fit(model, data, options):
    fit, scope = wilks.fit(model, data, **options), {"data": data}
    exec(html.unescape(re.search(r"<code>(.*?)</code>", fit.report(checks=False), re.DOTALL)[1]), scope)
    pd.testing.assert_frame_equal(scope["fit"].table(), fit.table())


def test_csv_keeps_digits_and_makes_no_formula(fit, tmp_path):
    fit.export(tmp_path / "table.csv")
    found = pd.read_csv(tmp_path / "table.csv", index_col=0)
    np.testing.assert_allclose(found.iloc[:, :-1], fit.table().iloc[:, :-1], rtol=1e-15)
    assert "'=1+1" in found.index
    cells = next(csv.reader(io.StringIO(as_csv([["@a", " +a", "-a", "a;=b", "a-b", -1.5]]))))
    assert cells == ["'@a", "' +a", "'-a", "a;'=b", "a-b", "-1.5"]


def test_markdown_renders_names_as_text(fit):
    from markdown_it import MarkdownIt

    rendered = ElementTree.fromstring(MarkdownIt().enable("table").render(fit.summary().to_markdown()))
    assert [[cell.text or "" for cell in row] for row in rendered.iter("tr")] == fit.summary().cells()


def test_latex_escapes_names_and_sets_numbers_as_mathematics(fit):
    text = fit.summary().to_latex()
    assert r"cost \$a\_1\$ \textbar{} 5\% & $" in text
    assert r"$<1 \times 10^{-16}$" in text
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if line.endswith(r"\\")} == {7}
