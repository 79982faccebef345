#include "base/sorted.h"

typedef struct {
    uint8_t *bytes;
    size_t item_size;
} array;

static uint64_t key_at(array items, size_t index) {
    return usp_load64(items.bytes + index * items.item_size);
}

static array from(array items, size_t index) {
    return (array){items.bytes + index * items.item_size, items.item_size};
}

/* A struct with a uint64_t in it is a whole number of 32-bit words on every host. */
static void swap(array items, size_t i, size_t j) {
    uint8_t *a = from(items, i).bytes, *b = from(items, j).bytes;
    for (size_t at = 0; at < items.item_size; at += sizeof(uint32_t)) {
        uint32_t from_a = usp_load32(a + at), from_b = usp_load32(b + at);
        memcpy(a + at, &from_b, sizeof from_b);
        memcpy(b + at, &from_a, sizeof from_a);
    }
}

static void sift_down(array items, size_t root, size_t count) {
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        child += child + 1 < count && key_at(items, child) < key_at(items, child + 1);
        if (key_at(items, root) >= key_at(items, child))
            return;
        swap(items, root, child);
    }
}

static void heap_sort(array items, size_t count) {
    for (size_t root = count / 2; root-- > 0;)
        sift_down(items, root, count);
    while (count-- > 1) {
        swap(items, 0, count);
        sift_down(items, 0, count);
    }
}

/* Returns the size of the lower part, which is neither 0 nor `count`. */
static size_t partition(array items, size_t count) {
    uint64_t pivot = key_at(items, (count - 1) / 2);
    for (size_t low = 0, high = count - 1;; low++, high--) {
        while (key_at(items, low) < pivot)
            low++;
        while (key_at(items, high) > pivot)
            high--;
        if (low >= high)
            return high + 1;
        swap(items, low, high);
    }
}

/* Quicksort, until bad pivots have used up `depth`: the keys come from untrusted files. */
static void intro_sort(array items, size_t count, unsigned depth) {
    for (; count > 8 && depth > 0; depth--) {
        size_t lower = partition(items, count);
        intro_sort(items, lower, depth - 1);
        items = from(items, lower);
        count -= lower;
    }
    heap_sort(items, count);
}

void usp_sort_by_key(void *items, size_t count, size_t item_size) {
    array all = {items, item_size};
    size_t in_order = 1;
    while (in_order < count && key_at(all, in_order - 1) <= key_at(all, in_order))
        in_order++;
    if (in_order < count)
        intro_sort(all, count, 2 * usp_highest_bit(count));
}
