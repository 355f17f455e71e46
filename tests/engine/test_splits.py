import random
import re
from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from genre_engine.datasets.artists import artist_key, crossing_artists
from genre_engine.datasets.division import divide
from genre_engine.datasets.findings import FileFacts, Findings
from genre_engine.datasets.groups import groups_of
from genre_engine.datasets.tracks import SPLITS, Listing, Track
from genre_engine.errors import InputError
from genre_engine.spec.datasets import Fma, Folder, Gtzan

# A genre, an artist in the manifest, one in the tags, the content, and the recording. Above 20 is no artist.
ROW = st.tuples(st.sampled_from("ab"), st.integers(0, 90), st.integers(0, 90), st.integers(0, 150), st.integers(0, 400))


def data_from(rows):
    def artist(number):
        return f"Band {number}" if number <= 20 else "Various Artists"

    tracks = [Track(f"{n:03}", "", g, artist=artist(a), digest=f"{d:03}") for n, (g, a, _, d, _) in enumerate(rows)]
    facts = {f"{d:03}": FileFacts("", 30, 1, artist=artist(tag).upper()) for _, _, tag, d, _ in rows}
    return tracks, Findings(facts, {f"{d:03}": f"recording {r}" for *_, d, r in rows})


def divided(tracks, findings, fold=None, **settings):
    try:
        return divide(Folder(path="d", **settings), Listing(tracks), findings, fold)
    except InputError as error:
        assert "too small" in str(error) or "genres" in str(error)
        assume(False)


def assert_no_group_is_parted(dataset, findings):
    for key in (lambda t: artist_key(t.artist), lambda t: t.digest, lambda t: findings.recordings[t.digest]):
        sides = {(key(track), track.split) for track in dataset.tracks if key(track)}
        assert len(sides) == len({value for value, _ in sides})
    assert len({(track.genre, track.split) for track in dataset.tracks}) == 6


SEEDED_ROWS = st.builds(
    lambda rng, some: [(rng.choice("ab"), *(rng.randrange(n) for n in (90, 90, 150, 400))) for _ in range(40)] + some,
    st.builds(random.Random, st.integers(0, 10**6)),
    st.lists(ROW, max_size=20),
)


@given(SEEDED_ROWS, st.integers(0, 9))
def test_no_split_parts_a_group_or_depends_on_the_order(rows, seed):
    tracks, findings = data_from(rows)
    dataset = divided(tracks, findings, split_seed=seed)
    assert len(dataset.tracks) + len(dataset.left_out) == len(tracks)
    assert all("another genre" in why for why in dataset.left_out.values())
    assert_no_group_is_parted(dataset, findings)
    assert divided(tracks[::-1], findings, split_seed=seed).tracks == dataset.tracks


@given(SEEDED_ROWS, st.integers(2, 4))
def test_folds_part_no_group_and_hold_each_track_out_once(rows, count):
    tracks, findings = data_from(rows)
    folds = [divided(tracks, findings, fold, folds=count) for fold in range(1, count + 1)]
    for fold in folds:
        assert_no_group_is_parted(fold, findings)
    assert sorted(track.name for fold in folds for track in fold.part("test")) == [t.name for t in folds[0].tracks]
    assert len({fold.digest for fold in folds}) == count


@given(SEEDED_ROWS, st.randoms(use_true_random=False))
def test_a_given_split_keeps_its_test_and_loses_every_earlier_copy(rows, rng):
    tracks, findings = data_from(rows)
    tracks = [track._replace(split=SPLITS[n % 5 % 3]) for n, track in enumerate(tracks)]
    dataset = divided(rng.sample(tracks, len(tracks)), findings)
    ambiguous = {name for name, why in dataset.left_out.items() if "another genre" in why}
    assert {t.name for t in dataset.part("test")} == {t.name for t in tracks if t.split == "test"} - ambiguous
    sides = {(findings.recordings[track.digest], track.split) for track in dataset.tracks}
    assert len(sides) == len({recording for recording, _ in sides})
    assert sorted([*dataset.left_out, *(track.name for track in dataset.tracks)]) == [track.name for track in tracks]


