"""Beam search, sampling, their constraints, and the engine that batches requests."""
