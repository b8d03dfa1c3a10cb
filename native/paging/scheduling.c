/* Scheduling: start each read early and finish each write late, in spare frames.
 *
 * The frames that replacement chose are only names here. A page is read into any idle frame, and
 * the name is then pointed at it, so nothing is copied in or out of the prefetch buffer. */
#include <stdlib.h>

#include "paging/api.h"

#define NONE UINT32_MAX

typedef struct {
    hk_instruction instruction;
    /* For a swap in: how many instructions must have left the window before its slot is written. */
    uint64_t ready_at;
    uint32_t prefetched_into;
} waiting;

typedef struct {
    uint32_t frame;
    uint64_t slot;
} transfer;

struct hk_scheduler {
    waiting *window;
    uint64_t window_size, head, tail, next_prefetch;
    uint64_t *written_at;
    uint32_t *frame_of, *idle;
    transfer *writes; /* Unfinished, the oldest first. */
    uint32_t total_frames, spare_frames, idle_count, read_count, first_write, write_count;
    hk_instruction *out;
};

hk_scheduler *hk_scheduler_new(uint32_t frames, uint32_t spare_frames, uint32_t slots,
                               uint32_t lookahead) {
    hk_scheduler *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->window_size = (uint64_t)lookahead + 1;
    s->total_frames = frames + spare_frames;
    s->spare_frames = spare_frames;
    s->window = calloc(s->window_size, sizeof *s->window);
    s->written_at = calloc((size_t)slots + 1, sizeof *s->written_at);
    s->frame_of = calloc((size_t)frames + 1, sizeof *s->frame_of);
    s->idle = calloc((size_t)s->total_frames + 1, sizeof *s->idle);
    s->writes = calloc((size_t)s->total_frames + 1, sizeof *s->writes);
    if (!s->window || !s->written_at || !s->frame_of || !s->idle || !s->writes) {
        hk_scheduler_free(s);
        return NULL;
    }
    for (uint32_t name = 0; name < frames; name++) s->frame_of[name] = name;
    for (uint32_t frame = frames; frame < s->total_frames; frame++) s->idle[s->idle_count++] = frame;
    return s;
}

void hk_scheduler_free(hk_scheduler *s) {
    free(s->window);
    free(s->written_at);
    free(s->frame_of);
    free(s->idle);
    free(s->writes);
    free(s);
}

static void emit(hk_scheduler *s, uint32_t opcode, uint32_t frame, uint64_t slot) {
    *s->out++ = (hk_instruction){.opcode = opcode, .x = frame, .y = slot};
}

static transfer *write_at(hk_scheduler *s, uint32_t index) {
    return &s->writes[((uint64_t)s->first_write + index) % s->total_frames];
}

static void finish_oldest_write(hk_scheduler *s) {
    uint32_t frame = write_at(s, 0)->frame;
    emit(s, HK_FINISH_SWAP, frame, 0);
    s->idle[s->idle_count++] = frame;
    s->first_write = (s->first_write + 1) % s->total_frames;
    s->write_count--;
}

/* Reads hold at most the spare frames, so a name without a frame always finds one. */
static uint32_t take_frame(hk_scheduler *s) {
    if (s->idle_count == 0) finish_oldest_write(s);
    return s->idle[--s->idle_count];
}

static uint32_t start_read(hk_scheduler *s, uint64_t slot) {
    uint32_t must_finish = 0;
    for (uint32_t i = 0; i < s->write_count; i++)
        if (write_at(s, i)->slot == slot) must_finish = i + 1;
    while (must_finish--) finish_oldest_write(s);
    uint32_t frame = take_frame(s);
    emit(s, HK_START_READ, frame, slot);
    return frame;
}

/* Half of the buffer is left to writes, or each would be awaited as soon as it started. */
static void prefetch(hk_scheduler *s) {
    if (s->next_prefetch < s->head) s->next_prefetch = s->head;
    for (; s->next_prefetch < s->tail; s->next_prefetch++) {
        waiting *next = &s->window[s->next_prefetch % s->window_size];
        if (next->instruction.opcode != HK_SWAP_IN) continue;
        if (next->ready_at > s->head || s->read_count >= (s->spare_frames + 1) / 2) return;
        next->prefetched_into = start_read(s, next->instruction.y);
        s->read_count++;
    }
}

static void release_head(hk_scheduler *s) {
    waiting *head = &s->window[s->head++ % s->window_size];
    hk_instruction *instruction = &head->instruction;
    if (instruction->opcode == HK_SWAP_OUT) {
        uint32_t *frame = &s->frame_of[instruction->x];
        emit(s, HK_START_WRITE, *frame, instruction->y);
        *write_at(s, s->write_count++) = (transfer){*frame, instruction->y};
        *frame = NONE;
    } else if (instruction->opcode == HK_SWAP_IN) {
        uint32_t *frame = &s->frame_of[instruction->x];
        if (*frame != NONE) s->idle[s->idle_count++] = *frame;
        if (head->prefetched_into == NONE) {
            *frame = start_read(s, instruction->y);
        } else {
            *frame = head->prefetched_into;
            s->read_count--;
        }
        emit(s, HK_FINISH_SWAP, *frame, 0);
    } else {
        if (instruction->opcode == HK_BARRIER) instruction->x = s->frame_of[instruction->x];
        for (int k = 0; k < HK_OPERANDS; k++) {
            if (!instruction->operands[k].access) continue;
            uint32_t *frame = &s->frame_of[instruction->operands[k].page];
            if (*frame == NONE) *frame = take_frame(s);
            instruction->operands[k].page = *frame;
        }
        *s->out++ = *instruction;
    }
}

size_t hk_schedule(hk_scheduler *s, const hk_instruction *program, size_t count,
                   hk_instruction *out) {
    s->out = out;
    for (size_t i = 0; i < count; i++) {
        waiting *entry = &s->window[s->tail++ % s->window_size];
        *entry = (waiting){.instruction = program[i], .prefetched_into = NONE};
        if (program[i].opcode == HK_SWAP_OUT) s->written_at[program[i].y] = s->tail;
        if (program[i].opcode == HK_SWAP_IN) entry->ready_at = s->written_at[program[i].y];
        prefetch(s);
        if (s->tail - s->head == s->window_size) release_head(s);
    }
    return (size_t)(s->out - out);
}

size_t hk_schedule_drain(hk_scheduler *s, size_t count, hk_instruction *out) {
    s->out = out;
    /* No write is left unfinished: only live pages are written, and each is read again. */
    for (size_t i = 0; i < count && s->head < s->tail; i++) {
        prefetch(s);
        release_head(s);
    }
    return (size_t)(s->out - out);
}
