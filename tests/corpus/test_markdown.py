"""Markdown posts, as static site generators keep them."""

import pytest

from ringkas.corpus import Article, read_articles
from ringkas.errors import UserError

YAML = """---
title: "Hujan: deras"
date: 2024-01-08
description: >-
  Jembatan
  ditutup.
tags: [no, 1.10]
---
"""
BODY = "\nHujan **menutup**\n[jembatan](/a).\n\n- Feri &amp; bus\n"
POST = Article(
    "1",
    "id",
    "Hujan menutup jembatan.\nFeri & bus",
    "Hujan: deras",
    "Jembatan ditutup.",
    ("no", "1.10"),
    date="2024-01-08",
)
SAME = {
    "yaml.md": YAML + BODY,
    "windows.MARKDOWN": "\ufeff\r\n" + (YAML + BODY).replace("\n", " \r\n"),
    "pasted.md": YAML.replace(" ", "\xa0") + BODY,
    "pipe": YAML + BODY,
    "repeated title.md": f"{YAML}# Hujan: deras\n{BODY}",
    "toml.md": """+++
title = "Hujan: deras"
date = 2024-01-08
draft = false
summary = "Jembatan ditutup."
[taxonomies]
tags = ["no", "1.10"]
+++"""
    + BODY,
    "json.md": """{"title": "Hujan: deras", "date": "2024-01-08",
"description": "Jembatan ditutup.", "tags": ["no", "1.10"]}"""
    + BODY,
    "2024-01-08-jekyll.md": """---
# A comment
published: true
excerpt: Jembatan ditutup.
tags: no 1.10
image:
---
# Hujan: *deras*
"""
    + BODY,
}


@pytest.mark.parametrize("name", SAME)
def test_every_kind_of_front_matter_gives_the_same_post(read, name):
    assert read(name, SAME[name]) == [POST]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('A {{< figure src="a.jpg" >}} b {% include c.html %}.', "A b ."),
        ("[A]({{ site.url }}/a){: .big} b[^1].\n\n[^1]: C.", "A b.\nC."),
        ("A.\n\n<!--more-->\n\n![B](b.jpg)\n\n## C {#c}\n\n[D][1]\n\n[1]: /d", "A.\nC\nD"),
        (
            "Use `<b>a</b>`, `{{ b }}`.\n\n```\n{{ c }}\n&amp;\n```",
            "Use <b>a</b>, {{ b }}.\n{{ c }}\n&amp;",
        ),
        ("| a | b |\n|---|---|\n| c | d |\n\n---\n\nE", "a b\nc d\nE"),
        ("暴雨致\n老桥封闭。", "暴雨致老桥封闭。"),
    ],
)
def test_the_body_is_what_a_reader_sees(read, source, text):
    assert read("in.md", f"---\ntitle: T\n---\n{source}")[0].article == text


def test_a_folder_gives_its_published_posts_and_a_draft_is_read_by_name(tmp_path, caplog):
    files = {
        "test.md": "---\ntitle: A\n---\nA.",
        "2024/b.md": "---\n---\nB.",
        "hugo.md": "---\ndraft: true\n---\nDraft.",
        "jekyll.md": "---\npublished: false\n---\nDraft.",
        "_drafts/c.md": "---\ntitle: C\n---\nDraft.",
        "_index.md": "---\ntitle: Posts\n---\n",
        "notes.md": "How this folder was made.",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = read_articles(tmp_path, language="en")
    assert [(each.id, each.article) for each in found] == [("2024/b", "B."), ("test", "A.")]
    assert "'draft' (3)" in caplog.text and "not read: 'notes.md'" in caplog.text
    assert next(read_articles(tmp_path / "hugo.md", language="en")).article == "Draft."


def test_a_folder_of_nothing_but_plain_markdown_is_read(tmp_path):
    (tmp_path / "a.md").write_text("# T\n\nB")
    assert list(read_articles(tmp_path, language="en")) == [Article("a", "en", "B", "T")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\nid: 1\ntitle: Hujan: deras\n---\nB", "line 3.*needs quotes"),
        ("---\ntitle: T\nB", "no second ---"),
        ("+++\ntitle = T\n+++\nB", "line 2"),
        ("---\ntags: " + "[" * 1000 + "\n---\nB", "recursion"),
    ],
    ids=["colon", "unclosed", "TOML", "deep"],
)
def test_broken_front_matter_is_refused(read, content, cause):
    with pytest.raises(UserError, match=f"in.md: The front matter.*{cause}"):
        read("in.md", content)
