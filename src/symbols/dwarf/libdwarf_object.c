#include "symbols/dwarf/file.h"

#if USP_WITH_LIBDWARF

#include "base/out_of_memory.h"
#include "symbols/dwarf/libdwarf_object.h"

#include <errno.h>

usp_libdwarf_table USP_IMPORT(usp_libdwarf, LIBDWARF, USP_LIBDWARF_FUNCTIONS);

enum { MARGIN = 32, SHT_PROGBITS = 1 };

/* libdwarf finds a table through a unit. This one's root has only DW_AT_stmt_list, which is 0. */
enum { UNIT_SIZE = 16, ROOT_OFFSET = 11 };
#define UNIT(address_size) \
    { UNIT_SIZE - 4, 0, 0, 0, /* version */ 4, [ROOT_OFFSET - 1] = (address_size), /* code */ 1 }
static const uint8_t narrow_unit[UNIT_SIZE + MARGIN] = UNIT(4);
static const uint8_t wide_unit[UNIT_SIZE + MARGIN] = UNIT(8);
static const uint8_t abbreviations[MARGIN] = {1, DW_TAG_compile_unit, DW_CHILDREN_no,
                                              DW_AT_stmt_list, DW_FORM_sec_offset};

/* libdwarf expects an empty section first, as in ELF. */
enum { INFO = 1, ABBREV, LINE, STR, LINE_STR, SECTION_COUNT };

static usp_span section_bytes(const usp_libdwarf_object *object, uint64_t index) {
    const usp_span sections[SECTION_COUNT] = {
        [INFO] = {object->address_size == 4 ? narrow_unit : wide_unit, UNIT_SIZE},
        [ABBREV] = USP_SPAN_OF(abbreviations),
        [LINE] = {object->copy + MARGIN, object->table.size},
        [STR] = object->dwarf->sections[USP_DEBUG_STR],
        [LINE_STR] = object->dwarf->sections[USP_DEBUG_LINE_STR],
    };
    return sections[index < SECTION_COUNT ? index : 0];
}

static const char *section_name(const usp_libdwarf_object *object, uint64_t index) {
    static const char *const names[SECTION_COUNT] = {
        "", ".debug_info", ".debug_abbrev", ".debug_line", ".debug_str", ".debug_line_str"};
    return names[section_bytes(object, index).size ? index : 0];
}

static Dwarf_Small length_size(void *object) {
    (void)object;
    return 4;
}

static Dwarf_Small pointer_size(void *object) {
    return ((usp_libdwarf_object *)object)->address_size;
}

static Dwarf_Unsigned section_count(void *object) {
    (void)object;
    return SECTION_COUNT;
}

#if USP_LIBDWARF_IS_OLD

typedef Dwarf_Half section_index;

static int describe_section(void *object, section_index index, Dwarf_Obj_Access_Section *section,
                            int *error) {
    *error = 0;
    *section = (Dwarf_Obj_Access_Section){.name = section_name(object, index),
                                          .type = SHT_PROGBITS,
                                          .size = section_bytes(object, index).size};
    return DW_DLV_OK;
}

static Dwarf_Endianness byte_order(void *object) {
    (void)object;
    return DW_OBJECT_LSB;
}

#else

typedef Dwarf_Unsigned section_index;

static int describe_section(void *object, section_index index, Dwarf_Obj_Access_Section_a *section,
                            int *error) {
    *error = 0;
    *section = (Dwarf_Obj_Access_Section_a){.as_name = section_name(object, index),
                                            .as_type = SHT_PROGBITS,
                                            .as_size = section_bytes(object, index).size};
    return DW_DLV_OK;
}

static Dwarf_Small byte_order(void *object) {
    (void)object;
    return DW_END_little;
}

/* What it checks sizes against. */
static Dwarf_Unsigned file_size(void *object) {
    Dwarf_Unsigned size = 4096;
    for (unsigned i = 0; i < SECTION_COUNT; i++)
        size += section_bytes(object, i).size;
    return size;
}

#endif

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error) {
    *error = 0;
    *data = (Dwarf_Small *)section_bytes(object, index).data;
    return *data ? DW_DLV_OK : DW_DLV_NO_ENTRY;
}

#if USP_LIBDWARF_IS_OLD
static const Dwarf_Obj_Access_Methods methods = {
    describe_section, byte_order, length_size, pointer_size, section_count, load_section, NULL};
#else
static const Dwarf_Obj_Access_Methods_a methods = {
    .om_get_section_info = describe_section,
    .om_get_byte_order = byte_order,
    .om_get_length_size = length_size,
    .om_get_pointer_size = pointer_size,
    .om_get_filesize = file_size,
    .om_get_section_count = section_count,
    .om_load_section = load_section,
};
#endif

bool usp_libdwarf_check(usp_libdwarf_object *object, int result) {
    if (result != DW_DLV_ERROR)
        return result == DW_DLV_OK;
    /* Its codes for a failed allocation are many, but malloc has only one. */
    if (errno == ENOMEM)
        usp_note_oom();
    errno = 0;
    Dwarf_Error error = object->error;
    usp_dwarf_is_sound(object->dwarf,
                       error ? usp_libdwarf.dwarf_errmsg(error) : "libdwarf gave no reason");
    if (error)
        usp_libdwarf.dwarf_dealloc(object->debug, error, DW_DLA_ERROR);
    object->error = NULL;
    return false;
}

bool usp_libdwarf_open(usp_libdwarf_object *object, const usp_dwarf *dwarf, usp_span table,
                       uint8_t address_size) {
    *object = (usp_libdwarf_object){dwarf, table, usp_alloc(MARGIN + table.size + MARGIN, 1),
                                    address_size, .access = {object, &methods}};
    if (!object->copy)
        return false;
    if (usp_import(&usp_libdwarf.library, NULL) != USP_OK)
        return usp_dwarf_is_sound(dwarf, "libdwarf cannot be loaded");
    memcpy(object->copy + MARGIN, table.data, table.size);
    Dwarf_Small table_count;
    errno = 0;
    return TRY(object, dwarf_object_init_b, &object->access, NULL, NULL, DW_GROUPNUMBER_ANY,
               &object->debug) &&
           TRY(object, dwarf_offdie_b, object->debug, ROOT_OFFSET, true, &object->root) &&
           TRY(object, dwarf_srclines_b, object->root, &object->version, &table_count,
               &object->lines);
}

const char *usp_libdwarf_string(const usp_libdwarf_object *object, const char *string) {
    size_t offset = (uintptr_t)string - (uintptr_t)(object->copy + MARGIN);
    return offset < object->table.size ? usp_span_string(object->table, offset) : string;
}

void usp_libdwarf_close(usp_libdwarf_object *object) {
    if (object->lines)
        usp_libdwarf.dwarf_srclines_dealloc_b(object->lines);
    if (object->root)
        usp_libdwarf.dwarf_dealloc_die(object->root);
    if (object->debug) {
#if USP_LIBDWARF_IS_OLD
        usp_libdwarf.dwarf_object_finish(object->debug, &object->error);
#else
        usp_libdwarf.dwarf_object_finish(object->debug);
#endif
    }
    usp_free(object->copy);
}

#endif
