"""A job that waits inside an event loop is work in progress, and a server's own ticking is not."""

import sys
from pathlib import Path

import pytest

from tests.riverbed.harness import STORED, Server
from tests.slow.riverbed.runtime.suites import make_environment
from tests.support.waiting import wait_until

JOBS = Path(__file__).parent / "fixtures" / "jobs"
SOON = ("--pause-after", 0.2, "--stop-after", 0.5)
UVICORN = "-m uvicorn app:app --loop "


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    packages = ["fastapi", "uvicorn[standard]", "uvicorn-worker", "gunicorn[gevent]"]
    return make_environment(sys.executable, tmp_path_factory.mktemp("environment"), packages)


def all_stopped(server):
    return {row.state for row in server.universes().values()} == {"stopped"}


def start_job(user, kind, seconds):
    assert user.request("POST", f"/job?kind={kind}&seconds={seconds}").ok


@pytest.mark.parametrize(
    ("command", "tracking"),
    [
        (UVICORN + "asyncio", "universe"),
        (UVICORN + "uvloop", "universe"),
        (UVICORN + "asyncio", "value"),
        ("-m gunicorn -k uvicorn_worker.UvicornWorker app:app", "universe"),
    ],
)
def test_a_waiting_job_finishes(tmp_path, proxy, python, command, tracking):
    kinds = ("task", "background", "thread", "queue", "callback")
    with Server(tmp_path, *SOON, folder=JOBS, app=(python, *command.split())) as server:
        users = [proxy.user(server, STORED, f"TRACKING: {tracking}") for _ in kinds]
        for kind, user in zip(kinds, users, strict=True):
            start_job(user, kind, 5)
        wait_until(lambda: all_stopped(server))
        assert tuple(user.request("GET").json() for user in users) == kinds
    assert "cut short" not in server.log


def test_an_idle_connection_or_worker_is_no_job(tmp_path, proxy, python):
    app = (python, *f"{UVICORN}asyncio --timeout-keep-alive 60".split())
    with Server(tmp_path, folder=JOBS, app=app) as server:
        start_job(proxy.user(server, STORED), "thread", 0)
    assert "cut short" not in server.log


def test_flasks_reloader_is_no_job(tmp_path, proxy):
    (folder := tmp_path / "app").mkdir()
    (folder / "app.py").write_text("import flask\nflask.Flask('idle').run(port=8000, debug=True)")
    with Server(tmp_path / "state", *SOON, folder=folder) as server:
        assert proxy.user(server, STORED).request("GET").status_code == 404
        wait_until(lambda: all_stopped(server), 20)
    assert "cut short" not in server.log


def test_without_the_watch_on_timers_it_would_be_lost(tmp_path, proxy, python):
    """The control: under -E, Python loads nothing of Riverbed's."""
    app = (python, "-E", *f"{UVICORN}asyncio".split())
    with Server(tmp_path, *SOON, folder=JOBS, app=app) as server:
        start_job(user := proxy.user(server, STORED), "task", 600)
        wait_until(lambda: all_stopped(server))
        assert user.request("GET").json() is False


def test_one_that_is_cut_is_reported(tmp_path, proxy, python):
    app = (python, *f"{UVICORN}uvloop".split())
    with Server(tmp_path, *SOON, "--job-limit", 1, folder=JOBS, app=app) as server:
        start_job(proxy.user(server, STORED), "task", 600)
        wait_until(lambda: "it was still at work 1 s after" in server.log)
        start_job(proxy.user(server, STORED), "task", 600)
    assert "it was still at work when the server stopped" in server.log


def test_another_kind_of_loop_is_left_running_up_to_the_limit(tmp_path, proxy, python):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/app.py").write_text(
        "import gevent, os\n"
        "def application(_, start):\n"
        "    gevent.spawn_later(4, os.makedirs, 'done', exist_ok=True)\n"
        "    start('200 OK', [])\n"
        "    return []\n"
    )
    flags, app = (*SOON, "--job-limit", 8), (python, "-m", "gunicorn", "-k", "gevent", "app")
    with Server(tmp_path / "state", *flags, folder=tmp_path / "app", app=app) as server:
        assert (user := proxy.user(server, STORED)).request("GET").ok
        wait_until(lambda: all_stopped(server))
        assert list(server.state.glob("universes/*/app/done"))
        assert "its event loop may have held a job" in user.order("activity")
