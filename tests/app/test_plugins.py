import re
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from genre_engine import plugins
from genre_engine.errors import InputError
from genretui import api
from tests.support import cli, cli_json, cpu_taken, predictions, samples_of, sets, settled, tone, write_wav
from tests.tui.driving import opened

GUIDE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def own(tmp_path, music):
    """The guide's examples, in a folder of their own. Importing the file leaves a mark."""
    code, (preset, *_) = (
        re.findall(rf"```{kind}\n(.*?)```", GUIDE.read_text(), re.DOTALL) for kind in ("python", "toml")
    )
    (folder := tmp_path / "own").mkdir()
    (folder / "mine.py").write_text("\n".join([*code, f"open({str(tmp_path / 'imported')!r}, 'a').close()"]))
    write_wav(folder / "hum.wav", tone(50, 1))
    (folder / "p.toml").write_text(preset.replace('kind = "demo"', f'kind = "folder", path = "{music}"'))
    return folder


def test_plug_ins_train_from_copies_and_an_edit_makes_new_runs(own, store, tmp_path):
    quick = sets("train.epochs=3", "train.views=2")
    with cpu_taken():
        ids = [run["id"] for run in cli_json("run", own / "p.toml", *quick, "--detach")]
        cli("ls"), cli("show", ids[0]), cli("run", own / "p.toml", "--dry-run")
        assert not (tmp_path / "imported").exists()
        code, hum = (own / "mine.py").read_text(), (own / "hum.wav").read_bytes()
        (own / "mine.py").write_text("raise SystemExit")
        (own / "hum.wav").unlink()
        cli("stop", ids[-1]), cli("resume", ids[-1], "--detach")
    assert [run.status for run in settled(store).runs.values()] == ["finished"] * 4
    assert len(set(predictions(store, ids))) == 4
    (tmp_path / "imported").unlink()
    assert "mine.py:mix p=0.5" in cli("compare").stdout
    cli("report", "-o", "r.html")
    assert not (tmp_path / "imported").exists()

    def same_ids():
        return [run["id"] in ids for run in cli_json("run", own / "p.toml", *quick, "--dry-run")]

    (own / "mine.py").write_text(code), (own / "hum.wav").write_bytes(hum)
    own = own.rename(tmp_path / "moved")
    assert same_ids() == [True] * 4
    write_wav(own / "hum.wav", tone(60, 1))
    assert same_ids() == [True, True, True, False]
    (own / "mine.py").write_text(code + "\n")
    assert same_ids() == [False] * 4
    assert "cannot be tracked" in cli("run", own / "p.toml", "--set", "augment[2].file=moved", status=2).stderr


def test_a_cells_baseline_has_its_own_version_of_a_plug_in_wherever_that_lay(own, tmp_path):
    settings = sets("train.epochs=1", "train.views=1", "augment=[{kind='none'},{kind='gain'}]")
    cli("run", own / "p.toml", *settings)
    own = own.rename(tmp_path / "moved")
    cli("run", own / "p.toml", *settings, *sets("seeds=0,1", "train.device=cpu"))
    (own / "mine.py").write_text((own / "mine.py").read_text().replace("1e-6", "1"))
    cli("run", own / "p.toml", *settings)
    cells = cli_json("compare")["rankings"][0]["cells"]
    seeds = {cell["cell"]: cell["seeds"] for cell in cells}
    assert sorted((cell["seeds"], seeds[cell["baseline"]]) for cell in cells) == [(1, 1), (1, 1), (2, 2), (2, 2)]


