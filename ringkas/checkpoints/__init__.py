"""The run folder and its checkpoints, and weights from other tools."""
