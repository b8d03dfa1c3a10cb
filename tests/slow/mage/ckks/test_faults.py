"""A step that is killed or runs out of disk leaves the earlier file whole, and can be run again."""

import os
from pathlib import Path

import numpy as np
import pytest

from hushkit import mage
from hushkit.common.host.children import Child, hushkit_command
from hushkit.mage import ckks
from tests.mage.ckks.checks import plan_of, uniform
from tests.support.commands import run_hushkit
from tests.support.faults import filled, kill_and_expect_no_orphans, small_disk
from tests.support.waiting import wait_until

X = uniform((200, 4096))
EARLIER = b"the earlier file"
STEPS = {
    "encrypt": "encrypt plan --secret-key secret --input x=x.npy",
    "run": "run plan in --server-key key",
    "run on workers": "run workers in --server-key key",
    "decrypt": "decrypt out --secret-key secret --exact",
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ckks")
    for name, workers in (("workers", 2), ("plan", 1)):
        plan = plan_of(lambda x: x.persist() ** 2, {"x": X.shape}, memory="16MiB", workers=workers)
        plan.save(folder / name)
    np.save(folder / "x.npy", X)
    ckks.keygen(plan, secret_key=folder / "secret", server_key=folder / "key")
    ckks.encrypt(plan, {"x": X}, secret_key=folder / "secret", output=folder / "in")
    ckks.run(plan, folder / "in", server_key=folder / "key", output=folder / "out")
    return folder


@pytest.fixture(autouse=True)
def among_the_files(prepared, monkeypatch):
    monkeypatch.chdir(prepared)


def arguments(step, output):
    return ["mage", "ckks", *STEPS[step].split(), "-o", output]


def succeeds(step, output):
    run_hushkit(*arguments(step, output))
    if step == "encrypt":
        ckks.run(mage.load_plan("plan"), output, server_key="key", output=(output := "again"))
    results = (
        np.load(output)
        if step == "decrypt"
        else ckks.decrypt(output, secret_key="secret", exact=True)
    )
    assert np.allclose(results["r0"], X**2, atol=1e-5)


@pytest.mark.parametrize("step", STEPS)
def test_kill_during_the_write(step, tmp_path):
    (output := tmp_path / "result.npz").write_bytes(EARLIER)
    with Child(hushkit_command(*arguments(step, output)), name=step) as child:
        wait_until(lambda: any(draft.stat().st_size > 1000 for draft in tmp_path.glob(".*")))
        kill_and_expect_no_orphans(child.process.pid)
    assert output.read_bytes() == EARLIER
    (draft,) = tmp_path.glob(".*.partial")
    assert step != "decrypt" or draft.stat().st_mode & 0o777 == 0o600
    succeeds(step, output)


@pytest.mark.parametrize("step", STEPS)
def test_a_full_disk_under_the_output(step, tmp_path):
    with small_disk(tmp_path / "disk", 64) as disk:
        (output := disk / "result.npz").write_bytes(EARLIER)
        with filled(disk, spare=1 << 20):
            assert "No space left" in run_hushkit(*arguments(step, output), status=1).stderr
        assert os.listdir(disk) == [output.name] and output.read_bytes() == EARLIER
        succeeds(step, output)


@pytest.mark.parametrize("step", ["run", "run on workers"])
def test_a_full_disk_under_the_swap_file(step, tmp_path):
    with small_disk(tmp_path / "disk", 4) as disk:
        ended = run_hushkit(*arguments(step, tmp_path / "out"), "--swap-dir", disk, status=1)
        assert "swap file" in ended.stderr and "No space left" in ended.stderr
        assert not os.listdir(disk)
    assert os.listdir(tmp_path) == ["disk"]


def test_a_full_disk_leaves_no_server_key_without_its_secret(tmp_path):
    with small_disk(tmp_path / "disk", 1) as disk, filled(disk):
        keys = ["--secret-key", disk / "secret", "--server-key", tmp_path / "key"]
        assert "secret" in run_hushkit("mage", "ckks", "keygen", "plan", *keys, status=1).stderr
        assert os.listdir(disk) == ["ballast"] and not Path(tmp_path / "key").exists()
