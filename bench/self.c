/* A process walks itself: unspool beside frame pointers, libunwind and glibc. */
#define UNW_LOCAL_ONLY

#include "maze.h"
#include "measure.h"

#include <dlfcn.h>
#include <libunwind.h>
#include <pthread.h>
#include <string.h>
#include <unspool/unspool.h>

enum { DEPTH = 60, DEEP = 10000, DEEPEST = DEEP + 100, STACKS = 2000 };

typedef size_t (*walk_fn)(void **pcs, size_t capacity);

typedef struct {
    const char *name;
    walk_fn walk;
    maze_fn maze;
} contestant;

typedef struct {
    maze_path path;
    walk_fn walk;
    unsigned repeats;
    double spent;
    size_t frames;
    void *pcs[DEEPEST];
} trial;

static size_t chain_length; /* The chain ends with the maze, so it is told where to stop. */
static int (*glibc_backtrace)(void **pcs, int capacity); /* libunwind defines this name too. */

__attribute__((noinline)) static size_t by_frame_pointers(void **pcs, size_t capacity) {
    size_t count = 0;
    for (void **record = __builtin_frame_address(0); count < chain_length && count < capacity;
         record = *record)
        pcs[count++] = record[1];
    return count;
}

/* The least that a walk without frame pointers can do: two dependent loads a frame, the second from
 * a table that fits the first-level cache, and no check at all. It is only right in the maze. */
static uint8_t frame_words[1 << 16];

__attribute__((noinline)) static size_t by_unchecked_table(void **pcs, size_t capacity) {
    size_t count = 0;
    for (void **slot = (void **)__builtin_dwarf_cfa() - 1; count < chain_length && count < capacity;
         slot += frame_words[(uint16_t)((uintptr_t)*slot >> 5)])
        pcs[count++] = *slot;
    return count;
}

static size_t by_filling_table(void **pcs, size_t capacity) {
    (void)pcs, (void)capacity;
    usp_registers registers;
    usp_cursor cursor;
    usp_frame frame, caller;
    usp_self_registers(&registers);
    usp_cursor_init(&cursor, usp_self_space(), &registers, NULL);
    usp_cursor_step(&cursor);
    for (size_t count = 0; count < chain_length; count++) {
        usp_cursor_frame(&cursor, &frame);
        usp_cursor_step(&cursor);
        usp_cursor_frame(&cursor, &caller);
        frame_words[(uint16_t)(frame.pc >> 5)] = (uint8_t)((caller.sp - frame.sp) / sizeof(void *));
    }
    return chain_length;
}

static size_t by_libunwind(void **pcs, size_t capacity) {
    return (size_t)unw_backtrace(pcs, (int)capacity);
}

static size_t by_glibc(void **pcs, size_t capacity) {
    return (size_t)glibc_backtrace(pcs, (int)capacity);
}

static size_t by_cursor(void **pcs, size_t capacity) {
    usp_registers registers;
    usp_cursor cursor;
    usp_frame frame;
    size_t count = 0;
    usp_self_registers(&registers);
    usp_cursor_init(&cursor, usp_self_space(), &registers, NULL);
    while (count < capacity && usp_cursor_step(&cursor) == USP_STOP_NONE) {
        usp_cursor_frame(&cursor, &frame);
        pcs[count++] = (void *)(uintptr_t)frame.pc;
    }
    return count;
}

static size_t by_unw_step(void **pcs, size_t capacity) {
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t pc;
    size_t count = 0;
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    while (count < capacity && unw_step(&cursor) > 0) {
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        pcs[count++] = (void *)pc;
    }
    return count;
}

static size_t by_nothing(void **pcs, size_t capacity) {
    (void)pcs, (void)capacity;
    return 0;
}

__attribute__((always_inline)) static inline void time_walks(maze_path *path) {
    trial *self = (trial *)path;
    double start = now_ns();
    for (unsigned i = 0; i < self->repeats; i++)
        self->frames += self->walk(self->pcs, DEEPEST);
    self->spent += now_ns() - start;
}

/* Asking for its frame's address makes a function keep the chain. */
static void time_walks_in_chain(maze_path *path) {
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    time_walks(path);
}

/* Nanoseconds a frame, less what reading the clock costs. */
static double run(const contestant *who, unsigned stacks, unsigned repeats, unsigned depth) {
    static _Thread_local trial self;
    double spent[2];

    for (int is_real = 0; is_real < 2; is_real++) {
        self.walk = is_real ? who->walk : by_nothing;
        self.repeats = repeats;
        self.spent = 0;
        self.frames = 0;
        for (unsigned seed = 0; seed < stacks; seed++) {
            self.path = (maze_path){seed * 0x9e3779b97f4a7c15U, depth,
                                    who->maze == maze_framed ? time_walks_in_chain : time_walks};
            who->maze(&self.path);
        }
        spent[is_real] = self.spent;
    }

    return (spent[1] - spent[0]) / (double)self.frames;
}

static void race(const char *work, const contestant *all, size_t count, unsigned stacks,
                 unsigned repeats, unsigned depth) {
    series results[8];
    chain_length = depth + 2;
    for (int round = -1; round < ROUNDS; round++) { /* The first only warms caches. */
        for (size_t i = 0; i < count; i++) {
            results[i].name = all[i].name;
            results[i].times[round < 0 ? 0 : round] = run(&all[i], stacks, repeats, depth);
        }
    }
    print_results(work, "ns a frame", results, count);
}

