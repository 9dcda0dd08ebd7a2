import shutil

import pytest

from ringkas.corpus import open_corpus
from ringkas.errors import UserError


def corpus_of(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text(f'{{"article": "{name}"}}\n')
    return open_corpus(folder, language="en")


@pytest.mark.parametrize("dev", ["dev.jsonl", "val.jsonl", "Validation.JSONL"])
def test_splits_are_found_by_name_and_other_files_ignored(tmp_path, dev):
    corpus = corpus_of(tmp_path, dev, "train.jsonl", "train.csv", "README.md", "test.jsonl.bak")
    assert corpus.splits == ("train", "dev")
    assert [article.article for article in corpus.read("validation")] == [dev]


def test_all_is_the_splits_in_order_with_distinct_numbers(tmp_path):
    corpus = corpus_of(tmp_path, "test.jsonl", "dev.jsonl", "train.jsonl")
    read = [(article.id, article.article) for article in corpus.read("all")]
    assert read == [("1", "train.jsonl"), ("2", "dev.jsonl"), ("3", "test.jsonl")]


@pytest.mark.parametrize(
    ("names", "split", "cause"),
    [
        (["train.jsonl"], "test", "no test split.*train, all"),
        (["train.jsonl"], "trian", "Did you mean 'train'"),
        (["dev.jsonl", "val.jsonl"], "dev", "the same split"),
        (["notes.jsonl"], "train", "is no corpus"),
    ],
)
def test_a_split_that_cannot_be_read_is_refused_at_once(tmp_path, names, split, cause):
    with pytest.raises(UserError, match=cause):
        corpus_of(tmp_path, *names).read(split)


def test_a_corpus_must_be_a_folder_or_a_file_to_train_on(tmp_path):
    for name in ("saved.jsonl", "test.jsonl"):
        (tmp_path / name).write_text('{"article": "Rain.", "language": "en"}\n')
    corpus = open_corpus(tmp_path / "saved.jsonl")
    assert corpus.splits == ("train",) and corpus.fingerprint()
    assert [each.article for each in corpus.read("train")] == ["Rain."]
    with pytest.raises(UserError, match="is not a folder"):
        open_corpus(tmp_path / "test.jsonl")
    with pytest.raises(UserError, match="does not exist"):
        open_corpus(tmp_path / "none")
    with pytest.raises(UserError, match="is not a folder"):
        open_corpus(__file__)


def test_the_fingerprint_follows_content_and_split_but_not_place(tmp_path):
    first = corpus_of(tmp_path / "a", "train.jsonl").fingerprint()
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert corpus_of(copy, "README.md").fingerprint() == first
    (copy / "train.jsonl").rename(copy / "test.jsonl")
    moved = corpus_of(copy).fingerprint()
    (copy / "test.jsonl").write_text('{"article": "other"}')
    assert len({first, moved, corpus_of(copy).fingerprint()}) == 3
