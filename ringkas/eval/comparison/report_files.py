"""Writes the files of a report: `results.json`, Markdown, LaTeX and `report.html`."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from etils import epath

from ringkas.corpus import Article
from ringkas.corpus.article import fields_of
from ringkas.corpus.writing import input_files
from ringkas.errors import UserError
from ringkas.eval.comparison import tables
from ringkas.eval.comparison.results import TASK_CURVES, Results, results_json
from ringkas.files import absolute, atomic_folder, refuse_inputs
from ringkas.metrics import CONVENTIONS
from ringkas.metrics.keyphrases import Convention, label_phrases, phrase_spans
from ringkas.metrics.scoring import average, source_texts
from ringkas.report.escaping import latex, markdown
from ringkas.report.page import Figure, Passage, Phrase, Section, SideBySide, render_page

_FILES = ("results.json", "results.md", "results.tex", "examples.tex", "report.html")
_LATEX_NEEDS = "% Needs \\usepackage{booktabs,adjustbox}."
_MOST_BAR_PLOTS = 4
_LEGEND = (
    "Drawn at random. Keyphrases that are present in what the system read are blue, and absent "
    "ones are orange and dashed. A predicted keyphrase is bold if it matches a gold one."
)
_LONGEST_TEXT = 1200
_MOST_PHRASES = 30
_Block = TypeVar("_Block")


def output_folder(path: epath.PathLike) -> epath.Path:
    """Returns `path` as an absolute path, and refuses one that cannot become a folder."""
    folder = absolute(path)
    if file := next((x for x in (folder, *folder.parents) if x.exists() and not x.is_dir()), None):
        raise UserError(f"{file} is a file. Give --output the name of a folder.")
    return folder


def check_report(folder: epath.PathLike, *inputs: epath.PathLike) -> None:
    """Refuses a folder in which the report would replace a file of `inputs`."""
    refuse_inputs((absolute(folder) / name for name in _FILES), input_files(*inputs))


def write_report(parts: Sequence[Results], *folders: epath.Path) -> None:
    """Writes one report of each corpus's results."""

    def of_each(make: Callable[[Results], Sequence[_Block]]) -> list[_Block]:
        return [block for part in parts for block in make(part)]

    results = parts[0]
    scores, papers = tables.score_tables(parts), of_each(tables.paper_tables)
    languages, correlations = of_each(tables.language_tables), of_each(tables.correlation_tables)
    every, shown = [*scores, *papers, *languages, *correlations], of_each(_examples)
    notes = [*results.notes, f"Signature: {results.signature}"]
    sections = [
        Section("Scores", [*scores, *of_each(_bar_plots)]),
        Section("Beside the paper", papers),
        Section("Learning curves", _curves(results)),
        Section("Languages", [*of_each(_heat_maps), *languages]),
        Section("Correlations", correlations),
        Section("Examples", [_LEGEND, *shown] if shown else []),
        Section("Method", [_method(results), notes[-1]]),
    ]
    heading = [f"# {markdown(results.title)}", *map(markdown, notes)]
    documents = {
        "results.json": json.dumps(results_json(*parts), indent=1),
        "results.md": "\n\n".join([*heading, *(table.markdown() for table in every)]),
        "results.tex": "\n\n".join([_LATEX_NEEDS, *(table.latex() for table in every)]),
        "examples.tex": "\n\n".join(map(_example_in_latex, shown)),
        "report.html": render_page(results.title, sections, " ".join(results.notes)),
    }
    for folder in folders:
        with atomic_folder(folder) as staged:
            for name in _FILES:
                (staged / name).write_bytes(f"{documents[name]}\n".encode())


def _method(results: Results) -> str:
    scoring = results.board.scoring
    seeds = (
        "For rows with a ±, they also show"
        if any(row.by_seed for row in results.overall)
        else "They do not show"
    )
    return (
        f"Intervals and tests use {scoring.resamples:,} resamples of the articles, with seed "
        f"{scoring.seed}. They show how much a score depends on the articles that it was taken "
        f"on. {seeds} how much it depends on the seed of a training run."
    )


def _bar_plots(results: Results) -> list[Figure]:
    from ringkas.report.plots import bar_plot

    figures = []
    for key in results.shown[:_MOST_BAR_PLOTS]:
        rows = [row for row in results.overall if key in row.scores]
        intervals: Mapping[str, Sequence[float]] = {row.name: row.intervals[key] for row in rows}
        scores = {row.name: row.scores[key] for row in rows}
        figures.append(bar_plot(results.captioned(key), scores, "", intervals))
    return figures


