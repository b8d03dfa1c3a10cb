import csv
import io
import json
import operator
import random
import re
import socket
from contextlib import ExitStack
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import pytest
from msgspec.structs import replace

from hushkit import UsageError, mage
from hushkit.common.errors import Error
from hushkit.common.host.children import Child, hushkit_command
from hushkit.mage.apps.match.matching import Side
from hushkit.mage.apps.match.tables import Source
from hushkit.mage.apps.match.terms import Allowed, Choices, Reveal, Terms, check_agreement
from hushkit.mage.formats import set_sizes
from hushkit.mage.formats.types import Party
from hushkit.mage.local import play_both
from hushkit.mage.psi import partitions
from hushkit.mage.psi.keys import Dates, Form, Spelling, Unicode
from hushkit.mage.runtime.connections import Connections
from hushkit.mage.runtime.control import Abort, Control, Proposal
from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.rendezvous import Security
from hushkit.mage.runtime.tasks import TaskGroup
from tests.mage.parties import finish, tls_flags
from tests.support.clusters import dask_cluster
from tests.support.commands import run_hushkit


def match(folder, ours, theirs, status=0):
    """Return what each side printed, and each side's messages."""
    children = []
    with ExitStack() as stack:
        place = ["--listen", "127.0.0.1:0"]
        for name, arguments in (("ours", ours), ("theirs", theirs)):
            command = hushkit_command("mage", "match", f"{name}.csv", *arguments, *place)
            printed = stack.enter_context((folder / f"{name}.out").open("wb"))
            children.append(
                stack.enter_context(Child(command, name=name, cwd=folder, stdout=printed))
            )
            place = ["--connect", children[0].wait_until_listening()]
        finish(*children, status=status)
    return [(folder / f"{c.name}.out").read_text() for c in children], [c.log for c in children]


@pytest.fixture
def customers(tmp_path):
    ours = (
        "Kundenliste\n\n"
        "E-Mail;Geboren;Umsatz;Notiz\n"
        " Zoé@example.org ;15.01.1990;1.200,50;=1+1\n"
        "\n"
        "only@ours.org;16.01.1990;7,00;\n"
        "only@ours.org;16.01.1990;7,00;twice\n"
        ";17.01.1990;9,00;no key\n"
        "zoé@example.org;15.01.1990;-0,25;+4915112345678\n"
        "bob@example.org;01.02.1985;100,00;other birthday\n"
        "straße@example.org;28.02.1970;;no amount\n"
    )
    theirs = (
        "born,mail,spent\n"
        "1990-01-15,ZOE\u0301@EXAMPLE.ORG,5\n"
        "1990-01-17,,6\n"
        "1985-01-02,bob@example.org,7\n"
        "1970-02-28,STRASSE@example.org,8\n"
        "2000-01-01,only@theirs.org,9\n"
        "2000-01-01,only@theirs.org,9\n"
    )
    (tmp_path / "ours.csv").write_bytes(ours.encode("cp1252"))
    (tmp_path / "theirs.csv").write_bytes(theirs.encode("utf-16"))
    return (
        ["--on", "e-mail", "--on", "GEBOREN", "--ignore-case"],
        ["--on", "Mail", "--on", "born", "--ignore-case"],
    )


def test_each_side_gets_its_own_matching_rows(tmp_path, customers):
    ours, theirs = (a + b for a, b in zip(customers, tls_flags(tmp_path), strict=True))
    printed, logs = match(tmp_path, [*ours, "--pad-to", "50"], [*theirs, "--memory", "1MiB"])
    ours, theirs = (list(csv.reader(io.StringIO(text))) for text in printed)
    assert ours == [
        ["E-Mail", "Geboren", "Umsatz", "Notiz"],
        ["Zoé@example.org", "15.01.1990", "1.200,50", "'=1+1"],
        ["zoé@example.org", "15.01.1990", "-0,25", "+4915112345678"],
        ["straße@example.org", "28.02.1970", "", "no amount"],
    ]
    assert [row[2] for row in theirs] == ["spent", "5", "8"]
    assert all("Security: checked" in log for log in logs)
    assert "other side has 6 rows" in logs[0] and "other side has 50 rows" in logs[1]


