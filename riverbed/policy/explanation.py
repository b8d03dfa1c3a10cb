"""A policy in plain words."""

from collections.abc import Iterable, Iterator
from html import escape

from hushkit.common.console.messages import counted
from hushkit.riverbed.policy.terms import Terms, Trust

_AMENDING = {
    "never": "this policy cannot change",
    "founder": "the first member can change this policy",
    "majority": "only all members together can change this policy, since it names no VOTER",
    "unanimous": "only all members together can change this policy",
}


def explain(policy: Terms) -> Iterator[str]:
    yield f"This policy belongs to {policy.user_id}."
    yield from _terms(policy)
    if policy.covers_subdomains:
        yield "- It also protects every subdomain of the host that its file is named for."
    if policy.exempt_cdns:
        yield (
            f"- Pages may load files from {_listed(policy.exempt_cdns)}, which prove nothing "
            "and see whatever a page puts in those requests."
        )
    if policy.email:
        yield f"- A server that stops a violation may tell you at {policy.email}."


def as_html(policy: Terms) -> str:
    """The same words as a list, above the tidy text."""
    title, *lines = explain(policy)
    items: list[tuple[int, str]] = []
    for line in lines:
        text = line.lstrip()
        if text.startswith("- "):
            items.append((len(line) - len(text), text[2:]))
        else:
            items[-1] = (items[-1][0], f"{items[-1][1]} {text}")
    listed = "".join(
        f'<li style="margin-left: {indent // 2}em">{escape(text)}</li>' for indent, text in items
    )
    source = f'<pre style="white-space: pre-wrap">{escape(str(policy))}</pre>'
    return (
        f"<p><b>{escape(title)}</b></p><ul>{listed}</ul>"
        f"<details><summary>As a file</summary>{source}</details>"
    )


def _listed(items: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, items)))


def _terms(policy: Terms) -> Iterator[str]:
    if policy.aggregation:
        who = "anyone who has" if policy.membership == "open" else "invited users who have"
        yield f"- Your data may be combined with that of {who} the same policy."
        yield "  Once it is, you cannot erase it through Riverbed."
        named = f"a majority of the voters that it names ({len(policy.voters)}) can change it"
        yield f"  Then {named if policy.voters else _AMENDING[policy.amendment]}."
    else:
        yield "- Your data is never combined with anyone else's: you get your own copy of the app."
    if policy.persistent_storage:
        yield "- It may be stored on disk."
    else:
        yield "- It may not be stored on disk, and is lost when your copy of the app stops."
    plain = [each.pattern for each in policy.destinations if each.child is None]
    if plain:
        yield f"- It may be sent to {_listed(plain)}, once attested, and under this same policy."
    elif not (policy.destinations or policy.unattested):
        yield "- It may not be sent to any other host."
    if policy.unattested:
        yield f"- It may be sent to {_listed(policy.unattested)}, which prove nothing."
        yield "  Each such connection is listed for you, and what it carried cannot be erased."
    for destination in sorted(policy.destinations, key=lambda each: str(each.pattern)):
        if destination.child:
            yield f"- It may be sent to {destination.pattern}, where other terms hold:"
            yield from (f"    {line}" for line in _terms(destination.child))
    if policy.tracking == "value":
        yield "- A server may let out values that it finds not derived from yours; it can miss one."
    else:
        yield "- Once the app has seen your data, all that it sends counts as yours."
    yield from _trust(policy.trust)


def _trust(trust: Trust) -> Iterator[str]:
    if (trust.stacks or trust.release_keys) and trust.tpm_roots:
        yield (
            f"- A server gets it only by proving that it runs trusted software "
            f"({counted(len(trust.stacks), 'stack')}), with a trusted TPM "
            f"({counted(len(trust.tpm_roots), 'root')})."
        )
    else:
        lacking = "TRUSTED-TPM-ROOT" if trust.stacks else "TRUSTED-SERVER-STACK"
        yield f"- It has no {lacking}, so the proxy will send your data to no server yet."
        yield "  `hushkit riverbed stack HOST` prints the lines to add."
    hashes = trust.tpm_roots.union(trust.apps, trust.vendors, trust.release_keys, *trust.stacks)
    if odd := [digest for digest in hashes if len(digest) != 64]:
        yield f"- These are not 64 digits long, and will never match: {_listed(odd)}."
    if trust.apps:
        yield f"- The app's own code must be a version that you trust ({len(trust.apps)} named)."
    if trust.measured_boot:
        yield "- The server's firmware and kernel must have measured what it runs."
    if trust.release_keys:
        yield "- Software that the operator signs as a release is trusted too, and shown to you."
    if trust.vendors:
        yield f"- Updates signed by {counted(len(trust.vendors), 'vendor')} are trusted too."
    yield from sorted(f"- The server must run: {each}" for each in trust.required)
    yield from sorted(f"- The server must not run: {each}" for each in trust.forbidden)
    yield from sorted(
        f"- {each.program} is tolerated, but only isolated inside {each.sandbox}."
        for each in trust.tolerated
    )
