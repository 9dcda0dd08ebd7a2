import json
import shutil
import zipfile
from collections import Counter

import pytest

from ringkas.corpus import Article, link_key, open_corpus, read_articles
from ringkas.corpus.article import Image
from ringkas.errors import UserError
from ringkas.text import LANGUAGES


def save(root, language, name, **native):
    folder = root / language / "articles"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps({"keyword": []} | native))


def save_linked(root, numbers):
    for n in numbers:
        save(root, "english", f"e{n}", url=f"https://www.bbc.com/news/world-{n}")
        original = f"http://www.bbc.co.uk/news/world-{n}?ocid=x"
        save(root, "japanese", f"j{n}", url=f"https://bbc.com/japanese/{n}", english_url=original)


def sides(root):
    corpus = open_corpus(root)
    return {article.id: split for split in corpus.splits for article in corpus.read(split)}


def test_an_article_keeps_its_fields_and_its_sections_order(tmp_path):
    sections = {
        "10": {"subheading": None, "para": ["Last."], "images": [["b.jpg", None]]},
        "2": {"subheading": "Heading"},
        "0": {"para": ["One.", " ", "Two."], "images": [["a.jpg", "A caption"]]},
    }
    kept = {"summary": "S", "url": "u", "date": "2020-11-18", "english_url": "e"}
    save(tmp_path, "japanese", "abc", keyword=["x", "y", "x"], **sections, **kept)
    expected = Article(
        "abc",
        "ja",
        "One.\nTwo.\nHeading\nLast.",
        keyphrases=("x", "y"),
        images=(Image("a.jpg", "A caption"), Image("b.jpg")),
        **kept,
    )
    for path in ("", "japanese", "japanese/articles"):
        assert list(read_articles(tmp_path / path)) == [expected]


def test_zipped_unpacked_or_both_is_the_same_corpus(tmp_path):
    def contents():
        corpus = open_corpus(tmp_path)
        return list(corpus.read("all")), corpus.fingerprint()

    save_linked(tmp_path, range(3))
    unpacked = contents()
    folder, archive = tmp_path / "japanese/articles", tmp_path / "japanese/jp_articles.zip"
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("__MACOSX/articles/._j0.json", b"\0")
        for path in sorted(folder.iterdir(), reverse=True):
            file.write(path, f"articles/{path.name}")
    assert contents() == unpacked
    shutil.rmtree(folder)
    assert contents() == unpacked
    assert list(read_articles(archive)) == unpacked[0][3:]
    save(tmp_path, "english", "e0", url="changed")
    assert contents()[1] != unpacked[1]


def test_the_split_is_80_10_10_keeps_links_together_and_outlasts_growth(tmp_path):
    save_linked(tmp_path, range(50))
    before = sides(tmp_path)
    save_linked(tmp_path, range(50, 500))
    after = sides(tmp_path)
    assert after.items() >= before.items()
    assert all(after[f"e{n}"] == after[f"j{n}"] for n in range(500))
    counts = Counter(after[f"j{n}"] for n in range(500))
    # Three standard deviations of the widest binomial: 3 * sqrt(500 * 0.8 * 0.2).
    assert counts == pytest.approx({"train": 400, "dev": 50, "test": 50}, abs=27)


def test_reading_one_language_opens_no_other(tmp_path):
    save_linked(tmp_path, [1])
    (tmp_path / "english/articles/e1.json").write_text("broken")
    assert [a.id for a in open_corpus(tmp_path).read("all", only_language="jp")] == ["j1"]


def test_link_keys_ignore_how_a_page_is_reached_but_not_which_it_is():
    same = [
        "https://www.bbc.com/news/a-1",
        "http://BBC.co.uk/news/a-1/?x=1#top",
        "bbc.com/news/a-1",
    ]
    others = [
        "https://www.bbc.com/news/a-2",
        "https://example.org/?p=1",
        "https://example.org/?p=2",
    ]
    assert len(set(map(link_key, same))) == 1
    assert len(set(map(link_key, same + others))) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "Not valid JSON"),
        ("", "Not one of MAKED's"),
        ('{"url": "u", "text": "Mine."}', "Not one of MAKED's"),
        ('{"0": {"para": [1]}}', "section is malformed"),
    ],
)
def test_a_bad_article_is_named(tmp_path, content, cause):
    save(tmp_path, "hindi", "bad")
    save(tmp_path, "hindi", "good")
    (tmp_path / "hindi/articles/bad.json").write_text(content)
    with pytest.raises(UserError, match=rf"bad\.json.*: .*{cause}"):
        list(read_articles(tmp_path))


def test_a_cut_zip_or_one_that_unpacks_to_too_much_is_refused(tmp_path):
    archive = tmp_path / "hi_articles.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.json", b" " * 40 * 2**20)
    with pytest.raises(UserError, match="250 times its size"):
        list(read_articles(archive))
    archive.write_bytes(archive.read_bytes()[:100])
    with pytest.raises(UserError, match="Not a zip file"):
        list(read_articles(archive))


def test_the_official_sample_is_read_whole(shared):
    articles = list(read_articles(shared / "corpora/maked"))
    assert len(articles) == len(sides(shared / "corpora/maked")) == 270
    assert sum(bool(article.keyphrases) for article in articles) == 201
    assert {article.language for article in articles} == set(LANGUAGES)
