/* Replacement: map virtual pages to frames, and add the swaps and barriers that this takes. */
#include <stdlib.h>

#include "paging/api.h"

#define NEVER UINT64_MAX
#define NONE UINT32_MAX

typedef struct {
    uint32_t frame, slot;
} page_state;

typedef struct {
    hk_resident resident;
    uint64_t priority;
    uint32_t heap_index;
    int in_flight;
} frame_state;

struct hk_replacer {
    page_state *pages;
    frame_state *frames;
    /* The frames that may be evicted, the next victim first. Those of the instruction in hand are
     * taken out, so that it never evicts its own operand. */
    uint32_t *heap;
    uint32_t *free_frames, *free_slots;
    uint32_t capacity, heap_size, free_frame_count, free_slot_count;
    int policy;
    hk_choose_victim choose;
    hk_resident *candidates;
    uint64_t time;
    hk_replacement_counts counts;
    hk_instruction *out;
};

void hk_find_next_uses(const hk_instruction *program, size_t count, uint64_t first_time,
                       uint64_t *upcoming, uint64_t *next_uses) {
    for (size_t i = count; i-- > 0;) {
        const hk_operand *operands = program[i].operands;
        for (int k = 0; k < HK_OPERANDS; k++)
            next_uses[i * HK_OPERANDS + k] = operands[k].access ? upcoming[operands[k].page] : NEVER;
        for (int k = 0; k < HK_OPERANDS; k++)
            if (operands[k].access) upcoming[operands[k].page] = first_time + i;
        for (int k = 0; k < HK_OPERANDS; k++)
            if (operands[k].access & HK_FRESH) upcoming[operands[k].page] = NEVER;
    }
}

hk_replacer *hk_replacer_new(uint32_t pages, uint32_t frames, int policy, hk_choose_victim choose) {
    hk_replacer *r = calloc(1, sizeof *r);
    if (!r) return NULL;
    r->capacity = frames;
    r->policy = policy;
    r->choose = choose;
    r->pages = calloc((size_t)pages + 1, sizeof *r->pages);
    r->free_slots = calloc((size_t)pages + 1, sizeof *r->free_slots);
    r->frames = calloc((size_t)frames + 1, sizeof *r->frames);
    r->heap = calloc((size_t)frames + 1, sizeof *r->heap);
    r->free_frames = calloc((size_t)frames + 1, sizeof *r->free_frames);
    r->candidates = calloc((size_t)frames + 1, sizeof *r->candidates);
    if (!r->pages || !r->free_slots || !r->frames || !r->heap || !r->free_frames || !r->candidates) {
        hk_replacer_free(r);
        return NULL;
    }
    for (uint32_t page = 0; page < pages; page++) r->pages[page] = (page_state){NONE, NONE};
    return r;
}

void hk_replacer_free(hk_replacer *r) {
    free(r->pages);
    free(r->free_slots);
    free(r->frames);
    free(r->heap);
    free(r->free_frames);
    free(r->candidates);
    free(r);
}

hk_replacement_counts hk_replacer_counts(const hk_replacer *r) { return r->counts; }

static uint64_t priority_at(const hk_replacer *r, uint32_t index) {
    return r->frames[r->heap[index]].priority;
}

static void heap_put(hk_replacer *r, uint32_t index, uint32_t frame) {
    r->heap[index] = frame;
    r->frames[frame].heap_index = index;
}

/* Put `frame` in the hole at `index`, moving it up or down to where it belongs. */
static void heap_settle(hk_replacer *r, uint32_t index, uint32_t frame) {
    uint64_t priority = r->frames[frame].priority;
    for (; index > 0 && priority_at(r, (index - 1) / 2) < priority; index = (index - 1) / 2)
        heap_put(r, index, r->heap[(index - 1) / 2]);
    for (uint32_t child; (child = 2 * index + 1) < r->heap_size; index = child) {
        if (child + 1 < r->heap_size && priority_at(r, child + 1) > priority_at(r, child)) child++;
        if (priority_at(r, child) <= priority) break;
        heap_put(r, index, r->heap[child]);
    }
    heap_put(r, index, frame);
}

static void heap_remove(hk_replacer *r, uint32_t frame) {
    uint32_t index = r->frames[frame].heap_index, last = r->heap[--r->heap_size];
    if (last != frame) heap_settle(r, index, last);
    r->frames[frame].heap_index = NONE;
}

static void emit(hk_replacer *r, uint32_t opcode, uint32_t frame, uint32_t slot) {
    *r->out++ = (hk_instruction){.opcode = opcode, .x = frame, .y = slot};
}

static void await_network(hk_replacer *r, uint32_t frame) {
    if (!r->frames[frame].in_flight) return;
    r->frames[frame].in_flight = 0;
    r->counts.barriers++;
    emit(r, HK_BARRIER, frame, 0);
}

