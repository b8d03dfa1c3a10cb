/* What the engine's files share. */
#pragma once
#include <stdatomic.h>
#include <string.h>

#include "engine/api.h"
#include "kernels/api.h"
#include "paging/api.h"

/* Lanes that go through a circuit together: enough to fill the AES pipeline, and few enough that
 * a gate's planes stay in the first-level cache. */
#define BATCH 256
#define SCRATCH_CELLS (2 * HK_MAX_WIRES)

/* XOR is free under every driver, so they differ only here. `count` is at most BATCH. */
typedef void (*and_driver)(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                           size_t count);

struct hk_engine {
    /* The public constants as labels, and working planes for the circuits. */
    _Alignas(64) hk_block zeros[BATCH], ones[BATCH], carry[BATCH], left[BATCH], right[BATCH];
    hk_block scratch[SCRATCH_CELLS];
    uint8_t *tables;
    size_t tables_start, tables_end;
    hk_engine_setup setup;
    and_driver conjoin;
    hk_gates gates;
    int wrapped;
    _Atomic uint64_t and_gates;
    atomic_int stopped;
};

typedef struct {
    hk_block *cells;
    size_t stride;
    uint32_t width;
    int is_signed;
} word;

/* One batch of an instruction: `count` lanes of its operands, and the scratch that it asked for. */
typedef struct {
    hk_engine *engine;
    const hk_instruction *instruction;
    size_t count;
    word out, a, b, c, scratch;
} batch;

static inline hk_block *own_plane(word value, size_t bit) { return value.cells + bit * value.stride; }

static inline const hk_block *plane(const hk_engine *engine, word value, size_t bit) {
    if (bit < value.width) return own_plane(value, bit);
    return value.is_signed ? own_plane(value, value.width - 1) : engine->zeros;
}

static inline hk_block xor_cell(hk_block a, hk_block b) {
    return (hk_block){a.low ^ b.low, a.high ^ b.high};
}

static inline void copy_gates(hk_block *out, const hk_block *a, size_t count) {
    memmove(out, a, count * sizeof *out);
}

static inline void xor_gates(hk_block *out, const hk_block *a, const hk_block *b, size_t count) {
    if (count == 1)
        *out = xor_cell(*a, *b);
    else
        hk_xor_blocks(out, a, b, count);
}

/* Holds any sum, difference or product of two words, with its sign. */
static inline uint32_t exact_width(word a, word b) { return a.width + b.width + 2; }

void hk_and_gates(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                  size_t count);
/* One bit of a - b: turn the borrow in `engine->carry` into the next one. */
void hk_borrow_step(hk_engine *engine, const hk_block *a, const hk_block *b, size_t count);

typedef struct {
    /* Returns 0 if the instruction proves to be invalid. */
    int (*run)(const batch *lanes);
    int inputs;
    /* Planes of scratch for each bit of the result, and for each of x. */
    uint32_t scratch_by_width, scratch_by_x;
} circuit;
/* NULL unless the opcode works lane by lane. */
const circuit *hk_circuit_for(uint32_t opcode);

/* These return 0 if the literal is invalid. */
int hk_gather(const hk_instruction *instruction, word out, word source, const uint8_t *literal);
int hk_exchange(hk_engine *engine, const hk_instruction *instruction, word low, word high,
                const uint8_t *literal);
