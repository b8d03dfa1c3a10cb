"""Every command that reads a small file refuses a huge one, within a cap on memory and time."""

import os
import shlex
import socket

import pytest

from hushkit import ghostor, jedi
from tests.support.commands import run_hushkit
from tests.support.faults import capped

PROVIDERS = "-p {closed} -p {also_closed}"
SITE = "--name a.example --server {closed}"
COMMANDS = [
    "splinter serve HUGE",
    "splinter serve t.csv --token-file HUGE",
    "splinter serve t.csv --warm HUGE",
    "splinter serve t.csv --signatures HUGE",
    f"splinter query 'SELECT ?' --parameters HUGE {PROVIDERS}",
    f"splinter query 'SELECT 1' --token-file HUGE {PROVIDERS}",
    f"splinter query 'SELECT 1' --publisher HUGE {PROVIDERS}",
    "splinter app restaurants HUGE -o out",
    "splinter app routes HUGE -o out",
    "mage match HUGE --on k --listen 127.0.0.1:0",
    "mage inspect HUGE",
    "mage identity HUGE",
    "mage ckks decrypt HUGE --secret-key HUGE",
    "mage ckks pir read HUGE --secret-key HUGE",
    f"veil publish site --key HUGE {SITE}",
    "veil preview site --feedback HUGE",
    "veil serve --state state --publishers HUGE",
    "veil gc --state s3://bucket/veil --store-key HUGE",
    "riverbed policy check HUGE",
    "riverbed serve --state state --env-file HUGE -- python3",
    "riverbed serve --state state --cluster-key HUGE -- python3",
    "riverbed daemon --state state --update HUGE",
    "jedi accept HUGE --state keyring",
    "jedi restore HUGE --state restored",
    "jedi pub -t plant/a -f HUGE --broker {broker} --state keyring",
    "ghostor check-proof HUGE",
    "ghostor accept HUGE --name a --state user",
    "tcplp simulate --topology HUGE",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with (folder / "huge.pem").open("wb") as huge:
        huge.write(b"text " * 100_000)
        huge.truncate(16 << 30)
    (folder / "t.csv").write_text("k,x\n1,2\n")
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("<!doctype html><title>a</title>")
    jedi.Keyring(folder / "keyring").create_hierarchy("plant")
    with ghostor.local(folder / "host") as service:
        ghostor.User(folder / "user", server=service.url, witnesses=service.witnesses)
    return folder


@pytest.fixture(scope="module")
def urls():
    """A broker, and two ports that are ours but take no connection."""
    with jedi.local() as broker, socket.socket() as one, socket.socket() as other:
        urls = {"broker": broker.url}
        for name, each in (("closed", one), ("also_closed", other)):
            each.bind(("127.0.0.1", 0))
            urls[name] = f"http://127.0.0.1:{each.getsockname()[1]}"
        yield urls


@pytest.mark.parametrize("command", COMMANDS)
def test_a_huge_file_is_refused(folder, urls, command):
    words = shlex.split(command.replace("HUGE", "huge.pem").format(**urls))
    # Nothing may fall back on a store or a proxy that the environment names.
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    env |= {"AWS_ENDPOINT_URL": urls["closed"], "AWS_EC2_METADATA_DISABLED": "true"}
    env |= {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}
    result = run_hushkit(*words, status=None, cwd=folder, env=env, preexec_fn=capped())
    assert result.returncode in (1, 2)
    assert "huge.pem" in result.stderr.rpartition("error: ")[2]
