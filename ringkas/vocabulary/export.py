"""The `tokenizer.json` of an export, which has the markers as tokens."""

from tokenizers import AddedToken, Tokenizer, processors

from ringkas.errors import UserError
from ringkas.vocabulary.base import SEPARATOR, Vocabulary
from ringkas.vocabulary.tokenizers_vocabulary import FILLER


def exported_tokenizer(vocabulary: Vocabulary, rows: int) -> Tokenizer:
    """Returns the tokeniser with the markers. CTranslate2 needs a token for each embedding row."""
    tokenizer = vocabulary.as_tokenizer()
    for marker in vocabulary.markers:
        # `<sep>` is not special, so that it survives `skip_special_tokens`.
        special = marker != SEPARATOR
        token = AddedToken(marker, lstrip=True, rstrip=True, normalized=False, special=special)
        tokenizer.add_tokens([token])
        if tokenizer.token_to_id(marker) != vocabulary.marker_id(marker):
            raise UserError(
                f"The run's tokeniser has a {marker} of its own, so it cannot take ours."
            )
    tokenizer.add_special_tokens([f"{FILLER}{row}>" for row in range(vocabulary.size, rows)])
    end, opening = tokenizer.id_to_token(vocabulary.end_id), vocabulary.options.get("opening")
    template = [token for token in (opening, "$A", end) if token]
    ids = [(token, tokenizer.token_to_id(token)) for token in template if token != "$A"]
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=ids)
    return tokenizer
