"""Taint on files and on the names in a folder, kept in extended attributes."""

from __future__ import annotations

import errno

from ..flow.tainted_types import plain
from ..interpreter import posix, read_file, to_bytes, to_text
from ..settings import settings
from . import verdicts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NAMESPACE = "user.riverbed."
CONTENT = f"{NAMESPACE}content"
NAMES = f"{NAMESPACE}names"
# The stored format's version. Any value that is not known taints the whole file.
WHOLE = b"1"
BY_ROW = b"1 rows"
_ABSENT = (errno.ENODATA, errno.ENOTSUP, errno.ENOENT, errno.ENOTDIR)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_O_PATH = getattr(posix, "O_PATH", 0o10000000)  # PyPy lacks the name.
_READ_ONLY = 1  # ST_RDONLY, which PyPy lacks too.
# SQLite writes these itself, beside a database.
_JOURNALS = (b"-wal", b"-journal")
_NATIVE_MARK = "/var/.riverbed-native"


def label(target: Any, attribute: str = CONTENT) -> bytes | None:
    """The label of a path or descriptor: its own, or one that it has by where it lies."""
    if settings.has_companions and _changed_since_entry(target):
        return WHOLE
    own = _stored_label(target, attribute)
    if own is None and _native_code_had_user_data() and _changed_since_entry(target):
        return WHOLE
    if own is not None or not (attribute == CONTENT or settings.companion_data):
        return own
    place = _real_path(target)
    if place.endswith(_JOURNALS) and _stored_label(place.rpartition(b"-")[0], CONTENT) is not None:
        return WHOLE
    return WHOLE if any(_is_within(place, folder) for folder in _companion_folders()) else None


def note_native_writer() -> None:
    """Native code is about to get user data, and may put it in a file without a label."""
    if settings.entry and not _native_code_had_user_data():
        # Beside the files themselves, so that it lasts as long as they do.
        descriptor = posix.open(_NATIVE_MARK, posix.O_WRONLY | posix.O_CREAT, 0o600)
        posix.fsync(descriptor)
        posix.close(descriptor)


def _native_code_had_user_data() -> bool:
    return bool(settings.entry) and posix.access(_NATIVE_MARK, posix.F_OK)


def _changed_since_entry(target: Any) -> bool:
    """Companions and native code label nothing, and a file does not say who wrote it."""
    mark, folder, snapshot = map(to_bytes, settings.entry)
    target = plain(target)
    try:
        changed = posix.stat(target).st_ctime_ns
        if posix.statvfs(target).f_flag & _READ_ONLY:
            return False
    except (OSError, ValueError):
        return False
    entered, place = read_file(mark), _real_path(target, follow=True)
    if not entered or changed < int(entered) or _is_within(place, b"/proc"):
        return False
    # A new version of the app is younger than the user's data too.
    shipped = snapshot + place[len(folder) :]
    if _is_within(place, folder) and posix.access(shipped, posix.F_OK):
        return bool(posix.stat(shipped).st_ctime_ns != changed)
    return True


def _real_path(target: Any, *, follow: bool = False) -> bytes:
    """Links are followed only where a companion's folder may be at their end."""
    try:
        if isinstance(target, int):
            return bytes(posix.readlink(b"/proc/self/fd/%d" % target)).removesuffix(b" (deleted)")
        if follow or settings.companion_data:
            descriptor = posix.open(target, _O_PATH)
            try:
                return _real_path(descriptor)
            finally:
                posix.close(descriptor)
    except OSError:
        pass
    return b"" if isinstance(target, int) else absolute(target)


def _companion_folders() -> list[bytes]:
    return [_real_path(folder) for folder in settings.companion_data]


def _is_within(path: bytes, folder: bytes) -> bool:
    return (path + b"/").startswith(folder.rstrip(b"/") + b"/")


