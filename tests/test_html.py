import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.support.dates import utc_now
from tests.helpers import FIXTURES, entry, stored_corpus, varied_corpus
from tests.simulated import SimulatedPool

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</pre><script>window.ran = true</script><img src=x onerror='window.ran = true'>"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_report_works_offline_in_a_browser(cli):
    shutil.copytree(FIXTURES / "v1" / "campaign", "work")
    corpus = stored_corpus("corpus")
    corpus.add(entry(id="a" * 10, title=HOSTILE, message=HOSTILE, history=[HOSTILE], nodes=10))
    corpus.add(entry(id="b" * 10, title="Softmax raises", nodes=2))
    assert cli("report", "--workdir", "work", "--corpus", "corpus", "--out", "r.html").status == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(Path("r.html").resolve().as_uri())
        operators = page.locator("#findings tbody tr:visible td:nth-child(6)")
        for order in (["1", "2", "10"], ["10", "2", "1"]):
            page.get_by_role("button", name="operators").click()
            assert operators.all_inner_texts() == order
        page.fill("#filter", "softmax")
        assert operators.all_inner_texts() == ["2"]
        page.click("#findings tbody tr:visible a")
        detail = page.locator("article:visible")
        assert "from_exported_program" in detail.inner_text()
        assert detail.locator("circle.actual").count() > 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        assert (page.evaluate("window.ran"), errors) == (None, [])
        assert all(url.startswith(("file:", "data:")) for url in requests)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_sorting_and_filters_with_a_thousand_findings(cli):
    shutil.copytree(FIXTURES / "v1" / "campaign", "work")
    varied_corpus("corpus", 1000)
    assert cli("report", "--workdir", "work", "--corpus", "corpus", "--out", "r.html").status == 0
    everything = cli("list", "--json").json

    def listed(*flags):
        return [finding["id"] for finding in cli("list", "--json", *flags).json]

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        errors = []
        page.on("pageerror", errors.append)
        page.goto(Path("r.html").resolve().as_uri())

        def shown():
            visible = "rows => rows.filter(row => row.offsetParent).map(row => row.cells[0].textContent)"
            return page.eval_on_selector_all("#findings tbody tr", visible)

        assert shown() == [finding["id"] for finding in everything]
        chosen = {"severity": "high", "component": "pass", "op": "conv", "status": "open", "backend": "tvm"}
        flags = []
        for name, value in chosen.items():
            page.select_option(f"select[name={name}]", value)
            flags += [f"--{name}", value]
            assert set(shown()) == set(listed(*flags)) != set()
        page.check("#grouped")
        assert len(shown()) == len(listed(*flags, "--group")) < len(listed(*flags))
        page.uncheck("#grouped")
        for name in chosen:
            page.select_option(f"select[name={name}]", "")
        page.select_option("select[name=group]", index=1)
        assert shown() and set(shown()) in [set(g["findings"]) for g in cli("list", "--json", "--group").json]
        page.select_option("select[name=group]", "")
        keys = {
            "severity": lambda finding: ["high", "medium", "low"].index(finding["severity"]),
            "operators": lambda finding: finding["nodes"],
            "component": lambda finding: finding["component"],
            "id": lambda finding: finding["id"],
        }
        for column, key in keys.items():
            for reverse in (False, True):  # among equals the worst stays first
                page.click(f"#findings th button:text-is('{column}')")
                assert shown() == [finding["id"] for finding in sorted(everything, key=key, reverse=reverse)]
        page.fill("#filter", "CASE 999 ")
        assert next(f["id"] for f in everything if f["title"] == "case 999") in shown()
        assert (page.inner_text("#count"), len(shown()) < 10, errors) == (f"{len(shown())} of 1000", True, [])


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_report_shows_what_is_new_and_the_reach_and_fits_a_phone(cli):
    class Listing(SimulatedPool):
        def result(self, task):
            return replace(super().result(task), parts={"targets": ["cpu", "metal"]})

    corpus = stored_corpus("corpus")
    run_campaign(Settings(tests=5), make_pool=lambda *_: Listing())
    corpus.add(entry(id="a" * 10, title="`Softmax` raises", found=utc_now()))
    assert cli("report").status == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(offline=True, viewport={"width": 375, "height": 700})
        page.goto(Path("report.html").resolve().as_uri())
        assert "The campaign began" in page.inner_text("#dates")
        assert page.locator("#new li a").all_inner_texts() == ["Softmax raises"]
        page.click("#reach summary")
        assert page.inner_text("#reach details").split() == ["targets1", "of", "2", "metal"]
        page.select_option("select[name=since]", "run")
        assert page.inner_text("#count") == "1 of 2"
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.click("#new li a")
        assert (page.is_visible("main"), page.is_visible("article:target")) == (False, True)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
