"""Lookups as a provider reads them: an answer has its promised size, on any number of workers."""

from dataclasses import replace as replace_field
from functools import cache

import numpy as np
from msgspec.structs import replace

from hushkit import Error, PeerError
from hushkit.common import fss
from hushkit.common.net.messages import decode, encode
from hushkit.splinter.protocol import messages
from hushkit.splinter.protocol.messages import LookupRequest, Method, Read
from hushkit.splinter.provider.answers import add_up, plan_answers
from tests.fuzz.targets.splinter import _direct


@cache
def _tables():
    return {name: _direct.store().build(name) for name in _direct.derived_names()}


def seeds():
    """A request's shapes have their own target, so here each is a place in a list."""
    names = list(_tables())
    for path, body in _direct.recorded():
        if path == messages.LOOKUP_PATH and len(body) < 3000:
            request = decode(body, LookupRequest)
            places = tuple(bytes([names.index(name)]) for name in request.tables)
            yield encode(LookupRequest(None, (), places, request.reads))
    for place, table in enumerate(_tables().values()):
        if (sheet := table.catalogue.singles) is not None:
            key = fss.point(5, bits=table.catalogue.sheets[sheet].blocks.bit_length())[0]
            read = Read(0, sheet, Method.EXTRACT, 8, False, (bytes(16), key.to_bytes()))
            yield encode(LookupRequest(None, (), (bytes([place]),), (read,)))


def check(data):
    try:
        request = decode(data, LookupRequest)
    except PeerError:
        return
    assert encode(request) == data
    names = tuple(list(_tables())[sum(place) % len(_tables())] for place in request.digests)
    tables = [_tables()[name] for name in names]
    sealed = replace(request, tables=names, digests=tuple(table.digest for table in tables))
    try:
        answer = _direct.ask(messages.LOOKUP_PATH, encode(sealed))
    except Error:
        return
    expected = b""
    for read in request.reads:
        table = tables[read.table]
        if read.method == Method.LWE:
            # It is answered from a matrix, and not from these stretches.
            expected += answer[len(expected) :][: messages.answer_bytes(read, table.catalogue)]
            continue
        shards = ([whole.part(place, 3) for whole in table.stretches] for place in range(3))
        parts = [plan_answers(read, replace_field(table, stretches=each)) for each in shards]
        sums = [np.stack([each.compute() for each in part]) for part in parts]
        total = add_up(sums, read.method).tobytes()
        assert len(total) == messages.answer_bytes(read, table.catalogue)
        expected += total
    assert answer == expected
