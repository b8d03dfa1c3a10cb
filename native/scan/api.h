/* Weighted sums over the rows of a public sheet. The weights are a client's shares, and no branch
 * or index depends on them. A sheet of `words` words has rows of `width` words; its last row may be
 * short. Each function adds to `out`. */
#ifndef HK_SCAN_API_H
#define HK_SCAN_API_H

#include <stddef.h>
#include <stdint.h>

/* XOR of the rows whose bit is set, least significant bit first. */
void hk_scan_xor(const uint64_t *sheet, size_t words, size_t width, const uint8_t *bits,
                 uint64_t *out);
/* Sum of weight times row, modulo 2^128. Each weight and output is two words, low word first. */
void hk_scan_add_wide(const uint64_t *sheet, size_t words, size_t width, const uint64_t *weights,
                      uint64_t *out);

#define HK_SKETCH_HASHES 16

/* Add weight times row to one cell in each of HK_SKETCH_HASHES tables of `cells` rows, a power of
 * two up to 256. Each row has a byte of `hashes` for each table. */
void hk_scan_sketch(const uint64_t *sheet, size_t rows, size_t width, const uint64_t *weights,
                    const uint8_t *hashes, size_t cells, uint64_t *out);

#endif
