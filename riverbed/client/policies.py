"""The user's folder of policies: one file for each host name, read again when it changes."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from hushkit.common.errors import UsageError
from hushkit.riverbed.policy.hosts import canonical_host, is_address, same_host
from hushkit.riverbed.policy.model import Policy
from hushkit.riverbed.policy.parser import load_policy

# An editor that hides endings adds its own to the one that was typed.
_SUFFIXES = re.compile(r"(\.txt|\.policy)+$")
# No top-level domain is one of these, so such a file would leave its host unprotected.
_WRONG_SUFFIXES = re.compile(r"\.(cfg|conf|docx?|html?|ini|json|odt|pdf|rtf|text|toml|xml|ya?ml)$")
_NOT_POLICIES = ("readme", "readme.md", "readme.txt", "desktop.ini", "thumbs.db")
# File times are coarse, so one this recent may hide a second change.
_SETTLED_NANOSECONDS = 20_000_000


def www_alias(host: str) -> str:
    """People take example.com and www.example.com for one site."""
    if host.startswith("www.") and "." in host[4:]:
        return host[4:]
    return "" if is_address(host) else f"www.{host}"


@dataclass(frozen=True)
class Protection:
    site: str
    policy: Policy
    revision: int

    def covers(self, host: str) -> bool:
        below = self.policy.covers_subdomains and host.endswith(f".{self.site}")
        return below or same_host(host, self.site) or host == www_alias(self.site)

    def exempts(self, host: str, port: int | None) -> bool:
        patterns = self.policy.exempt_cdns
        return host != self.site and any(pattern.matches(host, port) for pattern in patterns)


class PolicyFolder:
    """Every failure raises: a host whose policy cannot be read must not pass as having none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._listed = -1
        self._files: dict[str, Path] = {}
        self._read: dict[Path, Protection] = {}
        self.sites()

    def sites(self) -> dict[str, Path]:
        try:
            changed = self.path.stat().st_ctime_ns
            if changed != self._listed:
                self._files = self._list()
                self._listed = changed if _is_settled(changed) else -1
        except OSError as error:
            raise UsageError(f"cannot read the policies in {self.path}: {error.strerror}") from None
        return self._files

    def _list(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in sorted(self.path.iterdir()):
            name = path.name.lower()
            left_by_an_editor = name.startswith((".", "#")) or name.endswith("~") or name == "4913"
            if left_by_an_editor or name in _NOT_POLICIES or path.is_dir():
                continue
            name = _SUFFIXES.sub("", name)
            if _WRONG_SUFFIXES.search(name):
                raise UsageError(
                    f"{path} is not named for a host",
                    hint="Save it as plain text, and name it like example.com or example.com.txt.",
                )
            try:
                site = canonical_host(name)
            except ValueError:
                raise UsageError(
                    f"{path} is not named for a host",
                    hint="Name it like example.com, with no port or wildcard. For subdomains, "
                    "put COVER-SUBDOMAINS: True in it.",
                ) from None
            if files.setdefault(site, path) != path:
                raise UsageError(f"{files[site]} and {path} are both policies for {site}")
        return files

    def load(self, site: str) -> Protection:
        path = self._files[site]
        try:
            changed = os.stat(path).st_ctime_ns
        except OSError as error:
            raise UsageError(f"cannot read the policy {path}: {error.strerror}") from None
        if (known := self._read.get(path)) and known.revision == changed:
            return known
        protection = Protection(site, load_policy(path), changed)
        if _is_settled(changed):
            self._read[path] = protection
        return protection

    def require(self, host: str, port: int | None = None) -> Protection:
        if protection := self.lookup(host, port):
            return protection
        raise UsageError(f"{self.path} has no policy for {host}")

    def lookup(self, host: str, port: int | None = None) -> Protection | None:
        """The host's own policy, its alias's, or that of the nearest domain that covers it."""
        sites = self.sites()
        for name in (host, "localhost", "127.0.0.1", "::1"):
            if name in sites and same_host(name, host):
                return self.load(name)
        if www_alias(host) in sites and not (protection := self.load(www_alias(host))).exempts(
            host, port
        ):
            return protection
        domain = "" if is_address(host) else host
        while domain := domain.partition(".")[2]:
            if domain in sites and (protection := self.load(domain)).covers(host):
                return None if protection.exempts(host, port) else protection
        return None


def _is_settled(changed: int) -> bool:
    return time.time_ns() - changed > _SETTLED_NANOSECONDS
