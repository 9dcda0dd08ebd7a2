"""Scores several systems side by side, and writes the tables. Start at `systems.py`."""
