/* Opening libdwarf on our sections: the one place where its versions differ. */
#include "symbols/dwarf/sections.h"

#if USP_WITH_LIBDWARF

#include "base/out_of_memory.h"
#include "base/sorted.h"
#include "symbols/dwarf/guard.h"
#include "symbols/dwarf/library.h"
#include "symbols/dwarf/package.h"
#include "symbols/dwarf/raw.h"
#include "symbols/dwarf/three_bytes.h"

#include <errno.h>

static const char *const section_names[USP_DEBUG_SECTION_COUNT][2] = {
    {".debug_info", ".debug_info.dwo"},
    {".debug_abbrev", ".debug_abbrev.dwo"},
    {".debug_str", ".debug_str.dwo"},
    {".debug_str_offsets", ".debug_str_offsets.dwo"},
    {".debug_line", NULL},
    {".debug_line_str", NULL},
    {".debug_addr", NULL},
    {".debug_ranges", NULL},
    {NULL, ".debug_cu_index"},
    {".debug_rnglists", ".debug_rnglists.dwo"},
};

/* libdwarf expects an empty section first, as in ELF. Range lists are kept from it: a split unit's
 * need two files at once, which its versions handle differently and not always right. */
enum { SHOWN_SECTIONS = 1 + USP_DEBUG_RANGES, SHT_PROGBITS = 1 };

static usp_span shown_bytes(const usp_dwarf *dwarf, uint64_t index) {
    return index && index < SHOWN_SECTIONS ? dwarf->sections[index - 1] : (usp_span){0};
}

static const char *shown_name(const usp_dwarf *dwarf, uint64_t index) {
    return shown_bytes(dwarf, index).size ? section_names[index - 1][dwarf->is_split] : "";
}

static Dwarf_Small length_size(void *object) {
    (void)object;
    return 4;
}

static Dwarf_Small pointer_size(void *object) {
    return ((usp_dwarf *)object)->word_size;
}

static Dwarf_Unsigned section_count(void *object) {
    (void)object;
    return SHOWN_SECTIONS;
}

#ifdef DW_LIBDWARF_VERSION

typedef Dwarf_Unsigned section_index;

static int describe_section(void *object, section_index index, Dwarf_Obj_Access_Section_a *section,
                            int *error) {
    *error = 0;
    *section = (Dwarf_Obj_Access_Section_a){.as_name = shown_name(object, index),
                                            .as_type = SHT_PROGBITS,
                                            .as_size = shown_bytes(object, index).size};
    return DW_DLV_OK;
}

static Dwarf_Small byte_order(void *object) {
    (void)object;
    return DW_END_little;
}

/* What it checks sizes against, so it counts the sections as inflated. */
static Dwarf_Unsigned file_size(void *object) {
    Dwarf_Unsigned size = 4096;
    for (unsigned i = 0; i < SHOWN_SECTIONS; i++)
        size += shown_bytes(object, i).size;
    return size;
}

#else

typedef Dwarf_Half section_index;

static int describe_section(void *object, section_index index, Dwarf_Obj_Access_Section *section,
                            int *error) {
    *error = 0;
    *section = (Dwarf_Obj_Access_Section){.name = shown_name(object, index),
                                          .type = SHT_PROGBITS,
                                          .size = shown_bytes(object, index).size};
    return DW_DLV_OK;
}

static Dwarf_Endianness byte_order(void *object) {
    (void)object;
    return DW_OBJECT_LSB;
}

#endif

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error) {
    *error = 0;
    *data = (Dwarf_Small *)shown_bytes(object, index).data;
    return *data ? DW_DLV_OK : DW_DLV_NO_ENTRY;
}

static int open_library(usp_dwarf *dwarf) {
#ifdef DW_LIBDWARF_VERSION
    static const Dwarf_Obj_Access_Methods_a methods = {
        .om_get_section_info = describe_section,
        .om_get_byte_order = byte_order,
        .om_get_length_size = length_size,
        .om_get_pointer_size = pointer_size,
        .om_get_filesize = file_size,
        .om_get_section_count = section_count,
        .om_load_section = load_section,
    };
#else
    static const Dwarf_Obj_Access_Methods methods = {
        describe_section, byte_order, length_size, pointer_size, section_count, load_section, NULL};
#endif
    dwarf->access = (usp_dwarf_access){dwarf, &methods};
    return dwarf_object_init_b(&dwarf->access, NULL, NULL, DW_GROUPNUMBER_ANY, &dwarf->debug,
                               &dwarf->error);
}

bool usp_dwarf_guard(usp_dwarf *dwarf, const char *problem) {
    if (problem && dwarf->problem->status == USP_OK)
        usp_error_set(dwarf->problem, USP_ERROR_FORMAT, "its DWARF is damaged: %s", problem);
    return !problem;
}