async def test_a_plug_in_is_auditioned_and_turned(own, store, tmp_path):
    write_wav(tmp_path / "a.wav", tone(440))
    cli("audition", "a.wav", "--augment", "own/mine.py:wobble depth=0 + gain gain_db=0", "-o", "same.wav")
    np.testing.assert_allclose(samples_of("same.wav"), samples_of("a.wav"), atol=1e-4)
    async with opened(store) as user:
        await user.pick("A file")
        await user.answer(str(own / "p.toml"))
        await user.sees("4 cells", "mine.py:wobble")
        await user.go_to("augment[1].depth")
        await user.press("h")
        await user.sees("LUFS", "drew")
        await user.go_to("augment[0].depth")
        await user.press("right")
        await user.sees("0.4")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return audio + np.random.rand()", "another result for the same clip"),
        ("return audio * (1 / 0)", "f.py:f failed in line 3: ZeroDivisionError"),
        ("return np.stack([audio, audio])", "shape (2, 9)"),
        ("return None", "not finite"),
        ("raise SystemExit(3)", "SystemExit"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_bad_plug_in_is_refused_with_its_reason(tmp_path, body, cause):
    (tmp_path / "f.py").write_text(f"import numpy as np\ndef f(audio, sample_rate, rng):\n    {body}\n")
    for _ in range(2):
        with pytest.raises(InputError, match=re.escape(cause)):
            plugins.call(f"{tmp_path}/f.py:f", np.ones(9, np.float32), 1, {})


def test_a_plug_in_may_use_torch_unannounced_and_change_its_argument(tmp_path):
    (tmp_path / "f.py").write_text("def f(audio, sample_rate, rng, by):\n    return audio.mul_(by)\n")
    clip = np.ones(3, np.float32)
    assert plugins.call(f"{tmp_path}/f.py:f", clip, 1, {"by": 2}).tolist() == [2, 2, 2]
    assert clip.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("augment={kind='gone.py:f'}", "which is no file"),
        ("augment[1].p=2", "augment[1].p is 2 but must be a number from 0 to 1"),
        ("encoder.bands=1..2", "encoder.bands"),
        ("score.degrade=[{kind='radoi'}]", 'score.degrade[0].kind is "radoi"'),
        ("encoder={kind='joined',parts=[{kind='musicrecnet'},{kind='handcrafted'}]}", "must all be frozen"),
        ("encoder={kind='joined',parts=[{kind='handcrafted'}]}", "a list of 2 to 16"),
    ],
)
def test_bad_settings_of_parts_name_their_place(own, setting, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        api.load_preset(own / "p.toml", [setting]).runs()


@pytest.mark.parametrize(
    "body",
    [
        "open('gain.txt').read()",
        "np.loadtxt(FOLDER + '/gain.txt')",
        "sys.path.insert(0, FOLDER); import neighbour",
        "soundfile.read(os.path.join(FOLDER, 'hum.wav'))",
        "os.listdir(FOLDER + '/sounds')",
        "subprocess.run(['cat', 'gain.txt'], capture_output=True)",
        "subprocess.check_output('cat gain.txt | wc -c', shell=True)",
        "import concurrent.futures as c; c.ThreadPoolExecutor().submit(np.loadtxt, 'gain.txt').result()",
        "from safetensors.numpy import load_file; load_file('gain.safetensors')",
    ],
)
def test_a_plug_in_that_reads_a_file_that_it_was_not_given_is_refused(tmp_path, monkeypatch, body):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "gain.txt").write_text("2"), (tmp_path / "neighbour.py").write_text(""), (tmp_path / "sounds").mkdir()
    write_wav(tmp_path / "hum.wav", tone(50, 1))
    safetensors.numpy.save_file({"gain": np.ones(1)}, tmp_path / "gain.safetensors")
    imports = f"import os, subprocess, sys, numpy as np, soundfile\nFOLDER = {str(tmp_path)!r}\n"
    (tmp_path / "f.py").write_text(f"{imports}def f(audio, sample_rate):\n    {body}\n    return audio\n")
    for _ in range(2):
        with pytest.raises(InputError, match=rf"f.py:f reads {tmp_path}.*as an argument"):
            plugins.call(f"{tmp_path}/f.py:f", np.ones(9, np.float32), 1, {})


def test_a_plug_in_may_read_what_it_is_given_what_it_wrote_and_its_libraries(tmp_path):
    (tmp_path / "gain.txt").write_text("2")
    (tmp_path / "f.py").write_text(
        "import tempfile, numpy as np, soundfile, colorsys\n"
        "def f(audio, sample_rate, file):\n"
        "    with tempfile.TemporaryDirectory() as folder:\n"
        "        soundfile.write(folder + '/a.wav', audio, sample_rate)\n"
        "        return soundfile.read(folder + '/a.wav')[0] * np.loadtxt(file)\n"
    )
    found = plugins.call(f"{tmp_path}/f.py:f", np.full(3, 0.25, np.float32), 1, {"file": f"{tmp_path}/gain.txt"})
    assert found.tolist() == [0.5] * 3
