/* Check each instruction of a CKKS plan and run it, with results bit for bit those of SEAL. */
#include <string.h>

#include "ckks/api.h"

#define MAX_POLYNOMIALS 3

typedef unsigned __int128 wide;

typedef struct {
    uint64_t *coefficients;
    size_t polynomials, limbs;
} value;

typedef struct {
    uint64_t prime, reciprocal;
    int shift;
} modulus;

static modulus modulus_of(uint64_t prime) {
    int shift = 63 - __builtin_clzll(prime);
    return (modulus){prime, (uint64_t)(((wide)1 << (64 + shift)) / prime), shift};
}

/* From below twice the prime. Written without a comparison, so that plain SSE2 vectorises it. */
static inline uint64_t reduce_once(uint64_t x, uint64_t prime) {
    x -= prime;
    return x + (prime & -(x >> 63));
}

/* Barrett's reduction, for a sum of two products and a residue. The quotient is at most 2 short. */
static inline uint64_t reduce(wide x, modulus m) {
    uint64_t top = (uint64_t)(x >> (m.shift & 63));
    uint64_t rest = (uint64_t)x - (uint64_t)((wide)top * m.reciprocal >> 64) * m.prime;
    rest = rest < 2 * m.prime ? rest : rest - 2 * m.prime;
    return rest < m.prime ? rest : rest - m.prime;
}

/* NULL stands for the zero polynomials above those that a value has. */
static uint64_t *limb_of(value v, size_t polynomial, size_t limb, size_t degree) {
    return polynomial < v.polynomials ? v.coefficients + (polynomial * v.limbs + limb) * degree : NULL;
}

static void add_limb(uint64_t *out, const uint64_t *term, const uint64_t *sum, int minus,
                     uint64_t prime, size_t degree) {
    if (term && sum && minus)
        for (size_t i = 0; i < degree; i++) out[i] = reduce_once(sum[i] + prime - term[i], prime);
    else if (term && sum)
        for (size_t i = 0; i < degree; i++) out[i] = reduce_once(sum[i] + term[i], prime);
    else if (term && minus)
        for (size_t i = 0; i < degree; i++) out[i] = reduce_once(prime - term[i], prime);
    else if (term || sum)
        memmove(out, term ? term : sum, degree * sizeof *out);
    else
        memset(out, 0, degree * sizeof *out);
}

static int add(const hk_ckks_ring *ring, value out, value term, value sum, int minus) {
    if (out.polynomials < term.polynomials || out.polynomials < sum.polynomials) return 0;
    size_t n = ring->degree;
    for (size_t p = 0; p < out.polynomials; p++)
        for (size_t l = 0; l < out.limbs; l++)
            add_limb(limb_of(out, p, l, n), limb_of(term, p, l, n), limb_of(sum, p, l, n), minus,
                     ring->primes[l], n);
    return 1;
}

static inline uint64_t at(const uint64_t *limb, size_t i) { return limb ? limb[i] : 0; }

static void multiply_limb(value out, value a, value b, value sum, int minus, size_t l, modulus m,
                          size_t n) {
    const uint64_t *a0 = limb_of(a, 0, l, n), *a1 = limb_of(a, 1, l, n);
    const uint64_t *b0 = limb_of(b, 0, l, n), *b1 = limb_of(b, 1, l, n);
    const uint64_t *s0 = limb_of(sum, 0, l, n), *s1 = limb_of(sum, 1, l, n);
    const uint64_t *s2 = limb_of(sum, 2, l, n);
    uint64_t *out0 = limb_of(out, 0, l, n), *out1 = limb_of(out, 1, l, n);
    uint64_t *out2 = limb_of(out, 2, l, n);
    if (!b1) {
        for (size_t i = 0; i < n; i++) {
            uint64_t y = minus ? m.prime - b0[i] : b0[i];
            out0[i] = reduce((wide)a0[i] * y + at(s0, i), m);
            out1[i] = reduce((wide)a1[i] * y + at(s1, i), m);
        }
        if (out2) add_limb(out2, NULL, s2, 0, m.prime, n);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        uint64_t x0 = a0[i], x1 = a1[i];
        uint64_t y0 = minus ? m.prime - b0[i] : b0[i], y1 = minus ? m.prime - b1[i] : b1[i];
        out0[i] = reduce((wide)x0 * y0 + at(s0, i), m);
        out1[i] = reduce((wide)x0 * y1 + (wide)x1 * y0 + at(s1, i), m);
        out2[i] = reduce((wide)x1 * y1 + at(s2, i), m);
    }
}

static int multiply(const hk_ckks_ring *ring, value out, value a, value b, value sum, int minus) {
    if (a.polynomials != 2 || !b.polynomials || out.polynomials < b.polynomials + 1 ||
        out.polynomials < sum.polynomials)
        return 0;
    for (size_t l = 0; l < out.limbs; l++)
        multiply_limb(out, a, b, sum, minus, l, modulus_of(ring->primes[l]), ring->degree);
    return 1;
}

