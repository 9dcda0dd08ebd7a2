"""Tiny random models, saved by transformers with the real models' quirks and kinds of tokeniser."""

import copy
import functools
import io
import json
import string

import sentencepiece
import tokenizers
import torch
import transformers

from ringkas.vocabulary.sentencepiece_vocabulary import read_pieces, unigram_tokenizer
from tests.made import SHORT, sample_articles

ROWS = 520
_TEXTS = [article.article for article in sample_articles("train")] + [json.dumps(SHORT)] * 3
# The decoder differs from the encoder in every size, so that none can stand in for another.
_BART = {
    "vocab_size": ROWS,
    "d_model": 64,
    "encoder_layers": 2,
    "encoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 80,
    "max_position_embeddings": 160,
    "forced_eos_token_id": None,
    "decoder_start_token_id": 2,
}
_BERT = {
    "vocab_size": ROWS,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 96,
    "max_position_embeddings": 160,
    "pad_token_id": 2,
}
_LLAMA = {
    "vocab_size": ROWS,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "bos_token_id": None,
    "eos_token_id": None,
}
# The window is shorter than the tests' sources and targets.
_GEMMA = _LLAMA | {
    "bos_token_id": 2,
    "eos_token_id": 1,
    "head_dim": 24,
    "query_pre_attn_scalar": 20,
    "sliding_window": 6,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
    },
}
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\\n' }}"
    "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)


def tiny_mt5(folder, *, tied=False, vocab_size=ROWS):
    """As in mT5-small, the heads do not fill the width, and the vocabulary has byte fallback."""
    torch.manual_seed(0)
    config = transformers.MT5Config(
        vocab_size=vocab_size, d_model=64, d_kv=8, d_ff=96, num_layers=2, num_heads=3
    )
    model = transformers.MT5ForConditionalGeneration(config)
    if not tied:
        model.lm_head.weight = torch.nn.Parameter(torch.randn(vocab_size, 64) * 0.1)
    model.save_pretrained(folder)
    pieces = _pieces(pad_id=0, eos_id=1, unk_id=2, bos_id=-1, byte_fallback=True)
    (folder / "spiece.model").write_bytes(pieces)
    return str(folder)


def tiny_mbart(folder, **sizes):
    """As the real one: a zipped `pytorch_model.bin`, and no `tokenizer.json`."""
    config = transformers.MBartConfig(**_BART | sizes, scale_embedding=True)
    model = _stirred(transformers.MBartForConditionalGeneration(config))
    config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "sentencepiece.bpe.model").write_bytes(_pieces())
    return str(folder)


