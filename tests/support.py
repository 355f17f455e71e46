import csv
import json
import os
import signal
import subprocess
import sys
import time
import wave

import av
import numpy as np
import soxr

from genre_engine import SAMPLE_RATE
from genre_engine.audio.decode import decode
from genretui import api
from genretui.jobs.slots import CPU, slot_file
from genretui.store.lines import Tail
from genretui.store.locks import lock

GENRETUI = [sys.executable, "-m", "genretui"]
# Settings under which training goes on until it is stopped.
ENDLESS = ["train.epochs=1000000", "train.early_stopping=false"]


def write_wav(path, samples, rate=SAMPLE_RATE):
    """`samples` is [frames] or [frames, channels]."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(os.fspath(path), "wb") as file:
        file.setparams((samples.reshape(len(samples), -1).shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32767).astype("<i2").tobytes())
    return path


def write_encoded(path, samples, codec, rate=SAMPLE_RATE, layout="mono", bit_rate=0, **tags):
    """`samples` is mono at the engine's rate, and is converted on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    channels = np.repeat(soxr.resample(samples, SAMPLE_RATE, rate), av.AudioLayout(layout).nb_channels)
    frame = av.AudioFrame.from_ndarray(channels[None].astype(np.float32), "flt", layout)
    frame.sample_rate = rate
    with av.open(os.fspath(path), "w") as file:
        file.metadata.update(tags)
        stream = file.add_stream(codec, rate, layout=layout, bit_rate=bit_rate)
        file.mux([packet for packet in (*stream.encode(frame), *stream.encode()) if packet.size])
    return path


def samples_of(source):
    blocks = []
    decode(str(source), blocks.append)
    return np.concatenate(blocks)


def tone(hz, seconds=3.0, level=0.4, rate=SAMPLE_RATE):
    return level * np.sin(2 * np.pi * hz * np.arange(int(seconds * rate)) / rate)


def write_music(root, genres=("bass", "mid", "treble"), tracks=6, seconds=3.0, seed=0):
    rng = np.random.default_rng(seed)
    for index, genre in enumerate(genres):
        for number in range(tracks):
            samples = tone(110 * 5**index * rng.uniform(0.8, 1.25), seconds)
            write_wav(root / genre / f"{number}.wav", samples + rng.normal(0, 0.03, len(samples)))
    return root


def write_fma(root, rows):
    """FMA's layout. A row is (id, subset, split, genre, artist); each file holds only its id."""
    (root / "fma_metadata").mkdir(parents=True)
    with (root / "fma_metadata/tracks.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["", "album", "album", "artist", "set", "set", "track"])
        writer.writerow(["", "id", "information", "id", "split", "subset", "genre_top"])
        writer.writerow(["track_id", *[""] * 6])
        for number, subset, split, genre, artist in rows:
            writer.writerow([number, 1, '<p>Two\nlines, "quoted"</p>', artist, split, subset, genre])
            clip = root / f"fma_medium/{int(number) // 1000:03}/{int(number):06}.mp3"
            clip.parent.mkdir(parents=True, exist_ok=True)
            clip.write_text(str(number))
    return root


def sets(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def cli(*arguments, status=0, **options):
    done = subprocess.run(
        [*GENRETUI, *map(str, arguments)], capture_output=True, timeout=200, **{"text": True, "input": "", **options}
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in str(done.stderr)
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def submit(store, preset, *settings, **options):
    plan = api.plan(api.load_preset(preset, settings))
    api.submit(store, plan, **options)
    return plan.ids


def statuses(store, ids=None):
    catalog = api.Catalog(store)
    return [run.status for run in catalog.runs_of(ids or catalog.runs)]


def settled(store):
    """The catalog, once the queue is empty."""
    until(lambda: not any(job.alive for job in api.Catalog(store).jobs), 200)
    return api.Catalog(store)


def workers(store):
    return [worker for job in api.Catalog(store).jobs for worker in job.workers if worker.pid]


def kill_workers(store):
    for worker in until(lambda: workers(store)):
        os.kill(worker.pid, signal.SIGKILL)
    settled(store)


def cpu_taken():
    """Hold the CPU's slot, as a worker of another store would, so that what is submitted stays queued."""
    return lock(slot_file(CPU))


def events(store, run_id, kind="epoch"):
    return Tail(api.RunFolder(store, run_id).events).events(kind)


def predictions(store, ids):
    return [api.RunFolder(store, run_id).predictions.read_bytes() for run_id in ids]
