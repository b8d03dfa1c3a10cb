"""Riverbed's example apps, and Django's admin on gunicorn, run unmodified under the runtime."""

import os
import re
import shutil
import socket
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests

from hushkit.common.host.children import Child
from tests.riverbed.runtime.conftest import workshop  # noqa: F401
from tests.riverbed.runtime.harness import PATIENCE, Workshop, listen, port_of
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[4] / "examples" / "riverbed"


def free_port():
    with listen() as listener:
        return port_of(listener)


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(shop, arguments, folder, port, variables=(), **options):
    folder.mkdir(exist_ok=True)
    variables = {"PORT": str(port), "HOME": str(folder), "TMPDIR": str(folder), **dict(variables)}
    command, environment = shop.launch(
        arguments, variables=variables, user_ports=[port], persistent_storage=True, **options
    )
    with Child(command, name="the app", env=environment, cwd=folder) as app:
        wait_until(lambda: answers(port) or app.process.poll() is not None, PATIENCE)
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            print(app.log)
        assert app.process.poll() is None


def holds_user_data(shop, path):
    """Whether an app that may store nothing is stopped from printing the file."""
    return shop.run("-c", f"print(open({str(path)!r}, 'rb').read())").returncode == 77


def test_the_microblog(workshop, tmp_path):  # noqa: F811
    with running(workshop, [EXAMPLES / "microblog" / "app.py"], tmp_path, free_port()) as url:
        ann, bob = requests.Session(), requests.Session()
        for name, user in (("ann", ann), ("bob", bob)):
            assert user.post(f"{url}/login", data={"name": name, "password": "open sesame"}).ok
        assert ann.post(f"{url}/post", data={"text": "Hello <world>"}).ok
        assert "Hello &lt;world&gt;" in bob.post(f"{url}/follow", data={"author": "ann"}).text
    assert holds_user_data(workshop, tmp_path / "data" / "microblog.db")


def test_the_backup_service(workshop, tmp_path):  # noqa: F811
    content = bytes(range(256)) * 1200
    with running(workshop, [EXAMPLES / "backup" / "app.py"], tmp_path, free_port()) as url:
        assert requests.put(f"{url}/files/photo.raw", data=content).ok
        assert "photo.raw" in requests.get(f"{url}/files").text
        assert requests.get(f"{url}/files/photo.raw").content == content
    assert holds_user_data(workshop, tmp_path / "data" / "photo.raw")


def test_the_key_value_store(workshop, tmp_path):  # noqa: F811
    ports = [free_port(), free_port()]
    nodes = [f"http://localhost:{port}" for port in ports]
    with ExitStack() as stack:
        for number, port in enumerate(ports):
            variables = {"NODES": ",".join(nodes), "NODE": str(number)}
            app, folder = [EXAMPLES / "kvstore" / "app.py"], tmp_path / str(number)
            stack.enter_context(
                running(workshop, app, folder, port, variables, allowed=["localhost"])
            )
        for key in "abcdef":
            assert requests.put(f"{nodes[0]}/{key}", data=key * 20).ok
            assert requests.get(f"{nodes[1]}/{key}").text == key * 20
    for number in "01":
        assert holds_user_data(workshop, next((tmp_path / number / "data").iterdir()))


@pytest.mark.parametrize("worker", ["sync", "gthread"])
def test_django_admin_on_gunicorn(tmp_path, tmp_path_factory, worker):
    """On SQLite: psycopg calls libpq, which the runtime refuses."""
    shop = Workshop(
        sys.executable,
        Path(os.environ.get("HUSHKIT_TEST_REWRITES", tmp_path_factory.getbasetemp())) / "rewrites",
        tmp_path,
    )
    project = Path(shutil.copy(EXAMPLES / "django_admin" / "project.py", tmp_path))
    project.write_text(project.read_text().replace("backends.postgresql", "backends.sqlite3"))
    (tmp_path / "secret").write_text("s" * 50)
    variables = {"HOME": str(tmp_path), "DJANGO_SUPERUSER_PASSWORD": "open sesame"}
    for command in ("migrate", "createsuperuser --noinput --username ann --email a@localhost"):
        result = shop.run(project, *command.split(), cwd=tmp_path, variables=variables)
        assert result.returncode == 0, result.stderr
    port = free_port()
    gunicorn = f"-m gunicorn -k {worker} -w 2 -t 200 -b 127.0.0.1:{port} project:application"
    with running(shop, gunicorn.split(), tmp_path, port) as url, requests.Session() as ann:

        def submit(path, **fields):
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', ann.get(url + path).text)[1]
            return ann.post(url + path, data={"csrfmiddlewaretoken": token, **fields})

        page = submit("/admin/login/?next=/admin/", username="ann", password="open sesame")
        assert "Site administration" in page.text
        assert "added successfully" in submit("/admin/auth/group/add/", name="Private <club>").text
        assert "Private &lt;club&gt;" in ann.get(f"{url}/admin/auth/group/?q=club").text
        assert ann.get(f"{url}/static/admin/css/base.css").ok
    assert holds_user_data(shop, tmp_path / "site")
