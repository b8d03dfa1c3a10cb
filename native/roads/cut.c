#include "roads/api.h"

enum { SOURCE = 1, SINK = 2, UNSEEN = -1 };

int32_t hk_roads_visit(const hk_roads *roads, int32_t start, int32_t *order, int32_t *hops) {
    int32_t done = 0, found = 0, reached = 0, next = 0;
    for (int32_t node = 0; node < roads->nodes; node++) hops[node] = UNSEEN;
    while (found < roads->nodes) {
        while (hops[start] != UNSEEN) start = next++;
        hops[start] = 0;
        order[found++] = start;
        while (done < found) {
            int32_t node = order[done++];
            for (int32_t arc = roads->first[node]; arc < roads->first[node + 1]; arc++) {
                int32_t head = roads->head[arc];
                if (hops[head] != UNSEEN) continue;
                hops[head] = hops[node] + 1;
                order[found++] = head;
            }
        }
        if (!reached) reached = found;
    }
    return reached;
}

/* Return a sink that unsaturated arcs lead to, with the way there in `via`; or UNSEEN. The first
 * `found` places of `queue` hold the sources to start from. */
static int32_t find_sink(const hk_roads *roads, const uint8_t *role, const int8_t *flow,
                         int32_t *queue, int32_t found, int32_t *via) {
    for (int32_t node = 0; node < roads->nodes; node++) {
        via[node] = role[node] == SOURCE ? 0 : UNSEEN;
    }
    for (int32_t done = 0; done < found; done++) {
        int32_t node = queue[done];
        for (int32_t arc = roads->first[node]; arc < roads->first[node + 1]; arc++) {
            int32_t head = roads->head[arc];
            if (flow[arc] > 0 || via[head] != UNSEEN) continue;
            via[head] = arc;
            if (role[head] == SINK) return head;
            queue[found++] = head;
        }
    }
    return UNSEEN;
}

int32_t hk_roads_cut(const hk_roads *roads, const int32_t *twin, const uint8_t *role, int32_t most,
                     int8_t *flow, int32_t *queue, int32_t *via) {
    int32_t rim = 0;
    for (int32_t node = 0; node < roads->nodes; node++) {
        if (role[node] != SOURCE) continue;
        for (int32_t arc = roads->first[node]; arc < roads->first[node + 1]; arc++) {
            if (role[roads->head[arc]] == SOURCE) continue;
            queue[rim++] = node;
            break;
        }
    }
    for (int32_t size = 0; size <= most; size++) {
        int32_t node = find_sink(roads, role, flow, queue, rim, via);
        if (node == UNSEEN) return size;
        while (role[node] != SOURCE) {
            int32_t arc = via[node];
            flow[arc]++;
            flow[twin[arc]]--;
            node = roads->head[twin[arc]];
        }
    }
    return -1;
}
