"""Of two versions that meet, the one that the server does not keep is saved in the user's state."""

import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from hushkit.common.console.messages import warn
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.host.files import private_directory
from hushkit.ghostor.client import saving
from hushkit.ghostor.client.copies import Copies
from hushkit.ghostor.client.home import Home
from hushkit.ghostor.client.sources import Source
from hushkit.ghostor.client.state import Entry, exclusively
from hushkit.ghostor.client.visit import Visit
from hushkit.ghostor.errors import Conflict, Misbehaviour
from hushkit.ghostor.protocol.content import Shape

_FOLDER = "conflicts"


def keep_ours(home: Home, title: str, source: Source) -> Conflict:
    """Return the error that says where it is."""
    kept = source.origin
    if isinstance(kept, memoryview):
        folder = private_directory(home.folder / _FOLDER)
        descriptor, path = tempfile.mkstemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder)
        with open(descriptor, "wb") as file:
            file.write(kept)
        kept = Path(path)
    return Conflict(
        f"{title!r} has a newer version that you have not seen, so yours was not stored",
        kept=kept,
        hint=f"Yours is at {kept}. Get the newer one to another path, merge, and put again.",
    )


def keep_theirs(visit: Visit, title: str) -> int:
    """Save the stored version, which may be the only copy of another's work. Return its number."""
    home, name = visit.home, visit.locator.name
    try:
        with exclusively(home.folder, _FOLDER):
            digest, listing = visit.read()
            if listing.shape != Shape.UNFINISHED:
                # The same each time, so that an interrupted download resumes.
                label = f"{quote(title, safe=' ')[:100]}-{name.hex()[:8]}-{digest.version}"
                place = private_directory(home.folder / _FOLDER) / label
                warn(f"you have not read the stored {title!r}, so it is first saved as {place}")
                saving.save(visit, listing, Copies(home.state, name, place), None, trusted=False)
    except (PeerError, UsageError) as error:
        if not isinstance(error, Misbehaviour):
            error.hint = "Nothing was replaced. To save no copy, use --force or if_unchanged=False."
        raise
    return digest.version


def keep_theirs_if_readable(visit: Visit, entry: Entry) -> None:
    """A writer who has spoilt the content must not thereby keep their access."""
    try:
        visit.open()
        if visit.last.version != entry.had:
            keep_theirs(visit, entry.title)
    except Misbehaviour:
        raise
    except (PeerError, UsageError) as error:
        warn(f"the stored {entry.title!r} could not be saved: {error.message}")
