#include "formats/pe/arm64ec.h"

#include "formats/pe/pdata.h"

enum { RANGE_SIZE = 8, KIND_BITS = 3, KIND_X64 = 2 };

typedef struct {
    usp_function_table x64, arm64;
    usp_image as_arm64; /* The same image, as arm64's front end needs to see it. */
} tables;

/* The map's ranges are in order. Returns the first that ends after `address`, or an empty one. */
static usp_range range_from(const usp_image *image, uint64_t address, bool *is_x64) {
    usp_span map = usp_image_pe(image)->code_map;
    usp_range found = {0};
    for (size_t low = 0, high = map.size / RANGE_SIZE; low < high;) {
        size_t middle = low + (high - low) / 2;
        const uint8_t *entry = map.data + middle * RANGE_SIZE;
        uint64_t start = image->base + (usp_load32(entry) & ~(uint32_t)KIND_BITS);
        if (start + usp_load32(entry + 4) <= address) {
            low = middle + 1;
            continue;
        }
        high = middle;
        found = (usp_range){start, start + usp_load32(entry + 4)};
        *is_x64 = (usp_load32(entry) & KIND_BITS) == KIND_X64;
    }
    return found;
}

static const usp_arch *arch_at(const usp_image *image, uint64_t address) {
    bool is_x64 = true;
    bool is_listed = usp_range_holds(range_from(image, address, &is_x64), address);
    return is_listed && !is_x64 ? &usp_arch_arm64 : &usp_arch_x86_64;
}

static unsigned x64_register(unsigned arm64) {
#define R(name) USP_X86_64_##name
    enum { NO = USP_NO_REGISTER };
    static const uint8_t general[] = {
        R(RCX), R(RDX), R(R8), R(R9),  R(R10), R(R11), NO, NO,     R(RAX), NO,     NO,
        NO,     NO,     NO,    NO,     NO,     NO,     NO, NO,     R(R12), R(R13), R(R14),
        R(R15), NO,     NO,    R(RSI), R(RDI), R(RBX), NO, R(RBP), R(MM0), R(RSP), R(RIP)};
#undef R
    return arm64 < USP_COUNT(general) ? general[arm64] : arm64 == USP_CFA ? USP_CFA : NO;
}

static usp_location x64_location(usp_location location) {
    location.base = (uint8_t)x64_register(location.base);
    return location;
}

static USP_NOINLINE void translate(usp_rule *rule) {
    usp_rule arm64 = *rule;
    rule->count = 0;
    rule->cfa = x64_location(arm64.cfa);
    for (unsigned i = 0; i < arm64.count; i++)
        usp_rule_set(rule, x64_register(arm64.saved[i].target), x64_location(arm64.saved[i]));
    /* arm64 keeps only halves of the vectors that x86-64 keeps. */
    for (unsigned half = USP_X86_64_XMM6; half < USP_X86_64_MM0; half++)
        usp_rule_set(rule, half, (usp_location){0});
    if (usp_rule_find(rule, USP_X86_64_RIP))
        return;
    const usp_location *link = usp_rule_find(rule, USP_X86_64_MM0);
    usp_rule_set(rule, USP_X86_64_RIP, link ? *link : usp_is(USP_X86_64_MM0, 0));
    /* What is left there is the callee's return address, and no more the caller's own. */
    usp_rule_set(rule, USP_X86_64_MM0, (usp_location){0});
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const tables *both = data;
    uint64_t address = usp_query_address(query);
    bool is_x64 = true;
    usp_range range = range_from(image, address, &is_x64);
    if (!usp_range_holds(range, address))
        return USP_LOOKUP_NONE;
    usp_lookup lookup =
        is_x64 ? usp_pdata_x64.find_rule(&both->x64, image, query, answer)
               : usp_pdata_arm64.find_rule(&both->arm64, &both->as_arm64, query, answer);
    if (lookup == USP_LOOKUP_ASSUMED_LEAF) /* Neither table knows of the other's functions. */
        answer->row_end = answer->function.end = usp_min(answer->function.end, range.end);
    if (!is_x64 && lookup <= USP_LOOKUP_ASSUMED_LEAF)
        translate(&answer->rule);
    return lookup;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    const tables *both = data;
    usp_range other;
    bool has_x64 = usp_pdata_x64.next_function(&both->x64, image, address, function);
    if (!usp_pdata_arm64.next_function(&both->arm64, &both->as_arm64, address, &other))
        return has_x64;
    if (!has_x64 || other.start < function->start)
        *function = other;
    return true;
}

static usp_function_table table_at(usp_image *image, usp_pe_directory place) {
    usp_function_table table = {usp_pe_bytes(image, place.rva, place.size), image->base, false};
    table.is_cut = table.entries.size < place.size;
    if (table.is_cut)
        image->problem = "part of its .pdata cannot be read";
    return table;
}

usp_status usp_arm64ec_add_tables(usp_image *image, usp_pe *pe, usp_arena *arena, uint64_t metadata,
                                  usp_error *error) {
    enum { CODE_MAP_AT = 4, EXTRA_TABLE_AT = 64, SIZE = 72 };
    static const usp_front_end front_end = {".pdata", find_rule, next_function};
    usp_span fields = usp_image_bytes(image, metadata, SIZE);
    if (fields.size < SIZE)
        return usp_fail(error, USP_ERROR_FORMAT, "its ARM64EC metadata cannot be read");
    uint64_t map_size = (uint64_t)usp_load32(fields.data + CODE_MAP_AT + 4) * RANGE_SIZE;
    pe->code_map = usp_pe_bytes(image, usp_load32(fields.data + CODE_MAP_AT), map_size);
    if (pe->code_map.size < map_size)
        return usp_fail(error, USP_ERROR_FORMAT, "its map of ARM64EC code cannot be read");
    tables *both = usp_arena_alloc(arena, 1, sizeof *both);
    if (!both)
        return usp_fail_no_memory(error);
    /* The header points to the table of its own CPU, and the metadata to the other's. */
    usp_function_table own = table_at(image, pe->directories[USP_PE_EXCEPTIONS]);
    usp_function_table other =
        table_at(image, (usp_pe_directory){usp_load32(fields.data + EXTRA_TABLE_AT),
                                           usp_load32(fields.data + EXTRA_TABLE_AT + 4)});
    bool is_x64 = image->arch == &usp_arch_x86_64;
    *both = (tables){is_x64 ? own : other, is_x64 ? other : own, *image};
    both->as_arm64.arch = &usp_arch_arm64;
    image->arch = &usp_arch_x86_64;
    image->arch_at = arch_at;
    usp_image_add_table(image, &front_end, both);
    return USP_OK;
}
