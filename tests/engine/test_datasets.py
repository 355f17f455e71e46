import csv
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_engine.datasets import load_dataset
from genre_engine.datasets.gtzan import fault_filtered
from genre_engine.datasets.manifest import manifest_of
from genre_engine.datasets.tracks import SPLITS
from genre_engine.errors import InputError
from genre_engine.sheets import from_cell, to_csv
from genre_engine.spec.datasets import Csv, Fma, Folder, Gtzan
from tests.support import write_fma


def lay_out(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return str(root)


def tracks_in(*folders, count=20):
    return [f"{folder}/{number}.wav" for folder in folders for number in range(count)]


def test_the_fault_filtered_split_is_torchaudios():
    from torchaudio.datasets import gtzan

    lists = {"train": gtzan.filtered_train, "valid": gtzan.filtered_valid, "test": gtzan.filtered_test}
    assert fault_filtered() == {name: split for split, names in lists.items() for name in names}


def test_real_gtzan_has_the_published_split(real_data):
    dataset = load_dataset(Gtzan(path=str(real_data / "gtzan")))
    assert Counter(track.split for track in dataset.tracks) == {"train": 443, "valid": 197, "test": 290}
    assert not dataset.notices
    assert not {t.digest for t in dataset.part("train")} & {t.digest for t in dataset.part("test")}


def test_kaggles_gtzan_is_found_and_a_missing_track_is_reported(tmp_path):
    names = [f"Data/genres_original/{n.split('.')[0]}/{n}.wav" for n in fault_filtered() if n != "jazz.00054"]
    clutter = ["Data/genres_original/pop/._pop.00002.wav", "Data/images_original/pop/pop00002.png"]
    dataset = load_dataset(Gtzan(path=lay_out(tmp_path / "gtzan", names + clutter)))
    assert len(dataset.tracks) == 929
    assert "jazz.00054" in dataset.notices[0]


@pytest.mark.parametrize(("layout", "suffix"), [(".", "au"), ("genres", "WAV"), ("genres_original", "au.mp3")])
def test_gtzan_is_found_in_each_layout_and_in_the_data_folder(tmp_path, monkeypatch, layout, suffix):
    lay_out(tmp_path / "gtzan", [f"{layout}/{n.split('.')[0]}/{n}.{suffix}" for n in fault_filtered()])
    monkeypatch.setenv("GENRETUI_DATA", str(tmp_path))
    assert [len(load_dataset(Gtzan()).part(split)) for split in SPLITS] == [443, 197, 290]


def test_gtzans_folds_keep_its_test_and_part_no_artist(tmp_path):
    path = lay_out(tmp_path / "gtzan", [f"{n.split('.')[0]}/{n}.wav" for n in fault_filtered()])
    published, folds = (
        load_dataset(Gtzan(path=path)),
        [load_dataset(Gtzan(path=path, folds=4), k) for k in (1, 2, 3, 4)],
    )
    pool = [track.name for track in published.tracks if track.split != "test"]
    assert sorted(track.name for fold in folds for track in fold.part("valid")) == pool
    for fold in folds:
        assert [t.name for t in fold.part("test")] == [t.name for t in published.part("test")]
        assert not {t.artist for t in fold.part("train")} & {t.artist for t in fold.part("valid")}


def test_a_folder_has_one_genre_for_each_spelling_and_names_what_it_passes_over(tmp_path):
    names = [*tracks_in("Rock", "b"), *tracks_in("rock ", count=2), "b/notes.txt", "b/take.xyz", "loose.mp3"]
    root = Path(lay_out(tmp_path / "d", names))
    (root / "b/gone.wav").symlink_to(root / "nowhere")
    (root / "b/again").symlink_to(root)
    (root / "b/linked.WAV").symlink_to(lay_out(tmp_path, ["elsewhere.wav"]) + "/elsewhere.wav")
    dataset = load_dataset(Folder(path=str(root)))
    assert Counter(track.genre for track in dataset.tracks) == {"Rock": 22, "b": 21}
    assert dataset.left_out == {"b/gone.wav": "cannot be opened (No such file or directory)"}
    assert [notice.rpartition(": ")[2] for notice in dataset.notices] == ["b/take.xyz.", "loose.mp3."]


def test_a_made_split_is_stratified_and_follows_its_seed(tmp_path):
    path = lay_out(tmp_path / "d", [*tracks_in("a", "b/album"), "a/cover.jpg", "a/._0.wav", "__MACOSX/a/0.wav"])
    dataset = load_dataset(Folder(path=path))
    sizes = Counter((track.genre, track.split) for track in dataset.tracks)
    assert sizes == {(g, s): n for g in "ab" for s, n in (("train", 14), ("valid", 3), ("test", 3))}
    assert (
        dataset.digest == load_dataset(Folder(path=path)).digest != load_dataset(Folder(path=path, split_seed=1)).digest
    )


def test_a_missing_validation_part_is_cut_from_training_and_copies_of_test_tracks_go(tmp_path):
    root = tmp_path / "d"
    lay_out(root, tracks_in("Train/a", "Train/b") + tracks_in("test/a", "test/b", count=2))
    shutil.copy(root / "test/a/0.wav", root / "Train/b/copy.wav")
    dataset = load_dataset(Folder(path=str(root)))
    assert [track.name for track in dataset.part("test")] == tracks_in("test/a", "test/b", count=2)
    assert len(dataset.part("valid")) == 8
    assert dataset.left_out == {"Train/b/copy.wav": "is a copy of the test track test/a/0.wav"}
    assert "Train/b/copy.wav" not in [track.name for track in dataset.tracks]


def test_a_changed_file_changes_the_digest_even_with_its_size_and_time(tmp_path):
    spec = Folder(path=lay_out(tmp_path / "d", tracks_in("a", "b")))
    before, file = load_dataset(spec).digest, tmp_path / "d/a/0.wav"
    stat = file.stat()
    file.write_text("x" * stat.st_size)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load_dataset(spec).digest != before


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["song.wav"], "no audio in its subfolders"),
        (tracks_in("a"), "needs 2 to"),
        (tracks_in("a", "b", count=1), '"a" is too small to split 3 ways, with 1 track; so is b'),
        (tracks_in("train/a", "train/b", "test/c"), "no training track of c"),
        (tracks_in("train/a", "rock"), "rock beside its split folders"),
    ],
)
def test_a_bad_folder_says_why(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(Folder(path=lay_out(tmp_path / "d", names)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";"),
        lambda text: "My tracks\n\n" + text.replace("path,genre", " Path , GENRE") + ",,,\n\n",
        lambda text: text.replace(",", "\t").replace("\tvalid", "\tVal").replace("\ttrain", "\tTRAINING "),
        lambda text: text.replace("/", "\\").replace(",'=cmd,", ",'=CMD ,", 3),
    ],
)
def test_a_saved_split_reads_back_as_the_same_data(tmp_path, save):
    dataset = load_dataset(Folder(path=lay_out(tmp_path / "d", tracks_in("=cmd", "ロック [live]"))))
    (tmp_path / "split.csv").write_text(save(manifest_of(dataset)), encoding="utf-8")
    assert load_dataset(Csv(path=str(tmp_path / "split.csv"))).tracks == dataset.tracks


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a/9.wav,a,train", "line 3: there is no file"),
        ("C:\\music\\1.wav,a,train", "write it relative"),
        ("a/1.wav,a,tset", 'did you mean "test"'),
        ("a/1.wav,a,", "line 3 has no split"),
        ("a/0.wav,a,test", "listed above"),
    ],
)
def test_a_bad_manifest_names_the_line(tmp_path, row, cause):
    lay_out(tmp_path, tracks_in("a", count=2))
    (tmp_path / "m.csv").write_text(f"path,genre,split\na/0.wav,a,train\n{row}\n")
    with pytest.raises(InputError, match=cause):
        load_dataset(Csv(path=str(tmp_path / "m.csv")))


