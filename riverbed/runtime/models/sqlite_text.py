"""The little of SQL's syntax that the model needs. PyPy's module cannot split a script."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_CLOSERS = {"'": "'", '"': '"', "`": "`", "[": "]", "--": "\n", "/*": "*/"}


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
        elif opener.isalnum() or opener == "_":
            while place < len(sql) and (sql[place].isalnum() or sql[place] == "_"):
                place += 1
        if not opener.isspace() and len(opener) == 1:
            yield sql[start:place].lower(), place


def first_word(sql: str) -> str:
    return next((token for token, _ in _tokens(sql) if token != ";"), "")


def statements_of(script: str) -> list[str]:
    statements, start = [], 0
    seen: list[str] = []
    for token, end in _tokens(script):
        # A trigger's body holds semicolons, and ends with one and END.
        in_trigger = seen[:1] == ["create"] and "trigger" in seen[1:3] and seen[-2:] != [";", "end"]
        if token == ";" and not in_trigger:
            statements += [script[start:end]] * bool(seen)
            start, seen = end, []
        else:
            seen.append(token)
    return statements + [script[start:]] * bool(seen)
