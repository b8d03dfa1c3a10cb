"""Django's admin on gunicorn, with a PostgreSQL of its own in each universe."""

import re
import sys
import time

from tests.riverbed.harness import EXAMPLES, SECRET, STORED, Proxy, Server, files_holding
from tests.support.waiting import wait_until

FLAGS = (
    *("--first-start", "./database set-up", "--companion", "./database run"),
    *("--companion-port", 5432, "--env", "DJANGO_SUPERUSER_PASSWORD=sesame", "--pause-after", 1),
)
APP = (sys.executable, "-m", "gunicorn", "--timeout", "5", "project")


def submit(user, path, **fields):
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', user.request("GET", path).text)[1]
    return user.request("POST", path, data={"csrfmiddlewaretoken": token, **fields})


def test_django_admin(tmp_path):
    with (
        Server(tmp_path / "state", *FLAGS, folder=EXAMPLES / "django_admin", app=APP) as server,
        Proxy(tmp_path / "policies") as proxy,
    ):
        alice, bob = (proxy.user(server, STORED) for _ in "ab")
        for user in (alice, bob):
            home = submit(user, "/admin/login/?next=/admin/", username="admin", password="sesame")
            assert "Site administration" in home.text
        submit(alice, "/admin/auth/group/add/", name=SECRET)
        assert "color" in alice.request("GET", "/static/admin/css/base.css").text
        assert SECRET not in bob.request("GET", "/admin/auth/group/").text
        wait_until(lambda: {row.state for row in server.universes().values()} == {"paused"})
        # For longer than gunicorn lets a worker be silent.
        time.sleep(7)
        assert SECRET in alice.request("GET", "/admin/auth/group/").text
        assert not files_holding(server.state, "WORKER TIMEOUT")
        for end in (server.stop, server.kill):
            end()
            server.start()
            assert SECRET in alice.request("GET", "/admin/auth/group/").text
        assert "violation" not in server.log
