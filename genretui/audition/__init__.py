"""Hearing an augmentation. Previews are rendered in one child process and played from another."""
