#include "symbols/dwarf/file.h"

#if USP_WITH_LIBDWARF

#include "symbols/dwarf/package.h"
#include "symbols/dwarf/sections.h"
#include "symbols/dwarf/values.h"

/* In an ordinary file, and in a split one. */
static const char *const section_names[USP_DEBUG_SECTION_COUNT][2] = {
    [USP_DEBUG_INFO] = {".debug_info", ".debug_info.dwo"},
    [USP_DEBUG_LINE] = {".debug_line", NULL},
    [USP_DEBUG_STR] = {".debug_str", ".debug_str.dwo"},
    [USP_DEBUG_LINE_STR] = {".debug_line_str", NULL},
    [USP_DEBUG_ABBREV] = {".debug_abbrev", ".debug_abbrev.dwo"},
    [USP_DEBUG_STR_OFFSETS] = {".debug_str_offsets", ".debug_str_offsets.dwo"},
    [USP_DEBUG_ADDR] = {".debug_addr", NULL},
    [USP_DEBUG_RANGES] = {".debug_ranges", NULL},
    [USP_DEBUG_RNGLISTS] = {".debug_rnglists", ".debug_rnglists.dwo"},
    [USP_DEBUG_CU_INDEX] = {NULL, ".debug_cu_index"},
};

bool usp_dwarf_is_sound(const usp_dwarf *dwarf, const char *damage) {
    if (!damage)
        return true;
    /* A file that has changed replaces any earlier problem, since the user can mend that. */
    const usp_error *lost = usp_file_problem(dwarf->storage);
    if (lost && dwarf->problem->status != lost->status)
        *dwarf->problem = *lost;
    if (dwarf->problem->status == USP_OK)
        usp_error_set(dwarf->problem, USP_ERROR_FORMAT, "its DWARF is damaged: %s", damage);
    return false;
}

bool usp_dwarf_load(const usp_dwarf *dwarf, usp_span stored) {
    bool is_loaded = usp_file_load(dwarf->storage, stored).size == stored.size;
    return usp_dwarf_is_sound(dwarf, is_loaded ? NULL : "a section cannot be read");
}

const char *usp_dwarf_string_at(const usp_dwarf *dwarf, usp_dwarf_section section,
                                uint64_t offset) {
    const char *string = usp_file_string(dwarf->storage, dwarf->sections[section], offset);
    usp_dwarf_is_sound(dwarf, string ? NULL : "a string is missing, or past the limit of 64 KiB");
    return string;
}

static void list_units(usp_dwarf *dwarf) {
    usp_span info = dwarf->sections[USP_DEBUG_INFO];
    for (uint64_t offset = 0; usp_span_holds(info, offset, sizeof(uint32_t));) {
        if (!usp_dwarf_load(dwarf, usp_span_clip(info, offset, USP_LONGEST_UNIT_HEADER)))
            return;
        if (!usp_load32(info.data + offset)) /* Linkers pad the section with zeros. */
            return;
        usp_unit_reader unit = usp_read_unit_start(info, offset);
        if (!usp_dwarf_is_sound(dwarf, unit.body.problem) ||
            !usp_vector_push(&dwarf->units, offset))
            return;
        offset += unit.body.span.size;
    }
}

bool usp_dwarf_prepare(usp_dwarf *dwarf) {
    const usp_span *sections = dwarf->sections;
    for (size_t i = USP_DEBUG_STR_OFFSETS; i < USP_DEBUG_SECTION_COUNT; i++)
        if (!usp_dwarf_load(dwarf, sections[i])) {
            dwarf->units.count = 0;
            return false;
        }
    dwarf->abbreviation_budget = 3 * (uint64_t)sections[USP_DEBUG_ABBREV].size + (64 << 10);
    /* Most tables are read once or twice, but after link-time optimisation units may share one. */
    dwarf->line_budget = 4 * (uint64_t)sections[USP_DEBUG_LINE].size + (16 << 20);
    return true;
}

/* Every unit's root is about to be read, and with it a part of every table of abbreviations. */
static void prepare(usp_dwarf *dwarf) {
    if (usp_dwarf_load(dwarf, dwarf->sections[USP_DEBUG_ABBREV]) && usp_dwarf_prepare(dwarf))
        list_units(dwarf);
}

usp_dwarf *usp_dwarf_open(const usp_image *image, bool is_split, usp_error *problem) {
    usp_dwarf *dwarf = usp_alloc(1, sizeof *dwarf);
    if (!dwarf)
        return NULL;
    *dwarf = (usp_dwarf){.storage = image->storage, .problem = problem};
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++) {
        const char *name = section_names[i][is_split];
        if (name && usp_section_content(image, name, &dwarf->arena, &dwarf->sections[i],
                                        problem->status == USP_OK ? problem : NULL) != USP_OK)
            dwarf->sections[i] = (usp_span){0};
    }
    if (!is_split)
        prepare(dwarf);
    return dwarf;
}

usp_dwarf *usp_dwarf_open_split(const usp_dwarf *file, uint64_t id) {
    usp_dwarf *dwarf = usp_alloc(1, sizeof *dwarf);
    if (!dwarf)
        return NULL;
    *dwarf = (usp_dwarf){.storage = file->storage, .problem = file->problem};
    memcpy(dwarf->sections, file->sections, sizeof dwarf->sections);
    usp_span index = dwarf->sections[USP_DEBUG_CU_INDEX];
    if (!index.size || (usp_dwarf_load(dwarf, index) && usp_package_select(dwarf->sections, id)))
        prepare(dwarf);
    return dwarf;
}

void usp_dwarf_close(usp_dwarf *dwarf) {
    if (!dwarf)
        return;
    usp_free(dwarf->units.items);
    usp_dict_free(&dwarf->abbreviations);
    usp_arena_free(&dwarf->arena);
    usp_free(dwarf);
}

#endif
