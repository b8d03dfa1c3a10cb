/* The busiest loops on AVX-512, with the same results as those in machine.c.
 *
 * There is no vector instruction for the high half of a product. So a value is kept twice: exactly
 * but modulo 2^64, and roughly as a double. The double gives the quotient by the prime, and then the
 * remainder is small enough for the low 64 bits to be all of it. */
#include "ckks/limbs.h"

#ifdef __x86_64__
#include <string.h>

#include "kernels/targets/target.h"

BEGIN_TARGET("avx512f,avx512dq")

#define INLINE static inline __attribute__((always_inline))
typedef uint64_t words __attribute__((vector_size(8 * WIDE_LANES)));
typedef int64_t integers __attribute__((vector_size(8 * WIDE_LANES)));
typedef double reals __attribute__((vector_size(8 * WIDE_LANES)));

/* Up to here a quotient has 48 bits, and the doubles' rounding moves it by less than a quarter.
 * For a larger prime, one factor is taken in two halves, so that quotients have 33 bits. */
#define LARGEST_WHOLE_PRIME (1ull << 47)
#define HALF_BITS 30

typedef struct {
    words low;
    reals rough;
} number;

INLINE words load(const uint64_t *limb, size_t i) {
    words loaded = {0};
    if (limb) memcpy(&loaded, limb + i, sizeof loaded);
    return loaded;
}

INLINE void store(uint64_t *limb, size_t i, words stored) { memcpy(limb + i, &stored, sizeof stored); }

INLINE number number_of(words x) { return (number){x, __builtin_convertvector((integers)x, reals)}; }

INLINE number plus_product(number sum, number a, number b) {
    return (number){sum.low + a.low * b.low, sum.rough + a.rough * b.rough};
}

/* The remainder nearest to zero, or nearly so; it may be negative. */
INLINE words signed_remainder(number x, uint64_t prime, double inverse) {
    /* Adding 1.5 * 2^52 leaves the nearest integer in a double's low bits. */
    words quotient = (words)(x.rough * inverse + 0x1.8p52) - 0x4338000000000000ull;
    return x.low - quotient * prime;
}

INLINE words not_negative(words x, uint64_t prime) { return x + (prime & (words)((integers)x >> 63)); }

/* sum + a[0] * b[0], and + a[1] * b[1] if there are two terms. */
INLINE words reduced(words sum, int terms, const number *a, const words *b, int in_halves,
                     uint64_t prime, double inverse) {
    number total = number_of(sum);
    if (in_halves) {
        number upper = {{0}, {0}};
        for (int k = 0; k < terms; k++) upper = plus_product(upper, a[k], number_of(b[k] >> HALF_BITS));
        upper = number_of(signed_remainder(upper, prime, inverse));
        total.low += upper.low << HALF_BITS;
        total.rough += upper.rough * (double)(1 << HALF_BITS);
    }
    uint64_t mask = in_halves ? (1 << HALF_BITS) - 1 : UINT64_MAX;
    for (int k = 0; k < terms; k++) total = plus_product(total, a[k], number_of(b[k] & mask));
    return not_negative(signed_remainder(total, prime, inverse), prime);
}

INLINE void multiply(limb_product p, size_t degree, int in_halves) {
    double inverse = 1 / (double)p.prime;
    for (size_t i = 0; i < degree; i += WIDE_LANES) {
        number x[2] = {number_of(load(p.a[0], i)), number_of(load(p.a[1], i))};
        /* In the order that the middle term pairs them with x. */
        words y[2] = {load(p.b[1], i), load(p.b[0], i)};
        if (p.minus) y[0] = p.prime - y[0], y[1] = p.prime - y[1];
        store(p.out[0], i, reduced(load(p.sum[0], i), 1, x, y + 1, in_halves, p.prime, inverse));
        if (p.b[1]) {
            store(p.out[1], i, reduced(load(p.sum[1], i), 2, x, y, in_halves, p.prime, inverse));
            store(p.out[2], i, reduced(load(p.sum[2], i), 1, x + 1, y, in_halves, p.prime, inverse));
        } else {
            store(p.out[1], i, reduced(load(p.sum[1], i), 1, x + 1, y + 1, in_halves, p.prime, inverse));
        }
    }
}

void hk_ckks_wide_multiply(const limb_product *product, size_t degree) {
    if (product->prime > LARGEST_WHOLE_PRIME)
        multiply(*product, degree, 1);
    else
        multiply(*product, degree, 0);
}

void hk_ckks_wide_add(uint64_t *out, const uint64_t *a, const uint64_t *b, uint64_t prime,
                      size_t degree) {
    for (size_t i = 0; i < degree; i += WIDE_LANES)
        store(out, i, not_negative(load(a, i) + load(b, i) - prime, prime));
}

int hk_ckks_wide_checksum(running_sums *sums, const uint64_t *limb, uint64_t prime, size_t degree) {
    words sum = {0}, sum_of_sums = {0}, out_of_range = {0};
    for (size_t i = 0; i < degree; i += WIDE_LANES) {
        words coefficients = load(limb, i);
        sum += coefficients;
        sum_of_sums += sum;
        out_of_range |= coefficients | (prime - 1 - coefficients);
    }
    uint64_t signs = 0;
    sums->sum_of_sums += degree * sums->sum;
    for (uint64_t lane = 0; lane < WIDE_LANES; lane++) {
        sums->sum += sum[lane];
        sums->sum_of_sums += WIDE_LANES * sum_of_sums[lane] - lane * sum[lane];
        signs |= out_of_range[lane];
    }
    return !(signs >> 63);
}

END_TARGET
#endif
