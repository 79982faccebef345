#include "maze.h"

enum { FUNCTIONS = 2000 };

static const maze_fn functions[FUNCTIONS];

static inline maze_fn next_step(maze_path *path) {
    if (!path->depth--)
        return path->at_end;
    path->seed = path->seed * 6364136223846793005U + 1442695040888963407U;
    return functions[(path->seed >> 33) % FUNCTIONS];
}

#define DEFINE(n) \
    static void function_##n(maze_path *path) { \
        volatile uint32_t locals[2 + 1##n * 7 % 41]; \
        locals[0] = 1##n; \
        next_step(path)(path); \
        locals[1] = locals[0]; \
    }
#define LIST(n) function_##n,

/* clang-format off */
#define TEN(m, n) m(n##0) m(n##1) m(n##2) m(n##3) m(n##4) m(n##5) m(n##6) m(n##7) m(n##8) m(n##9)
#define HUNDRED(m, n) TEN(m, n##0) TEN(m, n##1) TEN(m, n##2) TEN(m, n##3) TEN(m, n##4) \
                      TEN(m, n##5) TEN(m, n##6) TEN(m, n##7) TEN(m, n##8) TEN(m, n##9)
#define THOUSAND(m, n) HUNDRED(m, n##0) HUNDRED(m, n##1) HUNDRED(m, n##2) HUNDRED(m, n##3) \
                       HUNDRED(m, n##4) HUNDRED(m, n##5) HUNDRED(m, n##6) HUNDRED(m, n##7) \
                       HUNDRED(m, n##8) HUNDRED(m, n##9)

THOUSAND(DEFINE, 0) THOUSAND(DEFINE, 1)

static const maze_fn functions[FUNCTIONS] = {THOUSAND(LIST, 0) THOUSAND(LIST, 1)};
/* clang-format on */

void MAZE(maze_path *path) {
    next_step(path)(path);
    __asm__ volatile("");
}
