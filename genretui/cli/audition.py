"""`audition`: hearing an augmentation, or writing it to a file."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genre_engine import SAMPLE_RATE
from genretui import api
from genretui.cli.console import ForceOption, say
from genretui.cli.run import SetOption

if TYPE_CHECKING:
    from genretui.audition.previews import Preview, Request


def audition(
    file: Annotated[Path | None, typer.Argument(help="Any audio file; else a synthetic demo piece.")] = None,
    augment: Annotated[
        list[str] | None, typer.Option(metavar="'EFFECT KEY=VALUE…'", help="An effect; chain with +, or repeat.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="Step through this preset's augmentations.")] = None,
    settings: SetOption = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE|-", help="Write WAV; with --preset, to a folder.")
    ] = None,
    browser: Annotated[bool, typer.Option("--browser", help="Play in a browser; the default over SSH.")] = False,
    speakers: Annotated[bool, typer.Option("--speakers", help="Play on this machine.")] = False,
    device: Annotated[str | None, typer.Option(help="An output's number or name; see --list-devices.")] = None,
    list_devices: Annotated[bool, typer.Option("--list-devices", help="List this machine's outputs.")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The browser page's port.")] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0.1, max=3600, help="A crop; else the whole file, or 5 with --preset.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the crop and the draws, as in training.")] = 0,
    view: Annotated[int, typer.Option(min=0, help="Another crop and other draws.")] = 0,
    match_loudness: Annotated[bool, typer.Option("--match-loudness", help="As loud as the original.")] = False,
    rate: Annotated[int, typer.Option(min=8000, max=192_000, help="Sample rate of written files.")] = SAMPLE_RATE,
    force: ForceOption = False,
) -> None:
    """Hear an augmentation as the encoder gets it. It is always applied, whatever its p."""
    from genre_engine.spec.phrases import parse_phrase
    from genretui.audition.playback import Route
    from genretui.audition.previews import PREVIEW_SAMPLES, Request, distinct_sounds, track_from
    from genretui.cli.listening import listen

    if list_devices:
        print(*(f"{number} {name}" for number, name in enumerate(api.Audition.devices())), sep="\n")
        return
    if (augment and preset) or (settings and not preset):
        raise api.InputError("give either --augment, or --preset with any --set")
    if (browser or port is not None) and (speakers or device):
        raise api.InputError("give either --browser and --port, or --speakers and --device")
    if preset:
        augments = api.load_preset(preset, settings or ()).augments()
    else:
        augments = (
            api.Preset({"augment": parse_phrase(" + ".join(augment or ["none"]))}, "--augment")
            .anchored(Path.cwd())
            .augments()
        )
    samples = round(seconds * SAMPLE_RATE) if seconds and seconds > 0 else PREVIEW_SAMPLES if preset else None
    track = track_from(file)
    is_measured = match_loudness or output is None
    requests = [Request(track, one, seed, view, samples, is_measured=is_measured) for one in distinct_sounds(augments)]
    with api.Audition() as session:
        session.set_matched(match_loudness)
        if output is None:
            route = Route("browser") if browser or port is not None else Route("speakers") if speakers else None
            listen(session, requests, replace(route or Route.default(), device=device, port=port))
        elif preset or len(requests) > 1:
            _write_folder(session, requests, output, rate, force)
        else:
            _write_file(session, requests[0], output, rate, force)


def _wav(session: "api.Audition", preview: "Preview", rate: int) -> bytes:
    from genretui.audition.export import wav_bytes

    return wav_bytes(preview.augmented.audio, preview.matching_gain if session.matched else 1, rate)


def _write(contents: dict[Path, bytes | str], requests: "list[Request]", force: bool) -> None:
    """No file that the previews are made from is replaced, whoever wrote it."""
    from genre_engine.spec.plugins import texts_in
    from genretui.store.outputs import write_outputs

    inputs = {requests[0].track.source, *texts_in([request.augment.table() for request in requests])}
    for path in contents:
        if os.path.realpath(path) in map(os.path.realpath, inputs):
            raise api.InputError(f"{path} is the file being read; write to another")
    write_outputs(contents, force=force)


def _write_file(session: "api.Audition", request: "Request", output: str, rate: int, force: bool) -> None:
    if output == "-" and sys.stdout.isatty():
        raise api.InputError("-o - writes audio, so pipe it to a player: genretui audition … -o - | ffplay -")
    if output != "-" and Path(output).suffix.lower() != ".wav":
        raise api.InputError(f"-o writes WAV, so {output} must end in .wav")
    preview = session.render(request)
    say(f"{request.track.name}: {preview.drawn}")
    if output == "-":
        sys.stdout.buffer.write(_wav(session, preview, rate))
        sys.stdout.buffer.flush()
    else:
        _write({Path(output): _wav(session, preview, rate)}, [request], force)


def _write_folder(session: "api.Audition", requests: "list[Request]", output: str, rate: int, force: bool) -> None:
    from genretui.audition.export import file_name

    folder = Path(output)
    if output == "-" or folder.suffix.lower() == ".wav" or folder.is_file():
        raise api.InputError(f"there are {len(requests)} previews to write, so -o must name a folder")
    contents: dict[Path, bytes | str] = {}
    for number, request in enumerate(dict.fromkeys([requests[0].crop, *requests])):
        preview = session.render(request)
        contents[folder / file_name(number, preview.drawn if number else "original")] = _wav(session, preview, rate)
    _write(contents, requests, force)
    print(*contents, sep="\n")
