"""Training in transformers at its best: autocast, fused AdamW and dynamic padding."""

import collections

import numpy as np


def peer_model(flags, name, **options):
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    kind = AutoModelForSeq2SeqLM if flags.has_encoder else AutoModelForCausalLM
    return kind.from_pretrained(name, **options)


def articles_of(batch, vocabulary=None):
    """Returns one of our batches as a (source, list of targets) for each article."""
    rows = batch.source, batch.source_packing.lengths, batch.labels, batch.target_packing.lengths
    rows = (x.reshape(-1, x.shape[-1]) for x in (*rows, batch.positions))
    # A decoder-only model's batch has a source's end token among the targets.
    end = [vocabulary.end_id] if vocabulary and vocabulary.continues_source else []
    articles = []
    for source, source_lengths, labels, target_lengths, positions in zip(*rows, strict=True):
        sources = np.split(source, source_lengths.cumsum())[:-1]
        packed = (np.split(x, target_lengths.cumsum())[:-1] for x in (labels, positions))
        for own, ids, places in zip(sources, *packed, strict=True):
            targets = np.split(ids, np.flatnonzero(places == 0)[1:])
            articles.append((own.tolist() + end, [target.tolist() for target in targets]))
    return articles


def grouped_by_length(steps):
    """Regroups the steps' articles by length, which leaves the peer the least padding."""
    articles, size = [each for step in steps for each in step], len(steps[0])
    articles.sort(key=lambda article: len(article[0]))
    order = np.random.default_rng(0).permutation(len(steps))
    return [articles[number * size : (number + 1) * size] for number in order]


def token_count(articles):
    """Counts what we do: source tokens, and target tokens after the marker."""
    return sum(len(source) + sum(len(x) - 1 for x in targets) for source, targets in articles)


def as_passes(articles, split_targets=False):
    """Returns a step's forward passes: for each kind of target, a list of (source, target)."""
    passes = collections.defaultdict(list)
    for source, targets in articles:
        for target in targets:
            passes[target[0] if split_targets else None].append((source, target))
    return list(passes.values())


def stepper(model, dtype, compiled=False):
    """Returns what takes optimizer steps, each given as its passes, and waits for the last."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
    forward = torch.compile(model, dynamic=True) if compiled else model

    def padded(rows, padding):
        return pad_sequence(list(map(torch.tensor, rows)), True, padding).to(device)

    def inputs(pairs):
        sources, targets = zip(*pairs, strict=True)
        if not model.config.is_encoder_decoder:  # The loss starts after the target's marker.
            sources = [source + target for source, target in pairs]
            targets = [[-100] * (len(source) + 1) + target[1:] for source, target in pairs]
        tokens = padded(sources, 0)
        return {"input_ids": tokens, "attention_mask": tokens != 0, "labels": padded(targets, -100)}

    def run(steps, rate=5e-5):
        optimizer.param_groups[0]["lr"] = rate
        for passes in steps:
            for pairs in passes:
                with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
                    loss = forward(**inputs(pairs), use_cache=False).loss
                loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        assert loss.isfinite()

    return run
