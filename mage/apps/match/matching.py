"""One side of a match, from its table to what it learns."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from hushkit import mage
from hushkit.common.console.messages import note
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.mage.apps.labels import as_label, as_number, power_of_two
from hushkit.mage.apps.match import opening, worker
from hushkit.mage.apps.match.tables import Source, read_table, stored_rows
from hushkit.mage.apps.match.terms import (
    PROTOCOL,
    Allowed,
    Choices,
    Reveal,
    Terms,
    check_agreement,
    receiver_of,
)
from hushkit.mage.apps.match.worker import Job
from hushkit.mage.files.isolation import in_child
from hushkit.mage.files.scratch import ScratchFile
from hushkit.mage.formats.set_sizes import Sizes, store_cells
from hushkit.mage.formats.types import Party
from hushkit.mage.garbled.party import Setting, run_in_session
from hushkit.mage.garbled.running import learned_arrays, open_files
from hushkit.mage.psi import partitions, shares
from hushkit.mage.psi.keys import Form
from hushkit.mage.psi.partitions import ENTRY, Buckets
from hushkit.mage.psi.peer import Peer
from hushkit.mage.psi.switching import gathered
from hushkit.mage.runtime.cluster import Home, Service
from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.progress import optional_progress
from hushkit.mage.runtime.session import Channel, Session, open_session
from hushkit.mage.runtime.tasks import TaskGroup

_WORKER_MEMORY = 96 << 20
_WAYS = {1: 0, 2: 128 << 20, 4: 256 << 20}
"""Of silent OT, by the memory that a worker has."""
_OPENING_MEMORY = "16MiB"


class Answer(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


def guarantee(checked: bool) -> str:
    if checked:
        return (
            "Security: checked. If the other side cheats, it can only test guessed keys and hide "
            "matches from you; every row that you get is shared."
        )
    return "Security: semi-honest. If the other side cheats, it can learn your keys and amounts."


def job_for(terms: dict[Party, Terms]) -> Job:
    receiving, sending = terms[receiver := receiver_of(terms)], terms[receiver.other]
    sizes, keys, choices = (
        Sizes(receiving.rows, sending.rows),
        1 + sending.other_keys,
        sending.choices,
    )
    memory = min(each.choices.memory for each in terms.values())
    workers = min(choices.workers, keys * sizes.partitions, max(1, memory // _WORKER_MEMORY))
    return Job(
        sizes=sizes,
        keys=keys,
        workers=workers,
        ways=max(ways for ways, needed in _WAYS.items() if memory // workers >= needed),
        reveal=choices.reveal,
        both_learn=choices.learner is None,
        groups=receiving.groups or sending.groups,
        counts=choices.reveal is Reveal.COUNT or _least(terms) > 0,
        receiver_sums=receiving.has_amounts,
        sender_sums=sending.has_amounts,
        sender_groups=sending.groups > 0,
    )


def _least(terms: dict[Party, Terms]) -> int:
    return max(max(each.choices.min_group, bool(each.groups)) for each in terms.values())


def _outlook(job: Job, theirs: Terms, least: int) -> str:
    sizes, told = job.sizes, f"The other side has {theirs.rows:,} rows"
    if job.checked:
        room = sizes.sender if job.is_receiver else store_cells(sizes.receiver)
        told += f", and by cheating could test {job.keys * sizes.partitions * room:,} keys"
    if job.groups:
        told += f". There are up to {job.groups:,} groups, shown from {least:,} shared keys"
    return f"{told}. This takes {format_size(job.traffic)} of traffic."


class Side:
    """All that depends on the table's content is done here, before anyone can time it."""

    def __init__(
        self,
        source: Source,
        choices: Choices,
        pad_to: int | None = None,
        allowed: Allowed | None = None,
        call: Callable[..., Any] = in_child,
    ) -> None:
        """Reading may load DuckDB, so by default `call` does it in a child process."""
        self._source, self._spelling, self._pad_to, self._call = (
            source,
            choices.spelling,
            pad_to,
            call,
        )
        self._allowed = allowed or Allowed()
        self._read(())
        self.terms = Terms(
            choices=choices,
            rows=self._count,
            other_keys=len(source.other_keys),
            forms=self.summary.forms,
            has_amounts=source.sum_column is not None,
            groups=power_of_two(len(self.summary.groups)) if source.group_column else 0,
        )

    def _read(self, their_forms: Sequence[Form]) -> None:
        source = self._source
        self._rows, *files = (ScratchFile(source.folder) for _ in range(2 + len(source.other_keys)))
        self.summary = self._call(
            read_table, source, self._spelling, their_forms, self._rows, *files
        )
        if self._pad_to is not None and self._pad_to < self.summary.rows:
            raise UsageError(
                f"{source.path} has {self.summary.rows} rows, more than --pad-to {self._pad_to}"
            )
        self._count = max(1, self._pad_to or self.summary.rows)
        self._by_row = files[0] if source.other_keys else None
        self._distinct = [
            partitions.with_dummies(each, self._count, source.folder) for each in files
        ]

    def _meet(self, their_forms: Sequence[Form]) -> None:
        pairs = list(zip(self.terms.forms, their_forms, strict=True))
        if any(theirs.has_short_years > ours.has_short_years for ours, theirs in pairs):
            note("The other side's years have two digits, so centuries are not compared.")
        if any(theirs.holds_part_numbers > ours.holds_part_numbers for ours, theirs in pairs):
            note("The other side's keys are part numbers, so their punctuation counts.")
        if any(ours.meeting(theirs) != ours for ours, theirs in pairs):
            self._read(their_forms)

    @property
    def disk_needed(self) -> int:
        return self._rows.size + 3 * len(self._distinct) * self._count * ENTRY.itemsize

    def match(
        self,
        party: Party,
        channel: Channel,
        tasks: TaskGroup | None = None,
        cluster: Home | None = None,
    ) -> Answer | None:
        """The answer is None if this side learns nothing."""
        with open_session(channel, party, party.other, PROTOCOL, tasks) as session:
            theirs = session.exchange(self.terms)
            check_agreement(self.terms, theirs)
            self._allowed.check(theirs)
            if session.checked and channel.security is None:
                note(guarantee(checked=True))
            self._meet(theirs.forms)
            terms = {party: self.terms, party.other: theirs}
            job = replace(
                job_for(terms),
                is_receiver=receiver_of(terms) is party,
                checked=session.checked,
                credentials=session.credentials,
                listens=session.listens,
            )
            note(_outlook(job, theirs, _least(terms)))
            session.exchange(b"ready")
            started = time.perf_counter()
            if job.reveal is Reveal.ROWS:
                answer = self._matching_rows(job, session, cluster)
                session.control.agree_to_commit()
            else:
                answer = self._opened(
                    job, session, terms, self._totals(job, session, cluster), channel
                )
        note(f"done in {time.perf_counter() - started:.3f} s")
        return answer

    def _run(
        self,
        job: Job,
        session: Session,
        cluster: Home | None,
        take: Callable[[int, Callable[[], Any], bytes], None],
    ) -> None:
        """`take` gets each partition's index, a reader of its entries, and its result."""
        count, salt, folder = job.sizes.partitions, session.identifier, self._source.folder
        buckets: list[Buckets] = [
            partitions.partitioned(partitions.blocks_of(each), salt + bytes([k]), count, folder)
            for k, each in enumerate(self._distinct)
        ]
        peers = session.connections(job.workers)
        finished, lock, tasks = itertools.count(1), threading.Lock(), session.tasks

        def read(index: int) -> bytes:
            return buckets[index // count].read(index % count)

        with optional_progress(True, "match", job.keys * count) as show:

            def write(index: int, result: bytes) -> None:
                with lock:
                    take(index, partial(buckets[index // count].entries, index % count), result)
                    show(next(finished))

            if cluster:
                service: Service = {"read": read, "write": write}
                cluster.run(worker.work, job, [service] * job.workers, tasks, lambda _: None, peers)
                return
            links = [Link(each, f"the {session.theirs.role}") for each in peers]
            for link in links:
                tasks.on_stop(link.cut)
            tasks.wait(
                [
                    tasks.start(partial(worker.run, job, k, link, read, write))
                    for k, link in enumerate(links)
                ]
            )

    def _matching_rows(self, job: Job, session: Session, cluster: Home | None) -> Answer | None:
        # One more than the rows, for the padding's NO_ROW to index.
        led = np.zeros((job.keys, self.summary.rows + 1), bool)

        def take(index: int, entries: Callable[[], Any], flags: bytes) -> None:
            led[index // job.sizes.partitions, entries()["row"][np.frombuffer(flags, bool)]] = True

        self._run(job, session, cluster, take)
        if not (job.is_receiver or job.both_learn):
            return None
        found = np.zeros(led.shape[1], bool)
        for leaders, file in zip(led, self._distinct, strict=True):
            for entries in partitions.blocks_of(file):
                found[entries["row"]] |= leaders[entries["leader"]]
        note(f"{np.count_nonzero(found[:-1]):,} of our {self.summary.rows:,} rows match.")
        rows = itertools.compress(stored_rows(self._rows), found)
        return Answer(self.summary.columns, ([cell or None for cell in row] for row in rows))

    def _totals(self, job: Job, session: Session, cluster: Home | None) -> Any:
        if job.keys > 1:
            return self._totals_by_row(job, session, cluster)
        sums = np.zeros((max(1, job.groups), 3), object)

        def take(_index: int, _entries: object, result: bytes) -> None:
            sums[:] += np.array(msgspec.json.decode(result), object)

        self._run(job, session, cluster, take)
        return sums

    def _totals_by_row(self, job: Job, session: Session, cluster: Home | None) -> Any:
        """Each key's flags are moved from its bins to the receiver's rows, and there joined."""
        bins, count = job.sizes.bins, job.sizes.receiver_rows
        flags = np.zeros((job.keys, job.sizes.partitions, bins), np.uint8)
        slots = np.zeros((job.keys, self._count + 1), np.int64)

        def take(index: int, entries: Callable[[], Any], result: bytes) -> None:
            key, partition = divmod(index, job.sizes.partitions)
            flags[key, partition] = np.frombuffer(result[:bins], np.uint8)
            slots[key, entries()["row"]] = np.frombuffer(result[bins:], np.int64) + partition * bins

        self._run(job, session, cluster, take)
        peer = Peer(session.link("totals by row"), is_receiver=job.is_receiver)
        found = None
        for own_flags, own_slots, file in zip(flags, slots, self._distinct, strict=True):
            for entries in partitions.blocks_of(file):
                own_slots[entries["row"]] = own_slots[entries["leader"]]
            indices = own_slots[:-1] if job.is_receiver else None
            by_row = gathered(peer, own_flags.reshape(-1, 1), count, indices).ravel() & np.uint8(1)
            found = by_row if found is None else shares.either(peer, found, by_row)
        assert self._by_row is not None and found is not None
        entries = np.frombuffer(self._by_row.read(0, self._by_row.size), ENTRY)
        return np.array(worker.totals(peer, job, found, entries, entries["row"]), object)

    def _opened(
        self, job: Job, session: Session, terms: dict[Party, Terms], sums: Any, channel: Channel
    ) -> Answer | None:
        party, learner = Party(session.mine.role), self.terms.choices.learner
        grouper = party if self.terms.groups else party.other
        program = opening.opening(job, grouper, learner, _least(terms))
        moduli = [1 << field.bits for _, field in opening.SHARES.fields]
        inputs: dict[str, object] = {party: sums % np.array(moduli, object)}
        if self.terms.groups:
            numbers = {at: as_number(label) for label, at in self.summary.groups.items()}
            inputs["labels"] = [numbers.get(at, 0) for at in range(job.groups)]
        plan = mage.plan(program, memory=_OPENING_MEMORY)
        files = open_files(plan, party, inputs, None, self._source.folder)
        run_in_session(files, Setting(party, channel, self._source.folder), session)
        learned = learned_arrays(files, {})
        return self._answer(job, learned) if learned else None

    def _answer(self, job: Job, learned: dict[str, Any]) -> Answer:
        if job.reveal is Reveal.COUNT:
            names = ["shared_keys" if job.keys == 1 else "matching_rows"]
            columns = [learned["count"].tolist()]
        else:
            sides = opening.summed(job)[:: 1 if job.is_receiver else -1]
            names = ["sum"] if len(sides) == 1 else ["my_sum", "their_sum"]
            columns = [list(map(opening.as_decimal, learned[side])) for side in sides]
        if job.groups:
            rows = zip(map(as_label, learned["labels"]), *columns, strict=True)
            return Answer(["group", *names], sorted(itertools.compress(rows, learned["shown"])))
        if not learned["shown"][0]:
            note("Too few keys are shared for --min-group, so the result is withheld.")
            return Answer(names, [])
        return Answer(names, list(zip(*columns, strict=True)))
