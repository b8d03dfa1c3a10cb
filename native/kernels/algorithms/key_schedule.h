/* The AES-128 key schedule, for four vectors of keys at once. Garbling needs a new key for each
 * half gate, and one key at a time would cost more than its encryptions.
 *
 * Let u(r) be the last word of round key r. Then u(r) = u(r-4) ^ SubWord(RotWord(u(r-1))) ^ rcon,
 * so one AES instruction advances four keys a lane. The word before it is u(r) ^ u(r-1), and a
 * key's lower half is the XOR of the upper halves of rounds r and r-2. */

enum { ROUNDS = 10, KEY_GROUP = 4 };

typedef struct {
    vec last_words[4];      /* u(r) to u(r-3), with a word for each key */
    vec upper_halves[2][2]; /* of rounds r and r-1: for two keys, and for the other two */
} key_group;

#define WORD_PAIR(n) (n), (n) + 4 * LANES
#define LOW_WORDS(lane) WORD_PAIR(4 * lane), WORD_PAIR(4 * lane + 1)
#define HIGH_WORDS(lane) WORD_PAIR(4 * lane + 2), WORD_PAIR(4 * lane + 3)
#define LOW_HALVES(lane) 2 * lane, 2 * (lane + LANES)
#define HIGH_HALVES(lane) 2 * lane + 1, 2 * (lane + LANES) + 1
INLINE vec zip_low_words(vec a, vec b) { return SHUFFLE(vec_words, a, b, LOW_WORDS); }
INLINE vec zip_high_words(vec a, vec b) { return SHUFFLE(vec_words, a, b, HIGH_WORDS); }
INLINE vec low_halves(vec a, vec b) { return SHUFFLE(vec, a, b, LOW_HALVES); }
INLINE vec high_halves(vec a, vec b) { return SHUFFLE(vec, a, b, HIGH_HALVES); }

INLINE key_group start_schedule(const vec keys[KEY_GROUP]) {
    vec lower[2] = {zip_low_words(keys[0], keys[1]), zip_low_words(keys[2], keys[3])};
    vec upper[2] = {zip_high_words(keys[0], keys[1]), zip_high_words(keys[2], keys[3])};
    vec w0 = low_halves(lower[0], lower[1]), w1 = high_halves(lower[0], lower[1]);
    vec w2 = low_halves(upper[0], upper[1]), w3 = high_halves(upper[0], upper[1]);
    return (key_group){
        {w3, w3 ^ w2, w3 ^ w1, w3 ^ w2 ^ w1 ^ w0},
        {{zip_low_words(w2, w3), zip_high_words(w2, w3)},
         {zip_low_words(w1 ^ w2, w2 ^ w3), zip_high_words(w1 ^ w2, w2 ^ w3)}},
    };
}

/* RotWord on each word, and then the inverse of ShiftRows, so that a last round adds SubWord alone. */
#define BYTES(lane, a, b, c, d) 16 * lane + a, 16 * lane + b, 16 * lane + c, 16 * lane + d
#define ROTATED_AND_UNSHIFTED(lane) \
    BYTES(lane, 1, 14, 11, 4), BYTES(lane, 5, 2, 15, 8), BYTES(lane, 9, 6, 3, 12), \
        BYTES(lane, 13, 10, 7, 0)

INLINE void next_round_keys(key_group *group, unsigned round, vec keys[KEY_GROUP]) {
    static const uint8_t round_constants[ROUNDS] = {1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36};
    uint64_t in_each_word = round_constants[round - 1] * 0x100000001ull;
    vec *u = group->last_words;
    vec w3 = aes_last_round(SHUFFLE(vec_bytes, u[0], u[0], ROTATED_AND_UNSHIFTED),
                            u[3] ^ constant(in_each_word, in_each_word));
    vec upper[2] = {zip_low_words(w3 ^ u[0], w3), zip_high_words(w3 ^ u[0], w3)};
    u[3] = u[2], u[2] = u[1], u[1] = u[0], u[0] = w3;
    UNROLLED for (int pair = 0; pair < 2; pair++) {
        vec lower = upper[pair] ^ group->upper_halves[1][pair];
        keys[2 * pair] = low_halves(lower, upper[pair]);
        keys[2 * pair + 1] = high_halves(lower, upper[pair]);
        group->upper_halves[1][pair] = group->upper_halves[0][pair];
        group->upper_halves[0][pair] = upper[pair];
    }
}
