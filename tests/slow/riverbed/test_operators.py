"""The commands with which an operator looks after a running server."""

import re
import shutil
import sys

import pytest

from hushkit import Error
from hushkit.riverbed import load_policy
from hushkit.riverbed.server.admin import Command, send_command
from hushkit.riverbed.server.backup_keys import place_keys
from tests.riverbed.harness import PROBE, SECRET, STORED, Server, Service, files_holding, session
from tests.support.commands import run_hushkit
from tests.support.faults import small_disk
from tests.support.waiting import wait_until


def operate(server, *words, status=0):
    result = run_hushkit("riverbed", words[0], "--state", server.state, *words[1:], status=status)
    return result.stdout + result.stderr


def with_note(server, proxy, text, *lines):
    user, before = proxy.user(server, *lines), server.universes()
    user.call("write", path="note", text=text)
    return user, (server.universes().keys() - before.keys()).pop()


def test_backups_are_encrypted_and_forget_reaches_them(tmp_path, proxy):
    backups, keys = tmp_path / "backups", ("--backup-keys", tmp_path / "keys")
    with Server(tmp_path / "state", *keys) as server:
        alice, hers = with_note(server, proxy, SECRET, STORED)
        bob, his = with_note(server, proxy, "his", STORED)
        with_note(server, proxy, "never stored")
        assert "2 universes backed up" in operate(server, "backup", backups)
        assert files_holding(server.state, SECRET)
        assert not files_holding(backups, SECRET) + files_holding(backups, alice.name)
        alice.call("write", path="note", text="spoilt")
        assert "Pass --replace" in operate(server, "restore", backups, status=2)

        def restore(name):
            return send_command(server.state, Command("restore", [name], str(backups))).failures

        whole = (backups / f"{hers}.backup").read_bytes()
        for damaged, reason in (
            (whole[:-20], "damaged"),
            (whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:], "damaged"),
            ((backups / f"{his}.backup").read_bytes(), "its key is another"),
            (whole.replace(b"backup 1", b"backup 2"), "not a backup of version 1"),
        ):
            (backups / f"{hers}.backup").write_bytes(damaged)
            assert reason in restore(hers)[hers]
        assert alice.call("read", path="note") == "spoilt"
        (backups / f"{hers}.backup").write_bytes(whole)
        assert not restore(hers)
        assert alice.call("read", path="note") == SECRET
        alice.order("forget")
        server.stop()
        shutil.rmtree(server.state / "universes")
        (server.state / "riverbed.db").unlink()
        server.start()
        said = operate(server, "restore", backups, status=1)
        assert f"universe {hers}: its key is gone" in said
        assert bob.call("read", path="note") == "his"
        assert not files_holding(server.state, SECRET)


def test_inspect_stop_run_schedule_and_metrics(tmp_path, proxy):
    flags = ("--metrics-listen", "127.0.0.1:0", "--schedule", "2s=printf . >> ticks")
    with Server(tmp_path, *flags) as server:
        user, name = with_note(server, proxy, "hers", STORED)
        other, _ = with_note(server, proxy, "his")
        shown = operate(server, "inspect", name)
        assert "PERSISTENT-STORAGE: True" in shown and user.name not in shown
        assert "2 universes" in operate(server, "run", "--", "sh", "-c", "cat note | tee 'a copy'")
        assert [each.call("read", path="a copy") for each in (user, other)] == ["hers", "his"]
        failed = send_command(tmp_path, Command("run", [], "grep hers note")).failures
        assert list(failed.values()) == ["its command ended with status 1"]
        born, ticks = user.call("identity"), tmp_path / f"universes/{name}/app/ticks"
        operate(server, "stop", name)
        ticks.unlink(missing_ok=True)
        wait_until(ticks.exists)
        assert user.call("identity") != born
        with pytest.raises(Error, match="there is no universe"):
            send_command(tmp_path, Command("stop", ["0" * 16]))
        metrics = session().get(re.search(r"metrics at (\S+)", server.log)[1]).text
        assert 'riverbed_universes{state="running"} 2.0' in metrics
        assert "riverbed_starts_total 3.0" in metrics


def test_a_preview_drafts_a_policy_from_the_hosts_that_the_app_tries(tmp_path):
    (tmp_path / "policy").write_text("USER-ID: alice")
    flags = (
        "--policy",
        tmp_path / "policy",
        "--state",
        tmp_path / "s",
        "--draft",
        tmp_path / "draft",
    )
    with Service("preview", *flags, command=("--", sys.executable, "app.py"), cwd=PROBE) as preview:
        session().post(f"{preview.url}/resolve", json={"name": "pay.example"})
        session().post(f"{preview.url}/by_socket", json={"port": 9, "text": ""})
    draft = load_policy(tmp_path / "draft")
    assert {str(each.pattern) for each in draft.destinations} == {"pay.example", "127.0.0.1:9"}


def test_a_backup_is_restored_on_a_new_machine_from_what_the_guide_keeps(tmp_path, proxy):
    keys = ("--backup-keys", tmp_path / "keys")
    with Server(tmp_path / "old", "--release", "first", *keys) as old:
        user, _ = with_note(old, proxy, "hers", STORED)
        operate(old, "backup", tmp_path / "backups")
    (new := tmp_path / "new").mkdir(mode=0o700)
    for name in ("releases", "release.key", "tpm"):
        shutil.move(old.state / name, new)
    shutil.rmtree(old.state)
    with Server(new, *keys, port=old.port) as server:
        operate(server, "restore", tmp_path / "backups")
        assert user.call("read", path="note") == "hers"


def test_no_backup_is_made_whose_keys_would_be_lost_with_the_state(tmp_path, proxy):
    with Server(tmp_path / "state") as server:
        user, name = with_note(server, proxy, "hers", STORED)
        assert "--backup-keys" in operate(server, "backup", tmp_path / "backups", status=1)
    with (
        Server(server.state, "--backup-keys", tmp_path / "keys", port=server.port) as server,
        small_disk(tmp_path / "disk", 1) as disk,
    ):
        assert "would outlive the disk" in operate(server, "backup", disk, status=1)
        operate(server, "backup", tmp_path / "backups")
    with Server(server.state, port=server.port):
        (tmp_path / "keys").rename(tmp_path / "unmounted")
        assert "keys of this server's backups are not in" in user.order("forget", status=1)
        (tmp_path / "unmounted").rename(tmp_path / "keys")
        assert (tmp_path / "keys" / name).exists()
        user.order("forget")
        assert not (tmp_path / "keys" / name).exists()


def test_keys_move_to_the_folder_that_is_named_now(tmp_path):
    (state := tmp_path / "state").joinpath("backup-keys").mkdir(parents=True)
    (state / "backup-keys/a").write_bytes(b"k" * 32)
    for folder in (tmp_path / "first", tmp_path / "second"):
        place_keys(state, folder)
        assert files_holding(tmp_path, "k" * 32) == [folder / "a"]
        assert (state / "backup-keys/a").read_bytes() == b"k" * 32
