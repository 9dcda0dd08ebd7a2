import jax
import numpy as np
import optax
import pytest

from ringkas.corpus import Article
from ringkas.devices.attention import Tier
from ringkas.devices.backend import Backend
from ringkas.models.t5 import T5Config
from ringkas.tasks.structured import encode_source, encode_target
from ringkas.train.batches import NO_LOSS, Example, make_batch
from ringkas.train.loss import loss_and_gradients
from ringkas.train.shapes import Shape
from ringkas.vocabulary.base import ByteVocabulary
from tests.made_params import random_params

VOCABULARY = ByteVocabulary()
NETWORK = T5Config(
    vocab_size=264,
    embed_dim=32,
    num_heads=2,
    head_dim=8,
    mlp_dim=48,
    num_encoder_layers=1,
    num_decoder_layers=1,
).build()
ARTICLES = [
    Article("1", "en", "Rain shut the old bridge.", "Flood", "The bridge is shut.", ("rain", "A4")),
    Article("2", "id", "Harga cabai naik.", "Cabai mahal", "Naik.", ("pasar",)),
    Article("3", "en", "Our choir won gold abroad.", None, "Choir wins", ("music", "prize")),
]
FIELDS = ("summary", "title", "keyphrases")
# All batches have one shape, so that the tests share compiled steps. Repeats change no mean.
SIZE = 6
FULL = Shape.full(1, SIZE, 48, 64)
_logits = jax.jit(NETWORK.apply)
_step = jax.jit(loss_and_gradients, static_argnums=(1, 4, 5))


def results(params, batch, dropout=0.0, smoothing=0.0, network=NETWORK):
    return _step(params, network, batch, jax.random.key(0), dropout, smoothing)[:2]


def loss_of(params, batch, **options):
    return float(results(params, batch, **options)[0])


def assert_same(one, other, rtol=1e-4, atol=1e-6):
    for actual, expected in zip(*map(jax.tree.leaves, (one, other)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


@pytest.fixture(scope="module")
def params():
    return random_params(NETWORK.config)


def example(article, fields):
    source = encode_source(article, (), VOCABULARY, 48).ids
    held = (field for field in fields if getattr(article, field))
    targets = [i for field in held for i in encode_target(article, field, VOCABULARY, 64).ids]
    summed = fields if len(fields) > 1 else ()
    return Example(np.array(source), np.array(targets), summed, int(article.id))


def batch(articles, fields, shape=FULL, rows=1):
    examples = [example(article, fields) for article in articles] * (SIZE // len(articles))
    size = SIZE // rows
    parts = [examples[start : start + size] for start in range(0, SIZE, size)]
    return make_batch(parts, shape, VOCABULARY)


def test_the_shared_pass_gives_the_sum_of_three_separate_losses(params):
    # The third article has no title, and still counts in the other two.
    apart = [loss_of(params, batch([a for a in ARTICLES if getattr(a, f)], [f])) for f in FIELDS]
    assert loss_of(params, batch(ARTICLES, FIELDS)) == pytest.approx(sum(apart), rel=1e-5)


def test_the_log_gets_each_articles_own_loss_from_any_microbatch(params):
    examples = [
        example(each, ["summary"])._replace(number=5 - i) for i, each in enumerate(ARTICLES * 2)
    ]
    packed = make_batch(
        [examples[:2], examples[2:4], examples[4:]], Shape.full(3, 2, 48, 64), VOCABULARY
    )
    parts = _step(params, NETWORK, packed, jax.random.key(0), 0.0, 0.0)[2]
    alone = [loss_of(params, batch([each], ["summary"])) for each in ARTICLES]
    assert (parts.by_article / parts.article_tokens).tolist() == pytest.approx(
        alone[::-1] * 2, rel=1e-5
    )


def test_in_a_mixture_each_tasks_loss_counts_by_its_share_of_the_draws(params):
    both = [example(article, ["summary", "title"]) for article in ARTICLES[:2]]
    mixed = [*both, example(ARTICLES[2], ["keyphrases"])]
    actual = loss_of(params, make_batch([mixed * 2], FULL, VOCABULARY))
    multitask = loss_of(params, batch(ARTICLES[:2], ["summary", "title"]))
    single = loss_of(params, batch(ARTICLES[2:], ["keyphrases"]))
    assert actual == pytest.approx(2 / 3 * multitask + 1 / 3 * single, rel=1e-5)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_is_the_mean_cross_entropy_of_each_article_alone(params, smoothing):
    losses = []
    for source, target, *_ in (example(article, ["summary"]) for article in ARTICLES):
        padded = np.pad(source, (0, 48 - len(source)))[None]
        read = np.pad([VOCABULARY.start_id, *target[:-1]], (0, 24 - len(target)))[None]
        logits = _logits({"params": params}, padded, padded > 0, read, np.arange(24)[None])
        wanted = optax.smooth_labels(jax.nn.one_hot(target[1:], 264), smoothing)
        losses.extend(optax.softmax_cross_entropy(logits[0, 1 : len(target)], wanted))
    actual = loss_of(params, batch(ARTICLES, ["summary"]), smoothing=smoothing)
    assert actual == pytest.approx(np.mean(losses), rel=1e-5)


def test_an_articles_loss_and_dropout_are_the_same_beside_any_other(params):
    def beside(others):
        packed = batch([*others, ARTICLES[2]], ["summary"])
        packed.groups[..., : packed.target_packing.lengths[..., :-1].sum()] = NO_LOSS
        return results(params, packed, dropout=0.3)

    assert_same(beside([ARTICLES[0]] * 5), beside([ARTICLES[1]] * 5))


@pytest.mark.parametrize(
    ("shape", "rows", "remat"),
    [
        (Shape(1, 160, 136, (Tier(1, 48), Tier(2, 32), Tier(3, 24)), 56), 1, False),
        (Shape.full(3, 1, 48, 56), 6, True),
    ],
    ids=["tight, in tiers", "each alone, in microbatches of two rows, rematerialised"],
)
def test_no_way_of_packing_changes_the_loss_the_gradients_or_a_dropout_mask(
    params, shape, rows, remat
):
    lengths = zip((40, 30, 25, 20, 9, 1), (1, 50, 2, 1, 49, 3), strict=True)
    articles = [
        Article(str(i), "en", ("abcdefg" * 7)[i : i + source], summary=("hijk" * 13)[:target])
        for i, (source, target) in enumerate(lengths)
    ]
    expected = results(params, batch(articles, ["summary"]), dropout=0.3)
    assert expected[0] != loss_of(params, batch(articles, ["summary"]))
    packed, network = batch(articles, ["summary"], shape, rows), NETWORK.clone(remat=remat)
    assert_same(results(params, packed, dropout=0.3, network=network), expected)


def test_an_accelerators_numerics_stay_close_to_float32(params):
    packed = batch(ARTICLES, FIELDS)
    network = NETWORK.clone(backend=Backend("bfloat16", "bfloat16"))
    loss, gradients = results(params, packed, network=network)
    expected_loss, expected = results(params, packed)
    assert 0 < abs(loss - expected_loss) < 0.005 * expected_loss
    for actual, wanted in zip(*map(jax.tree.leaves, (gradients, expected)), strict=True):
        assert actual.dtype == np.float32
        assert np.linalg.norm(actual - wanted) < 0.05 * np.linalg.norm(wanted)
