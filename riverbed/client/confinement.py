"""Keep a protected page from carrying data to hosts that have proved nothing."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from hushkit.common.errors import Error, UsageError
from hushkit.common.net.address import is_loopback
from hushkit.riverbed.client.departures import OWN_HOST
from hushkit.riverbed.client.guarding import SCRIPT_HASH, PageEditor, cookie_domains
from hushkit.riverbed.client.policies import Protection, www_alias
from hushkit.riverbed.policy.hosts import split_host
from hushkit.riverbed.protocol.http1 import Request, Response
from hushkit.riverbed.protocol.parsers import Header

# Each makes a browser contact a host of the app's choosing, outside any CSP.
_DROPPED = {
    *(
        b"alt-svc",
        b"connection-allowlist-report-only",
        b"content-security-policy-report-only",
        b"expect-ct",
        b"link",
        b"nel",
    ),
    b"connection-allowlist",
    *(b"report-to", b"reporting-endpoints", b"speculation-rules", b"x-dns-prefetch-control"),
}
_COMMON = {b"server", b"date", b"content-type", b"cache-control", b"etag", b"last-modified"}
_REPORTING = re.compile(rb"(^|[;,])\s*report-(?:uri|to)\b[^;,]*", re.IGNORECASE)
_REFRESH = re.compile(r"[\d.\s]*[;,]?\s*(?:url\s*=)?[\s'\"]*", re.IGNORECASE)
_ABSOLUTE = re.compile(r"(?:https?:)?//([^/?#@]+)(?:[/?#].*)?", re.IGNORECASE | re.DOTALL)
# A backslash could spell one of them.
_HINTS = re.compile(rb"preconnect|prefetch|prerender|preload|dictionary|\\", re.IGNORECASE)
_DOMAIN = re.compile(rb";\s*domain\s*=([^;]*)", re.IGNORECASE)
_PAGE_TERMS = (b"accept-encoding", b"if-none-match", b"if-modified-since")
_PLAIN_HTML = re.compile(rb"text/html\s*(;(?!.*(utf-?16|unicode|ucs))[^,]*)?")
_ACTIVE = re.compile(rb"html|[/+]xml|/xsl|multipart/x-mixed")
_SANDBOX = b"; sandbox allow-same-origin allow-downloads"
# Where the guard is all that holds a navigation, a page may make no document without one that could
# navigate: a new window, a frame that moves its top, or the result of a javascript: address.
_ONE_WINDOW = (
    b"sandbox allow-same-origin allow-scripts allow-forms allow-modals allow-downloads "
    b"allow-pointer-lock allow-orientation-lock; require-trusted-types-for 'script'"
)
_CHROMIUM, _FIRST_WITH_ALLOWLIST = re.compile(rb"Chrome/(\d{1,4})\."), 156
_OWN_SANDBOX = re.compile(rb"(?:^|[;,])\s*sandbox\b([^;,]*)")


class RedirectError(Error):
    def __init__(self, site: str, location: str) -> None:
        super().__init__(
            f"{site} tried to send your browser to another site: {location[:300]}",
            hint="An address can carry your data, and your policy does not cover that site.",
        )
        self.location = location


def wants_page(request: Request) -> bool:
    return b"text/html" in request.header(b"accept")


def _knows_allowlist(request: Request) -> bool:
    version = _CHROMIUM.search(request.header(b"user-agent"))
    return version is not None and int(version[1]) >= _FIRST_WITH_ALLOWLIST


def _disables_guard(response: Response) -> bool:
    """A document with an opaque origin hears of no navigation."""
    policies = response.header(b"content-security-policy").lower()
    return any(b"allow-same-origin" not in each.split() for each in _OWN_SANDBOX.findall(policies))


def prepare(request: Request) -> None:
    """Ask for a page whole, and in a form in which we can guard it."""
    if request.header(b"service-worker"):
        raise UsageError("a service worker could make pages that the proxy never sees")
    if wants_page(request):
        takes_gzip = b"gzip" in request.header(b"accept-encoding")
        request.headers = [each for each in request.headers if each[0].lower() not in _PAGE_TERMS]
        request.headers.append((b"Accept-Encoding", b"gzip" if takes_gzip else b"identity"))


def confine(
    request: Request, response: Response, protection: Protection, leave: str
) -> PageEditor | None:
    """Make a response safe, and return what its body must pass through, if anything."""
    kind = response.header(b"content-type").lower()
    coding = response.header(b"content-encoding").lower()
    is_page = wants_page(request)
    has_allowlist = is_page and _knows_allowlist(request)
    is_guarded = (
        is_page
        and response.has_body(request)
        and response.status != 206
        and _PLAIN_HTML.fullmatch(kind) is not None
        and coding in (b"", b"identity", b"gzip")
        and not response.header(b"content-disposition").lower().startswith(b"attachment")
        and (has_allowlist or not _disables_guard(response))
    )
    # A document that we cannot guard runs no script and follows no refresh.
    is_inert = not is_guarded and (_ACTIVE.search(kind) is not None or response.status == 206)
    is_inert &= not kind.startswith(b"application/pdf")
    response.headers = confined(response.headers, response.status, protection, inert=is_inert)
    if is_guarded or is_inert:
        response.headers.append(
            (b"Connection-Allowlist", connection_allowlist(protection).encode())
        )
    if is_guarded and not has_allowlist:
        response.headers.append((b"Content-Security-Policy", _ONE_WINDOW))
    if b"html" in kind:
        response.headers.append((b"Vary", b"Accept, User-Agent"))
    elif is_page:
        response.headers.append((b"X-Content-Type-Options", b"nosniff"))
    if not is_guarded:
        return None
    response.headers = [each for each in response.headers if each[0].lower() != b"content-encoding"]
    own = response.header(b"content-security-policy")
    return PageEditor(
        protection, leave, gzip=coding == b"gzip", one_window=not has_allowlist, own_policies=own
    )


def confined(
    headers: Iterable[Header], status: int, protection: Protection, *, inert: bool = False
) -> list[Header]:
    """A response's headers, made safe. Raises `RedirectError` for a redirect elsewhere."""
    kept = list(_kept(headers, status, protection))
    if b"referrer-policy" not in [name.lower() for name, _ in kept]:
        # Not no-referrer, under which browsers send `Origin: null` and CSRF checks fail.
        kept.append((b"Referrer-Policy", b"same-origin"))
    policy = content_security_policy(protection).encode() + _SANDBOX * inert
    return [*kept, (b"Content-Security-Policy", policy), (b"X-DNS-Prefetch-Control", b"off")]


