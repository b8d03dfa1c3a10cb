/* The loops over one limb, of which the processor's best is chosen with the cryptographic kernel. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* One limb of each polynomial. NULL stands for zero, as the second of a plaintext `b` is. */
typedef struct {
    uint64_t *out[3];
    const uint64_t *a[2], *b[2], *sum[3];
    uint64_t prime;
    int minus;
} limb_product;

/* The two running sums of a checksum. */
typedef struct {
    uint64_t sum, sum_of_sums;
} running_sums;

#ifdef __x86_64__
#define WIDE_LANES 8
/* These need AVX-512, and a degree that is a multiple of WIDE_LANES. */
void hk_ckks_wide_multiply(const limb_product *product, size_t degree);
void hk_ckks_wide_add(uint64_t *out, const uint64_t *a, const uint64_t *b, uint64_t prime,
                      size_t degree);
/* Returns whether every coefficient is below the prime. */
int hk_ckks_wide_checksum(running_sums *sums, const uint64_t *limb, uint64_t prime, size_t degree);
#endif
