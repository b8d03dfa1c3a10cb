"""Patterns over a server's process tree, such as `systemd > dockerd >> !containerd|runc`."""

import re
from dataclasses import dataclass
from typing import Self

MAX_STEPS = 8
_PROGRAM = re.compile(r"[\w.+@-]{1,128}")


@dataclass(frozen=True)
class Programs:
    """Any of `names`, each a file name or a SHA-256; or, if `negated`, any other program."""

    names: frozenset[str]
    negated: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().lower()
        if text == "*":
            return cls(frozenset(), negated=True)
        names = frozenset(name.strip() for name in text.removeprefix("!").split("|"))
        if not all(map(_PROGRAM.fullmatch, names)):
            raise ValueError(f"{text!r} is not a program's file name or hash")
        return cls(names, text.startswith("!"))

    def matches(self, path: str, digest: str) -> bool:
        return self.names.isdisjoint((path.rpartition("/")[2].lower(), digest)) == self.negated

    def __str__(self) -> str:
        return "!" * self.negated + "|".join(sorted(self.names)) if self.names else "*"


@dataclass(frozen=True)
class Lineage:
    """Processes from ancestor to descendant. `links[i]` is `>` for a child, `>>` for any depth."""

    steps: tuple[Programs, ...]
    links: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.split(r"(>>|>)", text)
        if len(parts) > 2 * MAX_STEPS:
            raise ValueError(f"a process pattern has at most {MAX_STEPS} steps")
        return cls(tuple(map(Programs.parse, parts[::2])), tuple(parts[1::2]))

    def __str__(self) -> str:
        rest = (f" {link} {step}" for link, step in zip(self.links, self.steps[1:], strict=True))
        return f"{self.steps[0]}{''.join(rest)}"


@dataclass(frozen=True)
class Tolerance:
    """`program` may be untrusted, so long as it runs only isolated below `sandbox`."""

    program: Programs
    sandbox: Programs

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.split(r"\s+in\s+", text, flags=re.IGNORECASE)
        if len(parts) != 2:
            raise ValueError("write PROGRAM IN SANDBOX, such as: telnetd IN bwrap")
        return cls(*map(Programs.parse, parts))

    def __str__(self) -> str:
        return f"{self.program} IN {self.sandbox}"
