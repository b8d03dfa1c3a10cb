"""Databases, queries, answers and their keys: the client gets its exact record, or an error."""

from functools import cache

from hushkit import Error
from hushkit.mage.ckks import pir
from tests.fuzz.targets.ckks._resealing import describe, new_folder, rebuild

NAMES = ["database", "query", "answer", "secret"]
RECORDS = [b"a", b"", b"cd"]


@cache
def _originals():
    folder = new_folder()
    database, query, answer, secret = (folder / name for name in NAMES)
    count, size = pir.pack(RECORDS, output=database)
    pir.query(2, records=count, record_size=size, secret_key=secret, output=query)
    pir.answer(database, query, output=answer)
    return folder


def seeds():
    return [seed for name in NAMES for seed in describe(_originals() / name)]


def check(data):
    folder = _originals()
    name, _ = rebuild(data, folder, NAMES)
    if name is None:
        return
    database, query, answer, secret = (folder / ("mutant" if n == name else n) for n in NAMES)
    try:
        if name in ("database", "query"):
            pir.answer(database, query, output=(answer := folder / "new"))
        record = pir.read(answer, secret_key=secret)
    except Error:
        return
    assert record == RECORDS[2]
