"""Batches, loss, step, optimizers and the loop. Nothing here needs TensorFlow."""
