"""Loads the vocabulary of a model that transformers saved, from a folder or the hub."""

from collections.abc import Callable
from typing import Any

from etils import epath
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.vocabulary.base import MARKERS, ByteVocabulary, Vocabulary
from ringkas.vocabulary.decoder_only import read_decoder_only
from ringkas.vocabulary.sentencepiece_vocabulary import (
    SentencePieceVocabulary,
    read_pieces,
    unigram_tokenizer,
)
from ringkas.vocabulary.tokenizers_vocabulary import TokenizersVocabulary

# Their ids follow those of the SentencePiece model, whose file does not list them.
_MBART_50_LANGUAGES = """
    ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV
    my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID
    ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA
    ur_PK xh_ZA gl_ES sl_SI
""".split()  # noqa: SIM905
# An export's config.json holds the options of its `TokenizersVocabulary` under this key.
EXPORTED_OPTIONS = "ringkas_vocabulary"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー、。，]"
# WordPiece decodes with a space between all words and signs. These remove the unlikely ones.
_WORD_PIECE_JOINS = {
    r"(?<=\w) - (?=\w)": "-",
    r"(?<=\w) / (?=\w)": "/",
    r"(?<=\w) ' (?=\w)": "'",
    r"(?<=\d)\. (?=\d)": ".",
    r" (?=[):;%،؟۔।])|(?<=\() ": "",
    f"(?<={_UNSPACED}) (?={_UNSPACED})": "",
}


def load_vocabulary(name: str) -> Vocabulary:
    """Loads a vocabulary. `name` is a hub name, a folder, a T5 `.model` file, or `bytes`."""
    if name == "bytes":
        return ByteVocabulary()
    try:
        if name.endswith(".model"):
            return SentencePieceVocabulary(epath.Path(name).read_bytes())
        files = ModelFiles(name)
        if options := files.json("config.json").get(EXPORTED_OPTIONS):
            return TokenizersVocabulary(files.require("tokenizer.json").read_bytes(), **options)
        return _READERS[files.model_type(_READERS)](files)
    except Exception as error:
        # For a file that they cannot parse, tokenizers raises ValueError or a bare Exception, and
        # SentencePiece raises RuntimeError. Anything else is not the file's fault.
        if type(error) is not Exception and not isinstance(error, ValueError | RuntimeError):
            raise
        cure = ModelFiles(name).cure
        raise UserError(f"The tokeniser of {name!r} is damaged ({error}). {cure}") from error


def _t5(files: ModelFiles) -> Vocabulary:
    path = files.require("spiece.model", "tokenizer.json")
    if path.name == "tokenizer.json":
        return TokenizersVocabulary(path.read_bytes()).with_added_tokens_as_pieces()
    added = _added_tokens(files)
    # A special token, or one that is spelt like a marker, keeps its id but matches no text.
    texts = {
        i: "" if token.get("special") or token["content"] in MARKERS else token["content"]
        for i, token in added.items()
    }
    return SentencePieceVocabulary(path.read_bytes()).with_added_tokens(texts)


def _added_tokens(files: ModelFiles) -> dict[int, dict[str, Any]]:
    """Returns by id the tokens that transformers lists beside a tokeniser's own file."""
    listed = {i: {"content": x} for x, i in files.optional_json("added_tokens.json").items()}
    described = files.optional_json("tokenizer_config.json").get("added_tokens_decoder", {})
    return listed | {int(i): token for i, token in described.items()}


def _add_tokens(tokenizer: Tokenizer, files: ModelFiles) -> None:
    for i, token in sorted(_added_tokens(files).items()):
        if i >= tokenizer.get_vocab_size():
            add = tokenizer.add_special_tokens if token.get("special") else tokenizer.add_tokens
            add([token["content"]])


def _bart(files: ModelFiles) -> Vocabulary:
    data = files.require("tokenizer.json").read_bytes()
    return TokenizersVocabulary(data, start="</s>", opening="<s>")


