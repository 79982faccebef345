/* Functions that left no frame. If the caller provably called F and the frame is G's, then F jumped
 * away; and if F's recorded jumps lead to G in exactly one way, that way was taken. */
#include "symbols/dwarf/sections.h"
#include "symbols/symbolizer.h"

enum { LONGEST_PATH = 8, MOST_FUNCTIONS = 64 };

/* A function, by its module and start. */
typedef struct {
    usp_module_symbols *symbols;
    uint64_t start;
} function;

typedef struct {
    function from;
    uint64_t address;
} jump;

typedef struct {
    usp_module_symbols *goal_module;
    usp_symbol goal;
    jump path[LONGEST_PATH];
    jump found[LONGEST_PATH];
    size_t found_length;
    unsigned ways;
    unsigned visits;
    bool is_uncertain; /* Some jump leads where we cannot follow. */
} path_search;

static bool outermost(usp_module_symbols *symbols, uint64_t offset, usp_symbol *symbol) {
    return usp_name_offset(symbols, offset, 0, symbol, 1) && symbol->function;
}

static size_t length_without_cold_part(const char *name) {
    const char *cold = strstr(name, ".cold");
    return cold ? (size_t)(cold - name) : strlen(name);
}

static bool is_goal(const path_search *search, function candidate) {
    if (candidate.symbols != search->goal_module)
        return false;
    if (candidate.start == search->goal.start)
        return true;
    /* The goal may be the cold part of the function, under any of the function's names. */
    const char *goal = search->goal.raw_name;
    size_t length = length_without_cold_part(goal);
    for (size_t i = 0; goal[length] && i < candidate.symbols->file_count; i++) {
        usp_interval_search entries =
            usp_intervals_at(&candidate.symbols->files[i]->table.entries, candidate.start);
        for (const usp_table_entry *entry; (entry = usp_intervals_next(&entries));)
            if (entry->name && strncmp(entry->name, goal, length) == 0 && !entry->name[length])
                return true;
    }
    return false;
}

static bool find_named(usp_module_symbols *symbols, const char *name, function *found) {
    for (size_t i = 0; i < symbols->file_count; i++) {
        const usp_table_entry *entry = usp_symbol_file_named(symbols->files[i], name);
        if (entry) {
            *found = (function){symbols, entry->function};
            return !entry->is_resolver;
        }
    }
    return false;
}

/* A callee that its own module lacks can only be followed if it is in the goal's. */
static bool resolve(const path_search *search, usp_module_symbols *symbols,
                    const usp_call_site *site, function *callee) {
    *callee = (function){symbols, site->target};
    return site->target ||
           (site->target_name && (find_named(symbols, site->target_name, callee) ||
                                  find_named(search->goal_module, site->target_name, callee)));
}

static usp_call_sites call_sites_at(const usp_module_symbols *symbols, uint64_t offset) {
    const usp_call_sites *sites = NULL;
    for (size_t i = 0; i < symbols->file_count && !sites; i++)
        sites = usp_symbol_file_call_sites(symbols->files[i], offset);
    return sites ? *sites : (usp_call_sites){0};
}

static bool follow_thunk(const path_search *search, const char *thunk_name, function *callee) {
    const char *suffix = strrchr(thunk_name, '@');
    char *name = usp_strdup(thunk_name);
    if (name && suffix && (strcmp(suffix, "@plt") == 0 || strcmp(suffix, "@stub") == 0))
        name[suffix - thunk_name] = '\0';
    bool found = name && find_named(search->goal_module, name, callee);
    usp_free(name);
    return found;
}

/* Linkers route calls through code of their own, which is no function: PLT entries of many shapes,
 * the jumps of an incremental link, and veneers for far targets. Code without a name is known to
 * be a compiler's only if it lies in .text and has an unwind entry. */
static bool may_be_from_linker(const usp_module_symbols *symbols, const usp_symbol *symbol) {
    static const char *const marks[] = {"ILT+",   "$plt",    "$thunk", "_veneer",
                                        "Thunk_", ".island", ".thunk."};
    if (symbol->flags & USP_SYMBOL_UNNAMED) {
        const usp_image *image = &symbols->binary->image;
        usp_span text = usp_raw_section(image, ".text");
        usp_span code = usp_image_stored(image, image->base + symbol->start);
        return (uintptr_t)code.data - (uintptr_t)text.data >= text.size ||
               usp_tables_are_silent(symbols, symbol->start, symbol->start);
    }
    for (size_t i = 0; i < USP_COUNT(marks); i++)
        if (strstr(symbol->function, marks[i]))
            return true;
    return false;
}

