import contextlib
import functools
import http.client
import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from ringkas.corpus import Article, to_record
from ringkas.decoding.ctranslate2_engine import CTranslate2Engine
from ringkas.eval import Predictor
from ringkas.extract import extract
from ringkas.serve import service as service_module
from ringkas.serve.app import create_app
from ringkas.serve.guards import checked_origin
from ringkas.serve.models import Models
from ringkas.serve.schema import MOST_ARTICLES, MOST_BYTES, MOST_CHARACTERS, OPEN_PATHS
from ringkas.serve.service import Service
from tests.commands import finish, refusal, ringkas, start
from tests.made import SAMPLE, SHORT, read_lines, sample_articles
from tests.servers import predictions, served, serving

ONE = {"articles": [SHORT[0]]}
TOKEN = "a-long-enough-token"
OLD_TAGGER = Path(__file__).parents[1] / "extract" / "tagger_v1"


@pytest.fixture(scope="module")
def client(tagger, int8):
    with served(tagger, int8) as client:
        yield client


def test_it_answers_as_the_commands_do(client, tagger, int8):
    file = SAMPLE / "test.jsonl"
    tags = ringkas("extract", file, "--method=tagger", f"--model={tagger}", "--scores", "--top=4")
    options = "--fields=summary,title", "--scores", "--check", "--alternatives=2"
    lines = zip(
        tags.splitlines(), ringkas("predict", int8, file, *options).splitlines(), strict=True
    )
    body = {
        "articles": read_lines(file),
        "scores": True,
        "top": 4,
        "check": True,
        "alternatives": 2,
    }
    assert predictions(client, body) == [json.loads(a) | json.loads(b) for a, b in lines]


def test_an_article_needs_only_its_text_which_may_be_html(client):
    body = {"articles": [{"text": f"<p>{SHORT[0]['article']}</p>"}], "fields": ["title"]}
    assert predictions(client, body) == [{"id": "1", "language": "en", "title": "Storm"}]
    assert predictions(client, {"articles": []}) == []


def test_a_run_answers_with_limits_and_samples_before_it_is_warm(learned, monkeypatch):
    monkeypatch.setattr(Predictor, "warm_up", lambda *_, cancelled: cancelled.wait(600))
    hardware = {"dtype": "float32", "decode_batch_size": 1}
    models = Models([str(learned[0])], functools.partial(Predictor, hardware=hardware))
    with serving(create_app(Service(lambda: models))) as client:
        limits = {"summary": 1, "title": 3, "keyphrases": 3}
        (found,) = predictions(client, ONE | {"max_words": limits, "top_k": 1})
        assert (found["title"], found["summary"]) == ("Storm", "Bridge")
        health = client.get("/healthz").json()
        assert health["limits"] and not health["warm"]
        assert "option of a tagger" in client.post("/v1/predict", json=ONE | {"block": ["a"]}).text


def test_top_ranks_a_generators_keyphrases(int8):
    with serving(create_app(Service(lambda: Models([int8])))) as client:
        (found,) = predictions(client, ONE | {"top": 1, "scores": True})
    assert found["title"] == "Storm"
    assert len(found["keyphrases"]) == len(found["keyphrase_scores"]) == 1


def test_an_export_is_served_with_limits(client):
    assert client.get("/healthz").json()["limits"]
    (found,) = predictions(client, ONE | {"max_words": {"summary": 1}})
    assert found["summary"] == "Bridge"


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"articles": [{"article": "a"}] * (MOST_ARTICLES + 1)}, "at most 64 items"),
        ({"articles": [{"article": "a" * (MOST_CHARACTERS + 1)}]}, "at most 100000"),
        ({"articles": [{"text": "a" * (MOST_CHARACTERS + 1)}]}, "Article 1: It has over 100,000"),
        ({"articles": [{"article": "a"}, {"title": "b"}]}, "Article 2: The record has no body"),
        ({"articles": [{"text": "\ud800"}]}, "surrogate"),
        ({"language": "xyzzy", "articles": [{"article": "a"}]}, "Unknown language"),
        ({"tpo\ud800": 3}, "body"),
        ({"tpo": 3}, "tpo: Extra inputs"),
        ({"threshold": float("nan")}, "threshold"),
        ({"tags": []}, "list of tags is empty"),
    ],
)
def test_a_mistake_gets_422_with_its_cause(client, more, said):
    headers = {"Content-Type": "application/json"}
    response = client.post("/v1/predict", content=json.dumps(ONE | more), headers=headers)
    assert response.status_code == 422 and said in response.json()["detail"]


