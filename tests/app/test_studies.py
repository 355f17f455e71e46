"""Pre-training, shared networks, leaky scores and the built-in presets, through real workers."""

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch

from genre_engine.datasets.gtzan import fault_filtered
from genre_engine.encoders.images import plain_network
from genre_engine.spec.encoders import EfficientNet, Vgg
from genre_engine.spec.overrides import as_list
from genretui import api
from tests.engine.test_layered import tiny_model
from tests.support import (
    cli,
    cli_json,
    events,
    predictions,
    samples_of,
    sets,
    settled,
    submit,
    tone,
    until,
    write_fma,
    write_wav,
)
from tests.tui.driving import opened

MUSICRECNET = ["encoder.kind=musicrecnet", "encoder.image_size=32", "augment={kind='radio',p=0.5}"]
HEADS = "head.kind=dense,svm-d128,svm-output"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Each public data set's layout with a few tones, and files in place of the downloaded weights."""
    root, names = tmp_path_factory.mktemp("small"), {}
    for name, split in fault_filtered().items():
        if name.startswith(("jazz", "rock")):
            names.setdefault((name[:4], split), name)
    for number, ((genre, _), name) in enumerate(names.items()):
        write_wav(root / "gtzan" / genre / f"{name}.wav", tone(200 + 90 * number, 1))
    splits = ("training", "validation", "test")
    write_fma(root / "fma", [(n, "small", splits[n % 3], ("Folk", "Rock")[n % 2], n) for n in range(6)])
    for number, clip in enumerate(sorted(root.glob("fma/*/*/*.mp3"))):
        write_wav(clip, tone(200 + 90 * number, 1))
    for number in range(3):
        write_wav(root / f"mtat/{number}/song-0-29.mp3", tone(200 + 90 * number, 1))
    for spec in (Vgg(), EfficientNet()):
        safetensors.torch.save_file(plain_network(spec).state_dict(), root / f"{spec.kind}.safetensors")
    return root


def shrunk(name, small):
    preset = api.load_preset(name, ["train.epochs=1", "train.views=1", "seeds=0"])
    dataset = preset.table["dataset"]
    dataset |= {"pieces": 4} if dataset["kind"] == "demo" else {"path": str(small / dataset["kind"])}
    for scope in (preset.table, *as_list(preset.table.get("variant", []))):
        for encoder in scope.get("encoder", {}).get("parts", [scope.get("encoder", {})]):
            if encoder.get("weights") == "clmr":
                encoder["weights"] = "random"
            if encoder.get("kind") in ("vgg16", "efficientnetv2-b0"):
                encoder["weights"] = str(small / f"{encoder['kind']}.safetensors")
            if encoder.get("kind") in ("vgg16", "efficientnetv2-b0", "musicrecnet"):
                encoder["image_size"] = 64
            if encoder.get("kind") == "transformers":
                encoder |= {"model": tiny_model(small, "whisper"), "layer": encoder["layer"] % 3}
    return preset


SIZES = {
    "demo": 14,
    "augmentation-study": 84,
    "clmr-mtat": 1,
    "dash-baseline": 1,
    "dash-clmr-chain": 2,
    "dash-fma": 4,
    "goemans-fma14": 15,
    "goemans-fma8": 21,
    "goemans-gtzan": 21,
    "goemans-search": 10,
    "gtzan-best": 1,
    "gtzan-pretrain": 7,
    "gtzan-quick": 2,
}


@pytest.mark.parametrize("name", api.builtin_presets())
def test_every_built_in_preset_expands_and_runs_shrunk(name, small, store):
    whole = api.load_preset(name, [f"dataset.path={small}"] * (name != "demo"))
    assert len(whole.runs()) == SIZES[name]
    runs = api.run(shrunk(name, small), store, threads=1)
    assert {(run.status, run.detail) for run in runs} == {("finished", "")}
    assert all(run.test or run.is_pretraining for run in runs)