static bool callee_by_code(const path_search *search, usp_module_symbols *caller,
                           uint64_t return_offset, function *callee) {
    if (!caller->binary)
        return false;
    const usp_image *image = &caller->binary->image;
    uint64_t address = image->base + return_offset, target = 0;
    usp_span before = usp_image_bytes(image, address - USP_LONGEST_CALL, USP_LONGEST_CALL);
    usp_symbol symbol;
    /* Bytes can look like a call by chance, but hardly like one to the start of a function. */
    if (before.size != USP_LONGEST_CALL ||
        usp_image_arch_at(image, address - 1)->call_before(before, address, &target) !=
            USP_CALL_DIRECT ||
        !outermost(caller, target - image->base, &symbol) || symbol.start != target - image->base)
        return false;
    if (symbol.flags & USP_SYMBOL_THUNK)
        return follow_thunk(search, symbol.raw_name, callee);
    *callee = (function){caller, symbol.start};
    return !may_be_from_linker(caller, &symbol);
}

static bool callee_by_record(const path_search *search, usp_module_symbols *caller,
                             uint64_t return_offset, function *callee) {
    usp_call_sites sites = call_sites_at(caller, return_offset - 1);
    bool found = false;
    for (size_t i = 0; i < sites.count && !found; i++)
        found = !sites.items[i].is_tail && sites.items[i].return_address == return_offset &&
                resolve(search, caller, &sites.items[i], callee);
    return found;
}

static void explore(path_search *search, function from, size_t length) {
    if (is_goal(search, from)) {
        memcpy(search->found, search->path, length * sizeof(jump));
        search->found_length = length;
        search->ways++;
        return;
    }
    /* This ends cycles too, which can have been run any number of times. */
    if (length == LONGEST_PATH || ++search->visits > MOST_FUNCTIONS) {
        search->is_uncertain = true;
        return;
    }
    usp_call_sites sites = call_sites_at(from.symbols, from.start);
    for (size_t i = 0; i < sites.count && !search->is_uncertain; i++) {
        const usp_call_site *site = &sites.items[i];
        function callee;
        if (!site->is_tail)
            continue;
        search->path[length] = (jump){from, site->address};
        if (resolve(search, from.symbols, site, &callee))
            explore(search, callee, length + 1);
        else if (!site->target_name)
            search->is_uncertain = true;
    }
}

static size_t report(const path_search *search, function first, usp_symbol *result,
                     size_t capacity) {
    size_t count = 0;
    if (search->ways == 1 && !search->is_uncertain) {
        for (size_t i = usp_clamp(search->found_length, capacity); i-- > 0;)
            count +=
                outermost(search->found[i].from.symbols, search->found[i].address, &result[count]);
    } else if (outermost(first.symbols, first.start, result)) {
        result->line = result->column = 0; /* Which jump it left by is not known. */
        count = 1;
    }
    for (size_t i = 0; i < count; i++)
        result[i].flags |= USP_SYMBOL_TAIL_CALL;
    return count;
}

size_t usp_symbolize_tail_calls(usp_symbolizer *symbolizer, usp_module *module, uint64_t address,
                                uint32_t flags, usp_module *caller_module, uint64_t return_address,
                                usp_symbol *symbols, size_t capacity) {
    if (!module || !caller_module || !capacity)
        return 0;
    path_search search = {.goal_module = usp_symbols_of(symbolizer, module)};
    usp_module_symbols *caller = usp_symbols_of(symbolizer, caller_module);
    uint64_t offset = address - (flags & USP_SYMBOLIZE_AFTER_CALL ? 1 : 0) - module->info.base;
    uint64_t return_offset = return_address - caller_module->info.base;
    /* Unnamed code may be a cold part of the very function called, and a thunk leads to it. */
    if (!search.goal_module || !caller || !outermost(search.goal_module, offset, &search.goal) ||
        search.goal.flags & (USP_SYMBOL_UNNAMED | USP_SYMBOL_THUNK | USP_SYMBOL_NEAREST))
        return 0;
    usp_oom_mark mark = usp_mark_oom();
    function first;
    size_t count = 0;
    if ((callee_by_code(&search, caller, return_offset, &first) ||
         callee_by_record(&search, caller, return_offset, &first)) &&
        !is_goal(&search, first)) {
        explore(&search, first, 0);
        count = report(&search, first, symbols, capacity);
    }
    return usp_symbols_are_whole(search.goal_module, mark) ? count : 0;
}
