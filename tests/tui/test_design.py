import subprocess
import sys

from genretui import api
from genretui.store.personal import remember_store
from tests.support import cli_json, cpu_taken, statuses, write_music
from tests.tui.driving import opened


async def test_two_keys_take_an_empty_store_to_a_queued_grid_and_quitting_leaves_it(store):
    with cpu_taken():
        async with opened(store, (80, 24)) as user:
            await user.sees("Start from", "demo")
            await user.press("enter")
            await user.sees("14 cells · 14 runs · 0 done", "synthetic")
            await user.press("r")
            await user.sees("0/14", "queued: waits for the CPU")
            await user.press("q")
        assert "The runs go on: 14" in user.app.return_value
        assert statuses(store) == ["queued"] * 14


async def test_a_grid_is_built_by_keys_and_saved_as_the_same_runs(store, music, tmp_path):
    async with opened(store) as user:
        await user.pick("Nothing")
        await user.sees("1 cell · 1 run")
        await user.go_to("seeds")
        await user.press("enter")
        await user.answer("0..2")
        await user.go_to("dataset[0].kind")
        await user.press("enter")
        await user.pick("folder")
        await user.sees("✗ is missing")
        await user.press("down", "enter")
        await user.sees("tab complete")
        user.app.focused.value = f"{music}/tre"
        await user.press("tab")
        await user.until(lambda: user.app.focused.value == f"{music}/treble/")
        await user.answer(str(music))
        await user.sees("treble     4     1     1")
        await user.go_to("head[0].kind")
        await user.press("enter", "down", "space", "enter")
        await user.sees("2 cells · 6 runs")
        await user.go_to("augment[0].kind")
        await user.press("a")
        await user.pick("radio")
        await user.sees("low_hz")
        await user.press("down", "enter")
        await user.answer("100, 5000")
        await user.sees("100, 5000 Hz", "✗ is 5000 but must be below high_hz (4000)", "6 cells · 18 runs")
        await user.press("r")
        await user.sees("the design: augment[1].low_hz")
        await user.press("enter")
        await user.answer("100, 200..400")
        await user.press("c")
        await user.pick("reverb")
        await user.sees("+ then", "6 cells · 18 runs · 0 done")
        await user.press("x")
        await user.until(lambda: "+ then" not in user.screen)
        await user.press("u")
        await user.sees("+ then", "0 done")

        (tmp_path / "untitled.toml").write_text("precious")
        await user.press("s", "enter")
        await user.sees("Overwrite it?")
        await user.press("n")
        assert (tmp_path / "untitled.toml").read_text() == "precious"
        await user.press("s")
        await user.answer("no/such/folder.toml")
        await user.sees("No such file", "unsaved")
        await user.press("s")
        await user.answer("mine.toml")
        await user.until(lambda: "unsaved" not in user.screen)
        with cpu_taken():
            await user.press("r")
            await user.sees("0/18")
            api.stop(store, ["untitled"])
    saved = cli_json("run", "mine.toml", "--dry-run")
    assert [run["id"] for run in saved] == list(api.Catalog(store).experiments["untitled"].runs)
    assert saved[-1]["spec"]["augment"]["chain"][0]["low_hz"] == {"min": 200, "max": 400}


async def test_an_unsaved_design_outlives_the_app_and_bad_files(store, tmp_path):
    async with opened(store) as user:
        await user.pick("demo")
        await user.sees("14 cells")
        await user.press("enter")
        await user.answer("[/b] 実験")
        await user.until(lambda: list(tmp_path.glob("state/*/unsaved*")))
    (tmp_path / "bad.toml").write_text("head = 'mlp'")
    async with opened(store) as user:
        await user.sees("[/b] 実験", "unsaved")
        await user.press("o")
        await user.pick("A file")
        await user.answer("bad.toml")
        await user.sees("unsaved changes")
        await user.press("y")
        await user.sees("but must be a table", "[/b] 実験")


async def test_an_empty_store_offers_the_recent_ones(released_store, tmp_path):
    remember_store(released_store)
    async with opened(api.Store(tmp_path / "empty")) as user:
        await user.pick(str(released_store.root))
        await user.sees("8 runs", "too-fast")
        assert user.app.store == released_store


def test_the_tuis_process_never_loads_torch():
    pages = ", ".join(f"genretui.tui.{name}.page" for name in ("design", "live", "runs", "audition"))
    code = f"import sys, genretui.tui.app, genretui.audition.session, {pages}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_checking_the_data_reports_it_and_settles_the_split(store, tmp_path):
    root = write_music(tmp_path / "[red] mine", tracks=7)
    (root / "mid/[bad].mp3").write_text("")
    async with opened(store) as user:
        await user.pick("Nothing")
        await user.app.design(lambda: api.Preset({"dataset": {"kind": "folder", "path": str(root)}}, ""))
        await user.sees("settled once the audio")
        await user.press("d")
        await user.answer("nowhere")
        await user.sees("error: No such file")
        await user.press("escape", "d")
        await user.sees("enter accept", "[red] mine")
        await user.press("enter")
        await user.sees("21 usable tracks", "mid/[bad].mp3 cannot be read")
        await user.press("escape")
        await user.sees("Left out: mid/[bad].mp3")
        assert "settled once" not in user.screen