def _admitting_guard(policy: bytes) -> bytes:
    """One of the app's own policies, under which our script may run too."""
    directives = [directive.split() for directive in policy.split(b";")]
    for name in (b"script-src-elem", b"script-src", b"default-src"):
        for words in (each for each in directives if each and each[0].lower() == name):
            lowered = [word.lower() for word in words]
            is_strict = any(word.startswith((b"'sha", b"'nonce", b"'strict")) for word in lowered)
            # A hash would switch 'unsafe-inline' off.
            if is_strict or b"'unsafe-inline'" not in lowered:
                words[:] = [*(word for word in words if word.lower() != b"'none'"), SCRIPT_HASH]
            return b"; ".join(map(b" ".join, directives))
    return policy


def _for_one_host(cookie: bytes, protection: Protection) -> bytes:
    def judged(attribute: re.Match[bytes]) -> bytes:
        domain = attribute[1].strip().lstrip(b".").decode("latin-1").lower()
        is_safe = cookie_domains(protection) and f".{domain}".endswith(f".{protection.site}")
        return attribute[0] if is_safe else b""

    return _DOMAIN.sub(judged, cookie)


def _kept(headers: Iterable[Header], status: int, protection: Protection) -> Iterator[Header]:
    for name, value in headers:
        if (lowered := name.lower()) in _COMMON:
            yield name, value
            continue
        text = value.decode("latin-1")
        if lowered == b"location" and 300 <= status < 400:
            _check_redirect(text, protection)
        elif lowered == b"refresh":
            _check_redirect(_REFRESH.sub("", text, count=1).rstrip("'\""), protection)
        elif lowered == b"content-security-policy":
            policies = _REPORTING.sub(rb"\1", value).strip().split(b",")
            value = b",".join(map(_admitting_guard, policies))
        elif lowered == b"set-cookie":
            value = _for_one_host(value, protection)
        elif lowered == b"link" and not _HINTS.search(value):
            pass  # APIs page through these, and the CSP governs a stylesheet
        elif (
            lowered in _DROPPED
            or lowered == b"riverbed-refused"  # the mark of our own pages
            or (lowered == b"referrer-policy" and value not in (b"no-referrer", b"same-origin"))
            # Any site could otherwise read her data through her own browser.
            or (lowered == b"access-control-allow-origin" and not _is_own(text, protection))
        ):
            continue
        yield name, value


def _is_own(url: str, protection: Protection) -> bool:
    match = _ABSOLUTE.fullmatch(url)
    try:
        # Browsers and Python disagree on how to read names beyond ASCII.
        host, port = split_host(match[1] if match and match[1].isascii() else "")
    except ValueError:
        return False
    return protection.covers(host) and not protection.exempts(host, port)


def _check_redirect(location: str, protection: Protection) -> None:
    # Read as browsers do: they drop blanks, and take a backslash for a slash.
    url = re.sub(r"^[\x00- ]+|[\t\r\n]", "", location).replace("\\", "/")
    is_relative = not re.match(r"//|[a-zA-Z][a-zA-Z0-9+.-]*:", url)
    if not (is_relative or _is_own(url, protection)):
        raise RedirectError(protection.site, url)


@lru_cache(maxsize=256)
def content_security_policy(protection: Protection) -> str:
    own = ["'self'"]
    if (alias := www_alias(protection.site)) and not is_loopback(protection.site):
        own += _sources(f"{alias}:*") + _sources(f"{protection.site}:*")
    if protection.policy.covers_subdomains:
        own += _sources(f"{protection.site}:*") + _sources(f"*.{protection.site}:*")
    cdns = [
        source
        for cdn in sorted(protection.policy.exempt_cdns, key=str)
        for source in _sources(str(cdn) if cdn.port else f"{cdn}:*")[:2]
    ]
    anything = " ".join([*own, *cdns, "'unsafe-inline' 'unsafe-eval' data: blob:"])
    ours = " ".join(own)
    return (
        f"default-src {anything}; form-action {ours}; base-uri {ours}; frame-ancestors {ours}; "
        f"frame-src {ours} data: blob:"
    )


@lru_cache(maxsize=256)
def connection_allowlist(protection: Protection) -> str:
    """Where a browser knows this header, it holds even a script that gets round the guard."""
    site, policy = protection.site, protection.policy
    hosts = [site, www_alias(site), *[f"*.{site}"] * policy.covers_subdomains, OWN_HOST]
    hosts += ["*." * cdn.wildcard + cdn.host for cdn in policy.exempt_cdns]
    patterns = (f'"*://{host}:*"' for host in sorted(hosts) if host and ":" not in host)
    return f"(response-origin {' '.join(patterns)}); redirects=allow"


def _sources(host: str) -> list[str]:
    return [f"{scheme}://{host}" for scheme in ("https", "http", "wss", "ws")]
