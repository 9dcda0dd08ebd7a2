"""The HTTP server: `app.py` has its routes, and `models.py` answers them. It needs no JAX."""