static int scale(const hk_ckks_ring *ring, value out, value a, const uint8_t *residues, size_t size) {
    if (out.polynomials != a.polynomials || size != out.limbs * sizeof(uint64_t)) return 0;
    size_t n = ring->degree;
    for (size_t l = 0; l < out.limbs; l++) {
        modulus m = modulus_of(ring->primes[l]);
        uint64_t factor;
        memcpy(&factor, residues + l * sizeof factor, sizeof factor);
        if (factor >= m.prime) return 0;
        for (size_t p = 0; p < out.polynomials; p++) {
            const uint64_t *from = limb_of(a, p, l, n);
            uint64_t *to = limb_of(out, p, l, n);
            for (size_t i = 0; i < n; i++) to[i] = reduce((wide)from[i] * factor, m);
        }
    }
    return 1;
}

/* Refuse an operand that has too few limbs, or any part outside a ready frame. */
static int resolve(const hk_ckks_machine *machine, const hk_operand *operand, size_t limbs, value *out) {
    *out = (value){0};
    if (!operand->access) return 1;
    if (!operand->width || operand->width > MAX_POLYNOMIALS || operand->stride < limbs ||
        operand->stride > machine->ring.limbs || !hk_swap_frame_ready(machine->swap, operand->page))
        return 0;
    uint64_t start = (uint64_t)operand->offset * HK_CELL_BYTES;
    uint64_t size = (uint64_t)operand->width * operand->stride * machine->ring.degree * sizeof(uint64_t);
    if (start + size > machine->page_bytes) return 0;
    uint8_t *frame = machine->memory + operand->page * machine->page_bytes;
    *out = (value){(uint64_t *)(frame + start), operand->width, operand->stride};
    return 1;
}

static int run_one(hk_ckks_machine *machine, const hk_instruction *instruction, const uint8_t *literal) {
    uint32_t opcode = instruction->opcode;
    if (opcode == HK_START_READ || opcode == HK_START_WRITE || opcode == HK_FINISH_SWAP) {
        int error = hk_swap_obey(machine->swap, instruction);
        return error == HK_SWAP_INVALID ? HK_CKKS_INVALID : error;
    }
    value v[HK_OPERANDS];
    for (int k = 0; k < HK_OPERANDS; k++)
        if (!resolve(machine, &instruction->operands[k], instruction->lanes, &v[k]))
            return HK_CKKS_INVALID;
    if (!instruction->lanes || !v[0].polynomials) return HK_CKKS_INVALID;
    if (opcode == HK_SEND || opcode == HK_RECEIVE || (opcode >= HK_CKKS_INPUT && opcode <= HK_CKKS_ROTATE))
        return HK_CKKS_NEEDS_HOST;
    if (v[0].limbs != instruction->lanes || !v[1].polynomials) return HK_CKKS_INVALID;
    const hk_ckks_ring *ring = &machine->ring;
    int minus = instruction->x != 0, valid = 0;
    if (opcode == HK_CKKS_ADD) valid = add(ring, v[0], v[1], v[2], minus);
    if (opcode == HK_CKKS_MULTIPLY) valid = multiply(ring, v[0], v[1], v[2], v[3], minus);
    if (opcode == HK_CKKS_SCALE) valid = scale(ring, v[0], v[1], literal, instruction->literal_size);
    return valid ? HK_CKKS_FINISHED : HK_CKKS_INVALID;
}

int hk_ckks_run(hk_ckks_machine *machine) {
    while (machine->next < machine->count) {
        const hk_instruction *instruction = &machine->instructions[machine->next++];
        if (instruction->literal_size > machine->literal_size - machine->next_literal)
            return HK_CKKS_INVALID;
        int status = run_one(machine, instruction, machine->literals + machine->next_literal);
        machine->next_literal += instruction->literal_size;
        if (status != HK_CKKS_FINISHED) return status;
    }
    return HK_CKKS_FINISHED;
}

int hk_ckks_checksum(const hk_ckks_ring *ring, const uint64_t *coefficients, size_t polynomials,
                     size_t limbs, uint64_t seed, uint64_t *sums) {
    uint64_t sum = seed, sum_of_sums = 0;
    int in_range = 1;
    for (size_t l = 0; l < polynomials * limbs; l++, coefficients += ring->degree) {
        uint64_t prime = ring->primes[l % limbs], too_large = 0;
        for (size_t i = 0; i < ring->degree; i++) {
            sum += coefficients[i];
            sum_of_sums += sum;
            too_large += coefficients[i] >= prime;
        }
        in_range &= !too_large;
    }
    sums[0] = sum;
    sums[1] = sum_of_sums;
    return in_range;
}
