"""Operations are verified unasked, and that ties none of them to another."""

import random
import shutil
import subprocess
import sys
import time
from statistics import correlation

import pytest

from hushkit import ghostor
from hushkit.ghostor.client import background
from hushkit.ghostor.client.state import exclusively
from tests.ghostor.cheats import ATTACKS, Stage
from tests.ghostor.harness import hosted, hurried
from tests.support.waiting import wait_until

OPERATION = ["open", "operate"]


def test_a_call_asks_nothing_about_earlier_ones(host, alice, monkeypatch):
    """In the control, the background was killed, and Friday's call shows Monday's file."""

    def calls_on_friday():
        friday = time.time() + 4 * 86400
        monkeypatch.setattr(time, "time", lambda: friday)
        host.calls.clear()
        ghostor.User(alice._home.folder).get("friday")
        return host.calls

    monkeypatch.setattr(background._CHANCE, "uniform", lambda _, most: most)
    alice.put("monday", b"text"), alice.put("friday", b"text")
    host.end_epoch()
    background.stop()
    with exclusively(alice._home.folder, background.COMMAND):
        assert calls_on_friday() == OPERATION
    host.end_epoch()
    background.stop()
    assert "history" in calls_on_friday()[: -len(OPERATION)]


def test_a_call_proves_what_a_background_that_was_killed_could_not(
    host, alice, bob, shared, monkeypatch
):
    bob.put("other", b"safe")
    ATTACKS["dropped_write"][0](Stage(host, alice, bob, shared))
    background.stop()
    later = time.time() + 2 * 3600 + 1
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(background, "_SECONDS_IN_PASSING", 60)
    with pytest.raises(ghostor.Misbehaviour):
        bob.get("other")


def test_the_times_of_two_checks_are_independent_and_long_after_the_call(monkeypatch):
    monkeypatch.setattr(background, "_CHANCE", random.Random(1))
    one, other = ([background.chosen_time(0, 0, 60) for _ in range(2000)] for _ in "ab")
    assert abs(correlation(one, other)) < 0.1
    assert 60 <= min(one) < 61 and 119 < max(one) <= 120
    days_later = [background.chosen_time(0, 1e6, 60) - 1e6 for _ in range(2000)]
    assert sum(wait < 60 for wait in days_later) < 60 and max(days_later) <= 3600


def test_each_object_is_checked_at_its_own_time_and_a_missed_one_is_drawn_again(
    host, alice, monkeypatch
):
    """The server holds the first check up, to see which others then come in a row."""
    for name in "abc":
        alice.put(name, b"text")
    host.end_epoch()
    events, verify = [], background.verifier.verify_receipts

    def choose(made, now, seconds):
        events.append("drawn")
        return now

    def held_up(*job):
        events.append("checked")
        time.sleep(0.3 * (events.count("checked") == 1))
        verify(*job)

    monkeypatch.setattr(background, "chosen_time", choose)
    monkeypatch.setattr(background.verifier, "verify_receipts", held_up)
    hurried(alice).join()
    assert events[events.index("checked") + 1 :][:2] == ["drawn", "drawn"]
    assert [name.unverified for name in alice.names()] == [0, 0, 0]


def test_a_check_does_not_show_when_its_user_was_last_there(host, alice, bob, shared):
    """The control is `verify`, which goes back to where each of them last was."""

    def asked(check):
        host.calls.clear()
        check()
        return host.calls.count("history")

    host.end_epoch()
    alice.verify(), bob.verify()
    for _ in range(3):
        alice.get("notes")
        host.end_epoch()
    alice.verify()
    alice.get("notes"), bob.get("notes")
    host.end_epoch()
    assert [asked(lambda user=user: hurried(user).join()) for user in (alice, bob)] == [1, 1]
    assert asked(bob.verify) > asked(alice.verify)


def test_verify_ties_what_was_checked_alone_to_the_rest(host, alice, bob, shared):
    """Bob's write is undone in an idle epoch, and buried under Alice's before he looks again."""
    stage = Stage(host, alice, bob, shared)
    stage.settle()
    alice.get("notes")
    host.end_epoch()
    before = stage.copy()
    bob.put("notes", b"undone", if_unchanged=False)
    host.end_epoch()
    hurried(bob).join()
    stage.restore(before)
    for text in (b"second", b"third"):
        host.end_epoch()
        alice.put("notes", text)
    host.end_epoch()
    assert bob.get("notes") == b"third"
    host.end_epoch()
    hurried(bob).join()
    with pytest.raises(ghostor.Misbehaviour):
        bob.verify()


def test_it_gives_up_on_a_silent_server_and_the_next_call_says_why(
    host, alice, monkeypatch, capsys
):
    alice.put("notes", b"text")
    monkeypatch.setattr(background, "_TRIES", 2)
    hurried(alice).join()
    later = time.time() + 4 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert alice.names()[0].unverified == 1
    assert "not yet verified: the witnesses have no checkpoint" in capsys.readouterr().err


def test_it_ends_when_the_state_is_deleted(alice):
    alice.put("notes", b"text")
    thread = hurried(alice, 0.2)
    shutil.rmtree(alice._home.folder, ignore_errors=True)
    thread.join(60)
    assert not thread.is_alive()


def test_a_program_that_ends_leaves_a_process_that_proves_a_dropped_write(tmp_path):
    with hosted(tmp_path) as host:
        alice, bob = host.user("alice"), host.user("bob")
        alice.put("notes", b"first")
        bob.accept(alice.share("notes", bob.id, write=True), "notes")
        ATTACKS["dropped_write"][0](Stage(host, alice, bob, alice._entry("notes").locator))
        hurried(bob, 0.2)
        background.stop()
        # So that the call finds nothing overdue, however slowly the program starts.
        bob._state.query("UPDATE receipts SET made = made + 600")
        program = "import sys; from hushkit import ghostor; ghostor.User(sys.argv[1]).names()"
        subprocess.run([sys.executable, "-c", program, bob._home.folder], check=True)
        wait_until(bob._home.has_proof)
        with exclusively(bob._home.folder, background.COMMAND), pytest.raises(ghostor.Misbehaviour):
            bob.names()
