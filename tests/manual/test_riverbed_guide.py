"""The guide from its first preview to a restored backup, on one app."""

import os
import shutil
import signal
import ssl
import subprocess
from types import SimpleNamespace

import pytest

from hushkit.common.host.children import Child
from hushkit.riverbed import load_policy, parse_policy
from tests.riverbed.harness import (
    PROBE,
    SECRET,
    Server,
    User,
    copy_of,
    files_holding,
    free_port,
    session,
)
from tests.support.manual import Page
from tests.support.waiting import wait_until

SITE = "site.localhost"


@pytest.mark.slow
def test_the_guide(tmp_path):
    port, folder, state = free_port(), copy_of(PROBE, tmp_path / "app"), tmp_path / "state"
    replace = {
        "/tmp/alice": tmp_path / "alice",
        "/tmp/preview": f"{tmp_path}/preview --listen 127.0.0.1:0",
        "/var/lib/riverbed": state,
        "/mnt/keys": tmp_path / "keys",
        "/backups/today": tmp_path / "backups",
        "0.0.0.0:443": f"127.0.0.1:{port}",
        "127.0.0.1:7402": "127.0.0.1:0",
        "stack example.com": f"stack {SITE}:{port} --tls-ca ca.pem",
        "--trust example.com": f"--trust {SITE}:{port} --tls-ca ca.pem",
        "--policies": "--tls-ca ca.pem --policies",
        "example.com": SITE,
    }
    with Page(
        "docs/riverbed/guide.md", folder, replace=replace, env={"HOME": str(tmp_path)}
    ) as page:
        try_a_preview(page)
        serve = serving(page, tmp_path)
        with serve() as server:
            server.wait_until_listening()
            alice = use_the_site(page, tmp_path, port)
            renew_the_certificate(page, server, port)
            page.run("riverbed backup")
            alice.call("write", path="work/note", text="spoilt")
            page.run("riverbed restore")
        back_up_and_restore(page, state)
        (state / "server.key").unlink()
        with serve() as server:
            server.wait_until_listening()
            assert alice.call("read", path="work/note") == SECRET
            assert alice.call("attribute", path="work/note") == "kept"
            assert alice.call("read", path="fixture.txt") == {"failed": "FileNotFoundError"}
            move_change_and_forget(page, tmp_path, alice)
        page.take("riverbed browse")  # it needs a browser, and has its own test
        signed = page.run("sign-update", replace={"OLD": "a" * 64, "NEW": "b" * 64}).stdout
        child = page.take("TRUSTED-APP")
        assert parse_policy(f"USER-ID: a\n{signed}{child}").at(f"spam.{SITE}").aggregation


def try_a_preview(page):
    page.run("policy new")
    assert "never combined" in page.run("policy check").stdout
    with page.start("riverbed preview") as preview:
        url = preview.wait_until_listening()
        session().post(f"{url}/resolve", json={"name": "analytics.example"})
        for line in page.take("violation: universe").splitlines():
            wait_until(lambda line=line: line.split(": ", 2)[-1] in preview.log)


def serving(page, tmp_path):
    """Return what starts the guide's server, on a software TPM and with no mail relay."""
    page.run("/CN=Our authority")
    page.certify = page.take("subjectAltName", replace={"=DNS:": "=DNS:*.site.localhost,DNS:"})
    subprocess.run(page.certify, shell=True, cwd=page.folder, check=True)
    (tmp_path / "cluster.key").write_text(os.urandom(32).hex())
    hardware = "--tpm /dev/tpmrm0 --tpm-chain maker.pem --mail-relay 127.0.0.1:25"
    cluster = f"--tls-ca ca.pem --cluster-key {tmp_path}/cluster.key"
    command = ["bash", "-c", page.take("riverbed serve", replace={hardware: cluster})]
    return lambda: Child(command, name="the server", env=page.env, cwd=page.folder)


def use_the_site(page, tmp_path, port):
    published = page.run("riverbed stack").stdout
    page.run("--trust")
    assert published in (tmp_path / "policies" / SITE).read_text()
    proxy = SimpleNamespace(url=page.start("riverbed proxy").wait_until_listening())
    alice = User(proxy, "alice", SITE, port)
    alice.url = alice.url.replace("http:", "https:")
    alice.session.verify = str(tmp_path / "policies/.riverbed/ca.pem")
    alice.call("shell", command=f"mkdir work; printf {SECRET} > work/note; rm fixture.txt")
    alice.call("attribute", path="work/note", value="kept")
    return alice


def renew_the_certificate(page, server, port):
    subprocess.run(page.certify, shell=True, cwd=page.folder, check=True)
    server.process.send_signal(signal.SIGHUP)
    renewed = (page.folder / "chain.pem").read_text()
    wait_until(lambda: ssl.get_server_certificate(("127.0.0.1", port)) == renewed)


def back_up_and_restore(page, state):
    page.run("tar --create")
    assert (page.folder / "riverbed.tar").stat().st_mode & 0o077 == 0
    shutil.move(page.folder / "riverbed.tar", state.parent)
    state.rename(state.with_name("lost"))
    page.run("mkdir")
    page.run("tar --extract", replace={"riverbed.tar": "../riverbed.tar"})


def move_change_and_forget(page, tmp_path, alice):
    flags = ("--tls-cert=chain.pem", "--tls-key=key.pem", f"--cluster-key={tmp_path}/cluster.key")
    with Server(tmp_path / "node2", *flags, folder=page.folder) as node2:
        policy = tmp_path / "policies" / SITE
        policy.write_text(f"{load_policy(policy)}{node2.trust}")
        assert "under this policy" in page.run("policy apply").stdout
        alice.call("identity")
        (universe,) = (path.parent.name for path in tmp_path.glob("state/universes/*/entered"))
        names = {"5aebaf0109021356": universe, f"{SITE}:443": f"{SITE}:{node2.port}"}
        page.run("riverbed migrate", replace=names)
        assert alice.call("read", path="work/note") == SECRET
        assert files_holding(node2.state, SECRET)
        page.run("riverbed activity")
        page.run("riverbed export")
        assert SECRET.encode() in (page.folder / "mine.tar").read_bytes()
        assert "has erased" in page.run("riverbed forget").stdout
        assert not files_holding(node2.state, SECRET)
