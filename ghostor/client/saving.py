"""Write what was got. It is staged until it is whole, and stays inside its target."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from hushkit.common.console.messages import counted, note, warn
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.common.host.files import sync_directory
from hushkit.ghostor.client.copies import Copies, Copy
from hushkit.ghostor.client.sources import STAGING_SUFFIX
from hushkit.ghostor.client.transfer import (
    Piece,
    Progress,
    Worker,
    fetch,
    for_each_piece,
    pieces_of,
)
from hushkit.ghostor.client.visit import Visit
from hushkit.ghostor.protocol.content import CHUNK_BYTES, Item, Listing, Mode, Shape, room_for


def inner_path(path: str | None) -> bytes:
    """As a listing spells it."""
    return os.fsencode(os.path.normpath(f"/{path or ''}").strip("/"))


def select(listing: Listing, path: str | None) -> Listing:
    """The file or folder at `path` in a folder, as a listing of its own."""
    if listing.shape == Shape.UNFINISHED:
        raise UsageError("its first upload was interrupted", hint="Put it again, to resume.")
    if not (wanted := inner_path(path)):
        return listing
    found = next((item for item in listing.items if item.path == wanted), None)
    if found is None:
        raise UsageError(f"it holds nothing at {path!r}", hint="`ls NAME` lists what it holds.")
    if found.mode != Mode.FOLDER:
        return Listing(Shape.FILE, [replace(found, path=b"")])
    below = [item for item in listing.items if item.path.startswith(wanted + b"/")]
    return Listing(Shape.FOLDER, [replace(i, path=i.path[len(wanted) + 1 :]) for i in below])


def is_device(path: Path) -> bool:
    """Or a pipe: something to write into, and not to replace."""
    return path.exists() and not path.is_file() and not path.is_dir()


def pour(visit: Visit, listing: Listing, stream: BinaryIO, progress: Progress | None) -> None:
    if listing.shape == Shape.FOLDER:
        raise UsageError("it is a folder", hint="Give a path to save it at, or a path inside it.")
    if listing.inline is not None:
        stream.write(listing.inline)
        return
    worker = Worker(visit.link, room_for(listing.size), room_for(0))
    for piece in pieces_of(listing.items):
        # A copy, in case the stream keeps what it is given.
        stream.write(bytes(fetch(visit, worker, listing.items, piece)))
        if progress:
            progress(piece.position * CHUNK_BYTES + piece.size, listing.size)


def save(
    visit: Visit, listing: Listing, copies: Copies, progress: Progress | None, *, trusted: bool
) -> None:
    """Only a file that is as it was last got or put is overwritten or deleted.

    None is unless the server is `trusted`: one that has cheated may have lost what was put.
    """
    is_folder, target = listing.shape == Shape.FOLDER, copies.target
    if target.exists() and is_folder != target.is_dir():
        raise UsageError(
            f"{target} is {'not ' * is_folder}a folder, unlike what is to be saved there",
            hint="Give the path that the copy itself should have.",
        )
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {target.parent}")
    places = [target / os.fsdecode(item.path) for item in listing.items]
    _check_places(listing.items, places, visit.home.folder)
    if is_folder:
        target.mkdir(0o700, exist_ok=True)
    name = "" if is_folder else f".{sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    listed = {item.path.lower() for item in listing.items}
    while os.fsencode(name + STAGING_SUFFIX) in listed:
        name += "."
    with _staging((target if is_folder else target.parent) / f"{name}{STAGING_SUFFIX}") as staging:
        drafts = [staging / sha256(item.path).hexdigest() for item in listing.items]
        _download(visit, listing, drafts, progress)
        _check_places(listing.items, places, visit.home.folder)
        present = copies.of(listing, visit.keys.content)
        gone = _remove(copies.departed(present)) if trusted else []
        recorded = copies.recorded() if trusted else {}

        def is_replaceable(number: int) -> bool:
            known = [*recorded.get(present[number].place, []), present[number]]
            return any(copy.is_intact() for copy in known)

        _move_in(listing.items, drafts, places, is_replaceable)
        if trusted:
            copies.record(present, gone)
    if is_folder and (extra := sorted(set(target.rglob("*")) - set(places))):
        warn(
            f"{target} also holds {counted(len(extra), 'name')} that the stored folder does not, "
            f"such as {extra[0].relative_to(target)}; a `put` would add them"
        )


def _remove(departed: Sequence[Copy]) -> list[Copy]:
    """Return those that are no longer there."""
    gone, removed = [], []
    for copy in departed:
        place = Path(os.fsdecode(copy.place))
        # A folder on the way may have become a link, to files that are not ours.
        if os.path.realpath(place) == str(place) and copy.is_intact():
            if copy.mode != Mode.FOLDER:
                place.unlink()
                removed.append(place)
            else:
                with suppress(OSError):
                    place.rmdir()
        if not os.path.lexists(place):
            gone.append(copy)
    if removed:
        note(f"removed {counted(len(removed), 'file')} that had been deleted, such as {removed[0]}")
    return gone


def _set_aside(place: Path) -> None:
    descriptor, kept = tempfile.mkstemp(prefix=f"{place.name[:40]}.yours-", dir=place.parent)
    os.close(descriptor)
    place.replace(kept)
    warn(f"{place} may be your only copy of what it held, so that is now {kept}")


def _check_places(items: Sequence[Item], places: Sequence[Path], state: Path) -> None:
    """Every folder on the way is itself an item, so no link is ever followed."""
    own = state.stat()
    for item, place in zip(items, places, strict=True):
        try:
            status = place.lstat()
        except FileNotFoundError:
            status = None
        inside = place.parent.exists() and os.path.samestat(place.parent.stat(), own)
        if inside or (status and os.path.samestat(status, own)):
            raise UsageError(f"{place} would be written into your state folder")
        fits = stat.S_ISDIR if item.mode == Mode.FOLDER else stat.S_ISREG
        if status and not fits(status.st_mode):
            raise UsageError(
                f"{place} is in the way: it is a link, or not what the folder has under that name",
                hint="Nothing was replaced. Move it, or save to another folder.",
            )


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """It outlives a failure, so that the next attempt resumes."""
    folder.mkdir(0o700, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise UsageError(f"{folder} belongs to someone else")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another download is using {folder}") from None
        yield folder
        shutil.rmtree(folder)
    finally:
        os.close(descriptor)


def _download(
    visit: Visit, listing: Listing, drafts: Sequence[Path], progress: Progress | None
) -> None:
    items, had = listing.items, [0] * len(drafts)
    for number, (item, draft) in enumerate(zip(items, drafts, strict=True)):
        if item.mode != Mode.FOLDER:
            draft.touch(0o700 if item.mode == Mode.PROGRAM else 0o600)
            had[number] = min(item.size, draft.stat().st_size)
            os.truncate(draft, had[number])
    if listing.inline is not None:
        drafts[0].write_bytes(listing.inline)
        return
    if drafts and (needed := listing.size - sum(had)) > shutil.disk_usage(drafts[0].parent).free:
        raise UsageError(f"the disk lacks room for {format_size(needed)}")

    def download(worker: Worker, piece: Piece) -> None:
        start, found = piece.position * CHUNK_BYTES, worker.plain[: piece.size]
        with drafts[piece.number].open("r+b") as file:
            if start + piece.size <= had[piece.number]:
                file.seek(start)
                file.readinto(found)
                if visit.content_key.chunk_id(piece.position, found) == piece.id_in(items):
                    return
            file.seek(start)
            file.write(fetch(visit, worker, items, piece))

    for_each_piece(visit, items, download, progress)


def _move_in(
    items: Sequence[Item],
    drafts: Sequence[Path],
    places: Sequence[Path],
    is_replaceable: Callable[[int], bool],
) -> None:
    moved = set()
    for number, (item, draft, place) in enumerate(zip(items, drafts, places, strict=True)):
        if item.mode == Mode.FOLDER:
            place.mkdir(0o700, exist_ok=True)
            continue
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if place.exists():
            if place.stat().st_ino in moved:
                raise UsageError(f"this disk cannot tell {place} from another name in the folder")
            draft.chmod(place.stat().st_mode & 0o777 | stat.S_IXUSR * (item.mode == Mode.PROGRAM))
            if place.stat().st_size and not is_replaceable(number):
                _set_aside(place)
        moved.add(draft.replace(place).stat().st_ino)
    for folder in {place.parent for place in places}:
        sync_directory(folder)
