"""Scores several systems on the same articles, with intervals, tests and correlations."""

import functools
import itertools
import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

from ringkas.corpus import Article
from ringkas.corpus.article import OUR_FIELDS, PHRASES, TEXT, Fields
from ringkas.corpus.stats import describe
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.metrics import signature
from ringkas.metrics.focus_coverage import EmbedTokens
from ringkas.metrics.grounding import Shares, UnsupportedShares
from ringkas.metrics.plain_output import plain_prediction, plain_reference
from ringkas.metrics.scoring import ArticleScores, average, score_each, score_keys, unique_ids
from ringkas.metrics.significance import CONFIDENCE, Estimate, estimate
from ringkas.text import language_code

_logger = logging.getLogger(__name__)
ALL = "all"  # The language of a row that covers several.
_FEWEST_EXAMPLES = 5
_USUAL_SCORES = {
    TEXT: ("rouge1", "rouge2", "rougeL"),
    PHRASES: ("f1@5", "f1@o", "f1@m", "em_r@10"),
}
# The figures of `ringkas corpus stats` that MAKED's Figures 4 and 5 correlate with scores.
FEATURES = {
    "article/words_mean": "words in an article",
    "article/sentences_mean": "sentences in an article",
    "keyphrases/words_per_phrase": "words in a keyphrase",
    "keyphrases/words_absent": "absent keyphrase words",
}
# What a run logs of each task, with the plot's caption.
TASK_CURVES = {
    "task_loss": "each task's training loss, smoothed",
    "examples": "examples drawn from each task",
    "epochs": "epochs of each task",
}
_FEWEST_LANGUAGES = 3  # Two points always lie on a line.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scoring:
    """How systems are scored and tested."""

    scores: Sequence[str] = ()  # The keys that the tables show. The JSON has them all.
    convention: str = "lipkey"
    stem_rouge: bool = False
    by_language: bool = False
    resamples: int = 10_000
    seed: int = 0
    held_out: Sequence[str] = ()  # Languages that are also reported apart from the others.
    use_title: bool = True  # False if no system read the title.
    fields: Fields = field(default_factory=dict)  # Those of one's own.

    def __post_init__(self) -> None:
        signature(convention=self.convention)
        require_number("The number of resamples", self.resamples, int, least=100, most=100_000)
        require_number("The resampling's seed", self.seed, int, least=0)
        for key in self.scores:
            if key not in score_keys(self.fields):
                raise unknown_name("score", str(key), score_keys(self.fields))

    @property
    def usual_scores(self) -> list[str]:
        """The keys that the tables show if `scores` names none."""
        fields = {**OUR_FIELDS, **self.fields}
        plain = [
            f"{field}/{name}" for field, kind in fields.items() for name in _USUAL_SCORES[kind]
        ]
        return plain + [key for key in score_keys() if key.endswith(("/focus", "/coverage"))]


