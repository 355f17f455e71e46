"""Encoders. `weights` is free of torch; `load` builds the encoder that a spec names."""
