"""Real apps through their life: install, use, upgrade, backup, restore and forget."""

import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import aiohttp
import pytest

from tests.riverbed.harness import (
    EXAMPLES,
    SECRET,
    STORED,
    Listener,
    Proxy,
    Server,
    copy_of,
    files_holding,
    run_async,
)
from tests.slow.riverbed.runtime.suites import make_environment
from tests.support.commands import run_hushkit
from tests.support.waiting import wait_until

FIXTURES = Path(__file__).parent / "fixtures"
VALUE = "TRACKING: value"
GUNICORN = "-m gunicorn --preload --access-logfile - --timeout 600 "


@dataclass
class App:
    packages: str
    command: str
    write: Callable
    page: str | Callable
    install: str = "true"
    upgrade: str = "true"


def post_to_microblog(user, text):
    user.request("POST", "/login", data={"name": "alice", "password": "secret"})
    return user.request("POST", "/post", data={"text": text})


def add_to_wagtail(user, text):
    def submit(path, **fields):
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', user.request("GET", path).text)[1]
        return user.request("POST", path, data={"csrfmiddlewaretoken": token, **fields})

    if "sessionid" not in user.session.cookies:
        submit("/admin/login/", username="admin", password="sesame")
    return submit("/admin/collections/add/", name=text, parent=1)


def run_streamlit(user, text=""):
    """As its page does: ask over a WebSocket for a run of the script, with a query string."""

    async def run():
        query, heard = urlencode({"text": text}).encode(), b""
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{user.url}/_stcore/stream", proxy=user.proxy.url) as stream,
        ):
            await stream.send_bytes(bytes([0x5A, len(query) + 2, 0x0A, len(query)]) + query)
            while b"that is all" not in heard:
                heard += await stream.receive_bytes(timeout=900)
                assert b"Error" not in heard, heard
        return SimpleNamespace(ok=True, text=heard.decode("latin-1"))

    assert user.request("GET").ok
    return run_async(run())


APPS = {
    "wagtail": App(
        "wagtail gunicorn",
        GUNICORN + "blog.wsgi",
        add_to_wagtail,
        "/admin/collections/",
        "PYTHON -m wagtail.bin.wagtail start blog . && PYTHON manage.py migrate -v0 && "
        "DJANGO_SUPERUSER_PASSWORD=sesame PYTHON manage.py createsuperuser --no-input "
        "--username admin --email a@example.com",
        "python manage.py migrate",
    ),
    "streamlit": App(
        "streamlit",
        "-m streamlit run app.py --server.port 8000 --server.headless true "
        "--browser.serverAddress localhost",
        run_streamlit,
        run_streamlit,
    ),
    "microblog": App("flask", "app.py", post_to_microblog, "/", "PYTHON -c 'import app'"),
    "django": App(
        "django gunicorn",
        GUNICORN + "app",
        lambda user, text: user.request("POST", data={"text": text}),
        "/",
        "PYTHON app.py makemigrations notes && PYTHON app.py migrate",
        "python app.py migrate",
    ),
    "fastapi": App(
        "fastapi uvicorn[standard]",
        "-m uvicorn app:app",
        lambda user, text: user.request("POST", json={"text": text}),
        "/",
    ),
    "isso": App(
        "isso setuptools<80",
        "-c __import__('isso').main() -c isso.cfg run",
        lambda user, text: user.request("POST", "/new?uri=a", json={"text": text, "title": "a"}),
        "/?uri=a",
    ),
    "datasette": App(
        "datasette",
        "-m datasette -p 8000 -m metadata.json notes.db",
        lambda user, text: user.request("POST", "/notes/add.json", json={"text": text}),
        "/notes/notes",
        "PYTHON -c \"import sqlite3 as s; s.connect('notes.db').execute('CREATE TABLE notes(a)')\"",
    ),
}


def installed(name, tmp_path):
    """The app's folder, and its interpreter."""
    app, source = APPS[name], (EXAMPLES if name == "microblog" else FIXTURES) / name
    folder = copy_of(source, tmp_path / "app") if source.exists() else tmp_path / "app"
    folder.mkdir(exist_ok=True)
    python = make_environment(sys.executable, tmp_path / "environment", app.packages.split())
    shell(app.install, folder, python)
    return folder, python


def shell(command, folder, python):
    subprocess.run(command.replace("PYTHON", str(python)), shell=True, cwd=folder, check=True)


