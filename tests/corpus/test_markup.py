import json

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article, from_record
from ringkas.corpus.markup import element_text, html_to_text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<!-- wp:paragraph -->\n<p>One\ntwo.</p>\n<h3>Three</h3>", "One two.\nThree"),
        ('A <a href="x?a>b">link</a>,&nbsp;un<b>broken</b>.', "A link, unbroken."),
        ("One <em>line</em>.\n\nAnother, where x<y and z.", "One line.\nAnother, where x<y and z."),
        ("One.<br>Two.<BR />Three.", "One.\nTwo.\nThree."),
        ("<div>One\ntwo.\n\nThree.</div><pre>a\nb</pre>", "One two.\nThree.\na\nb"),
        ("<P>One<P>Two", "One\nTwo"),
        ("<ul><li>a<li>b</ul><table><tr><td>c</td><td>d</td></tr></table>", "a\nb\nc d"),
        ("<style>p{}</style><p>a<script>if(a<b)c()</script><span hidden>b</span></p>", "a"),
        ("<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>字", "漢字"),
        ('A picture <img src="a.jpg" alt="b"> here.', "A picture here."),
        ('<p>Cut <a href="https://exa', "Cut"),
        ("<jats:p>CO<jats:sub>2</jats:sub></jats:p>", "CO2"),
        ("<p>Use &lt;b&gt;bold&lt;/b&gt;.</p>", "Use <b>bold</b>."),
        ("&lt;p&gt;AT&amp;amp;T&lt;/p&gt;", "AT&T"),
        ("It&amp;#8217;s &eacute; &#x41;", "It’s é A"),
        ("<p>The <title> tag names a page.</p>", "The <title> tag names a page."),
        ('See <a href="/a"> the map </a> here', "See the map here"),
        ("<![CDATA[Plain.]]>", "Plain."),
        ("<font>" * 400 + "Deep.</font>", "Deep."),
    ],
    ids=lambda text: text[:12],
)
def test_html_gives_what_a_reader_sees(markup, text):
    assert html_to_text(markup) == text


@pytest.mark.parametrize(
    "text",
    [
        "If a < b and b > c,  then\n\na <c.",
        "For x<b and c>d, or a<b>c, 0<or=x<or=50.",
        "The <b> tag, <br> and (<hr>) differ from <p>.",
        "<div> is a block. Close <p> with </p>, please.",
        'Write <a href="x"> for a link, and <!-- this --> for a comment.',
        'Write `<b>bold</b>` or "<br>".',
        "A List<String>, a vector<a>, <name@example.org> and <https://example.org>.",
        "AT&T; R&D; https://example.org/?a=1&copy=2&reg=3",
    ],
)
def test_text_that_only_looks_like_html_is_unchanged(text):
    assert html_to_text(text) == text


@given(st.lists(st.sampled_from(["<p>", "</p>", "<b>", "</div>", "<td>", "<br>", "</html>", "x"])))
def test_no_word_is_lost_however_the_tags_nest(parts):
    assert html_to_text("<p>" + "".join(parts) + "</p>").count("x") == parts.count("x")


def test_an_element_gives_its_text_without_its_tail():
    assert element_text(lxml.html.fromstring("<div><b>a<br>&lt;b</b>c</div>")[0]) == "a\n<b"


@pytest.mark.parametrize(
    "tags",
    [
        "AT&amp;T; café",
        "AT&amp;T, caf&eacute;",
        '<a href="/t?a,b">AT&amp;T</a> <a href="/c">café</a>',
        "<ul><li>AT&amp;T</li><li>café</li></ul>",
        '["AT&amp;T", "<b>café</b>"]',
        [{"name": "AT&amp;T"}, "caf&#233;"],
    ],
)
def test_every_field_is_read_as_text_and_a_cell_before_it_is_split(read, tags):
    record = {"text": "<p>B</p>", "title": "T<br>U", "summary": "S&hellip;", "tags": tags}
    [article] = read("in.json", json.dumps(record | {"url": "/?a&amp;b"}))
    assert article == Article("1", "id", "B", "T U", "S…", ("AT&T", "café"), "/?a&b")


def test_a_record_that_is_already_text_is_not_read_as_html_again():
    assert from_record({"article": "<b>a</b>"}, language="en").article == "<b>a</b>"


def test_a_caption_is_read_as_text(read):
    record = {"text": "B", "images": [{"file": "a.jpg", "caption": "<i>A</i> &amp; B"}]}
    assert read("in.json", json.dumps(record))[0].images[0].caption == "A & B"