def test_one_preset_pre_trains_and_probes_and_no_probe_is_tested_on_what_was_heard(small, store, tmp_path):
    parent, probe, control = api.run(shrunk("gtzan-pretrain", small), store, threads=1)
    assert (parent.test, probe.parent, control.parent) == (None, parent.id, None)
    assert events(store, parent.id)[0].keys() >= {"train_loss", "valid_accuracy"}
    assert len(set(predictions(store, [probe.id, control.id]))) == 2
    assert "k-NN" in cli("ls").stdout + cli("show", parent.id).stdout
    assert api.plan_removal(api.Catalog(store), [parent.id]).kept == [parent.id]
    with pytest.raises(api.InputError, match="no pre-training run"):
        api.plan(api.load_preset("demo", [f"encoder.weights={probe.id}"]))

    song = samples_of("synthetic:rock/0")
    write_wav(tmp_path / "heard/song.wav", song)
    write_wav(tmp_path / "heard/other.wav", tone(300))
    unlabelled = [
        "dataset.kind=unlabelled",
        f"dataset.path={tmp_path}/heard",
        "train.epochs=1",
        "head.kind=contrastive",
    ]
    (child,) = api.run(api.load_preset("demo", [*unlabelled, "augment={kind='radio'}", f"encoder.weights={parent.id}"]))
    assert (child.status, child.valid) == ("finished", None)
    for number, place in enumerate(f"{split}/{genre}" for split in ("train", "valid", "test") for genre in "ab"):
        write_wav(tmp_path / f"own/{place}/tone.wav", tone(1000 + 100 * number))
    later = sets(
        "dataset.kind=folder", f"dataset.path={tmp_path}/own", f"encoder.weights={child.id}", "head.kind=linear"
    )
    copy = tmp_path / "own/test/a/copy.wav"
    copy.write_bytes(next(small.glob("gtzan/jazz/*00000*")).read_bytes())  # the parent's parent heard this file
    assert "would leak: test/a/copy.wav" in cli("run", "demo", *later, status=2).stderr
    write_wav(copy, np.repeat(song, 2) / 2, 44_100)
    assert "would leak: test/a/copy.wav" in cli("run", "demo", *later, status=1).stderr


def test_three_heads_share_one_network_through_a_stop(preset, store, tmp_path):
    settings = [*MUSICRECNET, HEADS, "train.views=1", "train.epochs=60", "train.early_stopping=false"]
    ids = submit(store, preset, *settings, threads=1)
    until(lambda: events(store, ids[0]))
    api.stop(store, ["tiny"])
    api.resume(store, ["tiny"])
    settled(store)
    assert [[point["epoch"] for point in events(store, i)] for i in ids] == [list(range(1, 61))] * 3
    dense, *svms = (safetensors.numpy.load_file(api.RunFolder(store, i).weights) for i in ids)
    assert [weights["svm.support"].shape[1] for weights in svms] == [128, 3]
    assert all(np.array_equal(weights[name], tensor) for name, tensor in dense.items() for weights in svms)
    alone = api.Store(tmp_path / "alone")
    api.run(api.load_preset(preset, [*settings, "head.kind=svm-d128"]), alone, threads=1)
    assert predictions(alone, ids[1:2]) == predictions(store, ids[1:2])


async def test_leaky_scores_are_called_so_everywhere_and_never_rank(small, store):
    settings = [f"dataset.path={small}/gtzan", "dataset.split=shuffled-segments,fault-filtered", "train.epochs=30"]
    command = ["run", "gtzan-quick", *sets(*settings, "encoder.kind=samplecnn", "encoder.weights=random")]
    by_segment, by_track = cli(*command).stdout.split("\n\n")
    assert ["leaky" in line for line in by_segment.splitlines()[:4]] == [True, False, True, True]
    assert ("Best on validation" in by_segment, "Best on validation" in by_track) == (False, True)
    assert "leaky" not in by_track
    leaky = cli_json("ls")[0]
    assert (leaky["leaky"], leaky["spec"]["train"]["early_stopping"]) == (True, False)
    assert "leaky, by segment" in cli("show", leaky["id"]).stdout
    async with opened(store, (80, 24)) as user:
        await user.sees("%  leaky")
        await user.press("enter")
        await user.sees("leaky, by segment")
        await user.press("escape", "2")
        await user.sees("! leaky")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["encoder.kind=musicrecnet", "head.kind=svm"], 'use "svm-d128"'),
        (["encoder.kind=vgg16", "head.kind=contrastive"], 'needs "samplecnn"'),
        (["encoder.weights=pretrained"], "has no pre-training"),
        (["encoder.weights=0123456789ab"], "is not in"),
        (["dataset.kind=unlabelled", "dataset.path=."], "has no labels"),
    ],
)
def test_settings_that_do_not_go_together_say_so(settings, cause):
    with pytest.raises(api.InputError, match=cause):
        api.plan(api.load_preset("demo", settings))
