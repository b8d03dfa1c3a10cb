"""Generate Bristol Fashion circuits for AES-128 and SHA-256. Words list their bits lowest first."""

import functools
import math


class Builder:
    def __init__(self, *widths):
        self.widths, self.lines, self.wires = widths, [], sum(widths)
        self.inputs = [[*range(sum(widths[:i]), sum(widths[: i + 1]))] for i in range(len(widths))]
        self.bits = [self.gate("EQ", 0), self.gate("EQ", 1)]

    def gate(self, name, *wires):
        self.lines.append(f"{len(wires)} 1 {' '.join(map(str, wires))} {self.wires} {name}")
        self.wires += 1
        return self.wires - 1

    def xor(self, *words):
        xor = functools.partial(self.gate, "XOR")
        return [functools.reduce(xor, bits) for bits in zip(*words, strict=True)]

    def both(self, a, b):
        count, first = len(a), self.wires
        self.wires += count
        wires = " ".join(map(str, [*a, *b, *range(first, self.wires)]))
        self.lines.append(f"{2 * count} {count} {wires} MAND")
        return list(range(first, self.wires))

    def constant(self, value, width):
        return [self.bits[value >> i & 1] for i in range(width)]

    def add(self, a, *others):
        for b in others:
            carry, total = self.bits[0], []
            for x, y in zip(a, b, strict=True):
                left, right = self.xor([x, y], [carry, carry])
                total.append(self.gate("XOR", left, y))
                carry = self.gate("XOR", carry, self.gate("AND", left, right))
            a = total
        return a

    def text(self, *outputs):
        for wire in (wire for word in outputs for wire in word):
            self.gate("EQW", wire)
        sizes = [(len(self.lines), self.wires), (len(self.widths), *self.widths)]
        sizes.append((len(outputs), *map(len, outputs)))
        return "\n".join([*(" ".join(map(str, line)) for line in sizes), "", *self.lines, ""])


def split(word, size):
    """Big-endian: the most significant piece first."""
    return [word[i : i + size] for i in range(0, len(word), size)][::-1]


def join(pieces):
    return [bit for piece in pieces[::-1] for bit in piece]


def aes_128():
    c = Builder(128, 128)

    def double(x):
        return [x[7], *c.xor([x[0]], [x[7]]), x[1], *c.xor(x[2:4], [x[7]] * 2), *x[4:7]]

    def times(a, b):
        terms = []
        for bit in b:
            terms.append(c.both(a, [bit] * 8))
            a = double(a)
        return c.xor(*terms)

    def substitute(x):
        powers = {1: x}
        for a, b in [(1, 1), (2, 1), (3, 3), (6, 6), (12, 3), (15, 15), (30, 30), (60, 60)]:
            powers[a + b] = times(powers[a], powers[b])
        half = times(times(powers[120], powers[6]), x)
        inverse = times(half, half)
        mixed = c.xor(*(inverse[-turn:] + inverse[:-turn] for turn in range(5)))
        return [c.gate("INV", bit) if 0x63 >> i & 1 else bit for i, bit in enumerate(mixed)]

    def mix(column):
        pairs = zip(column, column[1:] + column[:1], strict=True)
        return [c.xor(a, *column, double(c.xor(a, b))) for a, b in pairs]

    key, state = split(c.inputs[0], 8), split(c.xor(*c.inputs), 8)
    for number, round_constant in enumerate([1, 2, 4, 8, 16, 32, 64, 128, 27, 54], 1):
        last = [substitute(key[i]) for i in (13, 14, 15, 12)]
        last[0] = c.xor(last[0], c.constant(round_constant, 8))
        for i in range(16):
            key[i] = c.xor(key[i], last[i] if i < 4 else key[i - 4])
        state = [substitute(state[5 * i % 16]) for i in range(16)]
        if number < 10:
            state = [byte for i in range(0, 16, 4) for byte in mix(state[i : i + 4])]
        state = split(c.xor(join(state), join(key)), 8)
    return c.text(join(state))


PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
SHA_256_START = sum((math.isqrt(p << 64) % 2**32) << 32 * (7 - i) for i, p in enumerate(PRIMES[:8]))


def sha_256():
    c = Builder(512, 256)

    def scramble(x, *turns, shift=None):
        shifted = [x[shift:] + c.constant(0, shift)] if shift else []
        return c.xor(*(x[turn:] + x[:turn] for turn in turns), *shifted)

    w, start = split(c.inputs[0], 32), split(c.inputs[1], 32)
    for _ in range(48):
        mixed = scramble(w[-15], 7, 18, shift=3), scramble(w[-2], 17, 19, shift=10)
        w.append(c.add(w[-16], w[-7], *mixed))
    state = start
    for word, prime in zip(w, PRIMES, strict=True):
        a, b, d, _, e, f, g, h = state
        constant = c.constant(int(math.cbrt(prime) % 1 * 2**32), 32)
        first = c.add(h, scramble(e, 6, 11, 25), c.xor(g, c.both(e, c.xor(f, g))), constant, word)
        majority = c.xor(a, c.both(c.xor(a, b), c.xor(a, d)))
        new = c.add(first, scramble(a, 2, 13, 22), majority)
        state = [new, a, b, d, c.add(state[3], first), e, f, g]
    return c.text(join([c.add(x, y) for x, y in zip(start, state, strict=True)]))
