"""An accepted Bristol file computes, in the engine, what a direct reading of its text does."""

import random

from hushkit import UsageError, mage
from tests.fuzz.targets.mage._files import FOLDER, as_file


def seeds():
    yield b"3 7\n2 2 2\n1 2\n\n2 1 0 2 4 AND\n1 1 4 5 INV\n2 1 1 3 6 XOR\n"
    yield (
        b"5 10\r\n1 4\r\n2 1 2\r\n4 2 0 1 2 3 4 5 MAND\r\n1 1 1 6 EQ\r\n"
        b"1 1 4 7 EQW\r\n2 1 5 6 8 XOR\r\n1 1 7 9 NOT\r\n"
    )


def evaluate(text, numbers):
    lines = [words for line in text.splitlines() if (words := line.decode().split())]
    (_, wire_count), inputs, outputs = ([int(word) for word in line] for line in lines[:3])
    pairs = zip(numbers, inputs[1:], strict=True)
    wires = dict(enumerate(number >> i & 1 for number, width in pairs for i in range(width)))
    for reads, _, *named, gate in lines[3:]:
        sources, targets = (
            [*map(int, part)] for part in (named[: int(reads)], named[int(reads) :])
        )
        for index, target in enumerate(targets):
            a, b = sources[index], sources[index - len(targets)]
            if gate == "EQ":
                wires[target] = a
            elif gate in ("AND", "MAND", "XOR"):
                wires[target] = wires[a] ^ wires[b] if gate == "XOR" else wires[a] & wires[b]
            else:
                wires[target] = wires[a] ^ (gate != "EQW")
    bits = (wires[wire] for wire in range(wire_count - sum(outputs[1:]), wire_count))
    return [sum(next(bits) << i for i in range(width)) for width in outputs[1:]]


def check(data):
    try:
        circuit = mage.bristol(as_file("circuit", data))
    except UsageError:
        return
    text, chance = data.removeprefix(b"\xef\xbb\xbf"), random.Random(data)
    widths = [words for line in text.splitlines() if (words := line.decode().split())][1][1:]
    numbers = [chance.getrandbits(int(width)) for width in widths]

    @mage.program
    def program():
        results = circuit(*numbers)
        for index, result in enumerate(results if isinstance(results, tuple) else [results]):
            mage.output(f"y{index}", result)

    results = mage.simulate(mage.plan(program(), page_size="256KiB"), {}, swap_dir=FOLDER)
    assert [int(value) for value in results.values()] == evaluate(text, numbers)
