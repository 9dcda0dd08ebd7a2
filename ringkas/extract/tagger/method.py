"""The tagger as a method of `extract`: its options, and fitting, loading or updating by them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from etils import epath

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract.parallel import map_articles
from ringkas.extract.pipeline import Method
from ringkas.extract.tagger.fitting import fit_tagger
from ringkas.extract.tagger.model import Tagger, check_threshold
from ringkas.extract.tagger.rules import TagRules
from ringkas.extract.tagger.storage import change_tagger, load_tagger, save_tagger
from ringkas.extract.tagger.updating import update_tagger


@dataclass(frozen=True, kw_only=True)
class Tagging(Method):
    fit: Iterable[Article] | None = None
    time_order: bool | None = None  # True if undated articles are oldest first. False ignores time.
    save: epath.PathLike | None = None  # A folder in which to keep the tagger.
    model: epath.PathLike | None = None  # The folder of a saved tagger, in place of `fit`.
    update: Iterable[Article] | None = None  # Added to `model`, which is saved there or to `save`.
    scores: bool = False  # Adds each tag's chance of being right.
    threshold: float | str | None = None  # The least score of a tag, or `auto` for the best F1.
    tags: Iterable[str] | None = None  # This and the next two are as in `TagRules`.
    block: Iterable[str] | None = None
    merge: Mapping[str, str] | None = None

    learns = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_threshold(self.threshold)
        if self.model is None and self.update is not None:
            raise UserError("--update adds to a saved tagger. Name its folder with --model.")
        if self.model is None and self.fit is None:
            raise UserError(
                "tagger learns from articles with keyphrases. Give --fit with some, or --model "
                "with the folder of a saved one."
            )
        saves_unchanged = self.save is not None and self.update is None
        if self.model is not None and (self.fit is not None or saves_unchanged):
            raise UserError(
                "--model loads what is already fitted and saved. Drop --fit and --save."
            )
        if self.save is not None:
            for path in (epath.Path(self.save), *epath.Path(self.save).parents):
                if path.exists() and not path.is_dir():
                    raise UserError(f"{path} is a file. Give --save the name of a folder.")

    def predictions(self, articles: Iterator[Article]) -> Iterator[Article]:
        rules = self._rules  # A mistake in them must come before a long fit.
        tagger = self.extractor()
        tagger.least_score(self.scores, self.threshold)  # Refuses what it cannot do.
        predict = partial(
            tagger.predict, top=self.top, scores=self.scores, threshold=self.threshold, rules=rules
        )
        return tagger.with_notices(map_articles(predict, articles, "Extracting"))

    def extractor(self) -> Tagger:
        if self.model is None:
            return self._fitted()
        if self.update is None:
            return load_tagger(self.model)
        return change_tagger(self.model, self._updated, destination=self.save or self.model)

    def _fitted(self) -> Tagger:
        articles = self._prepared(self.training_articles(self.fit, "--fit"))
        tagger = replace(fit_tagger(articles, self.time_order), use_title=self.use_title)
        if self.save is not None:
            save_tagger(tagger, self.save)
        return tagger

    def _updated(self, tagger: Tagger) -> Tagger:
        tagger.least_score(self.scores, self.threshold)  # Before anything is saved.
        articles = self.training_articles(self.update, "--update")
        return update_tagger(tagger, articles, prepare=self._prepared)

    def _prepared(self, articles: Iterable[Article]) -> Iterator[Article]:
        # In this order, as a body's list has the spellings from before the merge.
        return self._rules.merged(self.without_leaks(articles))

    @cached_property
    def _rules(self) -> TagRules:
        return TagRules(self.tags, self.block, self.merge)
