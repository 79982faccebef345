/* Before Go 1.21 systemstack keeps no frame record, so the chain leaves out its caller. But a
 * closure is written in the call that runs it, and is linked beside its function:
 *     systemstack(func() { */
#include "formats/go/switches.h"

static usp_go_place place_at(const usp_go_table *table, const usp_go_function *function,
                             uint64_t address) {
    usp_go_place places[2];
    usp_go_places(table, function, address, places, USP_COUNT(places));
    return places[0];
}

/* 0 unless a direct call precedes `address`. */
static uint64_t callee_before(const usp_image *image, uint64_t address) {
    uint64_t target = 0;
    usp_span before = usp_image_bytes(image, address - USP_LONGEST_CALL, USP_LONGEST_CALL);
    return before.size == USP_LONGEST_CALL &&
                   image->arch->call_before(before, address, &target) == USP_CALL_DIRECT
               ? target
               : 0;
}

static uint64_t find_call(const usp_go_table *table, const usp_go_function *function,
                          uint64_t callee, usp_go_place wanted) {
    enum { LONGEST = 16 << 10 };
    uint64_t end = usp_min(function->code.end, function->code.start + LONGEST);
    for (uint64_t at = function->code.start + table->quantum; at < end; at += table->quantum) {
        if (callee_before(table->image, at) != callee)
            continue;
        usp_go_place place = place_at(table, function, at - 1);
        if (place.file == wanted.file && place.line == wanted.line)
            return at;
    }
    return 0;
}

uint64_t usp_go_find_switch_site(const usp_go_table *table, uint64_t inner, uint64_t in_switch,
                                 uint64_t outer) {
    enum { MOST_CLOSURES = 16 };
    usp_go_function closure, switcher, parent;
    if (!usp_go_find(table, in_switch, &switcher) || !usp_go_find(table, inner, &closure) ||
        strcmp(usp_go_name(table, &switcher), "runtime.systemstack") != 0)
        return 0;
    const char *name = usp_go_name(table, &closure), *suffix = strstr(name, ".func");
    usp_go_place written = place_at(table, &closure, closure.code.start);
    uint32_t first = usp_go_index_from(table, inner) - MOST_CLOSURES;
    for (uint32_t i = 0; suffix && written.file && i <= 2 * MOST_CLOSURES; i++) {
        if (!usp_go_function_at(table, first + i, &parent))
            continue;
        const char *other = usp_go_name(table, &parent);
        if (strncmp(other, name, (size_t)(suffix - name)) != 0 || other[suffix - name])
            continue;
        /* The function may have been inlined into another, which the chain then shows. */
        bool is_called = callee_before(table->image, outer) == parent.code.start ||
                         usp_go_is_planted(table->image, outer);
        return is_called ? find_call(table, &parent, switcher.code.start, written) : 0;
    }
    return 0;
}
