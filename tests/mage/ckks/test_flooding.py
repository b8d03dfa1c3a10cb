"""What a shared result tells the server, and what a result's ciphertext tells the owner."""

import numpy as np
import pytest

from hushkit import UsageError, mage
from hushkit.mage import ckks
from hushkit.mage.ckks import files, flooding, pir, workloads
from hushkit.mage.ckks.owner import open_results, read_results
from hushkit.mage.ckks.pir.layout import COLUMNS, Layout
from hushkit.native.ckks.machine import Value
from tests.mage.ckks.checks import (
    check,
    check_results,
    plan_of,
    rotate,
    uniform,
    workload_inputs,
    workload_results,
)
from tests.support.commands import run_hushkit


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compute(plan, inputs, **plain):
    ckks.keygen(plan, secret_key="secret", server_key="key")
    ckks.encrypt(plan, inputs, secret_key="secret", output="in")
    ckks.run(plan, "in", server_key="key", output="out", plain_inputs=plain)


def all_slots():
    owner, stored = open_results("out", "secret")
    scheme, place = owner._scheme, stored.arrays[0]
    value = Value(memoryview(bytearray(place.size)), 2, len(scheme.parameters.base))
    place.read_into(value, 0, scheme.ring)
    ciphertext = scheme.to_seal(value, scheme.parameters.scale(stored.contents.arrays[0].depth))
    plaintext = scheme.seal.Decryptor(scheme.context, owner._secret).decrypt(ciphertext)
    return np.array(scheme.encoder.decode(plaintext)), bytes(value.data)


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x, y: x * y, ""),
        (lambda x, y: [x.sum(), (x * y).mean(), rotate(x, 3)], "y"),
        (lambda x, y: x**5 - y, ""),
        (lambda x, y: x + (x @ y), "y"),
    ],
)
def test_flooded_results_keep_their_stated_error(function, plain):
    assert check(function, {"x": 100, "y": 100}, plain, flood=True).ckks.floods


def test_a_workload_floods_unless_told_otherwise():
    plan = mage.plan(workloads.rstats(5))
    inputs = workload_inputs(plan)
    check_results(plan, ckks.run_local(plan, inputs), workload_results("rstats", inputs))


def test_a_decrypted_result_hides_the_noise_that_gives_the_key():
    """Who knows the true values reads the noise off an exact result, and solves for the key."""
    plan, x = plan_of(lambda x: x, {"x": 4096}, flood=True), np.zeros(4096)
    compute(plan, {"x": x})
    noise, (output,) = all_slots()[0], plan.ckks.outputs
    exact, shared, again = (
        ckks.decrypt("out", secret_key="secret", exact=e)["r0"] for e in (True, False, False)
    )
    assert np.corrcoef(noise, exact)[0, 1] > 0.999 and abs(np.corrcoef(noise, shared)[0, 1]) < 0.1
    assert shared.std() == pytest.approx(2**20 * np.sqrt(12 * 4096) * output.noise, rel=0.1)
    assert np.abs(noise).max() < output.noise and np.array_equal(shared, again)


@pytest.mark.parametrize("flood", [False, True])
def test_a_ciphertext_shows_no_more_of_the_servers_input_than_its_value(flood):
    # Without flooding, the padding holds the server's number, and the ciphertext follows from it.
    plan = plan_of(lambda x, w: (x + x[0] * w)[None], {"x": 3, "w": ()}, "w", flood=flood)
    compute(plan, {"x": [1, 0, 0]}, w=0.75)
    (slots, first), (output,) = all_slots(), plan.ckks.outputs
    ckks.run(plan, "in", server_key="key", output="out", plain_inputs={"w": 0.75})
    assert (abs(slots[3]) < output.error) == flood
    second_half = slice(len(first) // 2, None)
    assert (all_slots()[1][second_half] != first[second_half]) == flood
    if flood:
        assert slots[3::4].std() == pytest.approx(output.flood * np.sqrt(len(slots)), rel=0.1)


def test_the_server_floods_only_what_its_input_went_into():
    def results(x, w):
        return [x * x, x * x + w, (x * w).sum(), -rotate(x * w, 1) * x]

    plan = check(results, {"x": 8, "w": 8}, "w", flood=True)
    assert [bool(each.flood) for each in plan.ckks.outputs] == [False, True, True, True]
    assert plan.ckks.outputs[0].error < plan.ckks.outputs[1].error / 10


@pytest.mark.parametrize("value", [0, 0.5])
def test_a_result_that_is_only_noise_is_called_so(value, capsys):
    compute(plan_of(lambda x: x * x, {"x": 8}, flood=True), {"x": np.full(8, value)})
    ckks.decrypt("out", secret_key="secret")
    printed = run_hushkit("mage", "ckks", "decrypt", "out", "--secret-key", "secret").stderr
    for said in (capsys.readouterr().err, printed):
        assert ("may be only noise" in said) == (value == 0)


def test_wide_noise_is_uniform_in_its_low_digits():
    noise = flooding.integer_noise(2.0**70, 20_000, bytes(16))
    assert np.std(noise.astype(float)) == pytest.approx(2.0**70, rel=0.05)
    for shift in range(0, 64, 4):
        assert np.bincount((noise >> shift & 15).astype(int)).min() > 1100


def test_an_error_beyond_the_tolerance_is_refused():
    def square():
        ckks.output("y", ckks.input("x", 8, bound=1) ** 2)

    with pytest.raises(UsageError, match="which is more than 1e-09"):
        mage.plan(ckks.program(tolerance=1e-9)(square)())
    compute(mage.plan(ckks.program(flood=False, scale_bits=30)(square)()), {"x": uniform(8)})
    with pytest.raises(UsageError, match="would drown it"):
        ckks.decrypt("out", secret_key="secret")


def test_a_pir_answer_opens_one_record(monkeypatch):
    def answer_holds():
        pir.answer("db", "query", output="answer")
        words = np.rint(read_results("answer", "key")["words"][0]).astype("<u2")
        return words[-np.arange(layout.rows)[::-1] % COLUMNS].tobytes()

    layout = Layout(*pir.pack((b"record %06d" % n for n in range(20_000)), output="db"))
    pir.query(0, records=20_000, record_size=13, secret_key="key", output="query")
    assert layout.group == 2 and b"record" not in answer_holds()
    assert pir.read("answer", secret_key="key") == b"record 000000"
    monkeypatch.setattr(
        pir.server,
        "mask_rows",
        lambda _l, keys, _f, words: np.zeros((len(words), len(keys)), "<u2"),
    )
    assert b"record 000001" in answer_holds()


def test_a_query_without_a_choice_is_refused(monkeypatch):
    pir.pack([b"one", b"two"], output="db")
    finish = files.finish_file
    monkeypatch.setattr(files, "finish_file", lambda s, c, parts: finish(s, c, list(parts)[:-1]))
    pir.query(0, records=2, record_size=3, secret_key="key", output="query")
    with pytest.raises(UsageError, match="does not choose one record"):
        pir.answer("db", "query", output="answer")
