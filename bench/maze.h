/* 2,000 functions with frames of different sizes, which call each other along a seeded path. It is
 * compiled three times: as distributions do, with frame pointers, and without unwind tables. */
#ifndef BENCH_MAZE_H
#define BENCH_MAZE_H

#include <stdint.h>

typedef struct maze_path {
    uint64_t seed;
    unsigned depth;
    void (*at_end)(struct maze_path *path);
} maze_path;

typedef void (*maze_fn)(maze_path *path);

void maze_plain(maze_path *path), maze_framed(maze_path *path), maze_bare(maze_path *path);

#endif
