"""Timings of genretui beside its peers: python -m benchmarks --help. docs/performance.md has the figures."""
