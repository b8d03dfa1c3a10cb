"""No edit of a vendor's update makes it vouch for anything else."""

import os
from pathlib import Path

from hushkit import UsageError
from hushkit.riverbed.attestation.updates import load_update

SAMPLE = Path(__file__).parents[3] / "compatibility/riverbed/fixtures/update-1.json"
GENUINE = load_update(SAMPLE)


def seeds():
    return [SAMPLE.read_bytes()]


def check(data):
    with open(os.memfd_create("update"), "wb", buffering=0) as file:
        file.write(data)
        try:
            update = load_update(Path(f"/proc/self/fd/{file.fileno()}"))
        except UsageError:
            return
    assert update == GENUINE
