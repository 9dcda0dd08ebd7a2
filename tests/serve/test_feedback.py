import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ringkas.corpus import Article, open_corpus, read_articles
from ringkas.serve.feedback import Feedback
from tests.commands import finish, refusal, ringkas, start
from tests.made import SHORT, sample_articles
from tests.servers import predictions, served

TEXT = "Rain shut the old bridge on Monday."


@pytest.fixture
def file(tmp_path):
    return tmp_path / "desk" / "saved.jsonl"


@pytest.fixture
def client(tagger, file):
    with served(tagger, feedback=Feedback(file)) as client:
        yield client


def saved(client, *records):
    response = client.post("/v1/feedback", json={"articles": records, "language": "en"})
    assert response.status_code == 200, response.text
    return response.json()["ids"]


def test_the_file_is_a_corpus_of_what_was_chosen(client, file):
    chosen = {"title": "Why <b> is bold", "summary": "a\u2028b", "keyphrases": ["Lee, Ann", "007"]}
    (name,) = saved(client, {"text": f"<p>{TEXT}</p>", "verbatim": "title", **chosen})
    chosen["keyphrases"] = tuple(chosen["keyphrases"])
    assert list(open_corpus(file).read("train")) == [Article(name, "en", TEXT, **chosen)]


def test_an_article_replaces_the_one_with_its_id_or_text_and_no_other(client, file):
    def titles():
        return sorted(each.title for each in read_articles(file))

    (first,) = saved(client, {"article": TEXT, "title": "A"})
    saved(client, {"article": "Snow fell.", "title": "B"})
    saved(client, {"article": "Fog came.", "title": "C", "id": 1})
    assert titles() == ["A", "B", "C"]
    saved(client, {"article": TEXT.replace(" ", "  "), "title": "A2"})
    saved(client, {"article": "Fog lifted.", "title": "C2", "id": "1"})
    assert titles() == ["A2", "B", "C2"]
    saved(client, *({"article": f"Take {x}.", "title": f"A{x}", "id": first} for x in (3, 4)))
    assert titles() == ["A4", "B", "C2"]


def test_a_file_that_was_edited_by_hand_keeps_its_lines(file):
    file.parent.mkdir()
    own = json.dumps({"article": "Snow fell.", "desk": "night"}).encode("utf-8-sig")
    file.write_bytes(own)
    Feedback(file).save([Article("", "en", TEXT, "Flood")])
    assert file.read_bytes().startswith(own + b"\n") and len(list(read_articles(file))) == 2


def test_servers_that_share_a_file_lose_nothing(file):
    articles = [Article("", "en", f"Text {number}.", "Title") for number in range(24)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda each: Feedback(file).save([each]), articles))
    assert {x.article for x in read_articles(file)} == {x.article for x in articles}


@pytest.mark.parametrize("wrong", [{"article": TEXT}, {"article": " ", "title": "Flood"}])
def test_one_wrong_article_saves_none(client, file, wrong):
    response = client.post("/v1/feedback", json={"articles": [SHORT[0], wrong]})
    assert response.status_code == 422 and "Article 2: It needs a text" in response.text
    assert not file.exists()


def test_a_save_that_fails_says_so_and_changes_nothing(client, tagger, file):
    file.parent.mkdir()
    file.write_text("notes\n")
    response = client.post("/v1/feedback", json={"articles": SHORT})
    assert response.status_code == 507 and "Line 1 of" in response.text
    assert file.read_text() == "notes\n"
    assert "Line 1 of" in refusal("serve", tagger, "--port=0", f"--feedback={file}")
    assert ".jsonl" in refusal("serve", tagger, "--port=0", f"--feedback={file.parent}")


def test_without_the_flag_nothing_is_saved(tagger):
    with served(tagger) as client:
        assert not client.get("/healthz").json()["feedback"]
        response = client.post("/v1/feedback", json={"articles": SHORT})
    assert response.status_code == 404 and "--feedback" in response.text


def test_after_an_update_and_a_reload_the_tagger_suggests_what_it_learned(tagger, file, tmp_path):
    folder = shutil.copytree(tagger, tmp_path / "tagger")
    text = sample_articles("test")[0].article
    similar = {"articles": [{"article": text[: len(text) * 2 // 3]}]}
    with served(folder, feedback=Feedback(file)) as client:
        saved(client, {"article": text, "keyphrases": ["Night desk"]})
        ringkas("extract", "--method=tagger", f"--model={folder}", f"--update={file}")
        assert "Night desk" not in predictions(client, similar)[0]["keyphrases"]
        assert client.post("/v1/reload").is_success
        assert "Night desk" in predictions(client, similar)[0]["keyphrases"]


_KILL_IN_SECOND_SAVE = """
import os
from ringkas.corpus.formats import json_records
write = json_records.write
def killed(records, columns, stream):
    if stream.tell():
        stream.write(b'{"id": ')
        stream.flush()
        os.kill(os.getpid(), 9)
    write(records, columns, stream)
json_records.write = killed
"""


def test_a_kill_in_a_save_keeps_all_that_was_acknowledged(tagger, file):
    process = start("serve", tagger, "--port=0", f"--feedback={file}", before=_KILL_IN_SECOND_SAVE)
    try:
        url = next(line for line in process.stderr if "Serving" in line).split()[-1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            acknowledged = saved(client, *SHORT[:2])
            with pytest.raises(httpx.TransportError):
                saved(client, SHORT[2])
    finally:
        process.terminate()
    finish(process, -signal.SIGKILL)
    assert [each.id for each in open_corpus(file).read("train")] == acknowledged
