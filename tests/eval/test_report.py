"""The report of a comparison, as a browser and as LaTeX read it."""

import html

import pytest

from ringkas.corpus import Article
from ringkas.eval import compare
from ringkas.eval.comparison.results import Scoring, results_json
from ringkas.eval.comparison.systems import compare_systems
from ringkas.eval.comparison.tables import terminal_tables
from tests.browser import observed

MARKUP = '</dd><script>document.title="ran"</script><img src=x> \\input{x} 100% $a_b$'
URDU = "BBC کراچی میں بارش سے سڑکیں بند"
# The page is put in a frame, as it allows no script of its own.
_FRAME = """<iframe width="1200" srcdoc="%s" onload="
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
const box = node => node.getBoundingClientRect();
document.body.textContent = JSON.stringify({
  title: page.title,
  text: page.body.innerText,
  active: all('script, img, link, iframe, object, image').length,
  plots: all('svg').map(each => box(each).width),
  labels: all('svg text').map(each => each.textContent),
  marked: all('mark').map(each => each.textContent),
  phrases: all('.listed bdi').map(each => [each.textContent, each.className]),
  fromTheRight: all('.listed').filter(each => each.children.length > 1).map(
    each => [each.lang, box(each.children[0]).left > box(each.children[1]).left]),
  directions: all('dd').map(each => [each.textContent, getComputedStyle(each).direction]),
})"></iframe>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    references = [
        Article(MARKUP, "en", f"Rain fell. {MARKUP}", keyphrases=("rain", "weather")),
        Article("2", "ur", URDU, keyphrases=("بارش", "موسم")),
    ]
    written = [
        Article(MARKUP, "en", keyphrases=("Rain", "fell", "sun")),
        Article("2", "ur", keyphrases=("کراچی", "موسم")),
    ]
    systems = {"gold": references, MARKUP: written}
    compare(systems, references, output=folder, scores=["keyphrases/f1@m"], resamples=100)
    return folder


def test_chromium_shows_plots_marks_and_right_to_left_text_and_runs_nothing(report, tmp_path):
    frame = tmp_path / "frame.html"
    page = html.escape((report / "report.html").read_text(encoding="utf-8"))
    frame.write_text('<meta charset="utf-8">' + _FRAME % page, encoding="utf-8")
    seen = observed(frame.as_uri(), tmp_path / "profile")

    assert seen["title"] == "Comparison" and seen["active"] == 0
    assert f"Rain fell. {MARKUP}" in seen["text"]
    assert len(seen["plots"]) == 2 and min(seen["plots"]) > 50
    assert {"en", "ur", "gold"} <= set(seen["labels"])
    assert seen["marked"] == ["Rain", "بارش"]
    phrases = dict(seen["phrases"])
    assert [phrases[x] for x in ("Rain", "fell", "sun")] == ["present strong", "present", "absent"]
    assert phrases["موسم"] == "absent strong"
    assert set(map(tuple, seen["fromTheRight"])) == {("en", False), ("ur", True)}
    assert dict(seen["directions"])[URDU] == "rtl"


@pytest.mark.parametrize("name", ["results.tex", "examples.tex"])
def test_latex_gets_an_article_and_a_system_s_name_as_text(report, name):
    source = (report / name).read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{x\} 100\% \$a\_b\$" in source
    assert r"\input" not in source and "<script>" not in source


def test_a_difference_that_rounds_to_zero_has_no_minus_sign():
    # ROUGE-L takes time in the square of a text's length, so the loss is spread over many.
    title = " ".join(f"w{i}" for i in range(50))
    gold = [Article(str(i), "en", "Body.", title=title) for i in range(40)]
    nearly = [Article("0", "en", title=title.rpartition(" ")[0]), *gold[1:]]
    scoring = Scoring(["title/rouge1"], resamples=100)
    results = compare_systems({"gold": gold, "nearly": nearly}, gold, scoring, None, None)
    assert -0.05 < results_json(results)["rows"][1]["differences"]["title/rouge1"]["difference"] < 0
    assert "+0.0 (" in terminal_tables(results)