static uint32_t choose_victim(hk_replacer *r) {
    if (r->heap_size == 0) return NONE;
    if (r->policy != HK_POLICY_CALLBACK) return r->heap[0];
    for (uint32_t i = 0; i < r->heap_size; i++) r->candidates[i] = r->frames[r->heap[i]].resident;
    int64_t index = r->choose(r->candidates, r->heap_size);
    return index >= 0 && index < r->heap_size ? r->heap[index] : NONE;
}

static uint32_t take_frame(hk_replacer *r) {
    if (r->free_frame_count) return r->free_frames[--r->free_frame_count];
    if (r->counts.frames < r->capacity) return r->counts.frames++;
    uint32_t frame = choose_victim(r);
    if (frame == NONE) return NONE;
    heap_remove(r, frame);
    await_network(r, frame);
    page_state *victim = &r->pages[r->frames[frame].resident.page];
    if (r->frames[frame].resident.dirty) {
        if (victim->slot == NONE)
            victim->slot =
                r->free_slot_count ? r->free_slots[--r->free_slot_count] : r->counts.slots++;
        r->counts.swap_outs++;
        emit(r, HK_SWAP_OUT, frame, victim->slot);
    }
    victim->frame = NONE;
    return frame;
}

static int make_resident(hk_replacer *r, uint32_t number) {
    page_state *page = &r->pages[number];
    if (page->frame != NONE) return 1;
    uint32_t frame = take_frame(r);
    if (frame == NONE) return 0;
    page->frame = frame;
    /* A page with no copy on disk is new, and must be written if it is evicted. */
    r->frames[frame] = (frame_state){
        .resident = {.page = number, .loaded = r->time, .dirty = page->slot == NONE},
        .heap_index = NONE,
    };
    if (page->slot != NONE) {
        r->counts.swap_ins++;
        emit(r, HK_SWAP_IN, frame, page->slot);
    } else if (++r->counts.live_pages > r->counts.recent_peak) {
        r->counts.recent_peak = r->counts.live_pages;
    }
    return 1;
}

/* After an instruction: offer its page for eviction, or drop it unwritten if it is dead. */
static void release(hk_replacer *r, uint32_t number, uint64_t next_use) {
    page_state *page = &r->pages[number];
    if (page->frame == NONE || r->frames[page->frame].heap_index != NONE) return;
    if (next_use == NEVER) {
        await_network(r, page->frame);
        r->free_frames[r->free_frame_count++] = page->frame;
        if (page->slot != NONE) r->free_slots[r->free_slot_count++] = page->slot;
        *page = (page_state){NONE, NONE};
        r->counts.live_pages--;
        return;
    }
    frame_state *frame = &r->frames[page->frame];
    frame->resident.last_use = r->time;
    frame->resident.next_use = next_use;
    frame->resident.uses++;
    /* Among equals, MIN takes a clean page, which costs no write. */
    frame->priority =
        r->policy == HK_POLICY_LRU ? NEVER - r->time : 2 * next_use + !frame->resident.dirty;
    heap_settle(r, r->heap_size++, page->frame);
}

static int replace_one(hk_replacer *r, const hk_instruction *original, const uint64_t *next_uses) {
    const hk_operand *operands = original->operands;
    for (int k = 0; k < HK_OPERANDS; k++) {
        uint32_t frame = operands[k].access ? r->pages[operands[k].page].frame : NONE;
        if (frame == NONE || r->frames[frame].heap_index == NONE) continue;
        heap_remove(r, frame);
        await_network(r, frame);
    }
    hk_instruction mapped = *original;
    for (int k = 0; k < HK_OPERANDS; k++) {
        if (!operands[k].access) continue;
        if (!make_resident(r, operands[k].page)) return 0;
        uint32_t frame = mapped.operands[k].page = r->pages[operands[k].page].frame;
        mapped.operands[k].access &= (uint8_t)~HK_FRESH;
        if (operands[k].access & HK_WRITES) r->frames[frame].resident.dirty = 1;
        if (operands[k].access & HK_IN_FLIGHT) r->frames[frame].in_flight = 1;
    }
    *r->out++ = mapped;
    for (int k = 0; k < HK_OPERANDS; k++)
        if (operands[k].access) release(r, operands[k].page, next_uses[k]);
    r->time++;
    return 1;
}

int64_t hk_replace(hk_replacer *r, const hk_instruction *program, const uint64_t *next_uses,
                   size_t count, hk_instruction *out) {
    r->out = out;
    r->counts.recent_peak = r->counts.live_pages;
    for (size_t i = 0; i < count; i++)
        if (!replace_one(r, &program[i], &next_uses[i * HK_OPERANDS])) return -1;
    return r->out - out;
}