def test_only_the_count_for_only_one_side(tmp_path, customers):
    ours, theirs = ([*each, "--reveal", "count"] for each in customers)
    printed, _ = match(tmp_path, [*ours, "--to", "them"], [*theirs, "--to", "me"])
    assert printed == ["", "shared_keys\n2\n"]


def test_a_sum_is_exact_and_covers_repeated_rows(tmp_path, customers):
    ours, theirs = customers
    printed, logs = match(
        tmp_path, [*ours, "--sum", "umsatz"], [*theirs, "--sum", "spent", "--format", "json"]
    )
    assert logs[0].count("not UTF-8") == 1
    assert "RuntimeWarning" not in logs[0]
    assert printed[0] == "my_sum,their_sum\n1200.25,13\n"
    assert json.loads(printed[1], parse_float=Decimal) == [
        {"my_sum": 13, "their_sum": Decimal("1200.25")}
    ]


def test_sides_that_disagree_stop_before_running(tmp_path, customers):
    ours, theirs = customers
    printed, logs = match(tmp_path, ours[:-1], [*theirs, "--reveal", "count"], status=2)
    assert printed == ["", ""]
    assert "--ignore-case is off here and on there" in logs[0]
    assert "--reveal is count here and rows there" in logs[1]


def in_process(
    folder, ours, theirs, *, on=("key",), security=None, allowed=None, sources=({}, {}), **choices
):
    """Each table is its lines. Return each side's rows."""
    sides = {}
    for party, lines, more in zip(Party, (ours, theirs), sources, strict=True):
        (path := folder / f"{party}.csv").write_text("\n".join(map(str, lines)) + "\n")
        sides[party] = Side(
            Source(path, **{"on": on} | more), Choices(**choices), None, allowed, call=operator.call
        )

    def play(party, channel, tasks):
        answer = sides[party].match(party, channel._replace(security=security), tasks)
        return answer and [list(row) for row in answer.rows]

    answers = play_both(play)
    return [answers[party] for party in Party]


SAME = [
    ("Ann@Example.org", "ann@example.org"),
    ("bob\u200b", "\ufeffbob"),
    ("+49 151 1234", "+491511234"),
    ("+49 (0)30 555-123", "+4930555123"),
    ("(415) 555-0100", "415.555.0100"),
    ("0151/2345678", "0151 234 56 78"),
    ("+4915112345678", "+49 151 12345678"),
    ("D41D8CD98F00B204E9800998ECF8427E", "d41d8cd98f00b204e9800998ecf8427e"),
    ("{123E4567-E89B-12D3-A456-426614174000}", "123e4567e89b12d3a456426614174000"),
    ("0", "0"),
]
DIFFERENT = [
    *((word, word) for word in ("NA", "None", "-", "unknown", "?", "NULL", "000-000-0000")),
    ("Cy", "cy"),
    ("12-345678", "123-45678"),
    ("1.11.111.111", "11.1.111.111"),
    ("12345.678", "1234.5678"),
    ("007", "7"),
]


@pytest.mark.parametrize("security", Security)
def test_keys_match_by_what_they_are(tmp_path, security):
    tables = [["key,n", *(f"{pair[k]},1" for pair in SAME + DIFFERENT)] for k in (0, 1)]
    ours, theirs = in_process(tmp_path, *tables, security=security)
    assert [row[0] for row in ours] == [pair[0] for pair in SAME]
    assert len(theirs) == len(SAME)


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_match_by_value_beside_placeholders(tmp_path, spelling):
    days = [date(1950, 1, 15) + timedelta(97 * n) for n in range(200)]
    ours = ["key", "00.00.0000", "someday", "31.02.1980", *(f"{day:{spelling}}" for day in days)]
    theirs = ["key", "0000-00-00", "someday", "31.02.1980", *days, "2001-01-01"]
    assert in_process(tmp_path, ours, theirs, reveal=Reveal.COUNT) == [[[200]]] * 2


