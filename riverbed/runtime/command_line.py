"""Put the runtime into a Python command line."""

from __future__ import annotations

BOOT_SCRIPT = "boot.py"


def with_runtime(command: list[str], folder: str) -> tuple[list[str], list[str]]:
    """Split `PYTHON [options] target...` into a head that starts the runtime, and the target."""
    head, rest = command[:1], command[1:]
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            head.append(word)
            if word in ("--jit", "--check-hash-based-pycs") and rest:
                head.append(rest.pop(0))
            continue
        # Single letters may share a word; the first that takes a value takes the rest of it.
        place = next((n for n, letter in enumerate(word) if letter in "cmWX"), len(word))
        letter, value = word[place : place + 1], word[place + 1 :]
        if letter in ("c", "m"):
            head += [word[:place]] * (place > 1)
            rest[:0] = [f"-{letter}", word[place + 1 :]] if value else [f"-{letter}"]
            break
        head.append(word)
        if letter and not value and rest:
            head.append(rest.pop(0))
    # -S, so that `site` and what it imports are loaded later, and rewritten.
    return [*head, "-S", f"{folder}/{BOOT_SCRIPT}"], rest