bool usp_dwarf_check(usp_dwarf *dwarf, int result) {
    if (result != DW_DLV_ERROR)
        return result == DW_DLV_OK;
    /* Its codes for a failed allocation are many, but malloc has only one. */
    if (errno == ENOMEM)
        usp_note_oom();
    errno = 0;
    usp_dwarf_guard(dwarf, dwarf->error ? dwarf_errmsg(dwarf->error) : "libdwarf gave no reason");
    if (dwarf->error)
        dwarf_dealloc(dwarf->debug, dwarf->error, DW_DLA_ERROR);
    dwarf->error = NULL;
    return false;
}

/* This takes the place of any earlier problem, since it is the one that the user can mend. */
static bool check_storage(const usp_dwarf *dwarf, bool was_loaded) {
    const usp_error *lost = was_loaded ? NULL : usp_file_problem(dwarf->storage);
    if (lost && dwarf->problem->status != lost->status)
        *dwarf->problem = *lost;
    return was_loaded;
}

bool usp_dwarf_load(const usp_dwarf *dwarf, usp_span stored) {
    return check_storage(dwarf, usp_file_load(dwarf->storage, stored).size == stored.size);
}

const char *usp_dwarf_load_string(const usp_dwarf *dwarf, const char *string) {
    usp_span strings = dwarf->sections[USP_DEBUG_STR];
    usp_span rest = usp_span_from(strings, (uintptr_t)string - (uintptr_t)strings.data);
    bool is_loaded = !rest.size || usp_file_load_text(dwarf->storage, rest).size;
    return check_storage(dwarf, is_loaded) ? string : NULL;
}

const char *usp_dwarf_string_at(const usp_dwarf *dwarf, uint64_t offset) {
    const char *string = usp_file_string(dwarf->storage, dwarf->sections[USP_DEBUG_STR], offset);
    return check_storage(dwarf, string != NULL) ? string : NULL;
}

/* libdwarf reads strings up to their terminator, which a damaged table may lack. */
static void drop_unterminated_string(const usp_dwarf *dwarf, usp_span *strings) {
    while (strings->size && usp_dwarf_load(dwarf, usp_span_from(*strings, strings->size - 1)) &&
           strings->data[strings->size - 1])
        strings->size--;
}

/* These are the largest, and little of them is ever read. libdwarf looks at a string before we
 * know where it is, which needs pages that read as zeros until they are loaded. */
static bool is_loaded_piecemeal(size_t section) {
    return section == USP_DEBUG_INFO || section == USP_DEBUG_LINE ||
           (section == USP_DEBUG_STR && USP_UNLOADED_IS_READABLE);
}

/* Loads the other sections, and mends forms that libdwarf would misread. */
static void prepare_tables(usp_dwarf *dwarf) {
    usp_span *sections = dwarf->sections;
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++)
        if (!is_loaded_piecemeal(i) && !usp_dwarf_load(dwarf, sections[i]))
            sections[i] = sections[USP_DEBUG_INFO] = (usp_span){0};
    bool has_indexes = sections[USP_DEBUG_STR_OFFSETS].size || sections[USP_DEBUG_ADDR].size;
    if (USP_LIBDWARF_IS_OLD && has_indexes &&
        !usp_divide_three_byte_forms(sections, dwarf->storage, &dwarf->arena)) {
        usp_dwarf_guard(dwarf, "out of memory");
        check_storage(dwarf, false);
        sections[USP_DEBUG_INFO] = (usp_span){0};
    }
}

/* A smaller part would cost more to open than its units do to set up. */
static bool list_parts(usp_dwarf *dwarf) {
    enum { SMALLEST_PART = 64 << 10 };
    usp_span info = dwarf->sections[USP_DEBUG_INFO];
    for (size_t offset = 0, end = 0; offset < info.size;
         offset += usp_raw_entries(info, offset).body.span.size) {
        if (offset < end)
            continue;
        if (!usp_vector_push(&dwarf->parts, (usp_dwarf_part){offset, NULL}))
            return false;
        end = offset + SMALLEST_PART;
    }
    return true;
}

/* A supplement may have only strings, which need no help. */
static void start(usp_dwarf *dwarf) {
    usp_span *sections = dwarf->sections;
    const char *problem =
        usp_guard_roots(dwarf->storage, &sections[USP_DEBUG_INFO], sections[USP_DEBUG_ABBREV]);
    check_storage(dwarf, usp_dwarf_guard(dwarf, problem));
    /* Most tables are read once or twice, but after link-time optimisation units may share one. */
    dwarf->line_budget = 4 * (uint64_t)sections[USP_DEBUG_LINE].size + (16 << 20);
    if (sections[USP_DEBUG_ABBREV].size && !list_parts(dwarf)) {
        usp_dwarf_guard(dwarf, "out of memory");
        dwarf->parts.count = 0;
    }
}

