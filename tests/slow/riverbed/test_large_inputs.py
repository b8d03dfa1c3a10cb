"""Ten times the usual input, under default settings: a body of 300 MiB, and 20,000 files."""

import hashlib
import os
import tarfile

import pytest

from tests.riverbed.harness import EXAMPLES, STORED, Server, copy_of
from tests.support.commands import run_hushkit
from tests.support.faults import Footprint

MEBIBYTES, FILES = 300, 20_000
FILL = f"for n in range({FILES}): open(f'data/{{n}}', 'w').write(str(n))"


def digest(pieces):
    whole = hashlib.sha256()
    for piece in pieces:
        whole.update(piece)
    return whole.hexdigest()


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("tracking", ["universe", "value"])
def test_it_is_stored_exported_backed_up_and_erased(tmp_path, proxy, tracking):
    folder, block = copy_of(EXAMPLES / "backup", tmp_path / "app"), os.urandom(1 << 20)

    def film():
        return (block[n:] + block[:n] for n in range(MEBIBYTES))

    def operate(*words):
        run_hushkit("riverbed", words[0], "--state", server.state, *words[1:])

    flags = ("--backup-keys", tmp_path / "keys")
    with Server(tmp_path / "state", *flags, folder=folder, spares=None) as server:
        user = proxy.user(server, STORED, f"TRACKING: {tracking}")
        assert user.request("PUT", "/files/film", data=film()).status_code == 201
        operate("run", "--", "python", "-c", FILL)
        user.order("export", more=["-o", tmp_path / "mine.tar"])
        with tarfile.open(tmp_path / "mine.tar") as archive:
            hers = {m.name.rpartition("/")[2]: m for m in archive if "/data/" in m.name}
            assert len(hers) == FILES + 1
            assert all(archive.extractfile(hers[str(n)]).read() == b"%d" % n for n in range(FILES))
            assert digest(archive.extractfile(hers["film"])) == digest(film())

        operate("backup", tmp_path / "backups")
        user.request("DELETE", "/files/film")
        operate("restore", tmp_path / "backups", "--replace")
        restored = user.request("GET", "/files/film", stream=True)
        assert digest(restored.iter_content(1 << 20)) == digest(film())
        assert len(user.request("GET", "/files").json()) == FILES + 1
        # It streams: the proxy never held the body.
        assert Footprint.of(proxy.child.process.pid).mebibytes < MEBIBYTES / 2
        assert "has erased" in user.order("forget")
        assert not list(server.state.glob("universes/*/app/data/*"))
        assert "violation" not in server.log