@pytest.mark.parametrize(("column", "shared"), [("Surname", 4), ("email", 1)])
def test_a_name_that_looks_like_a_placeholder_matches(tmp_path, column, shared):
    table = [column, "Kim", "Na", "Null", "Blank", "NA", "null", "NaN", "Unknown"]
    counts = in_process(tmp_path, table, table, on=(column,), reveal=Reveal.COUNT)
    assert counts == [[[shared]]] * 2


def test_dates_with_the_year_first_are_asked_about_and_then_match(tmp_path):
    days = [date(2023, 12, 1) + timedelta(9 * n) for n in range(3)]
    ours, theirs = ["key", *(f"{day:%y-%m-%d}" for day in days)], ["key", *days]
    with pytest.raises(UsageError, match="is the year first or last"):
        in_process(tmp_path, ours, theirs)
    sources = {"read": {"date_order": "ymd"}}, {}
    assert in_process(tmp_path, ours, theirs, reveal=Reveal.COUNT, sources=sources) == [[[3]]] * 2


@pytest.mark.parametrize(("ours", "theirs", "shared"), [("PartNo", "key", 1), ("tel", "key", 2)])
def test_one_sides_header_can_say_that_punctuation_counts(tmp_path, ours, theirs, shared):
    tables = [ours, "100-200-3000", "10-2345-678"], [theirs, "100-200-3000", "102-345-678"]
    sources = {"on": [ours]}, {"on": [theirs]}
    assert in_process(tmp_path, *tables, reveal=Reveal.COUNT, sources=sources) == [[[shared]]] * 2


def test_keys_as_written_on_one_side_only_are_refused(tmp_path):
    table = ["key", "Ann@example.org"]
    with pytest.raises(UsageError, match="as written on one side only"):
        in_process(tmp_path, table, table, sources=({"read": {"text": "key"}}, {}))


def test_a_year_or_a_month_is_a_key_among_dates(tmp_path):
    days = [date(1950, 1, 15) + timedelta(97 * n) for n in range(20)]
    ours, theirs = (["key", "1962", "1975-06", other, *days] for other in ("1980", "1981"))
    assert in_process(tmp_path, ours, theirs, reveal=Reveal.COUNT) == [[[22]]] * 2


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("key,n\n1.23E+15,1\n7,2", "a spreadsheet has rounded"),
        ("key,n\n01/02/2003,1\n", "is the day or the month first"),
        ("key,n\n13/02/2003,1\n02/13/2003,1\n", "is the day or the month first"),
        ("key,n\na,1.5\nb,inf", "'n' holds a number that is infinite, or too large"),
        ("key,n\na,1.5\nb,1e30", "'n' holds a number that is infinite, or too large"),
        ("key,n\na,1\nb,tbd", "'tbd' in row 2 of column 'n' is not a number"),
    ],
)
def test_a_spoilt_table_is_refused_before_connecting(tmp_path, lines, complaint):
    (tmp_path / "t.csv").write_text(lines)
    with pytest.raises(UsageError, match=complaint):
        Side(Source(tmp_path / "t.csv", ["key"], sum_column="n"), Choices(), call=operator.call)


def random_table(draw, rows, keys):
    def cells():
        amount = Decimal(draw.randrange(-(10**14), 10**14)) / 100
        return f"k{draw.choice(keys)},p{draw.choice(keys)},{amount:.2f},g{draw.randrange(3)}"

    return ["key,phone,amount,kind", *(cells() for _ in range(rows))]


