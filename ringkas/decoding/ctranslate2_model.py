"""An export's network, as a function from token ids to token ids. Only this calls CTranslate2."""

import json
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
from scipy.special import log_softmax

from ringkas.checkpoints.ctranslate2_folder import Export

_TOKENS, _DECODER_ONLY_TOKENS = "shared_vocabulary.json", "vocabulary.json"
_SEEDED = threading.Lock()  # CTranslate2 has one seed for the whole process.

Tokens = Sequence[int]


class Path(NamedTuple):
    """One decoded text."""

    tokens: list[int]  # With its prefix, and with the end token if it ended.
    log_prob: float  # Of the tokens after the prefix.
    # [tokens, vocab]: the log-probabilities from which each token came, if they were asked for.
    steps: np.ndarray


class Model:
    def __init__(self, export: Export, workers: int, threads: int) -> None:
        """So many `workers` can decode at once, each on so many `threads`."""
        self._has_encoder, self._vocabulary = export.has_file(_TOKENS), export.vocabulary
        tokens = _TOKENS if self._has_encoder else _DECODER_ONLY_TOKENS
        files = {name: export.file(name) for name in ("model.bin", "config.json", tokens)}
        self._tokens: list[str] = json.loads(files[tokens])
        self._ids = {token: i for i, token in enumerate(self._tokens)}
        self.vocab_size = len(self._tokens)
        kind = ctranslate2.Translator if self._has_encoder else ctranslate2.Generator
        self._network = kind(
            "ringkas",
            files=files,
            compute_type="int8",
            inter_threads=workers,
            intra_threads=threads,
        )

    def decode(
        self,
        sources: Sequence[Tokens],
        prefixes: Sequence[Tokens],
        *,
        banned: Tokens,
        min_length: int,
        max_length: int,
        **options: Any,
    ) -> list[list[Path]]:
        """Returns each source's texts. Lengths count the prefix, and `options` are CTranslate2's.

        With `return_logits_vocab`, a path has `steps`, for its prefix too. That needs one beam.
        """
        min_length = min(min_length, max_length)
        options |= {
            "suppress_sequences": [[token] for token in self._spelt(banned)],
            # With a penalty it stops at so many finished beams, even if the best is not among them.
            "length_penalty": 0,
            "return_scores": True,
            "return_end_token": True,
        }
        if not self._has_encoder:
            options |= {"min_length": min_length, "max_length": max_length}
            pairs = zip(sources, prefixes, strict=True)
            return [self._continue(source, prefix, **options) for source, prefix in pairs]
        results = self._network.translate_batch(
            source=list(map(self._spelt, sources)),
            target_prefix=list(map(self._spelt, prefixes)),
            min_decoding_length=min_length,
            max_decoding_length=max_length,
            max_input_length=0,
            **options,
        )
        return [self._paths(each.hypotheses, each.scores, each.logits) for each in results]

    def _continue(self, source: Tokens, prefix: Tokens, **options: Any) -> list[Path]:
        """Decodes with no encoder. The source is read in one pass, and is no part of a result."""
        prefilled, first = self._vocabulary.decoder_start(source)
        if options.get("return_alternatives"):
            return self._alternatives(self._spelt([*prefilled, first]), prefix, **options)
        (result,) = self._network.generate_batch(
            [self._spelt([first, *prefix])],
            static_prompt=self._spelt(prefilled),
            cache_static_prompt=False,
            **options,
        )
        return self._paths(result.sequences, result.scores, result.logits)

    def _alternatives(self, source: list[str], prefix: Tokens, **options: Any) -> list[Path]:
        """CTranslate2 crashes on alternatives after a static prompt, so the source is forced."""
        for limit in ("min_length", "max_length"):
            options[limit] += len(source) - 1
        (result,) = self._network.generate_batch([source + self._spelt(prefix)], **options)
        # It leaves the first token out if that is the start token.
        has_first = result.sequences[0][: len(source)] == source
        texts = [each[len(source) - 1 + has_first :] for each in result.sequences]
        return self._paths(texts, result.scores, result.logits)

    def sample(self, seed: int, source: Tokens, prefix: Tokens, **options: Any) -> list[Path]:
        """Decodes one source, with random numbers that depend on `seed` alone."""
        with _SEEDED:
            ctranslate2.set_random_seed(seed)
            return self.decode([source], [prefix], **options)[0]

    def _paths(self, texts: Any, log_probs: Any, logits: Any) -> list[Path]:
        rows = logits or [[]] * len(texts)
        return list(map(self._path, texts, log_probs, rows))

    def _path(self, text: Sequence[str], log_prob: float, logits: Sequence[Any]) -> Path:
        tokens = [self._ids[token] for token in text]
        known = [np.asarray(each) for each in logits if each.shape]
        if not known:
            return Path(tokens, log_prob, np.empty((0, self.vocab_size)))
        steps = np.full((len(tokens), self.vocab_size), -np.inf, np.float32)
        first = len(tokens) - len(known)
        steps[first:] = log_softmax(np.stack(known), axis=1)
        if first:  # `return_alternatives` has no logits for the opening that it chose, or before.
            later = steps[np.arange(first, len(tokens)), tokens[first:]]
            steps[first - 1, tokens[first - 1]] = log_prob - later.sum()
        return Path(tokens, log_prob, steps)

    def _spelt(self, ids: Tokens) -> list[str]:
        return [self._tokens[i] for i in ids]
