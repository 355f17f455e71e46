"""Splits, folds, artists and songs, as people give them in folders and tables."""

from pathlib import Path

import pytest

from genre_engine.datasets import gtzan_artists, load_dataset
from genre_engine.datasets.artists import artists_in
from genre_engine.datasets.groups import Groups
from genre_engine.datasets.layouts import find_layout
from genre_engine.errors import InputError
from genre_engine.spec.datasets import Csv, Folder, Gtzan
from tests.engine.test_datasets import lay_out

GENRES = ("jazz", "metal")
SONGS = [(genre, number) for genre in GENRES for number in range(9)]


def sides_of(dataset, key):
    """The most splits that the tracks with one key are in."""
    sides = {}
    for track in dataset.tracks:
        sides.setdefault(key(track), set()).add(track.split)
    return max(map(len, sides.values()))


def number_of(track):
    return int(Path(track.name).stem[-1])


@pytest.mark.parametrize(
    "pattern",
    [
        "{genre}/{genre}.000{song}5.{piece}.wav",
        "{genre}/song{song}_{piece}.wav",
        "{genre}/Title {song} - part {piece}.wav",
        "{genre}/title{song}-{piece}0-{piece}9.wav",
        "{genre}/song{song}/{piece}.wav",
    ],
)
def test_the_pieces_of_a_song_are_all_used_and_stay_on_one_side(tmp_path, pattern):
    songs = {pattern.format(genre=g, song=song, piece=piece): (g, song) for g, song in SONGS for piece in range(4)}
    dataset = load_dataset(find_layout(lay_out(tmp_path / "d", songs)))
    assert len(dataset.tracks) == 72
    assert sides_of(dataset, lambda track: songs[track.name]) == 1


@pytest.mark.parametrize("pattern", ["{genre}/{genre}_{n:03}.wav", "{genre}/track-{n}.wav", "{genre}/yt_{n}.wav"])
def test_a_serial_number_makes_no_pieces(tmp_path, pattern):
    names = [pattern.format(genre=genre, n=n) for genre in GENRES for n in range(20)]
    assert len(load_dataset(Folder(path=lay_out(tmp_path / "d", names))).part("test")) == 6


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        ("{genre}/{part}/{n}.wav", ("train", "test")),
        ("{part}/{genre}/{n}.wav", ("train_set", "test_set")),
        ("{part}/{genre}/{n}.wav", ("Training Data", "hold-out")),
        ("{part}/{genre}/{n}.wav", ("dev", "eval")),
        ("{genre}/{part}_{n}.wav", ("train", "test")),
    ],
)
def test_a_split_in_folders_is_kept(tmp_path, pattern, parts):
    names = [pattern.format(genre=genre, n=n, part=parts[n >= 6]) for genre, n in SONGS]
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", names)))
    assert dataset.genres == GENRES
    assert sorted(map(number_of, dataset.part("test"))) == [6, 6, 7, 7, 8, 8]


def test_a_misspelled_split_folder_is_refused_and_a_band_called_train_is_not(tmp_path):
    names = [f"{genre}/{('train', 'test', 'Band')[n % 3]}/{n}.wav" for genre, n in SONGS]
    with pytest.raises(InputError, match="jazz/Band, metal/Band beside its split folders"):
        load_dataset(Folder(path=lay_out(tmp_path / "d", names)))
    names = [
        f"{genre}/{(f'{genre} A', 'B' + genre, 'Train' if genre == 'metal' else 'C')[n % 3]}/{n}.wav"
        for genre, n in SONGS
    ]
    assert "Train" in {track.artist for track in load_dataset(Folder(path=lay_out(tmp_path / "e", names))).tracks}


def manifest(tmp_path, header, cells, **settings):
    lay_out(tmp_path, [f"{genre}{n}.wav" for genre, n in SONGS])
    rows = [f"{genre}{n}.wav,{genre},{cells(genre, n)}" for genre, n in SONGS]
    (tmp_path / "m.csv").write_text("\n".join([f"path,genre,{header}", *rows]))
    return Csv(path=str(tmp_path / "m.csv"), **settings)


@pytest.mark.parametrize(
    ("header", "training", "test"),
    [
        ("subset", "train", "eval"),
        ("is_test", "False", "True"),
        ("Is Train", "1", "0"),
        ("train,holdout", "x,", ",x"),
        ("split,subset", ",train", ",test"),
        ("subset,usage", "small,Training", "medium,Testing"),
    ],
)
def test_a_split_in_a_manifest_is_kept_under_any_heading(tmp_path, header, training, test):
    dataset = load_dataset(manifest(tmp_path, header, lambda _, n: test if n >= 6 else training))
    assert sorted(map(number_of, dataset.part("test"))) == [6, 6, 7, 7, 8, 8]