def test_a_large_body_gets_413_with_or_without_a_stated_length(client):
    for body in (b" " * (MOST_BYTES + 1), iter([b" " * MOST_BYTES, b" "])):
        response = client.post("/v1/predict", content=body)
        assert response.status_code == 413 and "4 MiB" in response.json()["detail"]
    assert 'status="413"} 2' in client.get("/metrics").text
    assert client.post("/v1/predict", content=b" " * MOST_BYTES).status_code == 415


@pytest.mark.parametrize("count", [8, pytest.param(40, marks=pytest.mark.large)])
def test_schemathesis_finds_no_server_error(client, count):
    operation = schemathesis.openapi.from_dict(client.get("/openapi.json").json())["/v1/predict"]
    statuses = set()
    for mode in schemathesis.GenerationMode:

        @settings(max_examples=count, suppress_health_check=list(HealthCheck))
        @given(operation["POST"].as_strategy(generation_mode=mode))
        def call(case):
            statuses.add(case.call(base_url=str(client.base_url)).status_code)

        call()
    assert {200, 422} <= statuses <= {200, 400, 413, 415, 422}


def test_without_a_token_other_sites_pages_are_refused(client):
    for headers in ({"Host": "news.example"}, {"Origin": "http://news.example"}):
        assert client.post("/v1/reload", headers=headers).status_code == 403
    assert client.get("/healthz", headers={"Host": "localhost:80"}).status_code == 200


