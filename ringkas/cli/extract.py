"""`ringkas extract`: sentences or keyphrases, picked without a generator."""

import argparse
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ringkas.cli.model_files import TAGGER_FILES, protect_models
from ringkas.cli.predictions import checked_articles, write_predictions
from ringkas.cli.process import tune_process
from ringkas.cli.reading_flags import add_reading_flags, reading_options
from ringkas.cli.tag_flags import add_tag_flags, tag_lists
from ringkas.corpus import Article, check_output, open_corpus, read_articles
from ringkas.corpus.folder import is_corpus
from ringkas.corpus.writing import input_files
from ringkas.errors import UserError
from ringkas.extract import extract
from ringkas.extract.embedding import EMBEDDING_MODEL, Embed
from ringkas.extract.methods import METHODS, methods_taking
from ringkas.files import absolute, refuse_inputs


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("articles", nargs="?", help="a file or folder of articles, or - for standard input")
    add("--method", required=True, help=", ".join(METHODS))
    add(
        "--top",
        type=int,
        metavar="N",
        help="at most N phrases (default: 10), or N sentences (plain lead: 1, oracle: no limit)",
    )
    add("--no-title", dest="use_title", action="store_false", help="read, and fit on, bodies alone")
    add("--keep-leaks", action="store_true", help="also read a body's closing list of its own tags")
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add(
        "--fit",
        action="append",
        default=[],
        metavar="FILE_OR_CORPUS",
        help="training articles; of a corpus, its train split (repeatable)",
    )
    add("--save", metavar="DIR", help="keep the fitted tagger here; the articles are then optional")
    add(
        "--model",
        metavar="DIR",
        help=f"a saved tagger, in place of --fit; or embedding's encoder ({EMBEDDING_MODEL})",
    )
    add("--diversity", type=float, help="for embedding, from 0 (the default) to 1")
    add("--output", metavar="FILE", help="default: standard output")
    _add_tagger_flags(parser)
    add_reading_flags(parser)
    flags = parser.parse_args(argv)
    if flags.articles is None and (not (flags.save or flags.update) or flags.output is not None):
        raise UserError("No articles were named. Give a file, or - for standard input.")
    inputs = [flags.articles, *flags.fit, *flags.update, flags.tags, flags.block, flags.merge]
    if inputs.count("-") > 1:
        raise UserError("Only one input can be standard input. Name a file for the other.")
    check_output(flags.output, *inputs)
    protect_models(flags.output, flags.model)
    if flags.save:
        saved = [absolute(flags.save) / name for name in TAGGER_FILES]
        refuse_inputs(saved, input_files(*inputs))
        if flags.output and absolute(flags.output) in [absolute(flags.save), *saved]:
            raise UserError(f"--save writes {flags.output}. Give --output another name.")

    reading = {"language": flags.language, **reading_options(flags)}
    options = {name: value for name, value in vars(flags).items() if methods_taking(name)}
    options |= tag_lists(flags)
    options["fit"] = _training_articles(flags.fit, reading)
    options["update"] = _training_articles(flags.update, reading)
    articles = () if flags.articles is None else checked_articles(flags.articles, **reading)
    if flags.method in methods_taking("embed"):
        options["embed"] = _encoder(options.pop("model") or EMBEDDING_MODEL)
    predict = functools.partial(extract, method=flags.method, **options)
    write_predictions(predict, articles, flags.output)


def _add_tagger_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the tagger")
    add = group.add_argument
    add("--scores", action="store_true", help="add each tag's chance of being right; list new tags")
    add(
        "--threshold",
        type=_threshold,
        metavar="X",
        help="the least score that a tag needs, from 0 to 1, or auto for the best F1",
    )
    add_tag_flags(group)
    add(
        "--update",
        action="append",
        default=[],
        metavar="FILE_OR_CORPUS",
        help="add these articles to the tagger in --model; it is saved there, or else to --save",
    )
    add(
        "--time-order",
        action=argparse.BooleanOptionalAction,
        help="take undated articles to be oldest first, or fit without regard to time",
    )


def _threshold(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.lower()


def _training_articles(paths: Sequence[str], reading: dict[str, Any]) -> Iterator[Article] | None:
    parts = [
        open_corpus(path, **reading).read_verbatim("train")
        if is_corpus(path)
        else read_articles(path, **reading)
        for path in dict.fromkeys(paths)
    ]
    return itertools.chain(*parts) if parts else None


def _encoder(name: str) -> Embed:
    tune_process()
    from ringkas.eval import Embedder

    return Embedder(name).means