@given(st.text("=+-@'a ", min_size=1))
def test_no_cell_is_a_formula(text):
    cell = to_csv([[text]]).removesuffix("\r\n")
    assert cell[0] not in "=+-@"
    assert from_cell(cell) == text


def test_fma_has_its_official_split_and_fourteen_genres(real_data, tmp_path):
    rows = {}
    for name in ("medium", "small"):
        with (real_data / f"fma/tracks_{name}.csv").open() as file:
            for row in csv.DictReader(file):
                number = int(row["track_id"])
                rows[number] = (number, row["subset"], row["split"], row["genre_top"], f"{row['split']}{number // 20}")
    root = str(write_fma(tmp_path, rows.values()))
    small, fourteen = (load_dataset(Fma(path=root, subset=subset)) for subset in ("small", 14))
    assert [len(small.part(split)) for split in SPLITS] == [6397, 800, 800]
    assert len(fourteen.tracks) == 1400
    assert [len({track.genre for track in fourteen.part(split)}) for split in SPLITS] == [14] * 3
    assert len({(track.artist, track.split) for track in fourteen.tracks}) == len({t.artist for t in fourteen.tracks})


def test_shuffled_segments_are_a_tenth_of_each_genre_and_called_leaky(tmp_path):
    rows = [(n, "small", "training", ("Folk", "Rock")[n % 2], n) for n in range(20)]
    dataset = load_dataset(Fma(path=str(write_fma(tmp_path, rows)), split="shuffled-segments"))
    train, valid, test = ({track.name for track in dataset.part(split)} for split in SPLITS)
    assert (len(train), len(test), len(train | test)) == (108, 12, 120)
    assert valid == test
    assert sum(track.genre == "Folk" for track in dataset.part("test")) == 6
    assert dataset.notices[0].startswith("Leaky")


def test_music_that_starts_with_a_dot_is_no_hidden_file(tmp_path):
    music = ["a/...And Justice for All/01.wav", "a/.38 Special.wav"]
    path = lay_out(tmp_path / "d", [*tracks_in("a", "b"), *music, "a/.ipynb_checkpoints/0.wav", "a/._0 b.wav"])
    assert {track.name for track in load_dataset(Folder(path=path)).tracks} == {*tracks_in("a", "b"), *music}


def test_a_manifest_loses_no_rows_to_a_quote_and_no_split_to_its_heading(tmp_path):
    names = tracks_in("a", "b", count=6)
    rows = [f"{name},{name[0]},{n // 2},{SPLITS[n // 2 % 3]},title" for n, name in enumerate(names)]
    (file := Path(lay_out(tmp_path, names), "m.csv")).write_text("\n".join(["path,genre,Artist Name,set,title", *rows]))
    assert [(t.artist, t.split) for t in load_dataset(Csv(path=str(file))).tracks[1:3]] == [
        ("0", "train"),
        ("1", "valid"),
    ]
    file.write_text(file.read_text().replace("2,test,title", '2,test,"Heroes', 1))
    with pytest.raises(InputError, match="line 6 opens a quote"):
        load_dataset(Csv(path=str(file)))
