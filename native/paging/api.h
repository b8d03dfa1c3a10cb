/* The narrow waist: instructions as the planner sees them, its stages, and the swap file.
 * Nothing here knows what an instruction computes, so every protocol shares it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define HK_OPERANDS 4
/* Offsets and strides count cells, the size of one wire label. */
#define HK_CELL_BYTES 16

/* How an instruction uses the page of an operand; 0 marks an unused operand. */
#define HK_READS 1
#define HK_WRITES 2
/* The page number was just handed out, so whatever it held before is dead. */
#define HK_FRESH 4
/* The network fills the operand at some time before the next barrier on its frame. */
#define HK_IN_FLIGHT 8

/* Directives. Those on a frame name it in x, and a slot of the swap file in y. */
#define HK_SWAP_IN 1
#define HK_SWAP_OUT 2
#define HK_START_READ 3
#define HK_START_WRITE 4
#define HK_FINISH_SWAP 5
#define HK_BARRIER 6
/* These move operand 0 to or from worker x of the same party. */
#define HK_SEND 7
#define HK_RECEIVE 8

#define HK_POLICY_MIN 0
#define HK_POLICY_LRU 1
#define HK_POLICY_CALLBACK 2

/* `page` is a virtual page until replacement, and a frame after it. The planner reads only
 * `page` and `access`; the rest belongs to the protocol. */
typedef struct {
    uint32_t page, offset, stride;
    uint16_t width;
    uint8_t flags, access;
} hk_operand;

/* Each instruction owns the next `literal_size` bytes of a side stream of public data. */
typedef struct hk_instruction {
    uint32_t opcode, lanes, literal_size, x;
    uint64_t y;
    hk_operand operands[4];
} hk_instruction;

/* The backward pass. Call it on the program's chunks from last to first, with `upcoming` (one
 * entry a page) all ones at the start. It writes HK_OPERANDS times for each instruction, all ones
 * where the page's content is never used again. */
void hk_find_next_uses(const hk_instruction *program, size_t count, uint64_t first_time,
                       uint64_t *upcoming, uint64_t *next_uses);

typedef struct {
    uint64_t loaded, last_use, next_use, uses;
    uint32_t page, dirty;
} hk_resident;

typedef struct {
    uint64_t swap_ins, swap_outs, barriers;
    uint32_t frames, slots, live_pages, recent_peak;
} hk_replacement_counts;

/* Return the index of the candidate to evict, or -1 to give up. */
typedef int64_t (*hk_choose_victim)(const hk_resident *candidates, size_t count);

typedef struct hk_replacer hk_replacer;
hk_replacer *hk_replacer_new(uint32_t pages, uint32_t frames, int policy, hk_choose_victim choose);
void hk_replacer_free(hk_replacer *replacer);
/* `recent_peak` is the most live pages during the last call of hk_replace. */
hk_replacement_counts hk_replacer_counts(const hk_replacer *replacer);
/* Each operand can add a barrier, a swap out, a swap in and a closing barrier. */
#define HK_REPLACE_GROWTH 17
/* Returns how many instructions were written to `out`, or -1 if no victim could be had. */
int64_t hk_replace(hk_replacer *replacer, const hk_instruction *program, const uint64_t *next_uses,
                   size_t count, hk_instruction *out);

typedef struct hk_scheduler hk_scheduler;
hk_scheduler *hk_scheduler_new(uint32_t frames, uint32_t spare_frames, uint32_t slots,
                               uint32_t lookahead);
void hk_scheduler_free(hk_scheduler *scheduler);
/* A swap becomes a start and a finish, and a start may have waited since an earlier call. So
 * `out` needs room for 2 * (count + spare_frames) + frames instructions. */
size_t hk_schedule(hk_scheduler *scheduler, const hk_instruction *program, size_t count,
                   hk_instruction *out);
/* After the last instruction: release up to `count` more from the window; 0 once it is empty. */
size_t hk_schedule_drain(hk_scheduler *scheduler, size_t count, hk_instruction *out);

typedef struct hk_swap hk_swap;
hk_swap *hk_swap_new(int file, uint8_t *memory, size_t page_bytes, uint32_t frames, uint64_t slots);
/* Waits for transfers under way, since they write to `memory`. */
void hk_swap_free(hk_swap *swap);
#define HK_SWAP_INVALID 100000
#define HK_SWAP_SHORT 100001
/* Obey a start or a finish. Returns 0, an errno, or one of the two codes above. */
int hk_swap_obey(hk_swap *swap, const hk_instruction *directive);
/* Whether the frame exists, and no transfer on it is unfinished. */
int hk_swap_frame_ready(const hk_swap *swap, uint32_t frame);
double hk_swap_seconds_stalled(const hk_swap *swap);
