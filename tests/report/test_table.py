import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ringkas.report import Cell, Table

SIGNS = st.text("\\`*_[]()<>|&~$#!{}%^-;:ab1 \n", min_size=1).filter(str.strip)


@given(SIGNS)
@settings(derandomize=True, deadline=None, max_examples=200)
def test_a_markdown_parser_reads_every_cell_back_as_text(text):
    source = Table(["name", "n"], [[text, "1"]]).markdown()
    tokens = MarkdownIt("js-default", {"html": True}).parse(source)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    read = ["".join(child.content for child in cell) for cell in cells]
    assert read == ["name", "n", " ".join(text.split()), "1"]


@pytest.mark.parametrize("text", [r"\input{x}", "^^5cinput x", "50% & $1 #2 a_b", "[1cm]", "}{"])
def test_text_adds_no_command_cell_or_group_to_latex(text):
    def skeleton(text):
        source = Table([text, "n"], [[text, Cell(text, text, True)]], text, text).latex()
        source = re.sub(r"\\text(backslash|asciicircum)\{\}|\\[#$%&_{}]|\{[][*]\}", "", source)
        return re.findall(r"\\[a-z]+|[][#$%&_{}^\\]", source)

    assert skeleton(text) == skeleton("plain")


def test_a_terminal_gets_aligned_columns_and_no_control_characters():
    table = Table(["name", "n"], [["東京", Cell("1.0", "(0, 2)")], ["\x1b[2Ja\nb", "3"]], "Caption")
    assert table.terminal().split("\n") == [
        "Caption",
        "name             n",
        "東京    1.0 (0, 2)",
        "[2Ja b           3",
    ]


def test_a_table_that_is_too_wide_for_the_terminal_goes_on_below():
    table = Table(["n", "aa", "bb", "cc"], [["x", "1", "2", "3"]])
    assert table.terminal(9) == "n  aa  bb\nx   1   2\n\nn  cc\nx   3"
    assert table.terminal(1).count("x") == 3
