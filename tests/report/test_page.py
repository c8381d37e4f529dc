import json

from foamrl.pipeline import commands


def test_the_report_gives_the_result_with_its_pictures_and_keeps_text_as_text(run_copy):
    results = json.loads((run_copy / "results.json").read_text())
    (run_copy / "results.json").write_text(json.dumps({**results, "name": "<script>x</script>"}))
    page = commands.report(run_copy).read_text()
    assert f"{abs(results['drag_reduction']):.2%}" in page
    assert page.count("src=") == page.count('src="data:image/png;base64,') == 2
    assert "<script>" not in page and "&lt;script&gt;" in page
