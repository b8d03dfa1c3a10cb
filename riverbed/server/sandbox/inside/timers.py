"""Show a job that waits inside an event loop, which looks idle from outside its process.

Each Python in a universe loads this as `sitecustomize`, so it must run on 3.9. While a job's timer
is set, a folder with the process's number is kept in /run; another names each thread that sleeps
though it has no job. It guards no data: an app that lies here only changes when it is paused.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

JOB, VISITED, UNSEEN = "/run/.job-", "/run/.visited", "/run/.unseen-loop"
IDLE = "/run/.idle-"
# A request may start their threads, which poll for ever and do no job.
_RELOADER = "werkzeug._reloader"
_FILE_WATCHERS = ("streamlit.watcher", "watchdog", _RELOADER)
_UNSEEN_LOOPS = ("gevent.hub", "eventlet.hubs", "trio", "twisted.internet.reactor")
# They set timers for their callers.
_GO_BETWEENS = ("asyncio", "anyio", "tornado", "uvloop", "_riverbed", __name__)
# Their own timers only close idle connections.
_SERVERS = ("uvicorn", "hypercorn", "aiohttp.web_protocol")
_STARTERS = ("concurrent.futures", "_riverbed", __name__)
_LOOP_RUNNERS = ("run_forever", "run_until_complete")
_CHECK_SECONDS = 0.25

# Places that set a timer before any request came, and so are doing no user's job.
_pollers: set[object] = set()


def _attempt(change: Callable[[str], None], path: str) -> None:
    try:  # noqa: SIM105, since every start would pay for contextlib
        change(path)
    except OSError:
        pass


def _callers(frame: Any) -> Iterator[tuple[str, Any]]:
    while frame:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back


def _timers_place() -> object:
    for module, frame in _callers(sys._getframe(1)):
        package, is_loop = module.partition(".")[0], frame.f_code.co_name in _LOOP_RUNNERS
        if is_loop or package in _SERVERS or module in _SERVERS:
            break
        if package not in _GO_BETWEENS:
            return frame.f_code, frame.f_lineno
    return None


class _Watch:
    """One loop's timers. The task that opens its port is the server, which ticks for ever."""

    def __init__(self, loop: Any) -> None:
        self._loop, self._call_later = loop, loop.call_later
        self._create_server = loop.create_server
        self._timers: dict[Any, object] = {}
        self._server: object = None
        self._is_shown = self._is_checking = False
        # One calls the other, and which differs between asyncio and uvloop.
        self._depth = 0
        loop.call_at, loop.call_later = map(self._noting, (loop.call_at, loop.call_later))
        loop.create_server = self._serving

    def _noting(self, set_timer: Any) -> Any:
        def noting(*arguments: Any, **options: Any) -> Any:
            self._depth += 1
            try:
                timer = set_timer(*arguments, **options)
                if self._depth == 1 and hasattr(timer, "when"):
                    self._note(timer)
                return timer
            finally:
                self._depth -= 1

        return noting

    async def _serving(self, *arguments: Any, **options: Any) -> Any:
        server = await self._create_server(*arguments, **options)
        if self._server is None:
            # A worker may start after its master has taken the first request.
            self._server = self._task()
            _pollers.update(self._timers.values())
            self._timers.clear()
        return server

    def _task(self) -> object:
        return sys.modules["asyncio"].current_task(self._loop)

    def _note(self, timer: Any) -> None:
        place = _timers_place()
        if place is None or place in _pollers or (self._server and self._server is self._task()):
            return
        if not (self._is_checking or os.access(VISITED, os.F_OK)):
            _pollers.add(place)
            return
        self._timers[timer] = place
        if not self._is_checking:
            self._check()

    def _check(self) -> None:
        now = self._loop.time() - _CHECK_SECONDS
        live = (each for each in self._timers.items() if not each[0].cancelled())
        self._timers = {timer: place for timer, place in live if timer.when() > now}
        self._is_checking = bool(self._timers)
        self.show(running=True)
        if self._is_checking:
            self._depth += 1
            self._call_later(_CHECK_SECONDS, self._check)
            self._depth -= 1

    def show(self, *, running: bool) -> None:
        if self._is_shown != (running and self._is_checking):
            self._is_shown = not self._is_shown
            _attempt(os.mkdir if self._is_shown else os.rmdir, f"{JOB}{os.getpid()}-{id(self)}")


def _watch_loops(events: Any) -> None:
    announce = events._set_running_loop

    def set_running_loop(loop: Any) -> None:
        if hasattr(loop, "__dict__") and not hasattr(loop, "_riverbed_watch"):
            loop._riverbed_watch = _Watch(loop)
        if watch := getattr(loop or events._get_running_loop(), "_riverbed_watch", None):
            watch.show(running=loop is not None)
        announce(loop)

    events._set_running_loop = set_running_loop


def _idling(thread: Any, wait: Any) -> Any:
    def idling(*arguments: Any, **options: Any) -> Any:
        _attempt(os.mkdir, path := f"{IDLE}{thread.native_id}")
        try:
            return wait(*arguments, **options)
        finally:
            _attempt(os.rmdir, path)

    return idling


def _watch_threads(thread_class: Any) -> None:
    start = thread_class.start

    def starting(thread: Any) -> None:
        # Between jobs, AnyIO's workers wait for a set time.
        if type(thread).__module__.startswith("anyio.") and hasattr(thread, "queue"):
            thread.queue.get = _idling(thread, thread.queue.get)
        start(thread)
        callers = (module for module, _ in _callers(sys._getframe(1)))
        starter = next((module for module in callers if not module.startswith(_STARTERS)), "")
        if starter.startswith(_FILE_WATCHERS):
            _attempt(os.mkdir, f"{IDLE}{thread.native_id}")
        if starter == _RELOADER:
            # It gives the server that thread, and polls in its own.
            _attempt(os.mkdir, f"{IDLE}{sys.modules['threading'].get_native_id()}")

    thread_class.start = starting


class _Imports:
    """It finds nothing, but hears of each import, so that no app pays for asyncio unasked."""

    has_patched = watches_threads = False

    @classmethod
    def find_spec(cls, name: str, *_: object) -> None:
        if name in _UNSEEN_LOOPS:
            _attempt(os.mkdir, UNSEEN)
        if name in (*_FILE_WATCHERS, "anyio") and not cls.watches_threads:
            cls.watches_threads = True
            _watch_threads(__import__("threading").Thread)
        events: Any = sys.modules.get("asyncio.events")
        if events and not cls.has_patched and not getattr(events.__spec__, "_initializing", False):
            cls.has_patched = True
            _watch_loops(events)


def _load_the_usual_one() -> None:
    folder, ours = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [each for each in sys.path if each != folder]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Imports)
    _load_the_usual_one()
