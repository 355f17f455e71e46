"""Decoding all of a data set, and what that shows: bad files, tags, formats and copies."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

from genre_engine.audio.cache import decoded, remember_unreadable
from genre_engine.audio.copies import find_copies
from genre_engine.audio.room import check_room, undecoded
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.tracks import SYNTHETIC, Track

_CHUNK = 4


def _end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _decode_chunk(tracks: Sequence[Track]) -> int:
    for track in tracks:
        decoded(track)
    return len(tracks)


def decode_all(tracks: Sequence[Track], processes: int) -> Generator[int]:
    """Yields how many more are done. PyAV holds the GIL, hence processes; with 0, this process does the work."""
    if not processes:
        yield from (_decode_chunk([track]) for track in tracks)
        return
    done = 0
    while done < len(tracks):
        try:
            with contextlib.closing(_decode_in_pool(tracks[done:], processes)) as steps:
                for more in steps:
                    done += more
                    yield more
        except BrokenExecutor:
            suspects = tracks[done : done + _CHUNK * (processes + 1)]
            _find_crashing_files(undecoded(suspects))
            done += len(suspects)
            yield len(suspects)


def _find_crashing_files(suspects: Sequence[Track]) -> None:
    """Decode each file in a process of its own. One that ends that process too is remembered as unreadable."""
    for track in suspects:
        with _pool(1) as pool:
            pool.submit(_decode_chunk, []).result()  # a process that cannot start is no file's fault
            try:
                pool.submit(_decode_chunk, [track]).result()
            except BrokenExecutor:
                remember_unreadable(track, "crashes the decoder")


def _pool(processes: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _end_with_parent)


def _decode_in_pool(tracks: Sequence[Track], processes: int) -> Generator[int]:
    pool = _pool(processes)
    ahead: deque[Future[int]] = deque()
    try:
        for at in range(0, len(tracks), _CHUNK):
            ahead.append(pool.submit(_decode_chunk, tracks[at : at + _CHUNK]))
            if len(ahead) > 16 * processes:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def decoding_meanwhile(tracks: Sequence[Track], processes: int) -> Iterator[None]:
    """For as long as the block takes. `survey` does the rest, and meets any failure again."""
    over = threading.Event()

    def decode() -> None:
        with contextlib.suppress(Exception), contextlib.closing(decode_all(undecoded(tracks), processes)) as steps:
            any(over.is_set() for _ in steps)

    (thread := threading.Thread(target=decode, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def survey(tracks: Sequence[Track], processes: int, progress: Callable[[int], object] = lambda done: None) -> Findings:
    """Fill the cache with the tracks' audio. `progress` gets the number done, and may raise to give up."""
    if missing := undecoded(tracks):
        check_room(missing)
        done = len(tracks) - len(missing)
        for more in decode_all(missing, processes):
            progress(done := done + more)
    if findings := Findings.recall(tracks):
        return findings
    distinct = {track.digest: track for track in tracks}
    files = {key: decoded(track).facts for key, track in distinct.items()}
    real = [track for key, track in distinct.items() if not files[key].fault and not track.source.startswith(SYNTHETIC)]
    findings = Findings(files, find_copies(real, lambda: progress(len(tracks))))
    findings.remember(tracks)
    return findings
