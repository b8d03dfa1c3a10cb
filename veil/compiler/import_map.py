"""A page's import map, so that the compiler knows which modules to deliver with the page."""

from typing import Any
from urllib.parse import urljoin, urlsplit


def _as_url(specifier: str, base: str) -> str | None:
    try:
        if specifier.startswith(("/", "./", "../")) or urlsplit(specifier).scheme:
            return urljoin(base, specifier)
    except ValueError:
        pass
    return None


class ImportMap:
    def __init__(self) -> None:
        self._scopes: dict[str, dict[str, str]] = {"": {}}

    def add(self, document: dict[str, Any], base: str) -> None:
        scopes = {urljoin(base, s): names for s, names in document.get("scopes", {}).items()}
        for scope, names in {"": document.get("imports", {}), **scopes}.items():
            for name, target in names.items():
                if isinstance(target, str) and (url := _as_url(target, base)):
                    self._scopes.setdefault(scope, {}).setdefault(_as_url(name, base) or name, url)

    def resolve(self, specifier: str, referrer: str) -> str | None:
        url = _as_url(specifier, referrer)
        wanted = url or specifier
        for scope in sorted(self._scopes, key=len, reverse=True):
            if scope in ("", referrer) or (scope.endswith("/") and referrer.startswith(scope)):
                names = self._scopes[scope]
                for name in sorted(names, key=len, reverse=True):
                    if name == wanted or (name.endswith("/") and wanted.startswith(name)):
                        return names[name] + wanted[len(name) :]
        return url