@pytest.mark.parametrize("name", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_without_a_token_a_forwarded_request_is_refused(client, name):
    response = client.post("/v1/predict", json=ONE, headers={name: "for=192.0.2.1"})
    assert response.status_code == 403 and "RINGKAS_TOKEN" in response.json()["detail"]


@pytest.mark.parametrize("given", ["application/x-www-form-urlencoded", "text/plain", "none"])
def test_a_wrong_content_type_is_named(client, given):
    headers = {} if given == "none" else {"Content-Type": given}
    response = client.post("/v1/predict", content=json.dumps(ONE), headers=headers)
    assert response.status_code == 415
    assert f"Content-Type: application/json. This request has {given}." in response.text


@pytest.mark.parametrize("path", [*OPEN_PATHS, "/metrics"])
def test_head_works_wherever_get_does(client, path):
    head, get = client.head(path), client.get(path)
    assert (head.status_code, head.content) == (200, b"")
    assert head.headers["Content-Type"] == get.headers["Content-Type"]


@pytest.mark.parametrize("token", [None, TOKEN])
def test_only_an_allowed_site_may_read_answers_and_errors(tagger, token):
    site = "https://cms.example"
    asking = {"Access-Control-Request-Method": "POST"}
    asking["Access-Control-Request-Headers"] = "authorization,content-type"
    with served(tagger, token=token, origins=[site]) as client:
        for origin, allowed in ((site, site), ("https://cms.example.org", None)):
            client.headers["Origin"] = origin
            answers = [
                client.options("/v1/predict", headers=asking),
                client.post("/v1/predict", json=ONE, headers={"Authorization": f"Bearer {TOKEN}"}),
                client.post("/v1/predict", json={}),
            ]
            assert {x.headers.get("Access-Control-Allow-Origin") for x in answers} == {allowed}
            assert answers[0].is_success == bool(allowed)
            assert answers[1].is_success == bool(allowed or token)


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://CMS.example:443/", "https://cms.example"),
        ("http://localhost:3000", "http://localhost:3000"),
        ("http://[::1]:81", "http://[::1]:81"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_a_site_is_taken_as_browsers_write_it(typed, origin):
    assert checked_origin(typed) == origin


@pytest.mark.parametrize(
    "typed", ["*", "null", "cms.example", "https://a.example/admin", "http://"]
)
def test_what_is_not_one_site_is_refused(tagger, typed):
    assert "one site's address" in refusal("serve", tagger, "--port=0", f"--allow-origin={typed}")


def test_with_a_token_only_the_page_health_and_openapi_are_open(tagger):
    with served(tagger, token=TOKEN) as client:
        assert all(client.get(x).status_code == 200 for x in OPEN_PATHS)
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
            assert client.get("/metrics", headers=headers).status_code == 401
            for path in ("/v1/predict", "/v1/reload", "/v1/feedback"):
                assert client.post(path, json=ONE, headers=headers).status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        client.headers["X-Forwarded-For"] = "192.0.2.1"
        assert predictions(client, ONE)
        assert (
            'ringkas_requests_total{path="/v1/predict",status="401"} 3'
            in client.get("/metrics").text
        )


def test_a_request_can_add_to_the_block_list_and_replace_the_allowed_one(tagger):
    with served(tagger, lists={"tags": ["rain", "bridge", "old"], "block": ["old"]}) as client:
        for more, expected in (
            ({}, {"rain", "bridge"}),
            ({"block": ["Rain"]}, {"bridge"}),
            ({"tags": ["old", "Storm"]}, {"Storm"}),
        ):
            assert set(predictions(client, ONE | more)[0]["keyphrases"]) == expected


def test_the_taggers_options_do_not_change_what_a_generator_reads(client, monkeypatch):
    read, predict = [], Predictor.predict

    def noting(self, articles, *more, **options):
        read.append(articles[0].keyphrases)
        return predict(self, articles, *more, **options)

    monkeypatch.setattr(Predictor, "reads_keyphrases", True)
    monkeypatch.setattr(Predictor, "predict", noting)
    body = {"articles": [{"article": sample_articles("test")[0].article}]}
    for more in ({}, {"top": 1}, {"threshold": 1}, {"tags": ["x"]}, {"fields": ["title"]}):
        predictions(client, body | more)
    assert len(read[0]) == 5 and read == read[:1] * 5


def test_a_generators_list_of_tags_leaves_its_other_fields_alone(int8):
    with served(int8, lists={"tags": ["Bridge", "Tides"]}) as client:
        assert predictions(client, ONE | {"fields": ["title"]})[0]["title"] == "Storm"
        assert set(predictions(client, ONE)[0]["keyphrases"]) <= {"Bridge", "Tides"}


def test_a_tagger_of_format_1_tags_and_says_why_it_has_no_scores():
    with served(OLD_TAGGER) as client:
        assert predictions(client, ONE)[0]["keyphrases"]
        assert not client.get("/healthz").json()["scores"]
        assert "fitted again" in client.post("/v1/predict", json=ONE | {"scores": True}).text


@pytest.fixture
def held(monkeypatch):
    """Events: the tagger has been called, and it may go on."""
    called, free, original = threading.Event(), threading.Event(), Models.tagging

    def tagging(*arguments):
        def wait(article):
            called.set()
            assert free.wait(60)
            return original(*arguments)(article)

        return wait

    monkeypatch.setattr(Models, "tagging", tagging)
    return called, free


def test_a_full_queue_gets_503_and_then_recovers(client, held, monkeypatch):
    monkeypatch.setattr(service_module, "MOST_WAITING", 1)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(predictions, client, ONE)
        assert held[0].wait(60)
        refused = client.post("/v1/predict", json=ONE)
        held[1].set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert first.result() == predictions(client, ONE)


def test_a_reload_drops_no_request_and_a_failed_one_changes_nothing(tagger, tmp_path, held):
    folder = shutil.copytree(tagger, tmp_path / "tagger")
    with served(folder) as client, ThreadPoolExecutor() as threads:
        before = threads.submit(predictions, client, ONE)
        assert held[0].wait(60)
        extract([], "tagger", fit=[Article("1", "en", "Rain.", keyphrases=("newer",))], save=folder)
        assert client.post("/v1/reload").json()["reloads"] == 1
        held[1].set()
        assert "newer" not in before.result()[0]["keyphrases"]
        (folder / "tagger.npz").write_bytes(b"")
        assert client.post("/v1/reload").status_code == 409
        assert "newer" in predictions(client, ONE)[0]["keyphrases"]


@pytest.fixture
def stalled(monkeypatch):
    """Events: the engine's next request has come, and was cancelled. And its withheld tickets."""
    came, cancelled, held, finished = threading.Event(), threading.Event(), set(), {}
    submit, cancel, results = (
        getattr(CTranslate2Engine, x) for x in ("submit", "cancel", "results")
    )

    def noting_submit(self, requests):
        tickets = submit(self, requests)
        if not came.is_set():
            held.update(tickets)
            came.set()
        return tickets

    def noting_cancel(self, tickets):
        cancel(self, tickets)
        if held.intersection(tickets):
            cancelled.set()

    def other_results(self):
        finished.update(results(self))
        return {ticket: finished.pop(ticket) for ticket in finished.keys() - held}

    monkeypatch.setattr(CTranslate2Engine, "submit", noting_submit)
    monkeypatch.setattr(CTranslate2Engine, "cancel", noting_cancel)
    monkeypatch.setattr(CTranslate2Engine, "results", other_results)
    return came, cancelled, held


def sent(client, body):
    """A connection that has sent a request, and hangs up when the block ends."""
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
    connection.request(
        "POST", "/v1/predict", json.dumps(body), {"Content-Type": "application/json"}
    )
    return contextlib.closing(connection)


def test_tags_are_answered_while_the_generators_queue_is_full(client, stalled, monkeypatch):
    monkeypatch.setattr(service_module, "MOST_WAITING", 1)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(predictions, client, ONE)
        assert stalled[0].wait(60)
        assert client.post("/v1/predict", json=ONE).status_code == 503
        assert predictions(client, ONE | {"fields": ["keyphrases"]})[0]["keyphrases"]
        stalled[2].clear()
    assert first.result()


def test_the_tagger_stops_when_its_client_goes(tagger, monkeypatch):
    tagged, came, free = [], threading.Event(), threading.Event()

    def tag(article):
        tagged.append(article.id)
        came.set()
        assert free.wait(60)
        return article

    monkeypatch.setattr(Models, "tagging", lambda *_: tag)
    with served(tagger) as client:
        with sent(client, {"articles": SHORT}):
            assert came.wait(60)
        while "ringkas_waiting_articles 0.0" not in client.get("/metrics").text:
            pass
        free.set()
        predictions(client, {"articles": [SHORT[0] | {"id": "next"}]})
    assert tagged[1:] == ["next"]


def test_a_long_request_holds_up_no_other_and_is_cancelled_when_its_client_goes(client, stalled):
    came, cancelled, _ = stalled
    with sent(client, ONE):
        assert came.wait(60)
        assert predictions(client, ONE)[0]["title"] == "Storm"
        assert "ringkas_waiting_articles 1.0" in client.get("/metrics").text
        assert not cancelled.is_set()
    assert cancelled.wait(60)
    metrics = client.get("/metrics").text
    assert "ringkas_waiting_articles 0.0" in metrics
    assert 'ringkas_requests_total{path="/v1/predict",status="499"} 1' in metrics


def test_the_command_serves_without_jax_and_reloads_on_a_hangup(tagger, int8):
    process = start("serve", tagger, int8, "--port=0", blocked=["flax", "jaxlib", "tensorflow"])
    try:
        url = next(line for line in process.stderr if "Serving" in line).split()[-1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            article = sample_articles("test")[0]
            (found,) = predictions(client, {"articles": [to_record(article)]})
            assert found.keys() == {"id", "language", "summary", "title", "keyphrases", "notes"}
            assert found["notes"][0].startswith("Only the first")
            process.send_signal(signal.SIGHUP)
            assert process.stderr.readline() == "Reloaded.\n"
    finally:
        process.terminate()
    finish(process, 128 + signal.SIGTERM)


def test_the_command_refuses_before_it_listens(tagger, int8, tmp_path, monkeypatch):
    monkeypatch.delenv("RINGKAS_TOKEN", raising=False)
    assert "needs a token" in refusal("serve", tagger, "--host=0.0.0.0", "--port=0")
    assert "no saved tagger, run or" in refusal("serve", tmp_path, "--port=0")
    assert "one tagger" in refusal("serve", tagger, tagger, "--port=0")
    assert "Leave it out" in refusal("serve", int8, int8, "--port=0")
    monkeypatch.setenv("RINGKAS_TOKEN", "short")
    assert "at least 8" in refusal("serve", tagger, "--port=0")
