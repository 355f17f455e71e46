"""Losses that a lossless file still shows."""

import pytest

from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.formats import codec_giveaways

WAV = FileFacts(codec="pcm_s16le", rate=44_100, bandwidth_hz=10_032)


@pytest.mark.parametrize(
    ("other", "is_marked"),
    [
        (WAV._replace(codec="flac"), False),
        (WAV._replace(rate=8000, bandwidth_hz=3640), False),
        (WAV._replace(codec="pcm_u8"), True),
        (WAV._replace(bandwidth_hz=5500), True),
    ],
)
@pytest.mark.parametrize("hz", [10_032, 8200])
def test_eight_bits_or_a_codecs_cut_off_give_a_genre_away(other, is_marked, hz):
    other = other._replace(bandwidth_hz=min(other.bandwidth_hz, hz))
    assert bool(codec_giveaways({"a": [WAV._replace(bandwidth_hz=hz)] * 8, "b": [other] * 8})) == is_marked
