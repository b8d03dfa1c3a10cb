/* The three drivers, and the stream of tables from garbler to evaluator.
 *
 * The garbler holds each wire's label for 0, the evaluator its label for the true value, and the
 * cleartext driver the value itself in the low bit. */
#include <stdlib.h>

#include "engine/engine.h"

#define TABLE_BYTES_PER_GATE (2 * sizeof(hk_block))
_Static_assert(BATCH * TABLE_BYTES_PER_GATE <= HK_LEAST_TABLE_BYTES, "a batch must fit a buffer");

static void and_in_clear(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                         size_t count) {
    (void)engine;
    for (size_t k = 0; k < count; k++) out[k] = (hk_block){a[k].low & b[k].low, 0};
}

int hk_engine_flush(hk_engine *engine) {
    const hk_engine_setup *setup = &engine->setup;
    if (setup->driver == HK_DRIVER_GARBLER && engine->tables_end) {
        uint8_t *next = engine->stopped ? NULL : setup->send_tables(engine->tables_end);
        if (next)
            engine->tables = next;
        else
            engine->stopped = 1;
        engine->tables_end = 0;
    }
    return engine->stopped ? HK_RUN_STOPPED : HK_RUN_FINISHED;
}

static void garble(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                   size_t count) {
    size_t size = count * TABLE_BYTES_PER_GATE;
    if (engine->tables_end + size > engine->setup.table_bytes && hk_engine_flush(engine)) return;
    hk_garble_and(&engine->gates, out, a, b, (hk_block *)(engine->tables + engine->tables_end), count);
    engine->tables_end += size;
}

static int await_tables(hk_engine *engine, size_t size) {
    size_t held = engine->tables_end - engine->tables_start;
    if (held >= size) return 1;
    memmove(engine->tables, engine->tables + engine->tables_start, held);
    engine->tables_start = 0;
    engine->tables_end = held;
    while (engine->tables_end < size) {
        size_t moved = engine->setup.receive_tables(engine->tables + engine->tables_end,
                                                    engine->setup.table_bytes - engine->tables_end);
        if (!moved) {
            engine->stopped = 1;
            return 0;
        }
        engine->tables_end += moved;
    }
    return 1;
}

static void evaluate(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                     size_t count) {
    size_t size = count * TABLE_BYTES_PER_GATE;
    if (!await_tables(engine, size)) return;
    const hk_block *tables = (const hk_block *)(engine->tables + engine->tables_start);
    hk_evaluate_and(&engine->gates, out, a, b, tables, count);
    engine->tables_start += size;
}

void hk_and_gates(hk_engine *engine, hk_block *out, const hk_block *a, const hk_block *b,
                  size_t count) {
    /* The plane of zeros stands for bits above an operand's width, which both parties know. */
    if (a == engine->zeros || b == engine->zeros) {
        copy_gates(out, engine->zeros, count);
    } else if (!atomic_load_explicit(&engine->stopped, memory_order_relaxed)) {
        engine->conjoin(engine, out, a, b, count);
        atomic_store_explicit(&engine->and_gates, hk_engine_and_gates(engine) + count,
                              memory_order_relaxed);
    }
}

hk_engine *hk_engine_new(const hk_engine_setup *setup) {
    static const and_driver drivers[] = {
        [HK_DRIVER_CLEAR] = and_in_clear,
        [HK_DRIVER_GARBLER] = garble,
        [HK_DRIVER_EVALUATOR] = evaluate,
    };
    if (setup->driver < HK_DRIVER_CLEAR || setup->driver > HK_DRIVER_EVALUATOR) return NULL;
    hk_engine *engine = aligned_alloc(_Alignof(hk_engine), sizeof *engine);
    if (!engine) return NULL;
    engine->setup = *setup;
    engine->conjoin = drivers[setup->driver];
    engine->tables = setup->tables;
    engine->tables_start = engine->tables_end = 0;
    atomic_init(&engine->and_gates, 0);
    atomic_init(&engine->stopped, 0);
    engine->gates = (hk_gates){.gate = setup->first_gate};
    memcpy(&engine->gates.seed, setup->seed, sizeof setup->seed);
    if (setup->driver == HK_DRIVER_GARBLER)
        memcpy(&engine->gates.delta, setup->delta, sizeof setup->delta);
    hk_block one = setup->driver == HK_DRIVER_CLEAR ? (hk_block){1, 0} : engine->gates.delta;
    for (size_t k = 0; k < BATCH; k++) {
        engine->zeros[k] = (hk_block){0, 0};
        engine->ones[k] = one;
    }
    return engine;
}

void hk_engine_free(hk_engine *engine) {
    if (engine) hk_wipe(engine, sizeof *engine);
    free(engine);
}

void hk_engine_stop(hk_engine *engine) { engine->stopped = 1; }

uint64_t hk_engine_and_gates(const hk_engine *engine) {
    return atomic_load_explicit(&engine->and_gates, memory_order_relaxed);
}

void hk_engine_flip(const hk_engine *engine, uint8_t *labels, const uint8_t *bits, size_t count) {
    hk_block *cells = (hk_block *)labels, one = engine->ones[0];
    for (size_t k = 0; k < count; k++) {
        uint64_t mask = -(uint64_t)(bits[k / 8] >> (k % 8) & 1);
        cells[k] = xor_cell(cells[k], (hk_block){one.low & mask, one.high & mask});
    }
}
