"""`extract`: checks the options, fits or loads a method, and runs it over the articles."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from etils import epath

from ringkas.corpus import Article
from ringkas.corpus.leaks import without_tag_lists
from ringkas.corpus.records import MAX_CHARACTERS
from ringkas.corpus.spool import spooled
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.extract.embedding import Embed
from ringkas.extract.fitted import Fitted
from ringkas.extract.methods import METHODS, Extractor, Method
from ringkas.extract.parallel import map_articles
from ringkas.extract.tagger import TagRules, fit_tagger, update_tagger
from ringkas.extract.tagger.model import Tagger, check_threshold
from ringkas.extract.tagger.storage import change_tagger
from ringkas.text import language_code

logger = logging.getLogger(__name__)


def extract(
    articles: Iterable[Article],
    method: str,
    *,
    top: int | None = None,
    use_title: bool = True,
    fit: Iterable[Article] | None = None,
    save: epath.PathLike | None = None,
    model: epath.PathLike | None = None,
    embed: Embed | None = None,
    diversity: float | None = None,
    scores: bool = False,
    threshold: float | str | None = None,
    tags: Iterable[str] | None = None,
    block: Iterable[str] | None = None,
    merge: Mapping[str, str] | None = None,
    update: Iterable[Article] | None = None,
    time_order: bool | None = None,
    keep_leaks: bool = False,
) -> Iterator[Article]:
    """Streams one prediction for each article, in order. Fitting and saving happen at the call.

    Args:
        articles: What to extract from.
        method: `lead` and `oracle` write `summary`; the others write `keyphrases`.
        top: At most this many phrases (default 10) or sentences (1 for `lead`, any for `oracle`).
        use_title: Whether the keyphrase methods read the title as well as the body.
        fit: Training articles, for `tfidf`, `frequent` and `tagger`.
        save: A folder in which to keep the fitted tagger.
        model: The folder of a saved tagger, in place of `fit`.
        embed: For `embedding`, such as `ringkas.eval.Embedder(name).means`.
        diversity: For `embedding`, from 0 (the default) to 1.
        scores: For the tagger, as are the rest: adds each tag's chance of being right.
        threshold: The least score that a tag needs, or `auto` for the best F1.
        tags: The only tags that may be given.
        block: Tags that may never be given.
        merge: The wanted spelling of each other spelling.
        update: Articles to add to the tagger in `model`. It is saved there, or else to `save`.
        time_order: True if undated articles are oldest first, and False to fit without regard to
            time. By default the articles' dates, numbers and text decide.
        keep_leaks: For any method: whether a body's closing list of its own tags is read too.
    """
    given: dict[str, object] = {
        "scores": scores or None,
        "threshold": threshold,
        "tags": tags,
        "block": block,
        "merge": merge,
        "update": update,
        "no-time-order": True if time_order is False else None,
    }
    for flag in (name for name, value in given.items() if value is not None):
        if method in METHODS and method != "tagger":
            raise UserError(f"{method} cannot use --{flag}. Leave it out, or choose tagger.")
    if update is not None and model is None:
        raise UserError("--update adds articles to a saved tagger. Name its folder with --model.")
    chosen = _checked_method(method, top, fit, save, model, embed, diversity, update is not None)
    check_threshold(threshold)
    rules = TagRules(tags, block, merge)

    def cleaned(some: Iterable[Article], source: str) -> Iterable[Article]:
        return some if keep_leaks else without_tag_lists(some, source)

    def for_training(some: Iterable[Article]) -> Iterator[Article]:
        # In this order, as a body's list has the spellings from before the merge.
        return rules.merged(cleaned(some, "the training articles"))

    def updated(tagger: Tagger) -> Tagger:
        tagger.least_score(scores, threshold)
        return update_tagger(tagger, _some(update or (), "--update", use_title), for_training)

    # Looking at the first article finds a wrong file before a long fit.
    inputs = _peeked(_prepared(cleaned(articles, "the input"), use_title))
    if inputs and chosen.reads_summary:
        inputs = _with_summaries(inputs, method)
    count = chosen.top if top is None else top

    if embed is not None and chosen.embeds:
        # The encoder already uses every core, or an accelerator that only one process can hold.
        embedding = partial(chosen.embeds, embed, diversity or 0.0)
        return _predictions(inputs or (), embedding, count, workers=1)
    extractor: Extractor
    if model is not None and update is not None:
        extractor = change_tagger(model, updated, model if save is None else save)
    elif model is not None and chosen.load:
        extractor = chosen.load(model)
    elif fit is not None and chosen.fit:
        training = for_training(_some(fit, "--fit", use_title))
        if method == "tagger":
            extractor = replace(fit_tagger(training, time_order), use_title=use_title)
        else:
            extractor = chosen.fit(training)
        if save is not None and chosen.save:
            chosen.save(extractor, save)
    elif chosen.ready:
        extractor = chosen.ready
    else:
        return _fit_on_input(inputs, chosen, count) if inputs else iter(())
    if isinstance(extractor, Tagger):
        extractor.least_score(scores, threshold)
        predict = partial(
            extractor.predict, top=count, scores=scores, threshold=threshold, rules=rules
        )
        return _with_notices(map_articles(predict, inputs or (), "Extracting"), extractor)
    return _predictions(inputs or (), extractor, count)


def _checked_method(
    name: str,
    top: int | None,
    fit: Iterable[Article] | None,
    save: epath.PathLike | None,
    model: epath.PathLike | None,
    embed: Embed | None,
    diversity: float | None,
    updates: bool,
) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    method = METHODS[name]
    if top is not None:
        require_number("--top", top, int, least=1)
    for flag, value, needs in (
        ("fit", fit, "fit"),
        ("save", save, "save"),
        ("model", model, "load"),
        ("model", embed, "embeds"),
        ("diversity", diversity, "embeds"),
    ):
        if value is not None and not getattr(method, needs):
            able = ", ".join(other for other, row in METHODS.items() if getattr(row, needs))
            raise UserError(f"{name} cannot use --{flag}. Leave it out, or choose from: {able}.")
    if diversity is not None:
        require_number("--diversity", diversity, float, least=0, most=1)
    if method.embeds and embed is None:
        raise UserError(f"{name} needs an encoder. Give embed=ringkas.eval.Embedder(name).means.")
    if model is not None and (fit is not None or (save is not None and not updates)):
        raise UserError("--model loads what is already fitted and saved. Drop --fit and --save.")
    if fit is None and model is None and method.fit and not method.fits_on_input:
        saved = ", or --model with the folder of a saved one" if method.load else ""
        raise UserError(
            f"{name} learns from articles with keyphrases. Give --fit with some{saved}."
        )
    if save is not None:
        for path in (epath.Path(save), *epath.Path(save).parents):
            if path.exists() and not path.is_dir():
                raise UserError(f"{path} is a file. Give --save the name of a folder.")
    return method


def _prepared(articles: Iterable[Article], use_title: bool) -> Iterator[Article]:
    for article in articles:
        title = article.title if use_title else None
        if (length := max(len(article.article), len(title or ""))) > MAX_CHARACTERS:
            raise UserError(
                f"Article {article.id[:80]!r} has {length:,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}. Split it into shorter articles."
            )
        yield replace(article, title=title, language=language_code(article.language))


def _some(articles: Iterable[Article], flag: str, use_title: bool) -> Iterator[Article]:
    if (training := _peeked(_prepared(articles, use_title))) is None:
        raise UserError(f"There are no articles to fit on. Give {flag} a file that holds some.")
    return training


def _peeked(articles: Iterator[Article]) -> Iterator[Article] | None:
    first = list(islice(articles, 1))
    return chain(first, articles) if first else None


def _with_summaries(articles: Iterator[Article], method: str) -> Iterator[Article]:
    """Yields the articles once one has a summary, so that a wrong file prints no predictions."""
    held, missing = [], 0
    for article in articles:
        held.append(article)
        if article.summary:
            break
    else:
        raise UserError(
            f"{method} needs reference summaries, and no article has one. Give articles with a "
            "`summary` field, or use --method lead."
        )
    for article in chain(held, articles):
        missing += not article.summary
        yield article
    if missing:
        logger.warning("Articles given an empty summary, as they have no reference: %d.", missing)


def _fit_on_input(articles: Iterable[Article], method: Method, top: int) -> Iterator[Article]:
    assert method.fit
    with spooled(articles) as spool:
        predict = partial(_predict, method.fit(spool), top)
        yield from map_articles(predict, spool, "Extracting")


def _predictions(
    articles: Iterable[Article], extractor: Extractor, top: int, workers: int | None = None
) -> Iterator[Article]:
    predict = partial(_predict, extractor, top)
    return _with_notices(map_articles(predict, articles, "Extracting", workers), extractor)


def _with_notices(predictions: Iterable[Article], extractor: Extractor) -> Iterator[Article]:
    seen: set[str] = set()
    for prediction in predictions:
        language = prediction.language
        if isinstance(extractor, Fitted) and language not in seen:
            seen.add(language)
            _report_stand_in(extractor, language)
        yield prediction


def _report_stand_in(extractor: Fitted, language: str) -> None:
    if language in extractor.strays:
        cause = "Too few training articles are"
    elif language not in extractor.by_language:
        cause = "No training article is"
    else:
        return
    others = " or ".join(map(repr, extractor.stand_ins))
    logger.warning("%s in %r, so what was learnt for %s serves instead.", cause, language, others)


def _predict(extractor: Extractor, top: int, article: Article) -> Article:
    picked = extractor(article, top)
    if isinstance(picked, str):
        return Article(article.id, article.language, summary=picked)
    return Article(article.id, article.language, keyphrases=tuple(picked))
