from genretui.tui.live.gauges import telemetry_lines
from tests.support import ENDLESS, kill_workers, statuses, submit
from tests.tui.driving import opened


async def test_a_real_worker_is_watched_stopped_resumed_and_missed(store, preset):
    submit(store, preset, *ENDLESS)
    async with opened(store) as user:
        await user.sees("running: training", "loss  train", "CPU ", "RAM ", "valid loss", "18/18 tracks")
        await user.press("space", "down")
        await user.sees("1 none", "2 radio", "validation accuracy by epoch")
        await user.press("s", "y")
        await user.sees("■ stopped")
        await user.until(lambda: statuses(store) == ["stopped"] * 2)
        await user.press("r")
        await user.sees("running")
        kill_workers(store)
        await user.sees("? lost", "Press r to resume", seconds=5)


async def test_a_launched_grid_fills_in_and_its_results_open(store, preset):
    async with opened(store, (80, 24)) as user:
        await user.pick("A file")
        await user.answer(str(preset))
        await user.sees("2 cells · 2 runs · 0 done · no estimate yet")
        await user.press("r")
        await user.sees("2/2  ✓ finished", "[100 ]")
        await user.press("l")
        await user.sees("finished")
        await user.press("enter")
        await user.sees("0 of 3 test tracks misclassified", "treble")
        await user.press("escape", "1")
        await user.sees("2 done · nothing to do")
        await user.go_to("seeds")
        await user.press("enter")
        await user.answer("0, 1")
        await user.sees("4 runs · 2 done · about")


def test_each_card_has_its_gauges_and_a_missing_field_is_no_zero():
    def card(uuid, **fields):
        return [{"clips_per_second": 900, "gpu": {"uuid": uuid, "name": "NVIDIA H100", **fields}}] * 3

    first = card(
        "GPU-aaaa", utilisation_percent=87, memory_bytes=4e9, memory_total_bytes=8e9, temperature_c=61, power_w=300
    )
    for width, height in ((78, 4), (158, 2)):
        lines = ["".join(text for text, _ in line) for line in telemetry_lines([first, card("GPU-bbbb")], width)]
        assert len(lines) == height
        assert max(map(len, lines)) <= width
        known, unknown = "".join(lines[: height // 2]), "".join(lines[height // 2 :])
        assert all(text in known for text in ("aaaa H100", "87%", "▅▅▅ 4.0 GB", "61 °C", "300 W"))
        assert unknown.count("n/a") == 4
