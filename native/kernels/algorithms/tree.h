/* Evaluate the keys that tree_keys.c makes, over a range of leaves or at scattered points.
 *
 * A node has four hashes, AES(x) ^ x for x = its seed ^ (j << 64). In a leaf they are the outputs.
 * Elsewhere j = 0 and 1 are the children, and j = 2 and 3 the values that a comparison sums. */

enum { CHILD_HASH = 0, VALUE_HASH = 2, CHUNK_LEVELS = 10, CHUNK_LEAVES = 1 << CHUNK_LEVELS };

INLINE void hash_batch(const schedule *cipher, const vec nodes[BATCH], const vec which[BATCH],
                       uint64_t first, vec out[BATCH]) {
    /* The first and last round keys absorb what is the same for all. */
    vec in[BATCH], first_key = cipher->keys[0] ^ constant(0, first);
    vec last_key = cipher->keys[ROUNDS] ^ cipher->keys[0];
    UNROLLED for (int i = 0; i < BATCH; i++)
        out[i] = in[i] = (nodes[i] & constant(~1ull, ~0ull)) ^ first_key ^ which[i];
    middle_rounds(cipher, out);
    UNROLLED for (int i = 0; i < BATCH; i++) out[i] = aes_last_round(out[i], in[i] ^ last_key);
}

INLINE vec add_outputs(unsigned output_bits, vec a, vec b) {
    return output_bits == 1 ? a ^ b : output_bits == 64 ? a + b : add_blocks(a, b);
}

/* For 64-bit outputs, only the low half of a sum counts. */
INLINE void add_values(const hk_tree *tree, unsigned level, const vec nodes[BATCH],
                       const vec hashes[BATCH], vec sums[BATCH]) {
    vec correction = broadcast(&tree->value_correction[level]);
    if (tree->shape.output_bits == 64) {
        UNROLLED for (int i = 0; i < BATCH; i++)
            sums[i] += hashes[i] + (low_bit_mask(nodes[i]) & correction);
    } else {
        UNROLLED for (int i = 0; i < BATCH; i++)
            sums[i] = add_blocks(add_blocks(sums[i], hashes[i]), low_bit_mask(nodes[i]) & correction);
    }
}

/* Party 1 negates its share, so that the two add up to the function's value. */
INLINE vec leaf_output(unsigned output_bits, vec negate, vec node, vec hash, vec correction,
                       vec sum) {
    vec share = add_outputs(output_bits, hash, low_bit_mask(node) & correction);
    if (output_bits == 1) return share;
    if (output_bits == 64) return ((share + spread_low(sum)) ^ negate) - negate;
    return add_blocks(add_blocks(share, sum) ^ negate, negate & constant(1, 0));
}

/* Fills a batch with each parent `copies` times over. */
INLINE void repeat_parents(const hk_block *parents, int copies, vec out[BATCH]) {
    UNROLLED for (int i = 0; i < BATCH; i++) {
        const hk_block *parent = parents + i * LANES / copies;
        out[i] = copies >= LANES ? broadcast(parent) : zip_first(load(parent), load(parent));
    }
}

/* Fills a batch with a pattern of four blocks. */
INLINE void repeat_pattern(const hk_block pattern[4], vec out[BATCH]) {
    UNROLLED for (int i = 0; i < BATCH; i++) out[i] = load(pattern + i * LANES % 4);
}

/* One level's nodes. Batches read and write past the last one, into the padding. */
typedef struct {
    hk_block nodes[CHUNK_LEAVES + 2 * BATCH_BLOCKS], sums[CHUNK_LEAVES + 2 * BATCH_BLOCKS];
} level_buffer;

static void expand_level(const hk_tree *tree, const schedule *cipher, unsigned level,
                         const level_buffer *from, size_t skip, size_t count, level_buffer *to) {
    static const hk_block sides[4] = {{0, 0}, {0, 1}, {0, 0}, {0, 1}};
    const hk_block *pair = tree->node_correction[level];
    vec which[BATCH], correction[BATCH], parents[BATCH], hashes[BATCH], sums[BATCH];
    repeat_pattern(sides, which);
    repeat_pattern((hk_block[4]){pair[0], pair[1], pair[0], pair[1]}, correction);
    for (size_t child = 0; child < 2 * count; child += BATCH_BLOCKS) {
        repeat_parents(from->nodes + skip + child / 2, 2, parents);
        hash_batch(cipher, parents, which, CHILD_HASH, hashes);
        UNROLLED for (int i = 0; i < BATCH; i++)
            store(to->nodes + child + i * LANES,
                  hashes[i] ^ (low_bit_mask(parents[i]) & correction[i]));
        if (!tree->shape.comparing) continue;
        hash_batch(cipher, parents, which, VALUE_HASH, hashes);
        repeat_parents(from->sums + skip + child / 2, 2, sums);
        add_values(tree, level, parents, hashes, sums);
        UNROLLED for (int i = 0; i < BATCH; i++) store(to->sums + child + i * LANES, sums[i]);
    }
}

