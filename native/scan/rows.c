#include <string.h>

#include "scan/api.h"

/* Rows are fetched this far ahead, so that a table beyond the caches costs little more a row. */
#define AHEAD 24

static inline __attribute__((always_inline)) void copy_rows(uint8_t *target, size_t target_stride,
                                                            const uint8_t *source, size_t stride,
                                                            size_t width, const uint64_t *places,
                                                            size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (places && i + AHEAD < count) __builtin_prefetch(source + places[i + AHEAD] * stride);
        memcpy(target + i * target_stride, source + (places ? places[i] : i) * stride, width);
    }
}

void hk_rows_copy(uint8_t *target, size_t target_stride, const uint8_t *source, size_t stride,
                  size_t width, const uint64_t *places, size_t count) {
    /* With a constant width, memcpy becomes a few moves. */
#define WIDTH(n) \
    case n: copy_rows(target, target_stride, source, stride, n, places, count); break;
    switch (width) {
        WIDTH(1) WIDTH(2) WIDTH(3) WIDTH(4) WIDTH(5) WIDTH(6) WIDTH(7) WIDTH(8)
        default: copy_rows(target, target_stride, source, stride, width, places, count);
    }
}

/* One stable pass on the byte at `shift`. `loads` counts each value of that byte. */
static void distribute(const uint64_t *from, uint64_t *to, size_t count, unsigned shift,
                       size_t loads[256]) {
    for (size_t value = 0, start = 0; value < 256; value++) {
        size_t load = loads[value];
        loads[value] = start;
        start += load;
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = loads[from[i] >> shift & 255]++;
        if (place + 16 < count) __builtin_prefetch(to + place + 16, 1);
        to[place] = from[i];
    }
}

/* A radix sort from the last byte. Each word holds a row's place, under as many of its bytes as
 * fit, so that rows are read once for several passes. */
void hk_rows_order(const uint8_t *rows, size_t stride, size_t width, size_t count, uint64_t *order,
                   uint64_t *scratch) {
    if (!count) return;
    unsigned place_bits = 64 - (unsigned)__builtin_clzll(count);
    uint64_t mask = ((uint64_t)1 << place_bits) - 1, *words = order, *spare = scratch;
    size_t step = (64 - place_bits) / 8;
    for (size_t i = 0; i < count; i++) words[i] = i;
    for (size_t end = width, length; end > 0; end -= length) {
        length = end < step ? end : step;
        const uint8_t *first = rows + end - length;
        size_t loads[7][256] = {{0}};
        for (size_t i = 0; i < count; i++) {
            if (i + AHEAD < count) __builtin_prefetch(first + (words[i + AHEAD] & mask) * stride);
            uint64_t place = words[i] & mask, value = 0;
            for (size_t byte = 0; byte < length; byte++) {
                uint8_t digit = first[place * stride + byte];
                loads[length - 1 - byte][digit]++;
                value = value << 8 | digit;
            }
            words[i] = value << place_bits | place;
        }
        for (unsigned byte = 0; byte < length; byte++) {
            unsigned shift = place_bits + 8 * byte;
            if (loads[byte][words[0] >> shift & 255] == count) continue;
            distribute(words, spare, count, shift, loads[byte]);
            uint64_t *sorted = spare;
            spare = words;
            words = sorted;
        }
    }
    for (size_t i = 0; i < count; i++) order[i] = words[i] & mask;
}