/* Each walker's own frames come first, so the stacks are compared from their outer end. */
static void compare_frames(maze_path *path) {
    (void)path;
    const walk_fn peers[] = {by_libunwind, by_glibc, by_cursor, by_unw_step};
    static void *ours[DEEPEST], *theirs[DEEPEST];
    size_t count = usp_backtrace(ours, DEEPEST) - 1;
    for (size_t i = 0; i < sizeof peers / sizeof *peers; i++) {
        size_t their_count = peers[i](theirs, DEEPEST);
        require(count > DEPTH && their_count > count && their_count <= count + 2 &&
                    memcmp((void *)(ours + 1), (void *)(theirs + their_count - count),
                           count * sizeof *ours) == 0,
                "all walkers give the same frames");
    }
}

static void compare_with_chain(maze_path *path) {
    (void)path;
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    void *ours[128], *chain[128];
    require(usp_backtrace(ours, 128) > DEPTH && by_frame_pointers(chain, 128) > DEPTH &&
                memcmp((void *)(ours + 1), (void *)(chain + 1), DEPTH * sizeof *ours) == 0,
            "frame pointers give the same frames");
}

typedef struct {
    maze_path path;
    size_t count;
    void *pcs[DEEPEST];
} capture;

static void capture_frames(maze_path *path) {
    capture *self = (capture *)path;
    self->count = usp_backtrace(self->pcs, DEEPEST);
}

/* The two mazes have the same code at different addresses. */
static void compare_with_tables(uint64_t seed, unsigned depth) {
    static capture plain, bare;
    plain.path = bare.path = (maze_path){seed, depth, capture_frames};
    maze_plain(&plain.path);
    maze_bare(&bare.path);
    bool is_equal = plain.count == bare.count && plain.count > depth;
    for (size_t i = 1; is_equal && i <= depth; i++)
        is_equal = (uintptr_t)plain.pcs[i] - (uintptr_t)maze_plain ==
                   (uintptr_t)bare.pcs[i] - (uintptr_t)maze_bare;
    require(is_equal, "analysis gives the same frames as tables");
}

static void check_walkers(void) {
    chain_length = DEPTH + 2;
    for (uint64_t seed = 0; seed < STACKS; seed++) {
        maze_plain(&(maze_path){seed, DEPTH, compare_frames});
        maze_framed(&(maze_path){seed, DEPTH, compare_with_chain});
        compare_with_tables(seed, DEPTH);
    }
    maze_plain(&(maze_path){0, DEEP, compare_frames});
    compare_with_tables(0, DEEP);
}

static void check_table(void) {
    static void *expected[DEPTH];
    for (uint64_t seed = 0; seed < STACKS; seed++) {
        static trial self;
        const walk_fn walks[] = {by_filling_table, usp_backtrace, by_unchecked_table};
        for (size_t i = 0; i < sizeof walks / sizeof *walks; i++) {
            memcpy((void *)expected, (void *)self.pcs, DEPTH * sizeof *expected);
            self.path = (maze_path){seed * 0x9e3779b97f4a7c15U, DEPTH, time_walks};
            self.walk = walks[i];
            self.repeats = 1;
            maze_plain(&self.path);
        }
        require(memcmp((void *)expected, (void *)self.pcs, DEPTH * sizeof *expected) == 0,
                "the unchecked table gives the same frames");
    }
}

static void *walk_in_thread(void *who) {
    for (int i = 0; i < 10; i++)
        run(who, STACKS, 1, DEPTH);
    return NULL;
}

static void race_threads(const contestant *who) {
    series results[] = {{.name = "two threads"}, {.name = "one thread"}};
    for (int round = 0; round < ROUNDS; round++) {
        for (int count = 1; count <= 2; count++) {
            pthread_t threads[2];
            double start = now_ns();
            for (int i = 0; i < count; i++)
                pthread_create(&threads[i], NULL, walk_in_thread, (void *)who);
            for (int i = 0; i < count; i++)
                pthread_join(threads[i], NULL);
            results[2 - count].times[round] = (now_ns() - start) / (10.0 * STACKS * count);
        }
    }
    print_results("Threads that share an address space, calls included", "ns a stack", results, 2);
}

int main(void) {
    require(usp_self_init() == USP_OK, "usp_self_init succeeds");
    require(usp_space_prepare_module(usp_self_space(), (uintptr_t)maze_bare, NULL) == USP_OK,
            "the program can be analysed");
    void *found = dlsym(dlopen("libc.so.6", RTLD_NOW), "backtrace");
    memcpy((void *)&glibc_backtrace, (void *)&found, sizeof found);
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_PER_THREAD);
    unw_set_cache_size(unw_local_addr_space, 8192, 0);
    check_walkers();
    check_table();

    const contestant backtraces[] = {
        {"usp_backtrace", usp_backtrace, maze_plain},
        {"usp_backtrace, analysed code", usp_backtrace, maze_bare},
        {"usp_backtrace, framed code", usp_backtrace, maze_framed},
        {"frame pointers", by_frame_pointers, maze_framed},
        {"an unchecked table of sizes", by_unchecked_table, maze_plain},
        {"libunwind unw_backtrace", by_libunwind, maze_plain},
        {"glibc backtrace", by_glibc, maze_plain},
    };
    const contestant cursors[] = {{"usp_cursor_step", by_cursor, maze_plain},
                                  {"libunwind unw_step", by_unw_step, maze_plain}};
    race("The same stack again", backtraces, 7, 2, 2000, DEPTH);
    race("2,000 different stacks through 2,000 functions", backtraces, 7, STACKS, 1, DEPTH);
    race("Stacks of 10,000 frames", backtraces, 4, 10, 1, DEEP);
    race("Cursors, with all registers", cursors, 2, STACKS / 4, 1, DEPTH);
    race_threads(&backtraces[0]);
    return 0;
}
