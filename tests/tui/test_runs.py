from genretui import api
from genretui.tui.theme import LIGHT
from tests.tui.driving import opened


def run_in(store, prefix):
    catalog = api.Catalog(store)
    return catalog.runs[catalog.find(prefix)]


def row_of(user):
    return user.app.screen.query_one("#runs").current[1]


async def test_filter_sort_tag_and_delete(released_store):
    async with opened(released_store) as user:
        await user.sees("8 runs", "#baseline")
        await user.press("slash", *"head=mlp p>0.2")
        await user.sees("1 of 8 runs")
        await user.press(*" nope=1")
        await user.sees('no run has a setting "nope"')
        await user.press("escape", "s", "S")
        await user.sees("valid↑")
        await user.press("home", "down")
        worst = row_of(user)
        assert worst.valid["accuracy"] == min(
            r.valid["accuracy"] for r in api.Catalog(released_store).runs.values() if r.valid
        )
        await user.press("t")
        await user.answer("[/x] 悪い")
        await user.sees("#[/x] #悪い")
        await user.press("n")
        await user.answer("see [link]")
        await user.sees("see [link]")
        assert run_in(released_store, worst.id).tags == ["[/x]", "悪い"]
        await user.press("d")
        await user.sees("Delete 1 run for good?")
        await user.press("n", "d")
        await user.sees("Delete 1 run for good?")
        assert worst.id in released_store.run_ids()
        await user.press("y")
        await user.sees("7 runs")
        assert worst.id not in released_store.run_ids()


async def test_rerun_opens_a_runs_settings_and_an_experiments_preset(released_store):
    async with opened(released_store) as user:
        await user.sees("8 runs")
        run = row_of(user)
        await user.press("e")
        await user.sees(f"from-{run.id[:6]}", "1 cell · 1 run")
        assert user.app.draft.preset().runs()[0].settings() == run.spec
        await user.press("3", "up", "e")
        await user.sees("6 cells · 6 runs")


async def test_mouse_help_palette_and_theme(released_store):
    async with opened(released_store) as user:
        await user.sees("8 runs")
        await user.pilot.click("#runs", offset=(25, 0))
        await user.sees("valid↓")
        await user.pilot.click("#runs", offset=(25, 7))
        await user.pilot.click("#runs", offset=(25, 7))
        await user.sees("test tracks misclassified")
        await user.press("v")
        await user.sees("valid tracks misclassified")
        await user.press("question_mark")
        await user.sees("Hear the misclassified track.")
        await user.press("escape", "ctrl+p", *"light or")
        await user.sees("Switch between light and dark.")
        await user.press("enter")
        await user.until(lambda: user.app.theme == LIGHT.name)
        await user.pilot.click("Banner", offset=(13, 0))
        await user.sees("valid %")
    async with opened(released_store) as user:
        assert user.app.theme == LIGHT.name


async def test_a_damaged_run_takes_nothing_down(released_store):
    async with opened(released_store, (80, 24)) as user:
        await user.sees("8 runs")
        api.RunFolder(released_store, row_of(user).id).predictions.write_text("a\nb")
        await user.press("enter")
        await user.sees("is damaged")
        await user.press("h", "c", "v", "e", "escape", "down", "enter")
        await user.sees("misclassified")
