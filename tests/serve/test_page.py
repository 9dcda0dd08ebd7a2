"""The server's page, as an editor uses it in Chromium."""

import threading
from types import MappingProxyType, SimpleNamespace

import pytest
from playwright.sync_api import expect

from ringkas.corpus import read_articles
from ringkas.corpus.article import Alternative
from ringkas.eval.choices import Choices
from ringkas.serve import service as service_module
from ringkas.serve.feedback import Feedback
from ringkas.serve.schema import MOST_CHARACTERS
from ringkas.spec.decoding import Decoding
from tests.browser import launched
from tests.made import sample_articles
from tests.servers import predictions, served

TOKEN = "a-long-enough-token"
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
TITLES = ["Free buses reach Zorbia in 2031 🚌", "BBC کراچی میں بارش سے سڑکیں بند", MARKUP]
SUMMARY = "Journeys in Aldercombe rose by 22 or 122 percent."
ARTICLE, OTHER, *_ = (each.article for each in sample_articles("test") if each.language == "en")
FRENCH = "La pluie a fermé le vieux pont lundi, et les habitants ont dû faire un long détour."
expect.set_options(timeout=60_000)


class Scripted(SimpleNamespace):
    """A generator that writes fixed texts. It waits for a cancellation if it is `held`."""

    fields, languages = ("summary", "title"), ("en",)
    reads_keyphrases = translates = held = False
    own_fields = MappingProxyType({})
    __hash__ = object.__hash__

    def load(self):
        pass

    def warm_up(self, decoding=None, cancelled=None):
        pass

    def predict(self, articles, fields, decoding, cancelled, **details):
        if self.held and cancelled.wait(60):
            self.dropped.set()
        self.asked.update(decoding)
        choices = Choices({x: Decoding(**decoding[x]) for x in fields}, fields, **details)
        texts = {"title": TITLES, "summary": [SUMMARY]}
        written = {field: [Alternative(text, -1.0) for text in texts[field]] for field in fields}
        notes = ["Only a part was read.", *(f"On the {field}." for field in fields)]
        return [choices.prediction(each, each.language, written, notes) for each in articles]


@pytest.fixture(scope="module")
def server(tagger, int8, tmp_path_factory):
    generator = Scripted(asked={}, dropped=threading.Event())
    file = tmp_path_factory.mktemp("desk") / "train.jsonl"
    options = {"token": TOKEN, "feedback": Feedback(file), "open_generator": lambda _: generator}
    with served(tagger, int8, **options) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield SimpleNamespace(client=client, generator=generator, file=file)


@pytest.fixture(scope="module")
def context():
    with launched() as browser:
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def page(context, server):
    """The page, once the editor has been asked for the token and has suggestions."""
    errors, fetched = [], []
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(str(server.client.base_url))
    assert suggest(page, ARTICLE) == "This server needs a token. Enter it, and try again."
    page.fill("#token", TOKEN)
    assert suggest(page) == ""
    yield page
    page.close()
    assert not errors and all(url.startswith(str(server.client.base_url)) for url in fetched)


def suggest(page, article=None):
    """Any error that the page then shows."""
    if article:
        page.fill("#article", article)
    page.click("#suggest")
    expect(page.locator("#status")).to_be_empty()
    return page.text_content("#error")


def shown(page, query):
    return page.locator(f"{query} >> visible=true").all_inner_texts()


def copied(page, button):
    page.click(button)
    return page.evaluate("navigator.clipboard.readText()")


def save(page, server):
    page.click("#save")
    expect(page.locator("#outcome")).to_have_text("Saved.")
    return list(read_articles(server.file))


def tag_scores(server):
    body = {"articles": [{"article": ARTICLE}], "fields": ["keyphrases"], "scores": True}
    (found,) = predictions(server.client, body)
    return dict(zip(found["keyphrases"], found["keyphrase_scores"], strict=True))


def test_suggestions_show_with_their_marks_and_notes_and_text_stays_text(page, server):
    scores = tag_scores(server)
    assert shown(page, "h2") == ["Tags", "Headline", "Summary"]
    assert shown(page, "#field-keyphrases .text") == list(scores)
    assert shown(page, "meter + small") == [f"{int(100 * x + 0.5)}%" for x in scores.values()]
    assert shown(page, "#field-title .text") == TITLES
    assert shown(page, "#field-title small") == [str(len(title)) for title in TITLES]
    assert shown(page, "#field-title [dir=rtl]") == [TITLES[1]]
    assert shown(page, "section mark") == ["Zorbia", "2031", "BBC", "122"]
    assert shown(page, "#notes li") == ["Only a part was read."]
    assert shown(page, "#field-summary li") == ["On the summary."]
    assert page.title() == "Ringkas" and not page.locator("img, b").count()
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_tags_are_narrowed_picked_dropped_and_added(page, server):
    scores, tags = tag_scores(server), page.locator("#field-keyphrases")
    (best, *likely), last = [x for x in scores if scores[x] >= 0.5], list(scores)[-1]
    tags.locator(".options input").first.uncheck()
    tags.locator(".options input").last.check()
    for typed in (" Lee,  Ann ", "lee, ann"):
        tags.get_by_placeholder("Add your own").fill(typed)
        page.keyboard.press("Enter")
    tags.get_by_role("slider").fill("50")
    assert shown(page, "#field-keyphrases .text") == [best, *likely, last, "Lee, Ann"]
    assert copied(page, "#field-keyphrases .copy") == ", ".join([*likely, last, "Lee, Ann"])


