"""The server's page, as an editor uses it in Chromium."""

import html
import json
from types import SimpleNamespace

from fastapi.responses import HTMLResponse

from ringkas.corpus.article import Alternative
from ringkas.eval.choices import Choices
from ringkas.serve.app import create_app
from ringkas.serve.models import Models
from ringkas.serve.service import Service
from ringkas.spec.decoding import Decoding
from tests.browser import observed
from tests.made import sample_articles
from tests.servers import serving

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
TITLES = ["Free buses reach Zorbia in 2031 🚌", "BBC کراچی میں بارش سے سڑکیں بند", MARKUP]
# A frame of the same origin lets a script use the page, which allows none but its own.
_DRIVER = """<meta charset="utf-8"><iframe width="1000" src="/" onload="%s"></iframe>"""
_STEPS = """
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
const button = page.querySelector('button');
page.getElementById('article').value = %s;
new MutationObserver(() => button.disabled || (document.body.textContent = JSON.stringify({
  title: page.title,
  status: page.getElementById('status').textContent,
  rows: ['#tags tr', '#headlines tr'].map(
    query => all(query).map(row => [...row.cells].map(cell => cell.innerText))),
  summary: page.getElementById('summary').innerText,
  marked: all('section mark').map(each => each.textContent),
  directions: all('#headlines td:first-child').map(each => getComputedStyle(each).direction),
  styled: getComputedStyle(page.querySelector('table')).borderCollapse,
  injected: all('img, b').length,
  fetched: this.contentWindow.performance.getEntriesByType('resource').map(each => each.name),
}))).observe(button, {attributes: true});
button.click();
"""


class Scripted(SimpleNamespace):
    """A generator that writes fixed texts."""

    fields, reads_keyphrases, translates = ("summary", "title"), False, False
    __hash__ = object.__hash__

    def warm_up(self, decoding=None):
        pass

    def predict(self, articles, fields, decoding, cancelled, **details):
        choices = Choices(
            {field: Decoding(**decoding[field]) for field in fields}, fields, **details
        )
        texts = {"title": TITLES, "summary": ["Journeys in Aldercombe rose by 22 or 122 percent."]}
        written = {field: [Alternative(text, -1.0) for text in texts[field]] for field in fields}
        return [choices.prediction(each, each.language, written, ()) for each in articles]


def test_an_editor_sees_tags_headlines_and_marks_and_text_stays_text(tagger, int8, tmp_path):
    article = sample_articles("test")[0]
    app = create_app(Service(lambda: Models([tagger, int8], lambda path: Scripted())))
    driver = _DRIVER % html.escape(_STEPS % json.dumps(article.article))
    app.get("/driver")(lambda: HTMLResponse(driver))
    with serving(app) as client:
        url = str(client.base_url)
        seen = observed(f"{url}/driver", tmp_path)
        body = {"articles": [{"article": article.article}], "scores": True}
        (expected,) = client.post("/v1/predict", json=body).json()["predictions"]

    assert (seen["title"], seen["status"], seen["injected"]) == ("Ringkas", "", 0)
    tags, headlines = seen["rows"]
    assert [row[0] for row in tags] == expected["keyphrases"]
    assert [row[0] for row in tags if row[1] == "new"] == expected["new_keyphrases"]
    assert [row[3] for row in tags] == [
        f"{int(100 * x + 0.5)}%" for x in expected["keyphrase_scores"]
    ]
    assert headlines == [[title, f"{len(title)} characters"] for title in TITLES]
    assert seen["summary"] == expected["summary"]
    assert seen["marked"] == ["Zorbia", "2031", "BBC", "122"]
    assert seen["directions"] == ["ltr", "rtl", "ltr"]
    assert seen["styled"] == "collapse"
    assert seen["fetched"] and all(name.startswith(url) for name in seen["fetched"])
