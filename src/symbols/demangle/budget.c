#include "symbols/demangle/budget.h"

#include "base/alloc.h"
#include "base/arena.h"
#include "base/hash.h"
#include "base/os.h"

#include <setjmp.h>
#include <string.h>

enum { MOST_MEMORY = 2 << 20, MOST_STACK = 64 << 10, ALIGNMENT = 16, FIRST_SIZE = 8 << 10 };

typedef struct {
    _Alignas(ALIGNMENT) size_t size;
} block_header;

typedef struct {
    jmp_buf exit;
    uintptr_t stack_start;
    size_t spent;
    usp_arena arena;
    _Alignas(ALIGNMENT) uint8_t first[FIRST_SIZE]; /* Enough for most names. */
} budget;

/* malloc has no argument to find a budget by. Thread-local storage would make the host's threads
 * allocate once this library is loaded, so a thread holds the slot that its handle hashes to. */
typedef struct {
    _Alignas(64) usp_mutex lock;
    budget *current;
} slot;

static slot *own_slot(void) {
    static slot slots[64];
    return &slots[usp_hash(usp_thread_handle()) % USP_COUNT(slots)];
}

static void check_stack(budget *own) {
    if (own->stack_start - USP_STACK_POSITION() > MOST_STACK)
        longjmp(own->exit, 1);
}

void usp_budget_check_stack(void) {
    check_stack(own_slot()->current);
}

void *usp_budget_malloc(size_t size) {
    budget *own = own_slot()->current;
    check_stack(own);
    if (size > MOST_MEMORY || own->spent > MOST_MEMORY - size)
        longjmp(own->exit, 1);
    size_t start = own->spent,
           needed = sizeof(block_header) + (size_t)usp_align_up(size, ALIGNMENT);
    own->spent += needed;
    block_header *header = own->spent <= FIRST_SIZE ? (void *)(own->first + start)
                                                    : usp_arena_alloc(&own->arena, 1, needed);
    if (!header)
        longjmp(own->exit, 1);
    header->size = size;
    return header + 1;
}

void *usp_budget_realloc(void *block, size_t size) {
    size_t old_size = block ? ((const block_header *)block - 1)->size : 0;
    if (block && size <= old_size)
        return block;
    void *larger = usp_budget_malloc((size_t)usp_max(size, 2 * old_size));
    return block ? memcpy(larger, block, old_size) : larger;
}

void usp_budget_free(void *block) {
    (void)block;
}

/* Apart from the owner of the budget, whose locals longjmp would leave indeterminate. */
static USP_NOINLINE const char *run(budget *own, usp_demangler demangle, const char *name) {
    own->stack_start = USP_STACK_POSITION();
    if (setjmp(own->exit))
        return NULL;
    return demangle(name);
}

char *usp_demangle_within_budget(usp_demangler demangle, const char *name) {
    budget own; /* Too large to clear for each name. */
    own.spent = 0;
    own.arena = (usp_arena){0};
    slot *held = own_slot();
    usp_mutex_lock(&held->lock);
    held->current = &own;
    const char *text = run(&own, demangle, name);
    held->current = NULL;
    usp_mutex_unlock(&held->lock);
    char *copy = text ? usp_strdup(text) : NULL;
    usp_arena_free(&own.arena);
    return copy;
}
