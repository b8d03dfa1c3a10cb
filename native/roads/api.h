#ifndef HK_ROADS_API_H
#define HK_ROADS_API_H

#include <stdint.h>

/* Node v's arcs are first[v] to first[v + 1], and every arc has a twin that runs the other way. */
typedef struct {
    const int32_t *first;
    const int32_t *head;
    int32_t nodes;
} hk_roads;

/* Visit all nodes breadth first: those that `start` reaches, whose count is returned, then each
 * other component. `hops` counts from the first node visited in a component. */
int32_t hk_roads_visit(const hk_roads *roads, int32_t start, int32_t *order, int32_t *hops);

/* Find the fewest edges that part the nodes of role 1 from those of role 2, and return their
 * count, or -1 if it is above `most`. `via` is then negative exactly on the side of role 2.
 * `flow` has a zero for each arc, and `queue` a place for each node. */
int32_t hk_roads_cut(const hk_roads *roads, const int32_t *twin, const uint8_t *role, int32_t most,
                     int8_t *flow, int32_t *queue, int32_t *via);

/* Dijkstra's search among the nodes from `low` up to `high`. `weight` starts at their first arc,
 * and the other arrays and `source` count from `low`. A negative weight closes an arc, and a
 * negative distance means out of reach. `scratch` has two places for each of those nodes. */
void hk_roads_search(const hk_roads *roads, int32_t low, int32_t high, const int64_t *weight,
                     int32_t source, int64_t *distance, int32_t *parent, int32_t *scratch);

/* For each node on a search's path to one of `ends`, write which of its arcs leads to its parent,
 * counting from 1. `turns` starts as zeros. */
void hk_roads_turns(const hk_roads *roads, int32_t low, const int32_t *parent, const int32_t *ends,
                    int32_t count, uint8_t *turns);

#endif
