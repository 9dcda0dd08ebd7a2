import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest

from ringkas.corpus import Article
from ringkas.decoding import engine, slots
from ringkas.devices import cpu
from ringkas.devices.hardware import Hardware
from ringkas.eval import Predictor
from tests.made import SHORT

HARDWARE = Hardware("float32", decode_batch_size=4)
ARTICLES = [Article(str(i), "en", each["article"]) for i, each in enumerate(SHORT)]
TITLES = [each["title"] for each in SHORT]


def titles(predictor, articles=ARTICLES):
    return [each.title for each in predictor.predict(articles, ["title"])]


@pytest.fixture
def three_streams(monkeypatch):
    monkeypatch.setattr(cpu.CpuBackend, "decode_streams", lambda self, count: min(3, count))


@pytest.mark.parametrize(
    ("devices", "cores", "count", "expected"),
    [(1, 2, 16, 2), (1, 64, 32, 4), (1, 1, 16, 1), (1, 2, 1, 1), (2, 8, 16, 1)],
)
def test_only_one_cpu_with_cores_and_slots_to_spare_gets_several_streams(
    monkeypatch, devices, cores, count, expected
):
    monkeypatch.setattr(cpu, "cpu_count", lambda: cores)
    monkeypatch.setattr(jax, "device_count", lambda: devices)
    assert cpu.CpuBackend().decode_streams(count) == expected


def test_every_article_gets_its_own_fields_from_streams_of_unequal_length(learned, three_streams):
    chosen = (SHORT * 4)[:14]
    articles = [Article(str(i), "en", each["article"]) for i, each in enumerate(chosen)]
    predictor = Predictor(learned[0], hardware=Hardware("float32", decode_batch_size=12))
    written = [(each.title, each.summary) for each in predictor.predict(articles)]
    assert written == [(each["title"], each["summary"]) for each in chosen]


def test_a_predictor_keeps_its_slots_between_calls_and_frees_them_at_once(learned, monkeypatch):
    made, original = [], slots._empty_slots
    monkeypatch.setattr(slots, "_empty_slots", lambda *a: made.append(1) or original(*a))
    predictor = Predictor(learned[0], hardware=HARDWARE)
    assert titles(predictor) == titles(predictor, ARTICLES[:3]) + TITLES[3:] == TITLES
    assert len(made) == 1
    generator = weakref.ref(predictor._scheduler.generator)
    gc.disable()
    try:
        del predictor
        assert generator() is None
    finally:
        gc.enable()


def test_a_searchs_arrays_are_freed_once_many_requests_have_not_used_them(learned, monkeypatch):
    made, original = [], slots.SlotBatch._allocate

    def allocate(batch, *arguments):
        made.append(weakref.ref(batch))
        return original(batch, *arguments)

    monkeypatch.setattr(slots.SlotBatch, "_allocate", allocate)
    monkeypatch.setattr(engine, "_LONG_UNUSED", 8)
    predictor = Predictor(learned[0], hardware=HARDWARE)
    summaries = list(predictor.predict(ARTICLES, ["summary"]))
    assert titles(predictor) == TITLES
    assert [bool(each()) for each in made] == [True, True]
    assert titles(predictor) == TITLES
    assert [bool(each()) for each in made] == [False, True]
    assert list(predictor.predict(ARTICLES, ["summary"])) == summaries


def test_threads_can_share_a_predictor(learned):
    predictor = Predictor(learned[0], hardware=HARDWARE)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(titles, [predictor] * 8)) == [TITLES] * 8


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_predictor_works_again_after_an_interrupted_call(
    learned, monkeypatch, three_streams, error
):
    predictor = Predictor(learned[0], hardware=Hardware("float32", decode_batch_size=12))
    original = slots._generate

    def fail(**arguments):
        original(**arguments)  # It donates the slots' arrays.
        raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(slots, "_generate", fail)
        titles(predictor, ARTICLES * 4)
    assert titles(predictor, ARTICLES[::-1] * 4) == TITLES[::-1] * 4
