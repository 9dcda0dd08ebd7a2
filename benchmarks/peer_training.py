"""Training in transformers at its best: autocast, fused AdamW and dynamic padding."""

import collections

import numpy as np


def unpadded(batch, split_targets=False):
    """One of our batches as the peer's passes: for each kind of target, (source, target) lists."""
    passes = collections.defaultdict(list)
    for source, mask, _, positions, labels, groups in zip(*batch, strict=True):
        end = np.flatnonzero(groups)[-1] + 1
        for target in np.split(labels[:end], np.flatnonzero(positions[:end] == 0)[1:]):
            kind = target[0] if split_targets else None
            passes[kind].append((source[mask].tolist(), target.tolist()))
    return list(passes.values())


def stepper(model, dtype, compiled=False):
    """Returns what takes optimizer steps, each given as its passes, and waits for the last."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=0, fused=True)
    forward = torch.compile(model, dynamic=True) if compiled else model

    def padded(rows, padding):
        return pad_sequence(list(map(torch.tensor, rows)), True, padding).to(device)

    def run(steps):
        for passes in steps:
            for pairs in passes:
                sources, targets = zip(*pairs, strict=True)
                source, labels = padded(sources, 0), padded(targets, -100)
                with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
                    loss = forward(source, source != 0, labels=labels, use_cache=False).loss
                loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        assert loss.isfinite()

    return run