def by_duckdb(folder, query):
    tables = (
        f"{name} AS (FROM read_csv('{folder}/{party}.csv', types={{amount: 'DECIMAL(18, 2)'}}))"
        for name, party in zip("ab", Party, strict=True)
    )
    return [list(row) for row in duckdb.sql(f"WITH {', '.join(tables)} {query}").fetchall()]


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(set_sizes, "_PARTITION_ROWS", 600)
    monkeypatch.setattr(partitions, "_BLOCK", 500)


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        ((0, 5), (range(9), range(9))),
        ((50, 50), (range(50), range(50, 99))),
        ((3, 2000), (range(9), range(3000))),
        ((1500, 1300), (range(20), range(10, 2000))),
    ],
    ids=["empty", "disjoint", "lopsided", "repeated"],
)
def test_rows_and_sums_agree_with_duckdb(tmp_path, small_partitions, rows, keys):
    tables = [random_table(random.Random(n), n, each) for n, each in zip(rows, keys, strict=True)]
    found = in_process(tmp_path, *tables, workers=2)
    sums = in_process(tmp_path, *tables, reveal=Reveal.SUM, sources=[{"sum_column": "amount"}] * 2)
    for side, (own, other) in enumerate(("ab", "ba")):
        shared = f"FROM {own} WHERE key IN (SELECT key FROM {other})"
        assert sorted(row[:2] for row in found[side]) == sorted(
            by_duckdb(tmp_path, f"SELECT key, phone {shared}")
        )
        assert [[sums[side][0][0]]] == by_duckdb(
            tmp_path, f"SELECT coalesce(sum(amount), 0) {shared}"
        )
    assert sums[0][0] == sums[1][0][::-1]


@pytest.mark.parametrize(("summed", "few"), [(None, 64), (0, 64), (0, 2), (1, 64)])
def test_groups_agree_with_duckdb_and_small_ones_are_not_shown(
    tmp_path, small_partitions, monkeypatch, summed, few
):
    monkeypatch.setattr("hushkit.mage.apps.match.terms._FEW_GROUPS", few)
    tables = [random_table(random.Random(n), n, range(900)) for n in (700, 800)]
    tables[1] += [tables[0][1].rpartition(",")[0] + ",rare", "nobody,p,1.00,unmatched"]
    sources = [{"sum_column": "amount" if side == summed else None} for side in (0, 1)]
    sources[1]["group_column"] = "kind"
    reveal = Reveal.COUNT if summed is None else Reveal.SUM
    terms = {"sources": sources, "reveal": reveal, "min_group": 2}
    with pytest.raises(Error, match="needs the consent of the other side: --their-groups 8"):
        in_process(tmp_path, *tables, **terms)
    found = in_process(tmp_path, *tables, allowed=Allowed(groups=8), **terms)
    total = {None: "count(DISTINCT key)", 0: "sum(a.amount)", 1: "sum(b.amount)"}[summed]
    a, b = (
        ("(SELECT DISTINCT key FROM a) a", "b")
        if summed
        else ("a", "(SELECT DISTINCT key, kind FROM b) b")
    )
    query = f"SELECT b.kind, {total} FROM {a} JOIN {b} USING (key)"
    query += " WHERE b.kind <> 'rare' GROUP BY 1 ORDER BY 1"
    assert found == [by_duckdb(tmp_path, query)] * 2 and len(found[0]) == 3


def test_a_total_over_too_few_keys_is_withheld(tmp_path):
    for least, expected in ((2, [[2]]), (3, [])):
        tables = ["key", *"abc"], ["key", *"bcd"]
        assert in_process(tmp_path, *tables, reveal=Reveal.COUNT, min_group=least)[0] == expected


def test_another_key_is_tried_where_the_first_finds_nothing(tmp_path, small_partitions):
    tables = [random_table(random.Random(n), n, range(2000)) for n in (700, 400)]
    tables[0] += [f",{tables[1][1].split(',')[1]},1.00,g"]
    sources = [{"other_keys": ["phone"]}, {"other_keys": ["phone"]}]
    found = in_process(tmp_path, *tables, sources=sources)
    shared = "FROM a WHERE key IN (SELECT key FROM b) OR phone IN (SELECT phone FROM b)"
    assert sorted((row[:2] for row in found[0]), key=str) == sorted(
        by_duckdb(tmp_path, f"SELECT key, phone {shared}"), key=str
    )
    assert in_process(tmp_path, *tables, sources=sources, reveal=Reveal.COUNT)[1] == [
        [len(found[0])]
    ]
    sources[0]["sum_column"] = "amount"
    total = in_process(tmp_path, *tables, sources=sources, reveal=Reveal.SUM)[1]
    assert total == by_duckdb(tmp_path, f"SELECT sum(amount) {shared}")


