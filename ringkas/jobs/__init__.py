"""The train, evaluate and infer jobs, as plain functions and as gin configures them."""
