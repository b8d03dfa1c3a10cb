"""The little of SQL's syntax that the model needs. PyPy's module cannot split a script."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_MODIFIERS = ("explain", "query", "plan", "temp", "temporary")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "[": "]", "--": "\n", "/*": "*/"}
# SQLite passes over a byte-order mark too, where a word could begin.
_SPACES = frozenset(" \t\n\f\r\ufeff")


def _in_word(letter: str) -> bool:
    return letter.isalnum() or letter in "_$" or not letter.isascii()


def _tokens(sql: str) -> Iterator[tuple[str, int]]:
    """Each word or mark in lower case, with where it ends; no spaces and no comments."""
    place = 0
    while place < len(sql):
        start = place
        opener = sql[place : place + 2] if sql[place : place + 2] in _CLOSERS else sql[place]
        place += len(opener)
        if opener in _CLOSERS:
            found = sql.find(_CLOSERS[opener], place)
            place = len(sql) if found < 0 else found + len(_CLOSERS[opener])
        elif _in_word(opener) and opener not in _SPACES:
            while place < len(sql) and _in_word(sql[place]):
                place += 1
        if opener not in _SPACES and len(opener) == 1:
            yield sql[start:place].lower(), place


def first_word(sql: str) -> str:
    return next((token for token, _ in _tokens(sql) if token != ";"), "")


def _makes_trigger(tokens: list[str]) -> bool:
    words = [word for word in tokens[:6] if word not in _MODIFIERS]
    return words[:2] == ["create", "trigger"]


def statements_of(script: str) -> list[str]:
    statements, start = [], 0
    seen: list[str] = []
    for token, end in _tokens(script):
        # A trigger's body holds semicolons, and ends with one and END.
        if token == ";" and (seen[-2:] == [";", "end"] or not _makes_trigger(seen)):
            statements += [script[start:end]] * bool(seen)
            start, seen = end, []
        else:
            seen.append(token)
    return statements + [script[start:]] * bool(seen)