def by_artists(sizes):
    rows = [(genre, artist) for genre in "ab" for artist, size in enumerate(sizes) for _ in range(size)]
    return Listing([Track(str(n), "", g, artist=f"{g}{a}", digest=str(n)) for n, (g, a) in enumerate(rows)])


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([30, 25, 10, 5, 5, *[1] * 25], [70, 15, 15]), ([50, 40, 1], [50, 1, 40]), ([1, 1, 1], [1, 1, 1])],
)
def test_a_split_is_as_stratified_as_its_artists_allow(sizes, expected):
    counts = Counter((t.genre, t.split) for t in divide(Folder(path="d"), by_artists(sizes), None).tracks)
    for genre in "ab":
        assert counts[genre, "train"] == expected[0]
        assert sorted(counts[genre, split] for split in SPLITS) == sorted(expected)


def test_a_genre_of_two_artists_is_an_error_with_a_way_out():
    with pytest.raises(InputError, match=r'"a" is too small .* 20 tracks in 2 groups .*by_artist = false'):
        divide(Folder(path="d"), by_artists([10, 10]), None)
    assert len(divide(Folder(path="d", by_artist=False), by_artists([10, 10]), None).part("test")) == 6


def test_spellings_are_one_artist_and_placeholders_are_none():
    same = ["The Béatles", "beatles ", "Beatles, The", "BEATLES feat. Someone", "Beatles (ft. X)"]
    assert {artist_key(name) for name in same} == {"beatles"}
    assert not any(map(artist_key, ["Various Artists", "VA", "V.A.", "[Unknown Artist]", "n/a", "?", " "]))
    assert len({artist_key(name) for name in ["!!!", "Little Feat", "Little", "坂本龍一", "Variousness"]} - {""}) == 5


def test_a_duo_goes_with_a_member_who_also_stands_alone():
    names = ["Jay-Z", "Jay-Z/Kanye West", "Kanye West & JAY Z", "AC/DC", "Earth, Wind & Fire", "Wind & Water"]
    groups = groups_of([Track(name, "", "a", artist=name, digest=name) for name in names], {}, by_artist=True)
    assert [len(group) for group in groups.values()] == [3, 1, 1, 1]


def test_an_artist_crosses_also_in_a_duo_or_after_a_semicolon():
    sides = {
        "train": ["Jay-Z", "Ana; Bo", "Cy; Di", "Earth, Wind & Fire", "Various Artists", "Ed feat. Flo"],
        "test": ["Kanye West & JAY Z", "Bo", "Eve;Di", "Wind & Water", "Various Artists", "Flo"],
    }
    tracks = [Track(name, "", "a", split, name) for split, names in sides.items() for name in names]
    assert crossing_artists(tracks) == ["Bo", "Di", "Jay-Z"]


def are_one_artist(*credits):
    tracks = [Track(credit, "", "a", artist=credit, digest=credit) for credit in credits]
    return len(groups_of(tracks, {}, by_artist=True)) == 1


@pytest.mark.parametrize(
    "credits",
    [
        ("Nina & Guest", "Nina & Other People"),
        ("Miles Davis", "Davis, Miles", "The Miles Davis Quintet", "Davis, Miles Sextet", "Miles Davis (live)"),
        ("Davis, Miles & Evans, Gil", "Gil Evans and His Orchestra"),
        ("Ana & Gil Evans", "Bo with Gil Evans"),
        ("Ana; Bo", "Cy; Bo"),
        ("Beethoven, Ludwig van", "Ludwig van Beethoven"),
    ],
)
def test_credits_of_one_artist_stay_together(credits):
    assert are_one_artist(*credits)


@pytest.mark.parametrize(
    "credits",
    [
        ("Miles Davis", "Miles Kane"),
        ("Davis, Miles", "Davis, Sammy"),
        ("Band 1", "Band 10"),
        ("Queen", "Queens of the Stone Age"),
        ("Ana & Guest", "Bo & Guest"),
        ("Ana and His Orchestra", "Bo and His Orchestra"),
    ],
)
def test_other_artists_stay_apart(credits):
    assert not are_one_artist(*credits)


@pytest.mark.parametrize("spec", [Fma(path="d", subset="14"), Gtzan(path="d", folds=5), Folder(path="d", folds=3)])
def test_a_genre_that_is_too_small_names_only_settings_that_its_data_set_takes(spec):
    with pytest.raises(InputError, match="too small") as error:
        divide(spec, by_artists([10, 10]), None)
    assert set(re.findall(r"dataset\.(\w+)", str(error.value))) <= type(spec).model_fields.keys()