INLINE void expand_leaves(const hk_tree *tree, const schedule *cipher, unsigned output_bits,
                          const level_buffer *from, size_t skip, size_t count, hk_block *out) {
    static const hk_block quarters[4] = {{0, 0}, {0, 1}, {0, 2}, {0, 3}};
    vec which[BATCH], correction[BATCH], leaves[BATCH], hashes[BATCH], sums[BATCH];
    vec negate = low_bit_mask(broadcast(&tree->root));
    repeat_pattern(quarters, which);
    repeat_pattern(tree->leaf_correction, correction);
    for (size_t done = 0, blocks = HK_LEAF_BLOCKS * count; done < blocks; done += BATCH_BLOCKS) {
        repeat_parents(from->nodes + skip + done / HK_LEAF_BLOCKS, HK_LEAF_BLOCKS, leaves);
        hash_batch(cipher, leaves, which, 0, hashes);
        repeat_parents(from->sums + skip + done / HK_LEAF_BLOCKS, HK_LEAF_BLOCKS, sums);
        UNROLLED for (int i = 0; i < BATCH; i++)
            hashes[i] =
                leaf_output(output_bits, negate, leaves[i], hashes[i], correction[i], sums[i]);
        store_batch(out + done, blocks - done, hashes);
    }
}

static inline uint64_t ancestor(uint64_t leaf, unsigned height) {
    return height < 64 ? leaf >> height : 0;
}

/* Goes level by level through the ancestors of nodes `first` to `last` at `depth`. Those end up in
 * `buffers[depth % 2]`, from the index that is returned. */
static size_t descend(const hk_tree *tree, const schedule *cipher, unsigned depth, uint64_t first,
                      uint64_t last, level_buffer buffers[2]) {
    size_t skip = 0;
    buffers[0].nodes[0] = tree->root;
    buffers[0].sums[0] = (hk_block){0, 0};
    for (unsigned level = 0; level < depth; level++) {
        unsigned height = depth - level;
        size_t parents = ancestor(last, height) - ancestor(first, height) + 1;
        expand_level(tree, cipher, level, &buffers[level % 2], skip, parents,
                     &buffers[(level + 1) % 2]);
        skip = ancestor(first, height - 1) & 1;
    }
    return skip;
}

/* Works in chunks of leaves small enough to stay in cache. */
static void tree_expand(const hk_tree *tree, uint64_t first_leaf, size_t leaves, hk_block *out) {
    schedule cipher;
    level_buffer buffers[2] = {0};
    expand_key(&tree->hash_key, &cipher);
    for (size_t done = 0; done < leaves; done += CHUNK_LEAVES) {
        size_t count = smaller(leaves - done, CHUNK_LEAVES);
        uint64_t first = first_leaf + done;
        size_t skip = descend(tree, &cipher, tree->levels, first, first + count - 1, buffers);
        const level_buffer *bottom = &buffers[tree->levels % 2];
        hk_block *target = out + HK_LEAF_BLOCKS * done;
        /* A constant width gives each call a loop of its own, with no choice left inside it. */
        switch (tree->shape.output_bits) {
        case 1: expand_leaves(tree, &cipher, 1, bottom, skip, count, target); break;
        case 64: expand_leaves(tree, &cipher, 64, bottom, skip, count, target); break;
        default: expand_leaves(tree, &cipher, 128, bottom, skip, count, target);
        }
    }
}

INLINE vec point_bit_mask(vec points, unsigned bit) {
    return -((bit < 64 ? spread_low(points) : spread_high(points)) >> bit % 64 & 1);
}

INLINE vec choose_block(vec mask, const hk_block pair[2]) {
    return choose(mask, broadcast(&pair[1]), broadcast(&pair[0]));
}