def _mbart(files: ModelFiles) -> Vocabulary:
    path = files.require("tokenizer.json", "sentencepiece.bpe.model")
    if path.suffix == ".json":
        tokenizer = Tokenizer.from_buffer(path.read_bytes())
    else:
        # mBART replaces SentencePiece's three control tokens with four, so all ids move by one.
        data = path.read_bytes()
        before, after = ["<s>", "<pad>", "</s>", "<unk>"], [*_MBART_50_LANGUAGES, "<mask>"]
        ordered = [*((t, 0.0) for t in before), *read_pieces(data)[3:], *((t, 0.0) for t in after)]
        tokenizer = unigram_tokenizer(data, ordered, 3, [*before, *after])
        _add_tokens(tokenizer, files)
    known = [code for code in _MBART_50_LANGUAGES if tokenizer.token_to_id(code) is not None]
    if not known:
        raise UserError(f"The tokeniser of {files.name!r} has no language ids. Use mBART-50's.")
    tokenizer.add_special_tokens(known)
    return _as_vocabulary(tokenizer, start="</s>", languages={code[:2]: code for code in known})


def _bert(files: ModelFiles) -> Vocabulary:
    path = files.require("tokenizer.json", "vocab.txt")
    is_json = path.suffix == ".json"
    tokenizer = Tokenizer.from_buffer(path.read_bytes()) if is_json else _from_vocab_txt(files)
    if not isinstance(tokenizer.model, models.WordPiece):  # MiniLM has XLM-R's tokeniser.
        return _as_vocabulary(tokenizer, start="<s>", opening="<s>")
    joins = (decoders.Replace(Regex(spaced), x) for spaced, x in _WORD_PIECE_JOINS.items())
    tokenizer.decoder = decoders.Sequence([decoders.WordPiece(), decoders.Fuse(), *joins])
    roles = {"pad": "[PAD]", "start": "[CLS]", "end": "[SEP]", "unknown": "[UNK]"}
    return _as_vocabulary(tokenizer, opening="[CLS]", **roles)


def _from_vocab_txt(files: ModelFiles) -> Tokenizer:
    settings = files.json("tokenizer_config.json") if files.find("tokenizer_config.json") else {}
    # Not `splitlines`: some pieces are characters that it takes for line ends.
    pieces = files.require("vocab.txt").read_text().removesuffix("\n").split("\n")
    ids = {piece: i for i, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    tokenizer.add_special_tokens([token for token in special if token in ids])
    _add_tokens(tokenizer, files)
    return tokenizer


def _roberta(files: ModelFiles) -> Vocabulary:
    tokenizer = Tokenizer.from_buffer(files.require("tokenizer.json").read_bytes())
    return _as_vocabulary(tokenizer, start="<s>", opening="<s>")


def _t5gemma2(files: ModelFiles) -> Vocabulary:
    tokenizer = Tokenizer.from_buffer(files.require("tokenizer.json").read_bytes())
    return _as_vocabulary(tokenizer, start="<bos>", opening="<bos>", end="<eos>")


def _as_vocabulary(tokenizer: Tokenizer, **options: Any) -> Vocabulary:
    vocabulary = TokenizersVocabulary(tokenizer.to_str().encode(), **options)
    is_unigram = isinstance(tokenizer.model, models.Unigram)
    return vocabulary.with_added_tokens_as_pieces() if is_unigram else vocabulary


_READERS: dict[str, Callable[[ModelFiles], Vocabulary]] = {
    "t5": _t5,
    "mt5": _t5,
    "bart": _bart,
    "mbart": _mbart,
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "llama": read_decoder_only,
    "qwen2": read_decoder_only,
    "qwen3": read_decoder_only,
    "gemma3_text": read_decoder_only,
    "t5gemma2": _t5gemma2,
}

VOCABULARIES = {
    vocabulary.kind: vocabulary
    for vocabulary in (ByteVocabulary, SentencePieceVocabulary, TokenizersVocabulary)
}
