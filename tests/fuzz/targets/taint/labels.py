"""A stored label: no value makes a file clean, and only the known one gives taint by row."""

import os
import sqlite3
import tempfile
from contextlib import closing
from unittest.mock import patch

from hushkit.riverbed.runtime.exits import descriptors, files
from hushkit.riverbed.runtime.models.sqlite_rows import Rows
from hushkit.riverbed.runtime.settings import settings

LONGEST_ATTRIBUTE = 2000


def seeds():
    return [b"1", b"1 rows", b"2", b""]


def check(data):
    data = data[:LONGEST_ATTRIBUTE]
    with (
        tempfile.NamedTemporaryFile() as stored,
        closing(sqlite3.connect(stored.name)) as database,
        patch.object(settings, "persistent_storage", True),
    ):
        rows = Rows(sqlite3, False)
        assert not descriptors.gave_user_data(stored.fileno())
        assert rows.extent(database) is None
        os.setxattr(stored.name, "user.riverbed.content", data)
        for _ in range(2):
            assert descriptors.gave_user_data(stored.fileno())
            assert rows.extent(database) == (files.BY_ROW if data == b"1 rows" else files.WHOLE)
            # A later write to a row must not narrow a label that is wider.
            rows.taint(database, files.BY_ROW)
        files.guard_content(stored.fileno())
        assert rows.extent(database) == files.WHOLE
