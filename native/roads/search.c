#include "roads/api.h"

/* A binary heap of nodes by distance, which knows each node's place in it. */
typedef struct {
    int32_t *nodes;
    int32_t *place;
    const int64_t *distance;
    int32_t size;
} heap;

static inline void put(heap *queue, int32_t place, int32_t node) {
    queue->nodes[place] = node;
    queue->place[node] = place;
}

static inline void lift(heap *queue, int32_t place, int32_t node) {
    while (place) {
        int32_t above = queue->nodes[(place - 1) / 2];
        if (queue->distance[above] <= queue->distance[node]) break;
        put(queue, place, above);
        place = (place - 1) / 2;
    }
    put(queue, place, node);
}

static inline int32_t pop(heap *queue) {
    int32_t nearest = queue->nodes[0], last = queue->nodes[--queue->size], place = 0;
    for (int32_t below; (below = 2 * place + 1) < queue->size; place = below) {
        below += queue->distance[queue->nodes[below + 1]] < queue->distance[queue->nodes[below]];
        if (queue->distance[last] <= queue->distance[queue->nodes[below]]) break;
        put(queue, place, queue->nodes[below]);
    }
    put(queue, place, last);
    return nearest;
}

void hk_roads_search(const hk_roads *roads, int32_t low, int32_t high, const int64_t *weight,
                     int32_t source, int64_t *distance, int32_t *parent, int32_t *scratch) {
    const int32_t *first = roads->first + low;
    int32_t count = high - low;
    heap queue = {scratch, scratch + count, distance, 0};
    for (int32_t node = 0; node < count; node++) distance[node] = parent[node] = -1;
    distance[source] = 0;
    lift(&queue, queue.size++, source);
    while (queue.size) {
        int32_t node = pop(&queue);
        for (int32_t arc = first[node]; arc < first[node + 1]; arc++) {
            int32_t head = roads->head[arc] - low;
            int64_t step = weight[arc - first[0]], total = distance[node] + step;
            if (head < 0 || head >= count || step < 0) continue;
            int fresh = distance[head] < 0;
            if (!fresh && distance[head] <= total) continue;
            distance[head] = total;
            parent[head] = node;
            lift(&queue, fresh ? queue.size++ : queue.place[head], head);
        }
    }
}

void hk_roads_turns(const hk_roads *roads, int32_t low, const int32_t *parent, const int32_t *ends,
                    int32_t count, uint8_t *turns) {
    const int32_t *first = roads->first + low;
    for (int32_t end = 0; end < count; end++) {
        for (int32_t node = ends[end]; parent[node] >= 0 && !turns[node]; node = parent[node]) {
            for (int32_t arc = first[node]; arc < first[node + 1]; arc++) {
                if (roads->head[arc] - low == parent[node]) turns[node] = arc - first[node] + 1;
            }
        }
    }
}
