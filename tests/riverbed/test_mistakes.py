"""Ordinary mistakes get a clear message, and harm nothing."""

import sys

import pytest

from hushkit.common.errors import UsageError
from hushkit.riverbed.cli.hosting import AppFlags
from hushkit.riverbed.client.agent import Agent
from hushkit.riverbed.client.orders import Orders
from hushkit.riverbed.client.policies import PolicyFolder
from hushkit.riverbed.protocol.target import Target
from hushkit.riverbed.server.attester.tpm import software_tpm
from hushkit.riverbed.server.sandbox.interpreter import Interpreter
from hushkit.riverbed.server.state import holding
from tests.riverbed.harness import SECRET, STORED, Proxy, files_holding
from tests.support.commands import run_hushkit


def failed_preview(tmp_path, *words, policy=""):
    (tmp_path / "policy").write_text(f"USER-ID: alice\n{policy}")
    flags = ("--policy", "policy", "--state", "state", "--listen", "127.0.0.1:0")
    return run_hushkit("riverbed", "preview", *flags, *words, cwd=tmp_path, status=1).stderr


@pytest.mark.slow
def test_a_wrong_port_is_named_and_output_comes_in_whole_lines(tmp_path):
    (tmp_path / "app.py").write_text(
        "import socket, time\n"
        "print('one', end=''); time.sleep(1); print(' line')\n"
        "listener = socket.create_server(('0.0.0.0', 5000)); time.sleep(10)\n"
        "print('last words', end='')\n"
    )
    log = failed_preview(tmp_path, "--", sys.executable, "app.py")
    assert "waits for port 8000, but listens on 5000." in log
    assert "app: one line\n" in log
    assert "app: last words\n" in log


def test_the_preview_says_how_to_get_past_another_stack(tmp_path):
    stack = f"TRUSTED-SERVER-STACK: {'0' * 64}"
    log = failed_preview(tmp_path, "--", sys.executable, "-m", "http.server", policy=stack)
    assert "Remove TRUSTED-SERVER-STACK" in log


@pytest.mark.parametrize("name", ["app.py", "start", "python_app.py"])
def test_a_script_in_place_of_python_is_not_run(tmp_path, name):
    script = tmp_path / name
    script.write_text("#!/bin/sh\ntouch ran\n")
    script.chmod(0o700)
    with pytest.raises(UsageError, match="is a script"):
        Interpreter.probe([str(script)], tmp_path, {})
    assert not (tmp_path / "ran").exists()


def test_a_shim_for_python_is_followed(tmp_path):
    shim = tmp_path / "python3.11"
    shim.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    shim.chmod(0o700)
    assert str(Interpreter.probe([str(shim)], tmp_path, {}).executable) == sys.executable


def test_a_state_folder_with_other_files_under_our_names_is_refused(tmp_path):
    (tmp_path / "universes/saved-game").mkdir(parents=True)
    with pytest.raises(UsageError, match="already holds universes"), holding(tmp_path):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["universes", "saved-game"]


def test_files_in_the_folder_of_the_software_tpm_are_never_replaced(tmp_path):
    (chain := tmp_path / "tpm/chain.pem").parent.mkdir()
    chain.write_text("the maker's")
    with (
        holding(tmp_path) as scratch,
        pytest.raises(UsageError, match="but not the software TPM"),
        software_tpm(chain.parent, scratch),
    ):
        pass
    assert chain.read_text() == "the maker's"


def test_a_state_folder_that_hides_files_of_the_app_is_pointed_out(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/notes.db").touch()
    with holding(tmp_path / "data"):
        assert "hidden from the app" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.com.yaml", "a.com.RTF", "a.com.conf.txt", "a.com.odt"])
def test_a_policy_with_a_wrong_ending_does_not_leave_its_host_open(tmp_path, name):
    (tmp_path / name).write_text("USER-ID: alice")
    with pytest.raises(UsageError, match="not named for a host"):
        PolicyFolder(tmp_path)


@pytest.mark.parametrize(
    ("name", "host"),
    [
        ("a.example.txt.txt", "a.example"),
        ("a.example.txt.policy", "a.example"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("bu\u0308cher.example", "xn--bcher-kva.example"),
        ("straße.example", "xn--strae-oqa.example"),
    ],
)
def test_a_policy_protects_the_host_that_a_browser_asks_for(tmp_path, name, host):
    (tmp_path / name).write_text("USER-ID: alice")
    assert list(PolicyFolder(tmp_path).sites()) == [host]


def test_a_name_alone_means_the_servers_that_got_data_however_it_is_typed(tmp_path):
    site = "xn--bcher-kva.example"
    (tmp_path / site).write_text("USER-ID: alice")
    agent, policies = Agent(tmp_path / ".riverbed"), PolicyFolder(tmp_path)
    agent.visits.add(site, visited := Target.at(site, 7401))
    for typed in ("Bücher.example", f"{site}.", f" {site}/", f"www.{site}"):
        assert Orders(agent, policies, typed).targets == [visited]
    for typed in (f"{site}:443", f"https://{site}"):
        assert Orders(agent, policies, typed).targets == [Target.at(site, 443)]


def test_a_comment_in_a_file_of_variables_is_no_part_of_a_value(tmp_path):
    (file := tmp_path / ".env").write_text(
        "A=0  # never in production\nB=\"two # words\" # why\nC=pass#word\nD=#fff\nE='it's'\n"
    )
    app = AppFlags(["python"], tmp_path, env_file=[file]).settings().app
    expected = {"A": "0", "B": "two # words", "C": "pass#word", "D": "#fff", "E": "it's"}
    assert app.environment == expected


def test_forget_takes_either_name_of_this_machine(tmp_path, server):
    with Proxy(tmp_path) as proxy:
        assert "no host is protected" in proxy.log
        proxy.user(server, STORED, host="127.0.0.1").call("write", path="note", text=SECRET)
    with proxy:
        assert "protecting 127.0.0.1;" in proxy.log
    assert files_holding(server.state, SECRET)
    assert "here" in run_hushkit("riverbed", "universes", "--state", server.state).stdout
    run_hushkit("riverbed", "forget", "localhost", "--policies", tmp_path)
    assert not files_holding(server.state, SECRET)
