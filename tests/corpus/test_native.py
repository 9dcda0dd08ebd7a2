"""Folders, and the published corpora's own forms."""

import csv
import json

import pytest

from ringkas.corpus import Article, convert_corpus, open_corpus, read_articles
from ringkas.errors import UserError
from tests.made import read_lines, write_lines


def test_a_folder_of_texts_is_read_in_order_with_names_as_ids(tmp_path, caplog):
    (tmp_path / "old").mkdir()
    for name in ("10.txt", "2.TXT", "old/2.txt", "train.txt", "README.txt", "a.jpg", ".DS_Store"):
        (tmp_path / name).write_text(name)
    (tmp_path / "old/loop").symlink_to(tmp_path)
    read = [(article.id, article.article) for article in read_articles(tmp_path, language="en")]
    assert read == [
        ("2", "2.TXT"),
        ("10", "10.txt"),
        ("old/2", "old/2.txt"),
        ("train", "train.txt"),
    ]
    assert "not read: 'README.txt', 'a.jpg'." in caplog.text


def test_in_a_folder_a_text_is_a_text_however_it_opens(tmp_path):
    texts = ['{"We won"} said the sign.', "Title;Content\nThe two parts of a post."]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    assert [article.article for article in read_articles(tmp_path, language="en")] == texts


def test_a_folder_named_articles_need_not_be_makeds(tmp_path):
    write_lines(tmp_path / "articles/a.json", [{"body": "Mine."}])
    assert list(read_articles(tmp_path, language="en")) == [Article("1", "en", "Mine.")]


def test_indosum_keeps_its_sentences_and_paragraphs_and_only_one_fold(tmp_path):
    paragraphs = [[["Hujan", "turun", "."], ["Deras", "."]], [["Banjir"]]]
    record = {"id": "a", "paragraphs": paragraphs, "summary": paragraphs[0], "gold_labels": []}
    write_lines(tmp_path / "dev.01.jsonl", [record | {"source_url": "http://a.id/1"}])
    body, summary = "Hujan turun .\nDeras .\n\nBanjir", "Hujan turun . Deras ."
    expected = Article("a", "id", body, summary=summary, url="http://a.id/1")
    assert list(open_corpus(tmp_path).read("dev")) == [expected]
    write_lines(tmp_path / "train.02.jsonl", [record])
    with pytest.raises(UserError, match="several of IndoSum's folds"):
        open_corpus(tmp_path)


def test_liputan6_is_read_from_its_canonical_folders(tmp_path):
    record = {"id": 5, "clean_article": [["a", "."], ["b"]], "clean_summary": [["c", "d"], ["e"]]}
    for folder in ("canonical/train", "canonical/test", "xtreme/test"):
        write_lines(tmp_path / folder / "5.json", [record])
    expected = Article("5", "id", "a .\nb", summary="c d e")
    assert list(open_corpus(tmp_path).read("test")) == [expected]
    assert list(read_articles(tmp_path)) == [expected] * 2


def test_xlsum_has_several_files_to_a_split_and_its_language_in_their_names(tmp_path):
    record = {"id": "a", "url": "https://www.bbc.com/a", "title": "", "summary": "", "text": "1"}
    for name in ("chinese_simplified_val", "nepali_val", "nepali_train"):
        write_lines(tmp_path / f"{name}.jsonl", [record])
    before = open_corpus(tmp_path).fingerprint()
    assert [article.language for article in open_corpus(tmp_path).read("dev")] == ["zh", "ne"]
    (tmp_path / "nepali_train.jsonl").rename(tmp_path / "hindi_train.jsonl")
    assert open_corpus(tmp_path).fingerprint() != before


@pytest.mark.parametrize("keyword", [[["News media", "press"], ["US"]], "News media,press;US"])
def test_kptimes_gives_each_keyphrases_first_variant(tmp_path, keyword):
    record = {"id": "ny0000001", "title": "T", "headline": "S", "abstract": "B", "keyword": keyword}
    path = write_lines(tmp_path / "KPTimes.test.jsonl", [record])
    expected = Article("ny0000001", "en", "B", "T", "S", ("News media", "US"))
    assert list(read_articles(path, language="en")) == [expected]


def test_the_fingerprint_follows_every_reading_option(tmp_path):
    (tmp_path / "train.csv").write_text("text\na\n")
    options = [{}, {"columns": {"id": ""}}, {"encoding": "cp1252"}, {"keyphrase_separator": ";"}]
    prints = [open_corpus(tmp_path, **each).fingerprint() for each in options]
    assert len(set(prints)) == len(options)
    assert open_corpus(tmp_path, encoding="UTF8", columns={}).fingerprint() == prints[0]


def count_records(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8", newline="") as file:
            return len(list(csv.DictReader(file)))
    if path.suffix == ".json":
        value = json.loads(path.read_bytes())
        return len(value) if isinstance(value, list) else 1
    return len(path.read_bytes().splitlines()) if path.suffix == ".jsonl" else 0


def converted(folder, output):
    expected = sum(map(count_records, folder.rglob("*.*")))
    assert convert_corpus(folder, output, language="en").written == expected > 0
    return read_lines(output)


def test_real_exports_convert_with_no_record_or_field_lost(shared, tmp_path):
    exports = converted(shared / "corpora/exports", tmp_path / "exports.jsonl")
    assert sum(len(record.get("keyphrases", ())) > 1 for record in exports) == 118
    assert all(record["url"].startswith("https://") and record["title"] for record in exports)
    kptimes = converted(shared / "corpora/kptimes", tmp_path / "kptimes.jsonl")
    assert all(record["summary"] for record in kptimes)


@pytest.mark.large
def test_every_real_corpus_converts_with_no_record_lost(shared, tmp_path):
    folders = [path for path in (shared / "corpora").iterdir() if path.is_dir()]
    assert folders
    for folder in folders:
        converted(folder, tmp_path / f"{folder.name}.jsonl")