def serving(name, tmp_path, folder, python, *flags):
    app = APPS[name]
    upgrade = ("--on-upgrade", f"{app.upgrade} && touch upgraded", "--start-timeout", 900)
    command = (python, *app.command.split())
    flags = (*upgrade, "--backup-keys", tmp_path / "keys", *flags)
    return Server(tmp_path / "state", *flags, folder=folder, app=command, spares=None)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", APPS)
def test_a_life(tmp_path, name):
    app, (folder, python) = APPS[name], installed(name, tmp_path)
    with serving(name, tmp_path, folder, python) as server, Proxy(tmp_path / "policies") as proxy:
        users = {f"{SECRET}{n}": proxy.user(server, STORED, *[VALUE] * n) for n in (0, 1)}

        def check(*absent):
            for text, user in users.items():
                page = (
                    app.page(user) if callable(app.page) else user.request("GET", app.page)
                ).text
                others = [*absent, *(users.keys() - {text})]
                assert text in page and not any(other in page for other in others), page

        def write(user, text):
            assert (response := app.write(user, text)).ok, response.text

        for text, user in users.items():
            write(user, text)
        check()
        server.stop()
        (folder / "news.txt").write_text("a new version")
        server.start()
        check()
        assert len(list(server.state.glob("universes/*/app/upgraded"))) == 2
        run_hushkit("riverbed", "backup", "--state", server.state, tmp_path / "backups")
        for user in users.values():
            write(user, "written afterwards")
        run_hushkit(
            "riverbed", "restore", "--state", server.state, tmp_path / "backups", "--replace"
        )
        check("written afterwards")
        assert "violation" not in server.log and "cut short" not in server.log
        for user in users.values():
            user.order("forget")
        assert not files_holding(server.state, SECRET)


@pytest.mark.timeout(1800)
def test_a_hundred_universes_are_migrated_through_a_crash(tmp_path):
    app, (folder, python) = APPS["django"], installed("django", tmp_path)
    with (
        serving("django", tmp_path, folder, python) as server,
        Proxy(tmp_path / "policies") as proxy,
        ThreadPoolExecutor(4) as pool,
    ):
        users = [proxy.user(server, STORED) for _ in range(100)]
        assert all(pool.map(lambda user: app.write(user, user.name).ok, users))
        server.stop()
        with (folder / "notes/models.py").open("a") as models:
            models.write("    stars = models.IntegerField(default=5)\n")
        shell(app.install, folder, python)
        server.start()
        visits = [pool.submit(user.request, "GET") for user in users]
        wait_until(lambda: server.log.count("is upgraded") >= 30, timeout=900)
        wait_until(lambda: list(server.state.glob("rollback/" + "?" * 16)))
        server.kill()
        assert not all(visit.result().ok for visit in visits)
        server.start()
        assert "is rolled back" in server.log
        for user, page in zip(users, pool.map(lambda u: u.request("GET"), users), strict=True):
            assert page.json() == [{"id": 1, "text": user.name, "stars": 5}]


@pytest.mark.timeout(900)
def test_httpbin_answers_alike_in_both_modes(tmp_path):
    python = make_environment(sys.executable, tmp_path / "environment", ["httpbin", "gunicorn"])
    app = (python, *f"{GUNICORN}httpbin:app".split())
    with (
        Server(tmp_path / "state", app=app, spares=None) as server,
        Proxy(tmp_path / "policies") as proxy,
    ):
        for user in (proxy.user(server), proxy.user(server, VALUE)):
            assert user.request("POST", "/post", json=[SECRET]).json()["json"] == [SECRET]
            for path in ("/gzip", "/deflate", "/brotli", "/headers", "/cache", "/redirect/2"):
                assert SECRET in user.request("GET", path, headers={"Note": SECRET}).text, path
            for path in ("/", "/uuid", "/bytes/9", "/stream/3", "/image/png"):
                assert user.request("GET", path).ok, path
        assert "violation" not in server.log


@pytest.mark.timeout(900)
def test_fastapi_may_count_visits_but_not_send_her_data(tmp_path):
    folder, python = installed("fastapi", tmp_path)
    with Listener() as listener, Proxy(tmp_path / "policies") as proxy:
        (folder / "port").write_text(str(listener.port))
        with serving("fastapi", tmp_path, folder, python, *listener.allowed) as server:
            user = proxy.user(server, VALUE)
            for kind, status in (("clean", 200), ("hers", 502)):
                response = user.request("POST", f"/send/{kind}", json={"text": SECRET})
                assert response.status_code == status
            assert listener.got("a visit") and not listener.got(SECRET)
