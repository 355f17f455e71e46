"""Where in a track its clips start."""

from genre_engine.keys import keyed_uniform


def random_start(length: int, clip_samples: int, seed: int, track: str, view: int) -> int:
    """The crop of one view. Every cell with this seed sees the same one."""
    return int(keyed_uniform(seed, "crop", track, view) * max(1, length - clip_samples + 1))


def segment_starts(length: int, clip_samples: int) -> list[int]:
    """Consecutive segments. A last one that lacks under a tenth is moved back, so 29.98 s gives six of 5 s."""
    count = max(1, (length + clip_samples // 10) // clip_samples)
    return [min(index * clip_samples, max(0, length - clip_samples)) for index in range(count)]
