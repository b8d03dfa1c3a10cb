"""Give each field of a policy file its meaning. Nothing is ever ignored."""

import difflib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hushkit.common.errors import UsageError
from hushkit.common.host.files import read_limited
from hushkit.common.text import decode
from hushkit.riverbed.policy.hosts import HostPattern
from hushkit.riverbed.policy.model import Policy, trust_lines
from hushkit.riverbed.policy.predicates import Lineage, Tolerance
from hushkit.riverbed.policy.syntax import STACK, Field, LineError, read_fields, unquoted
from hushkit.riverbed.policy.terms import Destination, Trust

MAX_POLICY_BYTES = 512 * 1024
_NETWORK = "ALLOW-TO-NETWORK"
_ALIASES = {"USERID": "USER-ID", "E-MAIL": "EMAIL", "EMAIL-ADDRESS": "EMAIL"}
_NOT_IN_A_CHILD = (
    *("USER-ID", "EMAIL", "COVER-SUBDOMAINS", "EXEMPT-CDN"),
    *("MEMBERSHIP", "AMENDMENT", "VOTER"),
)
# Each is a valid host name, and whoever types one means something else.
_NOT_HOSTS = ("none", "nobody", "no", "false", "yes", "true", "all", "any", "and", "or")


def _flag(text: str) -> bool:
    if text.lower() in ("true", "yes", "y", "on", "1"):
        return True
    if text.lower() in ("false", "no", "n", "off", "0"):
        return False
    raise ValueError(f"expected True or False, and found {text!r}")


def _user_id(text: str) -> str:
    if len(text) > 128 or text.startswith("#"):
        raise ValueError("a USER-ID has 1 to 128 characters")
    return text.casefold()


def _email(text: str) -> str:
    if len(text) > 254 or not re.fullmatch(r"\w[\w.!#$%&'*+/=?^`|~-]*@[\w.-]*\w", text, re.ASCII):
        raise ValueError(f"{text!r} is not an email address")
    return text.lower()


def _one_of(*words: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"expected {' or '.join(words)}, and found {text!r}")
        return text.lower()

    return read


def _hash(text: str) -> str:
    digits = text.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{32,128}", digits):
        raise ValueError(f"{text[:70]!r} is not a hash in hexadecimal")
    return digits


def _voter(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text.lower()):
        raise ValueError(f"{text[:70]!r} is not a voter; `hushkit riverbed key voter` prints one")
    return text.lower()


def _host(text: str) -> HostPattern:
    if text.lower() in _NOT_HOSTS:
        raise ValueError(f"{text!r} is not a host; list each by name, or for none remove the line")
    return HostPattern.parse(text)


def _named_host(text: str) -> HostPattern:
    if (pattern := _host(text)).wildcard:
        raise ValueError("a host that does not attest must be named in full")
    return pattern


def _hashes(text: str) -> list[str]:
    """The dots that shorten a printed list, as in the paper's Figure 2, add no trust."""
    return [_hash(word) for word in _words(text) if word != "..."]


def _stack(text: str) -> list[object]:
    if not (hashes := _hashes(text)):
        raise ValueError(f"{STACK} names no hash")
    return [frozenset(hashes)]


def _words(text: str) -> list[str]:
    return [unquoted(word) for word in re.split(r"[\s,;]+", text) if word]


