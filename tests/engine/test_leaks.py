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


def name_of(genre, number):
    return f"{genre[0].upper()}{'abcdefghi'[number]}ley"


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
        "{genre}/song{song}_{letter}.wav",
        "{genre}/{title}_chunk{piece}_22k.wav",
        "{genre}/{piece}_{title}.wav",
        "{genre}/part{piece}/{title}.wav",
    ],
)
def test_the_pieces_of_a_song_are_all_used_and_stay_on_one_side(tmp_path, pattern):
    songs = {
        pattern.format(genre=g, song=song, piece=piece, letter="abcd"[piece], title=name_of(g, song)): (g, song)
        for g, song in SONGS
        for piece in range(4)
    }
    dataset = load_dataset(find_layout(lay_out(tmp_path / "d", songs)))
    assert len(dataset.tracks) == 72
    assert sides_of(dataset, lambda track: songs[track.name]) == 1
    assert all(not track.artist or "GTZAN" in dataset.notices[0] for track in dataset.tracks)


def test_named_parts_stay_together_even_as_most_of_their_genre(tmp_path):
    songs = {f"{g}/{name_of(g, max(n, 5))}_part{n}.wav": (g, max(n, 5)) for g, n in SONGS}
    assert sides_of(load_dataset(Folder(path=lay_out(tmp_path / "d", songs))), lambda track: songs[track.name]) == 1


@pytest.mark.parametrize(
    "pattern",
    [
        "{genre}/downloads/{title}.wav",
        "{genre}/{half}{genre}/{title}.wav",
        "{genre}/{third}/{title}.wav",
        "{genre}/19{n}0/{title}.wav",
        "{genre}/{half}_{n:03}.wav",
        "{genre}/REC_2024010{day}_10150{n}.wav",
        "{genre}/yt_segment_{n}.wav",
        "{genre}/{title} - Remastered.wav",
    ],
)
def test_names_that_are_not_of_artists_or_songs_group_nothing(tmp_path, pattern):
    halves, thirds = ("early", "late"), ("radio", "vinyl", "youtube")
    names = [
        pattern.format(genre=g, n=n, title=name_of(g, n), half=halves[n % 2], third=thirds[n % 3], day=n % 2)
        for g in GENRES
        for n in range(8)
    ]
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", names)))
    assert {(track.artist, track.song) for track in dataset.tracks} == {("", "")}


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
        ("{genre}/{part}_Night Train {n}.wav", ("train", "test")),
        ("{part}/{genre}/{n}.wav", ("gtzan_train", "gtzan_test")),
        ("{part}/{genre}/{n}.wav", ("Train Data v2", "Test Data v2")),
        ("{part}/{genre}/{n}.wav", ("train_full", "finalTest")),
        ("{genre}/{part}/{n}.wav", ("train_wav", "test_wav")),
        ("{genre}_{part}/{n}.wav", ("train", "test")),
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


def test_bands_named_like_splits_may_stand_in_several_genres(tmp_path):
    bands = {0: "Train", 1: "Night Train"}
    names = [f"{genre}/{bands.get(n, name_of(genre, n))}/{n}.wav" for genre, n in SONGS] + ["jazz/Dev/9.wav"]
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", names)))
    assert {"Train", "Night Train", "Dev"} <= {track.artist for track in dataset.tracks}


@pytest.mark.parametrize("pattern", ["{genre}/{part}_{n}.wav", "{genre}_{part}/{n}.wav", "my_{part}/{genre}/{n}.wav"])
def test_one_misspelled_split_word_is_refused(tmp_path, pattern):
    names = [pattern.format(genre=g, n=n, part="test" if n >= 6 else "train" if n else "trian") for g, n in SONGS]
    with pytest.raises(InputError, match="trian"):
        load_dataset(Folder(path=lay_out(tmp_path / "d", names)))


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
        ("is_test", "NA", "True"),
        ("part", "tr", "te"),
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


@pytest.mark.parametrize(
    ("header", "cells"), [("is_test", ["Flase", *["False"] * 5, *["True"] * 3]), ("split_id", "000000111")]
)
def test_a_column_that_is_headed_as_a_split_is_never_ignored(tmp_path, header, cells):
    with pytest.raises(InputError, match=rf'line 2: {header} is .*dataset\.split_column = ""'):
        load_dataset(manifest(tmp_path, header, lambda _, n: cells[n]))


@pytest.mark.parametrize("header", ["Fold", "fold_3", "cv"])
def test_given_folds_are_the_folds(tmp_path, header):
    spec = manifest(tmp_path, header, lambda _, n: n % 3 + 9)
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
        ("performed_by", "{name}"),
        ("song_id", "{name}"),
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


def test_an_album_artist_only_fills_gaps_and_a_constant_uploader_is_no_artist(tmp_path):
    spec = manifest(tmp_path, "artist,album_artist", lambda genre, n: f"{name_of(genre, n) * (n > 0)},Sampler")
    assert sum("Sampler" in track.artist for track in load_dataset(spec).tracks) == 2
    assert {track.artist for track in load_dataset(manifest(tmp_path, "uploader", lambda *_: "me")).tracks} == {""}


def test_a_youtube_channel_is_its_artist():
    assert all("milesdavis" in own for own in artists_in(["Miles Davis - Topic", "MilesDavisVEVO"]).values())


@pytest.mark.parametrize(
    "pattern",
    [
        "{genre}/{artist}/Album {n}/{n}.wav",
        "{genre}/{artist}/{album}/{n}.wav",
        "{genre}/wav/{artist} - LP {n}/{n}.wav",
        "{genre}/downloads/{artist}/{n}.wav",
        "{genre}/{style} {genre[0]}/{artist}/{n}.wav",
        "{genre}/19{third}0s/{artist}/{n}.wav",
        "{genre}/196{third}/{artist}/{n}.wav",
        "{genre}/{artist} - x{n}.wav",
        "{genre}/2{artist} - x{n}.wav",
        "{genre}/Hits {genre[0]}{third}/0{n} - {artist} - x{n}.wav",
        "{genre}/{album}/0{n} - {artist} - x{n}.wav",
    ],
)
def test_artists_in_the_names_of_folders_and_files_stay_on_one_side(tmp_path, pattern):
    artists = {
        pattern.format(
            genre=genre,
            n=n,
            artist=name_of(genre, n // 3),
            album=f"{genre} record {n}" if n % 6 else "Greatest Hits",
            style=("Cool", "Hard", "Free")[n % 3],
            third=n % 3,
        ): name_of(genre, n // 3)
        for genre in GENRES
        for n in range(15)
    }
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", artists)))
    assert all(artists[track.name] in track.artist for track in dataset.tracks)
    assert sides_of(dataset, lambda track: artists[track.name]) == 1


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
