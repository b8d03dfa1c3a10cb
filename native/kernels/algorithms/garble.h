/* Half gates (Zahur, Rosulek and Evans 2015) under MiTCCRH (Guo, Katz, Wang, Weng and Yu 2020):
 * H(x, i) = AES_(seed ^ i)(sigma(x)) ^ sigma(x). Gate g hashes its inputs with i = 2g and 2g + 1.
 * A key of its own for each half gate keeps security from falling with the number of gates. */

enum { GATE_VECTORS = KEY_GROUP / 2 };

/* (high, low) becomes (high ^ low, high). */
INLINE vec sigma(vec x) { return swap_halves(x) ^ only_high(x); }

/* The i of each lane's first half gate. */
INLINE vec first_tweaks(uint64_t gate) { return (constant(gate, 0) + lane_numbers()) << 1; }

/* Moves `tweaks` on by `vectors` of gates. */
INLINE void half_gate_keys(vec seed, vec *tweaks, int vectors, vec keys[KEY_GROUP]) {
    UNROLLED for (int v = 0; v < GATE_VECTORS; v++) {
        keys[2 * v] = seed ^ *tweaks;
        keys[2 * v + 1] = keys[2 * v] ^ constant(1, 0);
        if (v < vectors) *tweaks += constant(2 * LANES, 0);
    }
}

INLINE void garble_vectors(vec delta, vec seed, vec *tweaks, int vectors, hk_block *out,
                           const hk_block *a, const hk_block *b, hk_block *tables) {
    vec keys[KEY_GROUP], state[4 * GATE_VECTORS], offset = sigma(delta);
    half_gate_keys(seed, tweaks, vectors, keys);
    UNROLLED for (int half = 0; half < 2 * vectors; half++) {
        state[2 * half] = sigma(load((half % 2 ? b : a) + half / 2 * LANES));
        state[2 * half + 1] = state[2 * half] ^ offset;
    }
    encrypt_rekeyed(keys, 2 * vectors, state, 2);
    UNROLLED for (int v = 0; v < vectors; v++) {
        vec left = load(a + v * LANES), right = load(b + v * LANES), *cipher = state + 4 * v;
        vec garbler_half = cipher[0] ^ cipher[1] ^ offset ^ (low_bit_mask(right) & delta);
        vec right_gap = cipher[2] ^ cipher[3] ^ offset;
        store(out + v * LANES, cipher[0] ^ cipher[2] ^ sigma(left ^ right) ^
                                   (low_bit_mask(left) & garbler_half) ^
                                   (low_bit_mask(right) & right_gap));
        store(tables + 2 * v * LANES, zip_first(garbler_half, right_gap ^ left));
        store(tables + (2 * v + 1) * LANES, zip_second(garbler_half, right_gap ^ left));
    }
}

INLINE void evaluate_vectors(vec seed, vec *tweaks, int vectors, hk_block *out,
                             const hk_block *a, const hk_block *b, const hk_block *tables) {
    vec keys[KEY_GROUP], state[2 * GATE_VECTORS];
    half_gate_keys(seed, tweaks, vectors, keys);
    UNROLLED for (int half = 0; half < 2 * vectors; half++)
        state[half] = sigma(load((half % 2 ? b : a) + half / 2 * LANES));
    encrypt_rekeyed(keys, 2 * vectors, state, 1);
    UNROLLED for (int v = 0; v < vectors; v++) {
        vec left = load(a + v * LANES), right = load(b + v * LANES);
        vec first = load(tables + 2 * v * LANES), second = load(tables + (2 * v + 1) * LANES);
        store(out + v * LANES, state[2 * v] ^ state[2 * v + 1] ^ sigma(left ^ right) ^
                                   (low_bit_mask(left) & unzip_even(first, second)) ^
                                   (low_bit_mask(right) & (unzip_odd(first, second) ^ left)));
    }
}

/* The last few gates of a call, padded to a whole vector. */
typedef struct {
    hk_block out[LANES], a[LANES], b[LANES], tables[2 * LANES];
} staged_gates;

INLINE void copy_few(hk_block *to, const hk_block *from, size_t count) {
    UNROLLED for (size_t i = 0; i < 2 * LANES; i++) if (i < count) to[i] = from[i];
}

static void garble(hk_gates *gates, hk_block *out, const hk_block *a, const hk_block *b,
                   hk_block *tables, size_t count) {
    vec delta = broadcast(&gates->delta), seed = broadcast(&gates->seed);
    vec tweaks = first_tweaks(gates->gate);
    size_t i = 0;
    for (; i + GATE_VECTORS * LANES <= count; i += GATE_VECTORS * LANES)
        garble_vectors(delta, seed, &tweaks, GATE_VECTORS, out + i, a + i, b + i, tables + 2 * i);
    for (; i + LANES <= count; i += LANES)
        garble_vectors(delta, seed, &tweaks, 1, out + i, a + i, b + i, tables + 2 * i);
    if (i < count) {
        size_t size = count - i;
        staged_gates last = {0};
        copy_few(last.a, a + i, size);
        copy_few(last.b, b + i, size);
        garble_vectors(delta, seed, &tweaks, 1, last.out, last.a, last.b, last.tables);
        copy_few(out + i, last.out, size);
        copy_few(tables + 2 * i, last.tables, 2 * size);
    }
    gates->gate += count;
}

static void evaluate(hk_gates *gates, hk_block *out, const hk_block *a, const hk_block *b,
                     const hk_block *tables, size_t count) {
    vec seed = broadcast(&gates->seed);
    vec tweaks = first_tweaks(gates->gate);
    size_t i = 0;
    for (; i + GATE_VECTORS * LANES <= count; i += GATE_VECTORS * LANES)
        evaluate_vectors(seed, &tweaks, GATE_VECTORS, out + i, a + i, b + i, tables + 2 * i);
    for (; i + LANES <= count; i += LANES)
        evaluate_vectors(seed, &tweaks, 1, out + i, a + i, b + i, tables + 2 * i);
    if (i < count) {
        size_t size = count - i;
        staged_gates last = {0};
        copy_few(last.a, a + i, size);
        copy_few(last.b, b + i, size);
        copy_few(last.tables, tables + 2 * i, 2 * size);
        evaluate_vectors(seed, &tweaks, 1, last.out, last.a, last.b, last.tables);
        copy_few(out + i, last.out, size);
    }
    gates->gate += count;
}

static void xor_blocks(hk_block *out, const hk_block *a, const hk_block *b, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) store(out + i, load(a + i) ^ load(b + i));
    for (; i < count; i++) out[i] = (hk_block){a[i].low ^ b[i].low, a[i].high ^ b[i].high};
}
