import shutil

import pytest

from ringkas import release
from ringkas.tasks import cache_folder


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "ringkas"
    (folder / "text").mkdir(parents=True)
    for name in ("text/words.py", "text/stop_words.toml", "tiny.gin"):
        (folder / name).write_text("one")
    monkeypatch.setattr(release, "_PACKAGE", folder)
    return folder


def digest():
    return release.code_digest.__wrapped__()


@pytest.mark.parametrize("name", ["text/words.py", "text/stop_words.toml", "tiny.gin", "new.py"])
def test_the_digest_changes_with_any_source_or_data_file(package, name):
    before = digest()
    (package / name).write_text("two")
    assert digest() != before


def test_it_changes_with_a_tokenisers_version(package, monkeypatch):
    before, version = digest(), release._version
    monkeypatch.setattr(release, "_version", lambda x: "0" if x == "tokenizers" else version(x))
    assert digest() != before


def test_it_ignores_bytecode_and_where_the_package_lies(package, monkeypatch):
    before = digest()
    moved = shutil.copytree(package, package.with_name("elsewhere"))
    (moved / "__pycache__").mkdir()
    (moved / "__pycache__" / "words.cpython-311.pyc").write_text("compiled")
    monkeypatch.setattr(release, "_PACKAGE", moved)
    assert digest() == before


def test_other_code_uses_other_caches(monkeypatch):
    before = cache_folder.cache_key("a corpus")
    monkeypatch.setattr(cache_folder, "code_digest", lambda: "another release")
    assert cache_folder.cache_key("a corpus") != before
