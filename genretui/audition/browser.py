"""Playing in a browser, which an SSH tunnel can put on another machine.

The server has one page and one WebSocket, and reads no file on request. Workstations are shared, so both need
the token, and a Host header of this machine's own.
"""

import asyncio
import base64
import contextlib
import getpass
import hashlib
import json
import os
import re
import secrets
import shlex
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from genre_engine import SAMPLE_RATE
from genre_engine.errors import InputError
from genretui.audition.mixer import with_soft_ends
from genretui.audition.playback import FADE_SECONDS, Heard, Wish
from genretui.audition.previews import Samples

DEFAULT_PORT = 8765
# Any port, since a tunnel's near end may have another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
# A playing page reports several times a second, and at least once a second from a background tab.
_SILENT_SECONDS = 2.5


def ssh_line(port: int) -> str:
    """The tunnel to this machine, by the address and port that the present SSH connection came to."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    host, ssh_port = connection[2:] if len(connection) == 4 else (socket.gethostname(), "22")
    options = ["-p", ssh_port] * (ssh_port != "22")
    return shlex.join(["ssh", "-L", f"{port}:127.0.0.1:{port}", "-N", *options, f"{getpass.getuser()}@{host}"])


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"cannot use port {port} ({os.strerror(error.errno or 0)}); choose another") from None


def _policy(page: str) -> str:
    """Only the page's own script and style may run, and it may talk only to this server."""
    allowed = []
    for tag in ("script", "style"):
        inline = page.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
        allowed.append(f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'")
    return "; ".join(["default-src 'none'", *allowed, "img-src data:", "connect-src 'self'", "frame-ancestors 'none'"])


@dataclass(eq=False)
class _Page:
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    heard: Heard = field(default_factory=Heard)
    heard_at: float = 0
    has_sound: bool = False  # browsers keep quiet until the page is clicked


class Browser:
    def __init__(self, port: int | None, on_report: Callable[[], None]) -> None:
        listener, self._token, self._on_report = _listen(port), secrets.token_urlsafe(16), on_report
        port = int(listener.getsockname()[1])
        address = f"http://127.0.0.1:{port}/?token={self._token}"
        self._idle = Heard(where="browser", address=address, ssh_line=ssh_line(port))
        self._html = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        self._state: tuple[Wish, dict[int, bytes]] = Wish(), {}
        self._pages: list[_Page] = []
        self._ended = 0
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._serve(listener))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, listener: socket.socket) -> None:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            host, token = request.headers.get("Host", ""), request.query.get("token", "")
            is_own = _OWN_HOST.fullmatch(host) and request.headers.get("Origin") in (None, f"http://{host}")
            if not is_own or not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
                raise web.HTTPForbidden(text="Open the whole address that genretui shows.")
            return await handler(request)

        app = web.Application(middlewares=[guard])
        app.add_routes([web.get("/", self._show_page), web.get("/sound", self._talk)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()

    async def _show_page(self, _: web.Request) -> web.Response:
        headers = {
            "Content-Security-Policy": _policy(self._html),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
        }
        return web.Response(text=self._html, content_type="text/html", headers=headers)

    async def _talk(self, request: web.Request) -> web.WebSocketResponse:
        link, page = web.WebSocketResponse(heartbeat=20, max_msg_size=4096, compress=False), _Page()
        await link.prepare(request)
        self._pages.append(page)
        sender = asyncio.create_task(self._send_changes(link, page))
        try:
            async for message in link:
                if message.type == WSMsgType.TEXT:
                    self._take_report(page, message.data)
        finally:
            sender.cancel()
            self._pages.remove(page)
            self._on_report()
        return link

    async def _send_changes(self, link: web.WebSocketResponse, page: _Page) -> None:
        """Always the latest state, so a slow link skips previews and never falls behind."""
        sent: dict[int, bytes] = {}
        with contextlib.suppress(ConnectionError):
            while True:
                page.changed.clear()
                wish, takes = self._state
                for side, take in takes.items():
                    if sent.get(side) is not take:
                        await link.send_bytes(take)
                sent = takes
                wish = replace(wish, playing=wish.playing and wish.start != self._ended)
                await link.send_json(asdict(wish) | {"rate": SAMPLE_RATE, "fade": FADE_SECONDS})
                await page.changed.wait()

    def _take_report(self, page: _Page, text: str) -> None:
        with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError):
            said = json.loads(text)
            playing, position, serial = bool(said["playing"]), float(said["position"]), int(said["serial"])
            page.heard = replace(self._idle, playing=playing, position=position, serial=serial)
            page.heard_at, page.has_sound = time.monotonic(), bool(said["hasSound"])
            self._ended = max(self._ended, int(said["ended"]))
            self._on_report()

    def apply(self, wish: Wish, takes: dict[int, Samples]) -> None:
        self._state = wish, self._state[1] | {side: _packed(side, audio) for side, audio in takes.items()}
        for page in list(self._pages):
            self._loop.call_soon_threadsafe(page.changed.set)

    def heard(self) -> Heard:
        pages = list(self._pages)
        page = max(pages, key=lambda page: (page.has_sound, page.heard_at), default=None)
        if page is None or not page.has_sound:
            heard = replace(self._idle, waiting="click the page once, to allow sound" if page else "open the page")
        elif page.heard.playing and time.monotonic() - page.heard_at > _SILENT_SECONDS:
            heard = replace(self._idle, waiting="the page has stopped answering; check the tunnel")
        else:
            heard = page.heard
        return replace(heard, ended=self._ended)


def _packed(side: int, audio: Samples) -> bytes:
    """The side and the peak as float32, then int16 samples: half the bytes for a slow link."""
    peak = float(np.abs(audio).max()) or 1
    samples = np.rint(with_soft_ends(audio, SAMPLE_RATE) / peak * 32767).astype("<i2")
    return np.array([side, peak], "<f4").tobytes() + samples.tobytes()
