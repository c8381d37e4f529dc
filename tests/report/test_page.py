import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from foamrl import InputError
from foamrl.commands import judging

FLOW_FIGURES = {
    "histories", "wakes", "pressure-statistics", "pressure-evolution", "lift-spectra",
    "learning", "rollout", "sensors", "response"
}  # fmt: skip


def test_the_report_gives_the_result_with_its_pictures_and_keeps_text_as_text(run_copy):
    results = json.loads((run_copy / "results.json").read_text())
    (record,) = run_copy.glob("validation/*/results.json")
    record.write_text(json.dumps({**results, "name": "<script>x</script>"}))
    page = judging.report(run_copy).read_text()
    assert f"{abs(results['drag_reduction']):.2%}" in page
    assert f'data-verdict="{results["verdict"]}"' in page and f"Verdict: {results['verdict']}" in page
    assert {path.stem for path in run_copy.glob("report-figures/*")} == FLOW_FIGURES
    assert page.count("src=") == page.count('src="data:image/') == len(FLOW_FIGURES)
    assert Image.open(run_copy / "report-figures/wakes.webp").n_frames == 51
    assert "[system.body]" in page and "[agent.gradient]" in page
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_another_run_of_the_same_system_can_stand_beside_it(run_copy, finished_run, burgers_run):
    alone = (run_copy / "report-figures/pressure-statistics.png").read_bytes()
    judging.report(run_copy, beside=finished_run)
    assert (run_copy / "report-figures/pressure-statistics.png").read_bytes() != alone
    with pytest.raises(InputError, match="another system"):
        judging.report(run_copy, beside=burgers_run)
    assert (burgers_run / "report-figures/space-time.png").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_verdict_comes_first_and_nothing_overflows(finished_run):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for width in (1280, 375):
            page, requests = browser.new_page(viewport={"width": width, "height": 667}), []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto((finished_run / "report.html").as_uri())
            verdict = page.locator(".verdict")
            assert "Validated in pimpleFoam" in verdict.inner_text()
            assert verdict.bounding_box()["y"] + verdict.bounding_box()["height"] < 400
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(
                "[...document.images].filter(image => image.naturalWidth > 500).length"
            ) == len(FLOW_FIGURES)
            assert len([url for url in requests if not url.startswith("data:")]) == 1
        browser.close()
