"""Hearing and seeing an augmentation."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.message import Message

from genre_engine import SAMPLE_RATE
from genre_engine.datasets import load_dataset
from genre_engine.datasets.tracks import SYNTHETIC, Dataset, Track
from genre_engine.errors import cause_of
from genre_engine.spec.augments import AugmentSpec, Chain, Effect, NoEffect, always_applied, steps_of
from genre_engine.spec.datasets import Demo
from genre_engine.spec.grid import expand_section
from genre_engine.spec.problems import PresetError
from genre_engine.spec.run import RunSpec
from genretui import api
from genretui.audition.playback import AUGMENTED, ORIGINAL, Route
from genretui.audition.previews import Preview, Request, distinct_sounds, track_from
from genretui.tui.audition.blind import BlindTest
from genretui.tui.audition.scope import Scope
from genretui.tui.design.draft import Draft
from genretui.tui.design.form import SettingsForm
from genretui.tui.page import Page
from genretui.tui.widgets.dialogs import Ask, Choose, Option
from genretui.tui.widgets.lines import Line, Lines, fitted, wrapped

_TRACK_SAMPLES = 30 * SAMPLE_RATE


class AuditionPage(Page[None]):
    HELP = (
        "Hear an augmentation as the encoder gets it: the same code, rate and draws. Here it is always applied, "
        "whatever its p. Over SSH the sound goes to a page in your own browser; the keys stay here."
    )
    AUTO_FOCUS = "SettingsForm"
    BINDINGS = [
        Binding("space", "play", "Play", tooltip="Play or stop."),
        Binding("b", "switch", "A/B", tooltip="Switch between original and augmented, at the same position."),
        Binding("t", "track", "Track", tooltip="Choose a track: by genre, at random, or any file."),
        Binding("d", "draw", "Draw", tooltip="Draw again: the next view's crop and values."),
        Binding("g", "to_grid", "To grid", tooltip="Add these settings to the grid in Design."),
        Binding("m", "match", "Match", tooltip="Match the augmented take's loudness to the original's, or don't."),
        Binding("l", "loop", "Loop", tooltip="Loop, or play once."),
        Binding("B", "blind", "ABX", tooltip="Take a blind test of whether you can hear the effect."),
        Binding("n", "cell(1)", "Next cell", tooltip="Hear the next augmentation of the grid in Design."),
        Binding("p", "cell(-1)", "Previous cell", show=False, tooltip="Hear the one before."),
        Binding("o", "output", "Output", tooltip="Choose where the sound goes."),
        Binding("y", "copy", "Copy address", show=False, tooltip="Copy the page's address, if the terminal allows."),
        Binding("escape", "back", "Back", show=False, tooltip="Stop, and go back."),
    ]

    class Heard(Message):
        """The output has reported."""

    def __init__(self) -> None:
        super().__init__()
        self.session = api.Audition(lambda heard: self.post_message(self.Heard()))
        self._draft = Draft(api.Preset({"augment": {"kind": "radio"}}, ""))
        self._request = Request(track_from(None), NoEffect())
        self._dataset: Dataset | None = None
        self._route: Route | None = None
        self._rendered: Request | None = None
        self._is_rendering = self._play_when_rendered = False
        self._failure, self._back = "", "design"

    def body(self) -> ComposeResult:
        self._track, self._output = Lines(self._track_line, id="track"), Lines(self._output_lines, id="output")
        self._form = SettingsForm(self._draft, lambda field: field.place[:1] == ("augment",) and field.key != "p")
        self._scopes = {ORIGINAL: Scope("A  original"), AUGMENTED: Scope("B  augmented")}
        yield from (self._track, self._form, Horizontal(*self._scopes.values(), id="scopes"), self._output)

    def on_mount(self) -> None:
        self.session.set_loop(True)
        self.app.attempt(lambda: self.session.connect(Route.default()))
        self._edited()

    def on_unmount(self) -> None:
        self.session.close()

    def on_screen_suspend(self) -> None:
        if self.app.current_mode != "audition":
            self._play_when_rendered = False
            self.session.stop()

    def open_cell(self, spec: RunSpec, dataset: Dataset, back: str) -> None:
        """A training clip of the cell, exactly as its encoder will get it."""
        tracks = dataset.part("train")
        track = self._request.track if self._request.track in tracks else tracks[0]
        self._request = Request(track, spec.augment, spec.seed, 0, spec.encoder.clip_samples, spec.dataset.normalize)
        self._open(spec.augment, dataset, AUGMENTED, back)

    def open_track(self, track: Track, dataset: Dataset, back: str) -> None:
        self._request = Request(track, NoEffect(), samples=_TRACK_SAMPLES, is_padded=False)
        self._open(NoEffect(), dataset, ORIGINAL, back)

    def _open(self, augment: AugmentSpec, dataset: Dataset, side: int, back: str) -> None:
        self._dataset, self._back, self._play_when_rendered, self._rendered = dataset, back, True, None
        self.session.switch(side)
        self._set_augment(augment)

    def _set_augment(self, augment: AugmentSpec) -> None:
        self._draft.open(api.Preset({"augment": augment.table()}, ""))
        self._edited()

    @on(SettingsForm.Edited)
    def _edited(self) -> None:
        """Of a list of values, the first is heard."""
        try:
            augments = expand_section("augment", self._draft.table["augment"], "")
        except PresetError as error:
            self._form.problems = error.problems
            self._form.rebuild()
        else:
            self._form.problems = ()
            self._form.rebuild()
            self._ask_for(replace(self._request, augment=augments[0]))

    def _ask_for(self, request: Request) -> None:
        """One rendering at a time, so a held arrow key skips values and never falls behind."""
        self._request = request
        if not self._is_rendering and request != self._rendered:
            self._is_rendering = True
            self.app.attempt(partial(self._render_preview, request), partial(self._show_preview, request))
        self._redraw()

    def _render_preview(self, request: Request) -> str:
        """Returns why it failed, if it did. The sound does not wait for the pictures."""
        try:
            self.session.load(self.session.render(request))
        except Exception as error:
            self.session.stop()
            return cause_of(error)
        return ""

    def _show_preview(self, request: Request, failure: str) -> None:
        self._is_rendering, self._rendered, self._failure = False, request, failure
        if (preview := self._preview) and request == self._request:
            self._form.remarks = _drawn_values(preview)
            self._form.redraw()
            if self._play_when_rendered:
                self._play_when_rendered = False
                self.session.play()
        self._ask_for(self._request)

    @property
    def _preview(self) -> Preview | None:
        return None if self._failure else self.session.preview

    @on(Heard)
    def _redraw(self) -> None:
        heard, preview = self.session.heard, self._preview
        if isinstance(self.app.screen, BlindTest):
            self.app.screen.status.redraw()
            return
        for side, scope in self._scopes.items():
            take = (preview.original, preview.augmented)[side] if preview else None
            position = heard.position if heard.playing else None
            scope.show_take(take, is_selected=side == self.session.wish.side, position=position)
        self._track.redraw()
        self._output.redraw()

    def _track_line(self, width: int) -> list[Line]:
        request, preview = self._request, self._preview
        about = "  synthetic" * request.track.source.startswith(SYNTHETIC)
        if preview and preview.request.track == request.track:
            start, length = preview.start / SAMPLE_RATE, len(preview.original.audio) / SAMPLE_RATE
            about += f"  {start:.1f}–{start + length:.1f} s  seed {request.seed}, view {preview.request.view}"
        name = fitted(request.track.name, max(12, width - len(about)), keep_end=True).rstrip()
        return [[(name, "bold"), (about, "muted")]]

    def _output_lines(self, width: int) -> list[Line]:
        session, heard, preview = self.session, self.session.heard, self._preview
        if heard.playing:
            state = ("▶ playing", "title")
        elif heard.waiting:
            state = (f"No sound yet: {heard.waiting}", "warn")
        else:
            state = ("■ stopped", "") if preview or self._failure else ("Starting the renderer…", "muted")
        match = f"matched ({preview.matching_db:+.1f} dB)" if session.matched and preview else "not matched"
        facts = f" · {'loop' if session.wish.loop else 'once'} · loudness {match} · {heard.where or 'no output'}"
        lines: list[Line] = [[state, (facts, "muted")]]
        if heard.waiting and heard.address:
            lines += [*wrapped(heard.ssh_line, width), *wrapped(heard.address, width, "accent")]
        elif heard.address and self.has_class("-tall"):
            lines += [[(heard.ssh_line, "muted")], [(heard.address, "muted")]]
        problems = (self._failure, heard.problem and f"{heard.problem} (press o)")
        return lines + [line for problem in problems for line in wrapped(problem, width, "bad")]

    def action_play(self) -> None:
        if self.session.is_on:
            self.session.stop()
        elif self._preview is None:
            self._play_when_rendered, self._rendered = True, None
            self._ask_for(self._request)
        else:
            self.session.play()
            if self.session.heard.problem:
                self._connect(self._route)
        self._redraw()

    def action_switch(self) -> None:
        self.session.switch(1 - self.session.wish.side)
        self._redraw()

    def action_loop(self) -> None:
        self.session.set_loop(not self.session.wish.loop)
        self._redraw()

    def action_match(self) -> None:
        self.session.set_matched(not self.session.matched)
        self._redraw()

    def action_draw(self) -> None:
        self._ask_for(replace(self._request, view=self._request.view + 1))

    def action_blind(self) -> None:
        def left(_: None) -> None:
            self.session.stop()
            self.session.switch(AUGMENTED)
            self.call_later(self._redraw)

        if self._preview:
            self.app.push_screen(BlindTest(self.session), left)

    def action_cell(self, step: int) -> None:
        def turn(sounds: Sequence[AugmentSpec]) -> None:
            here = always_applied(self._request.augment)
            index = next((i + step for i, sound in enumerate(sounds) if always_applied(sound) == here), 0)
            self._set_augment(sounds[index % len(sounds)])

        preset = self.app.draft.preset()
        self.app.attempt(lambda: distinct_sounds(preset.augments()), turn)

    def action_to_grid(self) -> None:
        if self._form.problems:
            self.app.complain("Mend the settings first.")
            return
        self.app.draft.add("augment", self._draft.table["augment"][0])
        self.app.attempt(self.app.draft.keep)
        self.app.tell("Added to the grid. Press 1 to see it.")

    def action_track(self) -> None:
        preset, known = self.app.draft.preset(), self._dataset

        def load() -> Dataset:
            """The data that the screen was opened on, else the design's, else the demo's."""
            try:
                return known or load_dataset(expand_section("dataset", preset.table.get("dataset"), "")[0])
            except api.InputError:
                return load_dataset(Demo())

        def offer(dataset: Dataset) -> None:
            tracks, kind = dataset.part("train"), "synthetic " * dataset.synthetic
            genres = [([t for t in tracks if t.genre == g], g, f"a {kind}training track") for g in dataset.genres]
            options: list[Option] = [(tracks, "At random", ""), *genres, ([], "A file…", "")]
            self.app.ask(Choose("Hear a track", options), lambda picked: chosen(picked[0]))

        def chosen(tracks: list[Track]) -> None:
            if tracks:
                self._hear(random.choice([t for t in tracks if t != self._request.track] or tracks))
            else:
                self.app.ask(Ask("The audio file", is_path=True), named)

        def named(text: str) -> None:
            self.app.attempt(lambda: track_from(Path(text.strip()).expanduser()), self._hear)

        self.app.attempt(load, offer)

    def _hear(self, track: Track) -> None:
        self._ask_for(replace(self._request, track=track, view=0))

    def action_output(self) -> None:
        def options() -> list[Option]:
            browser: Option = (Route("browser"), "Browser", "a page on the machine that you sit at")
            try:
                names = api.Audition.devices()
            except api.InputError as error:
                return [browser, (Route("speakers"), "Speakers", str(error))]
            return [browser, *((Route("speakers", str(i)), name, "on this machine") for i, name in enumerate(names))]

        def offer(found: list[Option]) -> None:
            self.app.ask(Choose("Send the sound to", found), lambda picked: self._connect(picked[0]))

        self.app.attempt(options, offer)

    def _connect(self, route: Route | None) -> None:
        self._route = route
        self.app.attempt(lambda: self.session.connect(route or Route.default()))

    def action_copy(self) -> None:
        if address := self.session.heard.address:
            self.app.copy_to_clipboard(address)
            self.app.tell(address)

    async def action_back(self) -> None:
        await self.app.go(self._back)


def _drawn_values(preview: Preview) -> dict[str, str]:
    """For each setting that is a range, by its path in the form, what this view drew."""
    augment = preview.request.augment
    steps, remarks = iter(preview.steps), {}
    for index, effect in enumerate(steps_of(augment)):
        place = f"augment[0].chain[{index}]" if isinstance(augment, Chain) else "augment[0]"
        if isinstance(effect, Effect) and effect.steps:
            drawn = (f"{k}={v:.3g}" for _ in effect.steps for k, v in next(steps).values)
            remarks[f"{place}.kind"] = f"drew {' '.join(drawn)}"
        elif isinstance(effect, Effect):
            ranges = ((k, v) for k, v in next(steps).values if isinstance(v, float) and effect.table()[k] != v)
            remarks |= {f"{place}.{k}": f"drew {v:.5g}" for k, v in ranges}
    return remarks