def _several(read: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [read(word) for word in _words(text) or [text]]


_SINGLE: dict[str, Callable[[str], object]] = {
    "USER-ID": _user_id,
    "EMAIL": _email,
    "AGGREGATION": _flag,
    "PERSISTENT-STORAGE": _flag,
    "TRACKING": _one_of("universe", "value"),
    "MEMBERSHIP": _one_of("invited", "open"),
    "AMENDMENT": _one_of("never", "founder", "majority", "unanimous"),
    "COVER-SUBDOMAINS": _flag,
    "REQUIRE-MEASURED-BOOT": _flag,
}
_REPEATED: dict[str, Callable[[str], list[object]]] = {
    _NETWORK: _several(_host),
    "ALLOW-UNATTESTED": _several(_named_host),
    "EXEMPT-CDN": _several(_host),
    "VOTER": _several(_voter),
    STACK: _stack,
    "TRUSTED-TPM-ROOT": _several(_hash),
    "TRUSTED-VENDOR": _several(_hash),
    "TRUSTED-RELEASES": _several(_hash),
    "TRUSTED-APP": _several(_hash),
    "REQUIRE-PROCESS": lambda text: [Lineage.parse(text)],
    "FORBID-PROCESS": lambda text: [Lineage.parse(text)],
    "TOLERATE-SANDBOXED": lambda text: [Tolerance.parse(text)],
}


def parse_policy(text: str | bytes, *, name: str = "policy") -> Policy:
    """Read a policy, or raise `UsageError` with `name` and the line at fault."""
    if len(text) > MAX_POLICY_BYTES:
        raise UsageError(f"{name} is larger than the limit of {MAX_POLICY_BYTES} bytes")
    try:
        policy = _Block(read_fields(decode(text) if isinstance(text, bytes) else text)).policy()
    except LineError as error:
        raise UsageError(f"{name}, {error}") from None
    except UsageError as error:
        raise UsageError(f"{name}: {error.message}", hint=error.hint) from None
    if not policy.user_id:
        raise UsageError(f"{name} has no USER-ID", hint="Add a line such as: USER-ID: alice")
    return policy


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return parse_policy(read_limited(Path(path), MAX_POLICY_BYTES), name=str(path))


def states_storage(path: Path) -> bool:
    """Whether a policy file says if data may be stored, rather than leave it to the default."""
    return any(
        field.name == "PERSISTENT-STORAGE" for field in read_fields(decode(path.read_bytes()))
    )


class _Block:
    """The fields of a policy or of one child, each value with the field that first gave it."""

    def __init__(self, fields: list[Field], parent: "_Block | None" = None) -> None:
        self._parent = parent
        self._root: _Block = parent._root if parent else self
        self._children_size = 0
        self._values: dict[str, dict[Any, Field]] = {name: {} for name in (*_SINGLE, *_REPEATED)}
        self._hosts: list[tuple[Any, Field]] = []
        for field in fields:
            try:
                self._add(field)
            except LineError:
                raise
            except ValueError as error:
                raise LineError(field.line, str(error)) from None

    def _add(self, field: Field) -> None:
        name = _ALIASES.get(field.name, field.name)
        if name not in self._values:
            close = difflib.get_close_matches(name, self._values, n=1)
            guess = f"; did you mean {close[0]}?" if close else ""
            raise ValueError(f"unknown field {name[:60]}{guess}")
        if self._parent and name in _NOT_IN_A_CHILD:
            raise ValueError(f"{name} cannot stand in a child policy")
        text = field.value
        if field.block is not None and name == STACK:
            text = " ".join([text, *map(_checked_hashes, field.block)]).strip()
        elif field.block is not None and name != _NETWORK:
            raise ValueError(f"{name} takes no braces")
        if not text:
            raise ValueError(f"{name} has no value; give one or remove the line")
        known = self._values[name]
        for value in [_SINGLE[name](text)] if name in _SINGLE else _REPEATED[name](text):
            if name in _SINGLE and known and value not in known:
                raise ValueError(f"{name} contradicts line {next(iter(known.values())).line}")
            known.setdefault(value, field)
            if name == _NETWORK:
                self._hosts.append((value, field))

    def _one(self, name: str, default: Any, *, inherit: bool = True) -> Any:
        if not self._values[name] and self._parent and inherit:
            return self._parent._one(name, default)
        return next(iter(self._values[name]), default)

    def _all(self, name: str, *, inherit: bool = True) -> frozenset[Any]:
        if not self._values[name] and self._parent and inherit:
            return self._parent._all(name)
        return frozenset(self._values[name])

    def policy(self) -> Policy:
        for lineage, field in self._values["FORBID-PROCESS"].items():
            if required := self._values["REQUIRE-PROCESS"].get(lineage):
                raise LineError(field.line, f"FORBID-PROCESS contradicts line {required.line}")
        self._check_group()
        self._check_consent()
        return Policy(
            user_id=self._one("USER-ID", "", inherit=False),
            email=self._one("EMAIL", None, inherit=False),
            aggregation=self._one("AGGREGATION", False),
            membership=self._one("MEMBERSHIP", "invited", inherit=False),
            amendment=self._one("AMENDMENT", "never", inherit=False),
            voters=self._all("VOTER", inherit=False),
            unattested=self._all("ALLOW-UNATTESTED", inherit=False),
            persistent_storage=self._one("PERSISTENT-STORAGE", False),
            tracking=self._one("TRACKING", "universe"),
            destinations=self._destinations(),
            covers_subdomains=self._one("COVER-SUBDOMAINS", False, inherit=False),
            exempt_cdns=self._all("EXEMPT-CDN", inherit=False),
            trust=Trust(
                stacks=self._all(STACK),
                tpm_roots=self._all("TRUSTED-TPM-ROOT"),
                vendors=self._all("TRUSTED-VENDOR"),
                release_keys=self._all("TRUSTED-RELEASES"),
                apps=self._all("TRUSTED-APP", inherit=False),
                measured_boot=self._one("REQUIRE-MEASURED-BOOT", False),
                required=self._all("REQUIRE-PROCESS"),
                forbidden=self._all("FORBID-PROCESS"),
                tolerated=self._all("TOLERATE-SANDBOXED"),
            ),
        )

    def _check_group(self) -> None:
        rules = self._values["MEMBERSHIP"] | self._values["AMENDMENT"]
        if "open" in rules and "majority" in rules:
            raise LineError(rules["majority"].line, "in an open group, anyone can make a majority")
        if "majority" not in rules:
            for field in self._values["VOTER"].values():
                raise LineError(field.line, "a VOTER counts only under AMENDMENT: majority")

    def _check_consent(self) -> None:
        for pattern, field in self._values["ALLOW-UNATTESTED"].items():
            for allowed, other in self._hosts:
                if allowed.matches(pattern.host, pattern.port):
                    raise LineError(
                        field.line, f"line {other.line} says that {pattern} must attest"
                    )

    def _destinations(self) -> frozenset[Destination[Policy]]:
        found: dict[HostPattern, Destination[Policy]] = {}
        for pattern, field in self._hosts:
            if field.block is not None and len(_words(field.value)) > 1:
                raise LineError(field.line, "a child policy belongs to one host")
            child = None if field.block is None else _Block(field.block, self).policy()
            if child and not child.trust.apps:
                raise LineError(
                    field.line, "a child policy must name the code it trusts, with TRUSTED-APP"
                )
            if child:
                self._root._count(child, field)
            if found.setdefault(pattern, Destination(pattern, child)).child != child:
                first = self._values[_NETWORK][pattern].line
                raise LineError(field.line, f"the rule for {pattern} contradicts line {first}")
        return frozenset(found.values())

    def _count(self, child: Policy, field: Field) -> None:
        """Each child repeats what it inherits, so a small file could stand for a huge policy."""
        self._children_size += sum(map(len, trust_lines(child.trust)))
        if self._children_size > MAX_POLICY_BYTES:
            raise LineError(
                field.line,
                f"with what they inherit, the child policies are over {MAX_POLICY_BYTES} bytes",
            )


def _checked_hashes(item: Field) -> str:
    try:
        return " ".join(_hashes(item.value))
    except ValueError as error:
        raise LineError(item.line, str(error)) from None
