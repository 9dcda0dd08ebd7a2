"""What it takes to use a model, whichever engine runs it. Nothing here needs JAX."""