def test_a_split_that_cannot_be_read_is_refused_until_a_setting_settles_it(tmp_path):
    with pytest.raises(InputError, match=r'line 4: subset is "trian".*did you mean "train"'):
        load_dataset(manifest(tmp_path, "subset", lambda _, n: "test" if n >= 6 else "trian" if n == 2 else "train"))
    with pytest.raises(InputError, match=r'dataset\.split_column = ""'):
        load_dataset(manifest(tmp_path, "partition", lambda _, n: "AB"[n % 2]))
    assert load_dataset(manifest(tmp_path, "partition", lambda _, n: "AB"[n % 2], split_column="")).is_cut
    two = ("old,new", lambda _, n: f"{'test' if n < 3 else 'train'},{'test' if n >= 6 else 'train'}")
    with pytest.raises(InputError, match=r"new, old; name the one to use in dataset\.split_column"):
        load_dataset(manifest(tmp_path, *two))
    assert min(map(number_of, load_dataset(manifest(tmp_path, *two, split_column="new")).part("test"))) == 6


def test_given_folds_are_the_folds(tmp_path):
    spec = manifest(tmp_path, "Fold", lambda _, n: n % 3 + 9)
    folders = Folder(path=lay_out(tmp_path / "d", [f"fold{n % 3 + 9}/{genre}/{n}.wav" for genre, n in SONGS]))
    for fold in (1, 2, 3):
        for one in (spec, folders):
            assert sorted(number_of(track) % 3 for track in load_dataset(one, fold).part("test")) == [fold - 1] * 6
    with pytest.raises(InputError, match="gives 3 folds"):
        load_dataset(spec.model_copy(update={"folds": 5}))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("performer", "{name}"),
        ("Band Name", "{name}"),
        ("artist,artist_name", ",{name}"),
        ("artist,band,artist_location", "{some},{name},Paris"),
    ],
)
def test_artists_in_a_manifest_are_used_under_any_heading(tmp_path, header, cells):
    def row(genre, n):
        return cells.format(name=f"{genre} act {n // 3}", some=f"{genre} act {n // 3}" * (n % 2))

    for seed in range(3):
        dataset = load_dataset(manifest(tmp_path, header, row, split_seed=seed))
        assert sides_of(dataset, lambda track: (track.genre, number_of(track) // 3)) == 1


@pytest.mark.parametrize(
    "pattern",
    ["{genre}/{artist}/Album {n}/{n}.wav", "{genre}/wav/{artist} - LP {n}/{n}.wav", "{genre}/{artist} - x{n}.wav"],
)
def test_artists_in_the_names_of_folders_and_files_stay_on_one_side(tmp_path, pattern):
    names = [pattern.format(genre=genre, n=n, artist=f"Act {genre[0]}{n // 3}") for genre, n in SONGS]
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", names)))
    assert sides_of(dataset, lambda track: (track.genre, number_of(track) // 3)) == 1


def test_gtzan_has_its_artists_as_a_plain_folder_and_its_pieces_are_not_taken_for_it(tmp_path):
    path = lay_out(tmp_path / "d", [f"{g}/{g}.{n:05}.wav" for g in ("blues", "reggae") for n in range(100)])
    dataset = load_dataset(Folder(path=path))
    assert len({track.artist for track in dataset.tracks if track.genre == "blues"}) == 9
    assert sides_of(dataset, lambda track: track.artist) == 1
    with pytest.raises(InputError, match="cut into pieces"):
        load_dataset(Gtzan(path=lay_out(tmp_path / "e", ["blues/blues.00000.0.wav", "blues/blues.00000.1.wav"])))


def test_gtzans_artist_groups_are_those_of_sturms_index(real_data):
    lines = (real_data / "splits/gtzan_artists.txt").read_text(errors="replace").splitlines()
    cells = [[*line.split(":::"), ""] for line in lines if line.strip() and not line.startswith("#")]
    credits = {own[0].strip().removesuffix(".wav"): own[1].strip() for own in cells}
    groups, artists = Groups(), artists_in(credits.values())
    for track, credit in credits.items():
        for key in artists[credit]:
            groups.join(track, f"~{key}")
    assert len(credits) == 1000
    assert all(gtzan_artists.artist_of(track).endswith(groups.root(track)) for track in credits)