def test_a_headline_is_chosen_edited_counted_and_copied(page, server):
    page.fill("#limit", "33")
    suggest(page)
    assert server.generator.asked["title"] == {"alternatives": 4, "max_chars": 33}
    assert shown(page, "#field-title .count") == ["33 of 33 characters"]
    page.get_by_role("radio").nth(1).check()
    assert page.input_value("#field-title textarea") == TITLES[1]
    page.fill("#field-title textarea", "x" * 35)
    assert shown(page, "#field-title .count.over") == ["35 of 33 characters: 2 too many"]
    assert copied(page, "#field-title .copy") == "x" * 35
    tags = copied(page, "#field-keyphrases .copy")
    page.evaluate("navigator.clipboard.writeText = undefined")  # As over plain HTTP.
    assert copied(page, "#copy-all") == f"Tags: {tags}\nHeadline: {'x' * 35}\nSummary: {SUMMARY}"


def test_saving_an_edit_replaces_the_article_and_the_next_article_does_not(page, server):
    page.fill("#field-title textarea", MARKUP)
    (first,) = save(page, server)
    assert (first.article, first.title, first.summary) == (ARTICLE, MARKUP, SUMMARY)
    assert ", ".join(first.keyphrases) == copied(page, "#field-keyphrases .copy")
    page.press("#article", "Control+End")
    page.keyboard.type(" More.")
    suggest(page)
    (edited,) = save(page, server)
    assert (edited.article, edited.title) == (f"{ARTICLE} More.", MARKUP)
    suggest(page, ARTICLE.replace("22", "23"))  # Much like it, but pasted over it.
    assert [each.title for each in save(page, server)] == [MARKUP, TITLES[0]]


def test_older_results_never_look_current_and_a_reload_keeps_all(page):
    page.fill("#field-title textarea", "Mine")
    page.press("#article", "x")
    text = page.input_value("#article")
    page.reload()
    expect(page.locator("#stale")).to_contain_text("The text has changed")
    assert page.input_value("#article") == text
    assert page.input_value("#results.stale #field-title textarea") == "Mine"
    page.fill("#article", OTHER)
    assert "another article" in page.text_content("#stale") and page.is_hidden("#save")
    assert suggest(page) == "" and page.is_hidden("#stale")
    assert page.input_value("#field-title textarea") == TITLES[0]
    page.click("#clear")
    assert not page.input_value("#article") and not shown(page, "section")


def test_a_model_suggests_nothing_in_a_language_that_it_does_not_know(page):
    suggest(page, FRENCH)
    assert not shown(page, "section .text") and page.is_disabled("#save")
    assert "in French, and this model knows only English" in shown(page, "#field-title .foreign")[0]
    page.click("#field-title .foreign button")
    assert shown(page, "section .text") == TITLES


def test_tags_come_before_headlines_and_a_request_can_be_cancelled(page, server, monkeypatch):
    monkeypatch.setattr(Scripted, "held", True)
    page.fill("#article", OTHER)
    page.click("#suggest")
    expect(page.locator("#field-title .state")).to_have_text("Working…")
    expect(page.locator("#field-keyphrases .text").first).to_be_visible()
    page.click("#cancel")
    assert server.generator.dropped.wait(60)
    assert page.text_content("#status") == "Cancelled." and not shown(page, "#field-title .text")


def test_errors_say_what_happened_and_what_to_do(page, monkeypatch):
    for token in ("wrong", "wrong’"):
        page.fill("#token", token)
        assert suggest(page).startswith("That token is wrong.")
    page.fill("#token", TOKEN)
    assert "may have 100,000 characters" in suggest(page, "a " * (MOST_CHARACTERS // 2) + "a")
    monkeypatch.setattr(service_module, "MOST_WAITING", 0)
    assert suggest(page, ARTICLE).startswith("The server is busy.")
    page.fill("#field-title textarea", "Mine")
    page.route("**/*", lambda route: route.abort())
    assert suggest(page).startswith("The server does not answer.")
    page.click("#save")
    expect(page.locator("#outcome")).to_contain_text("Not saved. The server does not answer.")


def test_any_field_of_an_answer_is_shown(page):
    answer = {"id": "1", "language": "en", "push_text": "Buses are free", "places": ["Zorbia"]}
    page.route("**/predict", lambda route: route.fulfill(json={"predictions": [answer]}))
    suggest(page)
    assert copied(page, "#copy-all") == "push text: Buses are free\nplaces: Zorbia"