/* Which node at `depth` lies on the way to a point. Points are public, so this may be an index. */
static inline size_t node_above(const hk_tree *tree, hk_block point, unsigned depth) {
    unsigned below = tree->shape.input_bits - depth;
    uint64_t top = below < 64 ? point.low >> below | point.high << 1 << (63 - below)
                              : point.high >> below % 64;
    return top % (1u << depth);
}

/* Gives, for each point, the block of its leaf that holds its output. `start` has all the nodes
 * at `depth`. */
static void walk_batch(const hk_tree *tree, const schedule *cipher, const level_buffer *start,
                       unsigned depth, const hk_block *points, hk_block *out) {
    vec nodes[BATCH], sums[BATCH], which[BATCH], correction[BATCH], hashes[BATCH];
    hk_block first_nodes[BATCH_BLOCKS], first_sums[BATCH_BLOCKS];
    for (size_t i = 0; i < BATCH_BLOCKS; i++) {
        size_t node = node_above(tree, points[i], depth);
        first_nodes[i] = start->nodes[node];
        first_sums[i] = start->sums[node];
    }
    UNROLLED for (int i = 0; i < BATCH; i++) {
        nodes[i] = load(first_nodes + i * LANES);
        sums[i] = load(first_sums + i * LANES);
    }
    for (unsigned level = depth; level < tree->levels; level++) {
        unsigned bit = tree->shape.input_bits - 1 - level;
        UNROLLED for (int i = 0; i < BATCH; i++) {
            vec right = point_bit_mask(load(points + i * LANES), bit);
            which[i] = right & constant(0, 1);
            correction[i] = choose_block(right, tree->node_correction[level]);
        }
        if (tree->shape.comparing) {
            hash_batch(cipher, nodes, which, VALUE_HASH, hashes);
            add_values(tree, level, nodes, hashes, sums);
        }
        hash_batch(cipher, nodes, which, CHILD_HASH, hashes);
        UNROLLED for (int i = 0; i < BATCH; i++)
            nodes[i] = hashes[i] ^ (low_bit_mask(nodes[i]) & correction[i]);
    }
    UNROLLED for (int i = 0; i < BATCH; i++) {
        vec upper = point_bit_mask(load(points + i * LANES), leaf_bits(&tree->shape) - 1);
        vec odd = point_bit_mask(load(points + i * LANES), leaf_bits(&tree->shape) - 2);
        which[i] = (upper & constant(0, 2)) | (odd & constant(0, 1));
        correction[i] = choose(upper, choose_block(odd, tree->leaf_correction + 2),
                               choose_block(odd, tree->leaf_correction));
    }
    hash_batch(cipher, nodes, which, 0, hashes);
    vec negate = low_bit_mask(broadcast(&tree->root));
    for (int i = 0; i < BATCH; i++)
        store(out + i * LANES, leaf_output(tree->shape.output_bits, negate, nodes[i], hashes[i],
                                           correction[i], sums[i]));
}

static void tree_evaluate(const hk_tree *tree, const uint64_t *points, size_t point_words,
                          size_t count, uint8_t *out) {
    schedule cipher;
    hk_block batch[BATCH_BLOCKS] = {{0, 0}}, blocks[BATCH_BLOCKS];
    level_buffer buffers[2] = {0};
    expand_key(&tree->hash_key, &cipher);
    /* A level with no more nodes than there are points is cheaper to expand once, whole. */
    unsigned depth = 0;
    while (depth < smaller(tree->levels, CHUNK_LEVELS) && count >> (depth + 1)) depth++;
    descend(tree, &cipher, depth, 0, (1u << depth) - 1, buffers);
    for (size_t done = 0; done < count; done += BATCH_BLOCKS) {
        size_t size = smaller(count - done, BATCH_BLOCKS);
        for (size_t i = 0; i < size; i++, points += point_words)
            batch[i] = (hk_block){points[0], point_words == 2 ? points[1] : 0};
        walk_batch(tree, &cipher, &buffers[depth % 2], depth, batch, blocks);
        for (size_t i = 0; i < size; i++) {
            const uint8_t *block = (const uint8_t *)&blocks[i];
            uint64_t x = batch[i].low;
            switch (tree->shape.output_bits) {
            case 1: out[done + i] = block[x % 128 / 8] >> x % 8 & 1; break;
            case 64: memcpy(out + 8 * (done + i), block + 8 * (x % 2), 8); break;
            default: memcpy(out + 16 * (done + i), block, 16);
            }
        }
    }
}