class Scoreboard:
    """Scores one system at a time, and keeps only its per-article scores and a few examples."""

    def __init__(self, references: Iterable[Article], scoring: Scoring) -> None:
        self.scoring = scoring
        references = unique_ids(references, "references")
        self.references = [replace(x, language=language_code(x.language)) for x in references]
        if not self.references:
            raise UserError("There are no articles to score on. Give a file that holds some.")
        self.by_system: dict[str, list[ArticleScores]] = {}
        self.examples = list(map(plain_reference, _draw_examples(self.references, scoring.seed)))
        self.written: dict[str, dict[str, Article]] = {}  # Predictions for those, by system, id.
        self.use_title: dict[str, bool] = {}  # By system: whether it read the title.
        self.unsupported: dict[str, Shares] = {}  # By system.
        self._warned: set[str] = set()

    def add(
        self,
        name: str,
        runs: Sequence[Iterable[Article]],
        embed: EmbedTokens | None,
        *,
        use_title: bool,
    ) -> None:
        """Scores a system's predictions from each of its seeds. The first gives the examples."""

        def notify(notice: str) -> None:
            notice = notice if "references" in notice else f"{name}: {notice}"
            if notice not in self._warned:
                self._warned.add(notice)
                _logger.warning("%s", notice)

        by_seed = [list(predictions) for predictions in runs]
        self.use_title[name] = use_title
        self.by_system[name] = [
            replace(row, run=index)
            for index, predictions in enumerate(by_seed)
            for row in score_each(
                predictions,
                self.references,
                convention=self.scoring.convention,
                stem_rouge=self.scoring.stem_rouge,
                embed=embed,
                use_title=use_title,
                notify=notify,
            )
        ]
        shown = {article.id: article for article in self.examples}
        self.written[name] = {
            x.id: plain_prediction(x, shown[x.id]) for x in by_seed[0] if x.id in shown
        }
        unsupported = UnsupportedShares(itertools.chain.from_iterable(by_seed))
        for reference in self.references:
            unsupported.add(reference)
        self.unsupported[name] = unsupported.shares()

    def main_score(self, name: str, preferred: Sequence[str]) -> tuple[str, float]:
        """Returns the first score that a system has, of `preferred` and the usual ones."""
        means = average(self.by_system[name], self.scoring.convention)
        key = next(key for key in (*preferred, *self.scoring.usual_scores) if key in means)
        return key, means[key]

    def by_language(self) -> dict[str, dict[str, list[ArticleScores]]]:
        """Returns the articles' scores by language and then by system."""
        groups: dict[str, dict[str, list[ArticleScores]]] = defaultdict(lambda: defaultdict(list))
        for name, rows in self.by_system.items():
            for row in rows:
                groups[row.language][name].append(row)
        return {language: dict(groups[language]) for language in sorted(groups)}

    def estimates(self, baselines: Mapping[str, str]) -> tuple[list[Estimate], list[Estimate]]:
        """Returns scores with intervals and tests: overall, and by language if that is wanted."""
        groups, scoring = self.by_language(), self.scoring
        test = functools.partial(
            estimate,
            baselines=baselines,
            convention=scoring.convention,
            resamples=scoring.resamples,
            seed=scoring.seed,
        )
        if len(groups) == 1:
            return test(groups), []
        apart = {
            label: {
                name: [row for row in rows if (row.language in scoring.held_out) == is_held_out]
                for name, rows in self.by_system.items()
            }
            for label, is_held_out in (("trained on", False), ("held out", True))
            if scoring.held_out
        }
        return test({ALL: self.by_system}), test(apart | groups if scoring.by_language else apart)

    def shown_scores(self) -> list[str]:
        held = {key for rows in self.by_system.values() for row in rows for key in row.values}
        chosen = [key for key in dict.fromkeys(self.scoring.scores) if key in held]
        if held and (lacking := [key for key in self.scoring.scores if key not in held]):
            _logger.warning("No system has %s, so it is not shown.", ", ".join(lacking))
        return chosen or [key for key in self.scoring.usual_scores if key in held]


def _draw_examples(references: Sequence[Article], seed: int) -> list[Article]:
    """Returns articles to show: one in each language, at least five, and drawn at random."""
    drawn = random.Random(seed).sample(references, len(references))
    drawn.sort(key=lambda x: (not x.keyphrases, not x.summary))
    firsts = {article.language: article for article in reversed(drawn)}
    chosen = [firsts[language] for language in sorted(firsts)]
    others = [x for x in drawn[: 2 * _FEWEST_EXAMPLES] if x is not firsts[x.language]]
    return chosen + others[: max(0, _FEWEST_EXAMPLES - len(chosen))]


class Correlation(NamedTuple):
    name: str
    score: str
    feature: str
    languages: int
    r: float
    interval: list[float]


def correlate(board: Scoreboard, keys: Sequence[str]) -> list[Correlation]:
    """Returns Pearson's r over languages, with Fisher's interval, for each score and feature."""
    if not keys or not board.by_system:
        return []
    from scipy.stats import pearsonr  # It takes a second to load.

    groups, found = board.by_language(), []
    ids = {row.id for rows in board.by_system.values() for row in rows}
    figures = describe({"all": (x for x in board.references if x.id in ids)})["languages"]
    for name in board.by_system:
        means = {x: average(groups[x].get(name, ()), board.scoring.convention) for x in groups}
        for key, feature in itertools.product(keys, FEATURES):
            languages = [x for x in groups if key in means[x] and feature in figures[x]]
            scores = [means[language][key] for language in languages]
            values = [figures[language][feature] for language in languages]
            if len(scores) >= _FEWEST_LANGUAGES and min(len(set(scores)), len(set(values))) > 1:
                test = pearsonr(values, scores)
                r, interval = float(test.statistic), list(map(float, test.confidence_interval()))
                found.append(Correlation(name, key, feature, len(scores), r, interval))
    return found


@dataclass(frozen=True)
class Paper:
    """Published figures, to be shown beside ours."""

    source: str
    corpus: str
    scores: Sequence[str]
    # By our row's name, then by the paper's model or by language: a value for each of `scores`.
    figures: Mapping[str, Mapping[str, Sequence[float]]]
    same_corpus: bool = False


