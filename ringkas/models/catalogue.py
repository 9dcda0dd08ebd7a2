"""The model families and kinds of vocabulary, by the names that run folders store."""

from ringkas.models.bart import BartConfig
from ringkas.models.bert import BertConfig
from ringkas.models.network import NetworkConfig
from ringkas.models.sentencepiece_vocabulary import SentencePieceVocabulary
from ringkas.models.t5 import T5Config
from ringkas.models.tokenizers_vocabulary import TokenizersVocabulary
from ringkas.models.vocabulary import ByteVocabulary

FAMILIES: dict[str, type[NetworkConfig]] = {
    config.family: config for config in (T5Config, BartConfig, BertConfig)
}

VOCABULARIES = {
    vocabulary.kind: vocabulary
    for vocabulary in (ByteVocabulary, SentencePieceVocabulary, TokenizersVocabulary)
}