def _curves(results: Results) -> list[Figure]:
    from ringkas.report.plots import line_plot

    losses = {name: _smoothed(each.loss) for name, each in results.curves.items() if each.loss}
    dev_losses = {name: each.dev_loss for name, each in results.curves.items() if each.dev_loss}
    scores = {name: each.dev for name, each in results.curves.items() if each.dev}
    plots: list[tuple[str, Mapping[str, Mapping[int, float]], str]] = [
        ("Training loss, smoothed. A multi-task run sums it over its targets", losses, "loss"),
        ("Loss on dev, as a mean over the run's tasks", dev_losses, "loss"),
        ("The score on dev that picks each run's best checkpoint", scores, "score"),
    ]
    for (name, curves), kind in itertools.product(results.curves.items(), TASK_CURVES):
        own = (item for item in curves.by_task.items() if item[0].startswith(f"{kind}/"))
        lines = {
            key.partition("/")[2]: _smoothed(x) if kind == "task_loss" else x for key, x in own
        }
        if len(lines) > 1:
            plots.append((f"{name}: {TASK_CURVES[kind]}", lines, kind.removeprefix("task_")))
    return [line_plot(caption, lines, "step", label) for caption, lines, label in plots if lines]


def _smoothed(curve: Mapping[int, float]) -> dict[int, float]:
    """Returns a centred moving average over a fifth of the curve, and less at its steep start."""
    steps, smoothed = sorted(curve), {}
    sums = [0.0, *itertools.accumulate(curve[step] for step in steps)]
    for index, step in enumerate(steps):
        reach = min(len(steps) // 10, index // 2)
        start, stop = index - reach, min(index + reach + 1, len(steps))
        smoothed[step] = (sums[stop] - sums[start]) / (stop - start)
    return smoothed


def _heat_maps(results: Results) -> list[Figure]:
    from ringkas.report.plots import heat_map

    convention, figures = results.board.scoring.convention, []
    means = {
        language: {name: average(rows, convention) for name, rows in systems.items()}
        for language, systems in results.board.by_language().items()
    }
    for key in results.shown:
        rows = {
            language: {name: scores[key] for name, scores in systems.items() if key in scores}
            for language, systems in means.items()
        }
        names = [row.name for row in results.overall if key in row.scores]
        figures.append(heat_map(results.captioned(key), rows, columns=names))
    return figures


def _example_in_latex(example: SideBySide) -> str:
    items = []
    for passage in (*example.left, *example.right):
        text = ("; " if passage.listed else "").join(phrase.text for phrase in passage.phrases)
        items.append(rf"\item[{latex(passage.label)}] {latex(text)}")
    heading = rf"\paragraph{{{latex(example.heading)}}}"
    return "\n".join([heading, r"\begin{description}", *items, r"\end{description}"])


def _examples(results: Results) -> list[SideBySide]:
    """Returns the example articles that were scored, beside what each system wrote for them."""
    board = results.board
    rules = CONVENTIONS[board.scoring.convention]
    scored = {row.id for rows in board.by_system.values() for row in rows}
    any_title = any(board.use_title.values())
    shown = []
    for gold in (each for each in board.examples if each.id in scored):
        left = [_marked_text("Article", gold.article, gold, rules)] if gold.article else []
        left += [
            _passage(f"Gold {f}", gold, f, gold, rules, any_title)
            for f in fields_of([gold])
            if gold.get(f)
        ]
        right = [
            _passage(
                f"{name}: {field}", written[gold.id], field, gold, rules, board.use_title[name]
            )
            for name, written in board.written.items()
            for field in fields_of([written[gold.id]])
        ]
        heading = results.captioned(f"{gold.id[:80]} ({gold.language})")
        shown.append(SideBySide(heading, left, right))
    return shown


def _passage(
    label: str, article: Article, field: str, gold: Article, rules: Convention, use_title: bool
) -> Passage:
    if isinstance(article.get(field), str):
        return _marked_text(label, article.get(field), gold, rules)
    texts, source = article.get(field), source_texts(gold, use_title)
    wanted = () if article is gold else gold.get(field) or ()
    verdicts = label_phrases(texts[:_MOST_PHRASES], wanted, source, gold.language, rules)
    phrases = [
        Phrase(_cut(text), "" if not gold.article else "present" if present else "absent", right)
        for text, (present, right) in zip(texts, verdicts, strict=False)
    ]
    more = [Phrase("…")] if len(texts) > _MOST_PHRASES else []
    return Passage(label, phrases + more, gold.language, listed=True)


def _marked_text(label: str, text: str, gold: Article, rules: Convention) -> Passage:
    text = _cut(text)
    spans = phrase_spans(text, gold.keyphrases or (), gold.language, rules)
    phrases, position = [], 0
    for start, end in spans:
        phrases += [Phrase(text[position:start]), Phrase(text[start:end], "present")]
        position = end
    return Passage(label, [*phrases, Phrase(text[position:])], gold.language)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} …"
