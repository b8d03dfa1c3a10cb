"""What the compiler could not blind."""

from typing import NamedTuple

THIRD_PARTY = "third-party"
MISSING = "missing"
UNSUPPORTED = "unsupported"
SKIPPED = "skipped"
OUTSIDE_LINK = "outside-link"
NOTE = "note"


class Finding(NamedTuple):
    """A reference that was not blinded, or a file that needs the publisher's attention."""

    file: str
    line: int
    kind: str
    reference: str
    reason: str

    def __str__(self) -> str:
        subject = f"{self.reference}: " if self.reference else ""
        return f"{self.file}:{self.line}: {self.kind}: {subject}{self.reason}"
