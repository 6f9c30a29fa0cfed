from app.data.synthetic import PlatformSize
from app.evaluation.options import Options
from app.evaluation.report.html_report import as_html
from app.evaluation.run import evaluate_files
from app.exporter.generate import generate
from app.settings import Settings
from tests.evaluation.platforms import START

SMALLEST_LABEL = """() => Math.min(...[...document.querySelectorAll("svg text")]
    .map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""


def test_the_report_can_be_read_on_a_narrow_phone(page, tmp_path):
    generate(tmp_path, PlatformSize(600, 60, 30, 2_400, 0), 0, START)
    methods = "popularity", "recent-walk", "tuned-trending"
    options = Options(tasks=("backers",), methods=methods, against="tuned-trending", folds=3, max_cases=20)
    evaluation = evaluate_files(Settings(), tmp_path, options)
    page.set_viewport_size({"width": 320, "height": 700})
    page.set_content(as_html(evaluation, "files").decode())

    assert page.evaluate(SMALLEST_LABEL) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    lift, frame = page.get_by_text("Lift over").bounding_box(), page.locator(".wide").first.bounding_box()
    assert lift["x"] + lift["width"] <= frame["x"] + frame["width"]
    assert page.get_by_text("3 of the 3 had under 30, which is too few to trust").is_visible()
    assert page.get_by_text("Cases by day").is_visible()