static usp_dwarf *open_part(const usp_dwarf *file, uint64_t start, uint64_t end) {
    usp_span units = usp_span_clip(file->sections[USP_DEBUG_INFO], start, end - start);
    usp_dwarf *part = usp_dwarf_load(file, units) ? usp_alloc(1, sizeof *part) : NULL;
    if (!part)
        return NULL;
    *part = (usp_dwarf){.problem = file->problem,
                        .is_split = file->is_split,
                        .word_size = file->word_size,
                        .storage = file->storage,
                        .start = start};
    memcpy(part->sections, file->sections, sizeof part->sections);
    part->sections[USP_DEBUG_INFO] = units;
    errno = 0;
    if (!usp_dwarf_check(part, open_library(part)))
        part->debug = NULL;
    return part;
}

usp_dwarf *usp_dwarf_find(usp_dwarf *file, uint64_t offset, Dwarf_Die *die) {
    uint64_t size = file->sections[USP_DEBUG_INFO].size;
    size_t rank =
        usp_count_up_to(file->parts.items, file->parts.count, sizeof(usp_dwarf_part), offset);
    if (!rank || offset >= size)
        return NULL;
    usp_dwarf_part *place = &file->parts.items[rank - 1];
    if (!place->opened) {
        place->opened =
            open_part(file, place->start, rank < file->parts.count ? place[1].start : size);
        file->open_parts++;
    }
    usp_dwarf *part = place->opened;
    bool is_found = part && part->debug &&
                    TRY(part, dwarf_offdie_b, part->debug, offset - part->start, true, die);
    return is_found ? part : NULL;
}

usp_dwarf *usp_dwarf_open(const usp_image *image, bool is_split, usp_error *problem) {
    usp_dwarf *dwarf = usp_alloc(1, sizeof *dwarf);
    if (!dwarf)
        return NULL;
    *dwarf = (usp_dwarf){.problem = problem,
                         .is_split = is_split,
                         .word_size = image->arch->word_size,
                         .storage = image->storage};
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++) {
        const char *name = section_names[i][is_split];
        if (name && usp_section_content(image, name, &dwarf->arena, &dwarf->sections[i],
                                        problem->status == USP_OK ? problem : NULL) != USP_OK)
            dwarf->sections[i] = (usp_span){0};
    }
    drop_unterminated_string(dwarf, &dwarf->sections[USP_DEBUG_STR]);
    drop_unterminated_string(dwarf, &dwarf->sections[USP_DEBUG_LINE_STR]);
    usp_span *index = &dwarf->sections[USP_DEBUG_CU_INDEX];
    if (!index->size) /* A package's are prepared unit by unit. */
        prepare_tables(dwarf);
    else if (!usp_dwarf_load(dwarf, *index))
        *index = dwarf->sections[USP_DEBUG_INFO] = (usp_span){0};
    if (!is_split)
        start(dwarf);
    return dwarf;
}

usp_dwarf *usp_dwarf_open_split_unit(const usp_dwarf *file, uint64_t id, uint64_t *root_offset) {
    usp_dwarf *dwarf = usp_alloc(1, sizeof *dwarf);
    if (!dwarf)
        return NULL;
    *dwarf = *file;
    dwarf->arena = (usp_arena){0};
    if (!dwarf->sections[USP_DEBUG_CU_INDEX].size) {
        start(dwarf);
    } else if (usp_package_select(dwarf->sections, id)) {
        prepare_tables(dwarf);
        start(dwarf);
    }
    usp_unit_header header;
    for (usp_entry root; usp_dwarf_next_unit(dwarf, &header, &root);) {
        if (header.split_id == id) {
            *root_offset = root.offset;
            return dwarf;
        }
    }
    usp_dwarf_close(dwarf);
    return NULL;
}

static void close_parts(usp_dwarf *file) {
    for (size_t i = 0; i < file->parts.count; i++) {
        usp_dwarf_close(file->parts.items[i].opened);
        file->parts.items[i].opened = NULL;
    }
    file->open_parts = 0;
}

/* libdwarf's table of allocations never shrinks, so a part can keep several times its own size. */
void usp_dwarf_trim(usp_dwarf *dwarf) {
    enum { MOST_OPEN_PARTS = 128 };
    if (dwarf->open_parts > MOST_OPEN_PARTS)
        close_parts(dwarf);
}

void usp_dwarf_close(usp_dwarf *dwarf) {
    if (!dwarf)
        return;
    close_parts(dwarf);
    usp_free(dwarf->parts.items);
    if (dwarf->debug) {
#ifdef DW_LIBDWARF_VERSION
        dwarf_object_finish(dwarf->debug);
#else
        dwarf_object_finish(dwarf->debug, &dwarf->error);
#endif
    }
    usp_arena_free(&dwarf->arena);
    usp_free(dwarf);
}

usp_span usp_dwarf_bytes(const usp_dwarf *dwarf, usp_dwarf_section section) {
    return dwarf->sections[section];
}

#endif