@dataclass(frozen=True)
class Curves:
    """A run's training loss, dev score and dev loss, by step."""

    loss: Mapping[int, float]
    dev: Mapping[int, float]
    dev_loss: Mapping[int, float]
    by_task: Mapping[str, Mapping[int, float]] = field(default_factory=dict)  # By the log's key.

    @classmethod
    def mean(cls, runs: Sequence["Curves"]) -> "Curves":
        """Averages several seeds' curves, at the steps that they all reached."""

        def mean(lines: Sequence[Mapping[int, float]]) -> dict[int, float]:
            steps = (step for step in lines[0] if all(step in line for line in lines))
            return {step: fmean(line[step] for line in lines) for step in steps}

        return cls(
            loss=mean([run.loss for run in runs]),
            dev=mean([run.dev for run in runs]),
            dev_loss=mean([run.dev_loss for run in runs]),
            by_task={
                key: mean([run.by_task.get(key, {}) for run in runs]) for key in runs[0].by_task
            },
        )


@dataclass(frozen=True)
class GridSearch:
    """The points of a row's grid, and the score of each on dev."""

    score: str
    points: Sequence[Mapping[str, Any]]
    dev: Sequence[float]

    @property
    def chosen(self) -> Mapping[str, Any]:
        return self.points[self.dev.index(max(self.dev))]


@dataclass
class Results:
    """All that a report shows of one corpus, and of the rows, which all its corpora share."""

    title: str
    board: Scoreboard
    baselines: Mapping[str, str]
    notes: Sequence[str] = ()
    paper: Paper | None = None
    correlated: Sequence[str] = ()
    curves: Mapping[str, Curves] = field(default_factory=dict)
    failed: Mapping[str, str] = field(default_factory=dict)  # The reason, by the row's name.
    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # A row's runs and output.
    grids: Mapping[str, GridSearch] = field(default_factory=dict)
    corpus: str = ""  # Its name in CORPORA.
    is_held_out: bool = False

    def __post_init__(self) -> None:
        self.overall, self.by_language = self.board.estimates(self.baselines)
        self.shown = self.board.shown_scores()
        self.correlations: list[Correlation] = correlate(self.board, self.correlated)
        scoring = self.board.scoring
        self.signature = signature(
            convention=scoring.convention,
            stem_rouge=scoring.stem_rouge,
            use_title=scoring.use_title,
        )

    def captioned(self, caption: str) -> str:
        """Returns a table's or a figure's caption, with the corpus's name if it has one."""
        return f"{caption} ({self.corpus})" if self.corpus else caption

    def rows_json(self) -> list[dict[str, Any]]:
        grids = {name: {"grid": {**vars(x), "chosen": x.chosen}} for name, x in self.grids.items()}
        rows = [
            {
                **row.to_json(),
                **self.corpus_json(),
                "use_title": self.board.use_title[row.name],
                **self.files.get(row.name, {}),
                **grids.get(row.name, {}),
            }
            for row in (*self.overall, *self.by_language)
        ]
        for row in rows[: len(self.overall)]:
            if shares := self.board.unsupported[row["name"]]:
                row["unsupported"] = shares
        return rows

    def corpus_json(self) -> dict[str, str]:
        return {"corpus": self.corpus} if self.corpus else {}


def corpus_means(parts: Sequence[Results]) -> dict[str, dict[str, float]]:
    """Returns each system's mean of each score over the corpora that are not held out.

    Only corpora in which some system has the score count, and a system needs it in all of those.
    """
    columns: dict[str, list[dict[str, float]]] = defaultdict(list)  # By score, then by corpus.
    for part in (part for part in parts if not part.is_held_out):
        for key in dict.fromkeys(key for row in part.overall for key in row.scores):
            columns[key].append({x.name: x.scores[key] for x in part.overall if key in x.scores})
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for key, corpora in columns.items():
        for name in (name for name in corpora[0] if all(name in each for each in corpora)):
            means[name][key] = fmean(each[name] for each in corpora)
    return dict(means)


def results_json(*parts: Results) -> dict[str, Any]:
    """Returns `results.json`, given each corpus's results."""
    first = parts[0]
    return {
        "format_version": FORMAT_VERSION,
        "title": first.title,
        "rows": [row for part in parts for row in part.rows_json()],
        **({"means": corpus_means(parts)} if len(parts) > 1 else {}),
        "failed": [{"name": name, "error": error} for name, error in first.failed.items()],
        "correlations": [
            x._asdict() | part.corpus_json() for part in parts for x in part.correlations
        ],
        "signature": first.signature,
        "confidence": CONFIDENCE,
        "resamples": first.board.scoring.resamples,
        "seed": first.board.scoring.seed,
    }
