from xml.etree import ElementTree

import pytest

from ringkas.report import Cell, Table
from ringkas.report.page import Passage, Phrase, Section, SideBySide, render_page
from ringkas.report.plots import bar_plot, heat_map, line_plot

TEXT = '_<script>"$\\input{x}$ اردو 東京'


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [
        lambda name: line_plot("", {name: {1: 2.0, 2: 1.0}} if name else {}),
        lambda name: bar_plot("", {name: 1.0} if name else {}, intervals={name: (0.5, 2.0)}),
        lambda name: heat_map("", {name: {"a": 1.0}, "b": {"b": 0.0}} if name else {}, ["a", "b"]),
    ],
)
def test_a_plot_keeps_its_labels_as_text_repeats_exactly_and_may_be_empty(draw):
    svg = draw(TEXT).svg
    assert TEXT in [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert draw(TEXT).svg == svg
    assert draw("").svg.startswith("<svg")


def test_no_text_of_a_page_becomes_markup():
    def page(text):
        phrases = [Phrase(text), Phrase(text, "present")]
        sides = [Passage(text, phrases, text)], [Passage(text, phrases, text, listed=True)]
        table = Table([text], [[Cell(text, text)]], text, text)
        return render_page(text, [Section(text, [text, table, SideBySide(text, *sides)])], text)

    for sign in '<>"':
        assert page('"><script>').count(sign) == page("plain").count(sign)


def test_a_passage_runs_the_way_that_most_of_its_letters_do():
    assert Passage("", [Phrase("BBC اردو کی خبر")]).direction == "rtl"
    assert Passage("", [Phrase("اردو is written from the right")]).direction == "ltr"
