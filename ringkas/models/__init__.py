"""Flax networks, vocabularies, decoding and partitioning."""
