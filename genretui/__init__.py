"""A terminal experiment manager for music genre classification. `genretui.api` is its Python API."""
