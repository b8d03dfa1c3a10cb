/* Asynchronous transfers between frames and the swap file.
 *
 * Plain threads carry them: pages are large, so they keep a disk as busy as io_uring would, and
 * they work in containers and on macOS. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "paging/api.h"

#define THREADS 8

typedef struct {
    uint64_t slot;
    int writes, error, done;
    int started; /* Touched by the engine's thread alone. */
} transfer;

struct hk_swap {
    int file;
    uint8_t *memory;
    size_t page_bytes;
    uint32_t frames;
    uint64_t slots;
    transfer *transfers; /* One for each frame. */
    uint32_t *queue;
    uint64_t queued, taken;
    int closing, thread_count;
    double stalled;
    pthread_mutex_t lock;
    pthread_cond_t work_came, work_done;
    pthread_t threads[THREADS];
};

/* Some file systems accept O_DIRECT, and then refuse the transfers. */
static void allow_caching(int file) {
#ifdef O_DIRECT
    fcntl(file, F_SETFL, fcntl(file, F_GETFL) & ~O_DIRECT);
#else
    (void)file;
#endif
}

static int move_page(const hk_swap *swap, uint32_t frame, uint64_t slot, int writes) {
    uint8_t *page = swap->memory + frame * swap->page_bytes;
    int refused = 0;
    for (size_t moved = 0; moved < swap->page_bytes;) {
        off_t at = (off_t)(slot * swap->page_bytes + moved);
        size_t left = swap->page_bytes - moved;
        ssize_t count = writes ? pwrite(swap->file, page + moved, left, at)
                               : pread(swap->file, page + moved, left, at);
        if (count > 0)
            moved += (size_t)count;
        else if (count == 0)
            return HK_SWAP_SHORT;
        else if (errno == EINVAL && !refused++)
            allow_caching(swap->file);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static void *carry_transfers(void *argument) {
    hk_swap *swap = argument;
    pthread_mutex_lock(&swap->lock);
    while (!swap->closing) {
        if (swap->taken == swap->queued) {
            pthread_cond_wait(&swap->work_came, &swap->lock);
            continue;
        }
        uint32_t frame = swap->queue[swap->taken++ % swap->frames];
        transfer *job = &swap->transfers[frame];
        pthread_mutex_unlock(&swap->lock);
        int error = move_page(swap, frame, job->slot, job->writes);
        pthread_mutex_lock(&swap->lock);
        job->error = error;
        job->done = 1;
        pthread_cond_signal(&swap->work_done);
    }
    pthread_mutex_unlock(&swap->lock);
    return NULL;
}

hk_swap *hk_swap_new(int file, uint8_t *memory, size_t page_bytes, uint32_t frames, uint64_t slots) {
    hk_swap *swap = calloc(1, sizeof *swap);
    if (!swap) return NULL;
    *swap = (hk_swap){
        .file = file, .memory = memory, .page_bytes = page_bytes, .frames = frames, .slots = slots};
    pthread_mutex_init(&swap->lock, NULL);
    pthread_cond_init(&swap->work_came, NULL);
    pthread_cond_init(&swap->work_done, NULL);
    swap->transfers = calloc((size_t)frames + 1, sizeof *swap->transfers);
    swap->queue = calloc((size_t)frames + 1, sizeof *swap->queue);
    while (slots && swap->thread_count < THREADS &&
           pthread_create(&swap->threads[swap->thread_count], NULL, carry_transfers, swap) == 0)
        swap->thread_count++;
    if (!swap->transfers || !swap->queue || (slots && !swap->thread_count)) {
        hk_swap_free(swap);
        return NULL;
    }
    return swap;
}

void hk_swap_free(hk_swap *swap) {
    pthread_mutex_lock(&swap->lock);
    swap->closing = 1;
    pthread_cond_broadcast(&swap->work_came);
    pthread_mutex_unlock(&swap->lock);
    for (int i = 0; i < swap->thread_count; i++) pthread_join(swap->threads[i], NULL);
    pthread_mutex_destroy(&swap->lock);
    pthread_cond_destroy(&swap->work_came);
    pthread_cond_destroy(&swap->work_done);
    free(swap->transfers);
    free(swap->queue);
    free(swap);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int finish(hk_swap *swap, transfer *job) {
    if (!job->started) return HK_SWAP_INVALID;
    pthread_mutex_lock(&swap->lock);
    if (!job->done) {
        double since = now();
        while (!job->done) pthread_cond_wait(&swap->work_done, &swap->lock);
        swap->stalled += now() - since;
    }
    pthread_mutex_unlock(&swap->lock);
    job->started = 0;
    return job->error;
}

int hk_swap_obey(hk_swap *swap, const hk_instruction *directive) {
    if (directive->x >= swap->frames) return HK_SWAP_INVALID;
    transfer *job = &swap->transfers[directive->x];
    if (directive->opcode == HK_FINISH_SWAP) return finish(swap, job);
    int writes = directive->opcode == HK_START_WRITE;
    if ((!writes && directive->opcode != HK_START_READ) || job->started ||
        directive->y >= swap->slots)
        return HK_SWAP_INVALID;
    pthread_mutex_lock(&swap->lock);
    *job = (transfer){.slot = directive->y, .writes = writes, .started = 1};
    swap->queue[swap->queued++ % swap->frames] = directive->x;
    pthread_mutex_unlock(&swap->lock);
    pthread_cond_signal(&swap->work_came);
    return 0;
}

int hk_swap_frame_ready(const hk_swap *swap, uint32_t frame) {
    return frame < swap->frames && !swap->transfers[frame].started;
}

double hk_swap_seconds_stalled(const hk_swap *swap) { return swap->stalled; }