def guard_move(source: bytes) -> None:
    """A file is about to get another name, at which it would lose a label that is not its own."""
    place = _real_path(source)
    if any(_is_within(place, each) or _is_within(each, place) for each in _companion_folders()):
        # At this error `shutil.move` copies instead, and the copy is labelled.
        raise OSError(errno.EXDEV, "Riverbed lets a companion's files be copied, but not moved")
    if place.endswith(_JOURNALS) and label(source) is not None:
        _set_label(source, CONTENT, WHOLE, verdicts.HIDDEN)


def _stored_label(target: Any, attribute: str) -> bytes | None:
    """What cannot be read counts as tainted."""
    if not hasattr(posix, "getxattr"):
        return None
    try:
        return bytes(posix.getxattr(plain(target), attribute))
    except OSError as error:
        return None if error.errno in _ABSENT else WHOLE


def path_tainted(path: Any) -> bool:
    return label(path) is not None


def _set_label(target: Any, attribute: str, value: bytes, name: str) -> None:
    stored = _stored_label(target, attribute)
    if stored == value or stored not in (None, BY_ROW):
        return
    try:
        try:
            posix.setxattr(target, attribute, value)
        except PermissionError:
            # A file may be open for writing although its mode forbids that.
            mode = posix.stat(target).st_mode
            posix.chmod(target, mode | 0o200)
            try:
                posix.setxattr(target, attribute, value)
            finally:
                posix.chmod(target, mode)
    except (OSError, AttributeError) as error:
        # The write fails as it would have a moment later, and the app may try it again.
        if getattr(error, "errno", None) in _NO_ROOM:
            raise
        sink = "file that takes no extended attribute"
        verdicts.judge(sink, name, verdicts.NO_RULE, permitted=False)
    else:
        if attribute == CONTENT and isinstance(target, int) and posix.fstat(target).st_size:
            # Bytes written over old ones could reach the disk before the label does.
            posix.fsync(target)


def name_of(target: Any) -> str:
    """A path or descriptor as a report may show it."""
    if isinstance(target, int):
        try:
            target = posix.readlink(f"/proc/self/fd/{plain(target)}")
        except OSError:
            return f"descriptor {plain(target)}"
    if verdicts.shown(target) == verdicts.HIDDEN or has_tainted_name(target):
        return verdicts.HIDDEN
    return to_text(target)


def has_tainted_name(path: Any) -> bool:
    """Whether any folder on the way to `path` holds a name made from user data."""
    folder = absolute(path)
    while folder:
        folder = folder.rpartition(b"/")[0]
        if label(folder or b"/", NAMES) is not None:
            return True
    return False


def absolute(path: Any, folder: int | None = None) -> bytes:
    whole = to_bytes(path)
    if whole.startswith(b"/"):
        return whole
    if folder is None:
        return bytes(posix.getcwdb()) + b"/" + whole
    return b"/proc/self/fd/%d/%s" % (folder, whole)


def guard_content(target: Any, sink: str = "file", value: bytes = WHOLE) -> None:
    """User data is about to be written into the file at a path or descriptor."""
    name = name_of(target) if verdicts.reports_storage() else ""
    verdicts.judge_storage(sink, name)
    _set_label(plain(target), CONTENT, value, name)


def label_content(descriptor: int) -> None:
    _set_label(descriptor, CONTENT, WHOLE, verdicts.HIDDEN)


def guard_name(path: Any, folder: int | None = None) -> None:
    """User data is about to become the name of a file, unless one has that name already."""
    whole = absolute(path, folder)
    if b"\0" in whole or posix.access(whole, posix.F_OK):
        return
    parent = whole.rstrip(b"/").rpartition(b"/")[0] or b"/"
    verdicts.judge_storage("file name", verdicts.HIDDEN)
    # If there is no such folder, the call itself is about to fail.
    if posix.access(parent, posix.W_OK):
        _set_label(parent, NAMES, WHOLE, verdicts.HIDDEN)
