/* Check each instruction of a CKKS plan and run it, with results bit for bit those of SEAL. */
#include <string.h>

#include "ckks/api.h"
#include "ckks/limbs.h"
#include "kernels/kernel.h"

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

#ifdef WIDE_LANES
static int is_wide(size_t degree) { return hk_active == &hk_vaes512 && degree % WIDE_LANES == 0; }
#endif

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
#ifdef WIDE_LANES
    if (term && sum && !minus && is_wide(degree)) {
        hk_ckks_wide_add(out, term, sum, prime, degree);
        return;
    }
#endif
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

static void multiply_limb(limb_product p, size_t n) {
#ifdef WIDE_LANES
    if (is_wide(n)) {
        hk_ckks_wide_multiply(&p, n);
        return;
    }
#endif
    modulus m = modulus_of(p.prime);
    if (!p.b[1]) {
        for (size_t i = 0; i < n; i++) {
            uint64_t y = p.minus ? m.prime - p.b[0][i] : p.b[0][i];
            p.out[0][i] = reduce((wide)p.a[0][i] * y + at(p.sum[0], i), m);
            p.out[1][i] = reduce((wide)p.a[1][i] * y + at(p.sum[1], i), m);
        }
        return;
    }
    for (size_t i = 0; i < n; i++) {
        uint64_t x0 = p.a[0][i], x1 = p.a[1][i], y0 = p.b[0][i], y1 = p.b[1][i];
        if (p.minus) y0 = m.prime - y0, y1 = m.prime - y1;
        p.out[0][i] = reduce((wide)x0 * y0 + at(p.sum[0], i), m);
        p.out[1][i] = reduce((wide)x0 * y1 + (wide)x1 * y0 + at(p.sum[1], i), m);
        p.out[2][i] = reduce((wide)x1 * y1 + at(p.sum[2], i), m);
    }
}

static int multiply(const hk_ckks_ring *ring, value out, value a, value b, value sum, int minus) {
    if (a.polynomials != 2 || !b.polynomials || out.polynomials < b.polynomials + 1 ||
        out.polynomials < sum.polynomials)
        return 0;
    size_t n = ring->degree;
    for (size_t l = 0; l < out.limbs; l++) {
        limb_product p = {.prime = ring->primes[l], .minus = minus};
        for (size_t k = 0; k < MAX_POLYNOMIALS; k++) {
            p.out[k] = limb_of(out, k, l, n);
            p.sum[k] = limb_of(sum, k, l, n);
            if (k < 2) p.a[k] = limb_of(a, k, l, n), p.b[k] = limb_of(b, k, l, n);
        }
        multiply_limb(p, n);
        if (p.out[2] && !p.b[1]) add_limb(p.out[2], NULL, p.sum[2], 0, p.prime, n);
    }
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

static int checksum_limb(running_sums *sums, const uint64_t *limb, uint64_t prime, size_t degree) {
#ifdef WIDE_LANES
    if (is_wide(degree)) return hk_ckks_wide_checksum(sums, limb, prime, degree);
#endif
    running_sums running = *sums;
    uint64_t too_large = 0;
    for (size_t i = 0; i < degree; i++) {
        running.sum += limb[i];
        running.sum_of_sums += running.sum;
        too_large += limb[i] >= prime;
    }
    *sums = running;
    return !too_large;
}

int hk_ckks_checksum(const hk_ckks_ring *ring, const uint64_t *coefficients, size_t polynomials,
                     size_t limbs, uint64_t seed, uint64_t *sums) {
    running_sums running = {seed, 0};
    int in_range = 1;
    for (size_t l = 0; l < polynomials * limbs; l++, coefficients += ring->degree)
        in_range &= checksum_limb(&running, coefficients, ring->primes[l % limbs], ring->degree);
    sums[0] = running.sum;
    sums[1] = running.sum_of_sums;
    return in_range;
}
