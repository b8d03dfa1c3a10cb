/* CKKS arithmetic in place on a plan's frames. It sees only ciphertexts and the server's own data.
 *
 * An operand is `width` polynomials of `stride` limbs. A limb is the polynomial modulo one prime,
 * in NTT form, as SEAL stores it. An instruction works on the first `lanes` limbs, and operand 0
 * is its result, if it has one. */
#pragma once
#include "paging/api.h"

/* result = ±operand 1, plus operand 2 if there is one. x is 1 for minus. */
#define HK_CKKS_ADD 64
/* result = ±operand 1 * operand 2, plus operand 3 if there is one. */
#define HK_CKKS_MULTIPLY 65
/* result = operand 1 * the integer whose residues are the literal. */
#define HK_CKKS_SCALE 66
/* The host serves these, and the directives HK_SEND and HK_RECEIVE. */
#define HK_CKKS_INPUT 67
#define HK_CKKS_OUTPUT 68
#define HK_CKKS_PLAIN_INPUT 69
#define HK_CKKS_CONSTANT 70
#define HK_CKKS_RELINEARIZE 71
#define HK_CKKS_RESCALE 72
#define HK_CKKS_ROTATE 73

#define HK_CKKS_FINISHED 0
#define HK_CKKS_NEEDS_HOST 200000
#define HK_CKKS_INVALID 200001

/* Each prime has from 17 to 60 bits. */
typedef struct {
    const uint64_t *primes;
    size_t limbs, degree;
} hk_ckks_ring;

typedef struct {
    hk_ckks_ring ring;
    struct hk_swap *swap;
    uint8_t *memory;
    size_t page_bytes;
    const struct hk_instruction *instructions;
    const uint8_t *literals;
    size_t count, next, literal_size, next_literal;
} hk_ckks_machine;

/* Run from `next`. Returns one of the three codes above, or a failure of hk_swap_obey. When it
 * needs the host, the instruction before `next` is the one, and its operands have been checked. */
int hk_ckks_run(hk_ckks_machine *machine);

/* Two running sums that show accidental damage. Returns whether every coefficient is in range. */
int hk_ckks_checksum(const hk_ckks_ring *ring, const uint64_t *coefficients, size_t polynomials,
                     size_t limbs, uint64_t seed, uint64_t *sums);