def tiny_bart(folder, **sizes):
    """In several safetensors files."""
    config = transformers.BartConfig(**_BART | sizes)
    model = _stirred(transformers.BartForConditionalGeneration(config))
    model.save_pretrained(folder, max_shard_size="300KB")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(_TEXTS, ROWS, show_progress=False, special_tokens=special)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def tiny_bert(folder, **sizes):
    """As IndoBERT: pretraining's heads, torch's legacy form, and padding that is not id 0."""
    config = transformers.BertConfig(**_BERT | sizes)
    config.save_pretrained(folder)
    tensors = _stirred(transformers.BertForPreTraining(config)).state_dict()
    old = {k.replace("Norm.weight", "Norm.gamma"): v for k, v in tensors.items()}
    torch.save(old, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    letters = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
    pieces = ["[UNK]", "[MASK]", "[PAD]", "[CLS]", "[SEP]", *string.punctuation, *letters]
    spare = [f"[unused{i}]" for i in range(ROWS - len(pieces))]
    (folder / "vocab.txt").write_text("\n".join([*pieces, *spare]) + "\n")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return str(folder)


def bert_with_decoder(encoder, decoder):
    """From the two configs. As in ours, one matrix is both embeddings and the output layer."""
    model = transformers.EncoderDecoderModel(
        encoder=transformers.BertModel(encoder), decoder=transformers.MBartForCausalLM(decoder)
    )
    shared = model.encoder.embeddings.word_embeddings.weight
    model.decoder.lm_head.weight = model.decoder.model.decoder.embed_tokens.weight = shared
    model.encoder.pooler = None
    return model


def tiny_bert_with_decoder(folder):
    decoder = transformers.MBartConfig(**_BART, scale_embedding=True, is_decoder=True)
    model = _stirred(bert_with_decoder(transformers.BertConfig(**_BERT), decoder))
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return str(folder)


def tiny_xlm_roberta(folder, dtype="float32"):
    """As the real one, its mask token is the last piece, and its positions start at 2."""
    config = transformers.XLMRobertaConfig(
        **_BERT | {"pad_token_id": 1, "max_position_embeddings": 322}, type_vocab_size=1
    )
    _stirred(transformers.XLMRobertaForMaskedLM(config), dtype=dtype).save_pretrained(folder)
    pieces = [(x, 0.0) for x in ("<s>", "<pad>", "</s>", "<unk>")] + read_pieces(_pieces())[3:]
    special = [*(name for name, _ in pieces[:4]), "<mask>"]
    tokenizer = unigram_tokenizer(_pieces(), [*pieces, ("<mask>", 0.0)], 3, special)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def tiny_llama(folder, **sizes):
    """As Llama 3: slow rotations are scaled, and the head is untied."""
    rope = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope |= {"rope_theta": 500.0, "original_max_position_embeddings": 64}
    config = transformers.LlamaConfig(**_LLAMA | sizes, rope_parameters=rope, attention_bias=True)
    return _save_decoder_only(transformers.LlamaForCausalLM(config), folder)


def tiny_qwen2(folder):
    window = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
    config = transformers.Qwen2Config(**_LLAMA, **window)
    return _save_decoder_only(transformers.Qwen2ForCausalLM(config), folder)


def tiny_qwen3(folder):
    config = transformers.Qwen3Config(**_LLAMA, head_dim=24, tie_word_embeddings=True)
    return _save_decoder_only(transformers.Qwen3ForCausalLM(config), folder)


def tiny_gemma3(folder, dtype="float32"):
    config = transformers.Gemma3TextConfig(**copy.deepcopy(_GEMMA), final_logit_softcapping=30.0)
    _stirred(transformers.Gemma3ForCausalLM(config), scale=0, dtype=dtype).save_pretrained(folder)
    return _save_gemmas_tokeniser(folder)


def tiny_t5gemma2(folder, dtype="float32"):
    vision = {"hidden_size": 8, "intermediate_size": 8, "image_size": 4, "patch_size": 2}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    encoder = {"text_config": copy.deepcopy(_GEMMA), "vision_config": vision}
    config = transformers.T5Gemma2Config(
        encoder=encoder | {"mm_tokens_per_image": 1}, decoder=copy.deepcopy(_GEMMA)
    )
    _stirred(
        transformers.T5Gemma2ForConditionalGeneration(config), scale=0, dtype=dtype
    ).save_pretrained(folder)
    return _save_gemmas_tokeniser(folder)


def _save_decoder_only(model, folder):
    """With a tokeniser like Qwen3's: bytes, no unknown token, and tags that are not special."""
    _stirred(model).save_pretrained(folder)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(_TEXTS, ROWS - 20, show_progress=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "chat_template": CHAT}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return str(folder)


def _save_gemmas_tokeniser(folder):
    """BPE that falls back on bytes. A turn ends with another token than a document."""
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
    trained = tokenizers.SentencePieceBPETokenizer(add_prefix_space=False)
    trained.train_from_iterator(_TEXTS, ROWS - 256, show_progress=False, special_tokens=special)
    description = json.loads(trained.to_str())
    model = description["model"]
    model["vocab"] |= {f"<0x{byte:02X}>": len(model["vocab"]) + byte for byte in range(256)}
    model["byte_fallback"] = True
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    tokenizer.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    steps = tokenizers.decoders.Replace("▁", " "), tokenizers.decoders.ByteFallback()
    tokenizer.decoder = tokenizers.decoders.Sequence([*steps, tokenizers.decoders.Fuse()])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $A", special_tokens=[("<bos>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {f"{role}_token": f"<{role}>" for role in ("bos", "eos", "pad", "unk")}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "generation_config.json").write_text('{"eos_token_id": [1, 5]}')
    (folder / "chat_template.jinja").write_text(
        "{{ bos_token }}<start_of_turn>user\n{{ messages[0].content | trim }}<end_of_turn>\n"
        "<start_of_turn>model{{ '\\n' }}"
    )
    return str(folder)


def _stirred(model, scale=1, dtype="float32"):
    """Biases start at 0 and norms at 1, which would hide a mix-up among them."""
    torch.manual_seed(0)
    for name, tensor in model.named_parameters():
        is_scale = "norm" in name.lower() and name.endswith("weight")
        torch.nn.init.normal_(tensor, float(scale * is_scale), 0.1)
    return model.to(getattr(torch, dtype))


@functools.cache
def _pieces(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_TEXTS),
        model_writer=model,
        vocab_size=400,
        character_coverage=1.0,
        required_chars="<>",
        minloglevel=2,
        **options,
    )
    return model.getvalue()
