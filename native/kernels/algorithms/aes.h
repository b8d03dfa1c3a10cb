/* AES-128 and counter mode. Work goes in batches, so that independent rounds hide latency. */

enum { ROUNDS = 10, BATCH = 8, BATCH_BLOCKS = BATCH * LANES };

#define ROTATED_WORD(lane) 16 * lane + 13, 16 * lane + 14, 16 * lane + 15, 16 * lane + 12
#define LAST_WORD_ROTATED(lane) \
    ROTATED_WORD(lane), ROTATED_WORD(lane), ROTATED_WORD(lane), ROTATED_WORD(lane)
#define SECOND_WORD(lane) 4 * lane + 1, 4 * lane + 1, 4 * lane + 1, 4 * lane + 1

INLINE vec next_round_key(vec key, unsigned round) {
    static const uint8_t round_constants[ROUNDS] = {1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36};
    uint64_t in_each_word = round_constants[round - 1] * 0x100000001ull;
    /* With four equal columns ShiftRows does nothing, so a last round is SubWord alone. */
    vec substituted = aes_last_round(SHUFFLE(vec_bytes, key, key, LAST_WORD_ROTATED),
                                     constant(in_each_word, in_each_word));
    key ^= key << 32;
    return key ^ only_high(SHUFFLE(vec_words, key, key, SECOND_WORD)) ^ substituted;
}

typedef struct {
    vec keys[ROUNDS + 1];
} schedule;

static void expand_key(const hk_block *key, schedule *out) {
    out->keys[0] = broadcast(key);
    for (unsigned round = 1; round <= ROUNDS; round++)
        out->keys[round] = next_round_key(out->keys[round - 1], round);
}

INLINE void encrypt_batch(const schedule *cipher, vec state[BATCH]) {
    UNROLLED for (int i = 0; i < BATCH; i++) state[i] ^= cipher->keys[0];
    EACH_ROUND for (int round = 1; round < ROUNDS; round++) {
        UNROLLED for (int i = 0; i < BATCH; i++)
            state[i] = aes_round(state[i], cipher->keys[round]);
    }
    UNROLLED for (int i = 0; i < BATCH; i++)
        state[i] = aes_last_round(state[i], cipher->keys[ROUNDS]);
}

/* Encrypts `each` vectors under every one of `count` keys, expanding the keys on the way. */
INLINE void encrypt_rekeyed(vec *keys, int count, vec *state, int each) {
    UNROLLED for (int i = 0; i < count * each; i++) state[i] ^= keys[i / each];
    EACH_ROUND for (unsigned round = 1; round <= ROUNDS; round++) {
        UNROLLED for (int k = 0; k < count; k++) {
            keys[k] = next_round_key(keys[k], round);
            UNROLLED for (int i = k * each; i < (k + 1) * each; i++)
                state[i] = round < ROUNDS ? aes_round(state[i], keys[k])
                                          : aes_last_round(state[i], keys[k]);
        }
    }
}

/* Stores a whole batch, or as much of it as there is room for. */
INLINE void store_batch(hk_block *out, size_t room, const vec state[BATCH]) {
    hk_block staged[BATCH_BLOCKS];
    hk_block *target = room < BATCH_BLOCKS ? staged : out;
    UNROLLED for (int i = 0; i < BATCH; i++) store(target + i * LANES, state[i]);
    if (room < BATCH_BLOCKS) memcpy(out, staged, room * sizeof *out);
}

static void encrypt_blocks(const hk_block *key, const hk_block *in, hk_block *out, size_t count) {
    schedule cipher;
    expand_key(key, &cipher);
    for (size_t done = 0; done < count; done += BATCH_BLOCKS) {
        vec state[BATCH] = {{0}};
        memcpy(state, in + done, smaller(count - done, BATCH_BLOCKS) * sizeof *in);
        encrypt_batch(&cipher, state);
        store_batch(out + done, count - done, state);
    }
}

static void prg(const hk_block *seed, uint64_t first_block, hk_block *out, size_t count) {
    schedule cipher;
    expand_key(seed, &cipher);
    vec counter = constant(first_block, 0) + lane_numbers();
    for (size_t done = 0; done < count; done += BATCH_BLOCKS) {
        vec state[BATCH];
        UNROLLED for (int i = 0; i < BATCH; i++, counter += constant(LANES, 0)) state[i] = counter;
        encrypt_batch(&cipher, state);
        store_batch(out + done, count - done, state);
    }
}

static void encrypt_under_each(const hk_block keys[HK_OT_GROUP], uint64_t counter,
                               hk_block out[HK_OT_GROUP]) {
    enum { KEYS = 4 };
    for (size_t done = 0; done < HK_OT_GROUP; done += KEYS * LANES) {
        vec key[KEYS], state[KEYS];
        UNROLLED for (int i = 0; i < KEYS; i++) {
            key[i] = load(keys + done + i * LANES);
            state[i] = constant(counter, 0);
        }
        encrypt_rekeyed(key, KEYS, state, 1);
        UNROLLED for (int i = 0; i < KEYS; i++) store(out + done + i * LANES, state[i]);
    }
}
