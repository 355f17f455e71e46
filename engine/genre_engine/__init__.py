"""Audio in, scores out. The engine knows no terminal and no database."""

SAMPLE_RATE = 22_050