def test_a_partner_with_more_rows_than_allowed_is_refused(tmp_path):
    with pytest.raises(Error, match="a table of 3 rows is more than --their-rows"):
        in_process(tmp_path, ["key", "a"], ["key", *"abc"], allowed=Allowed(rows=2))


def test_a_least_group_is_refused_where_rows_would_count_for_keys():
    terms = Terms(Choices(reveal=Reveal.COUNT), 10, 1, (Form(),) * 2, False, 0)
    with pytest.raises(UsageError, match="--min-group does not go with --or"):
        check_agreement(terms, replace(terms, choices=replace(terms.choices, min_group=10)))


TERMS = Terms(Choices(), 10, 0, (Form(),), False, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"choices": Choices(Spelling(unicode=Unicode.NFKC))},
        {"choices": Choices(Spelling(dates=Dates.TEXT))},
        {"choices": Choices(learner=mage.GARBLER)},
        {"choices": Choices(workers=2)},
        {"forms": (Form(holds_dates=True),)},
        {"forms": (Form(), Form())},
        {"forms": (Form(), Form()), "other_keys": 1},
    ],
)
def test_every_term_is_compared(change):
    check_agreement(TERMS, replace(TERMS, rows=99, choices=Choices(memory=1 << 20)))
    with pytest.raises(UsageError, match=r"disagree|dates on one side"):
        check_agreement(TERMS, replace(TERMS, **change))


@pytest.mark.slow
@pytest.mark.slow
def test_one_side_on_a_cluster_and_the_other_on_local_workers(tmp_path, customers):
    ours, theirs = ([*each, "--workers", "3"] for each in customers)
    with dask_cluster(1) as own:
        printed, _ = match(tmp_path, [*ours, "--cluster", own.scheduler_address], theirs)
    assert [len(text.splitlines()) for text in printed] == [4, 3]
    assert [line[-1] for line in printed[1].splitlines()[1:]] == ["5", "8"]


def test_a_dry_run_reports_on_the_keys_and_the_costs_without_connecting(tmp_path):
    (tmp_path / "t.csv").write_text("id,n\nAnn@x.org,1\nNone,2\n")
    sizes = ("--pad-to", 10**6, "--their-rows", 10**6, "--security", "semi-honest")
    printed = run_hushkit("mage", "match", tmp_path / "t.csv", "--on", "id", *sizes, "--dry-run")
    assert 10 < float(re.search(r"traffic +([\d.]+) MiB", printed.stdout)[1]) < 28
    assert "disk needed" in printed.stdout and "time at 1 Gbit/s" in printed.stdout
    assert "1 as email addresses" in printed.stderr and "'None' in 1 of the rows" in printed.stderr


def test_our_own_objection_outranks_the_other_sides_abort():
    here, there = socket.socketpair()
    with here, there, TaskGroup() as tasks:
        peer = Link(there, "the evaluator")
        peer.send_message(Proposal(b"their terms"))
        peer.send_message(Abort("the terms differ"))

        def object_too_late():
            link = Link(here, "the garbler")
            with (
                Connections(link, mage.GARBLER, 0, None) as kept,
                Control(link, mage.GARBLER, tasks, kept) as control,
            ):
                with tasks.changed:
                    assert tasks.changed.wait_for(lambda: tasks.failure, 60)
                raise UsageError(f"we refuse {control.exchange(b'our terms').decode()}")

        with pytest.raises(UsageError, match="we refuse their terms"):
            object_too_late()


def test_the_result_may_not_replace_the_table(tmp_path):
    (tmp_path / "t.csv").write_text("id\n1\n")
    arguments = ["mage", "match", "t.csv", "--on", "id", "--dry-run", "-o", tmp_path / "t.csv"]
    assert "would destroy" in run_hushkit(*arguments, cwd=tmp_path, status=2).stderr
