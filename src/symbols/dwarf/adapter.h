/* libdwarf, of 2021 or of today, as the little that naming needs: entries and line tables.
 * It reads sections that we supply, so it opens no file and knows no container. Strings point into
 * those sections. Not thread-safe. */
#ifndef USP_SYMBOLS_DWARF_ADAPTER_H
#define USP_SYMBOLS_DWARF_ADAPTER_H

#include "formats/image.h"

typedef struct usp_dwarf usp_dwarf;

typedef enum usp_dwarf_section {
    USP_DEBUG_INFO,
    USP_DEBUG_ABBREV,
    USP_DEBUG_STR,
    USP_DEBUG_STR_OFFSETS,
    USP_DEBUG_LINE,
    USP_DEBUG_LINE_STR,
    USP_DEBUG_ADDR,
    USP_DEBUG_RANGES,
    USP_DEBUG_CU_INDEX,
    USP_DEBUG_RNGLISTS,
    USP_DEBUG_SECTION_COUNT
} usp_dwarf_section;

/* The attributes that we read; several may stand for one field. */
typedef enum usp_field {
    USP_FIELD_NAME,
    USP_FIELD_LINKAGE_NAME,
    USP_FIELD_ORIGIN, /* An abstract origin, a specification or a callee. */
    USP_FIELD_LOW_PC,
    USP_FIELD_HIGH_PC,
    USP_FIELD_RANGES,
    USP_FIELD_CALL_FILE,
    USP_FIELD_CALL_LINE,
    USP_FIELD_CALL_COLUMN,
    USP_FIELD_CALL_PC,
    USP_FIELD_RETURN_PC,
    USP_FIELD_TAIL_CALL,
    USP_FIELD_DIRECTORY,
    USP_FIELD_SPLIT_NAME,
    USP_FIELD_COUNT
} usp_field;

typedef enum usp_value_kind {
    USP_VALUE_ABSENT,
    USP_VALUE_NUMBER,
    USP_VALUE_ADDRESS,
    USP_VALUE_INDEX, /* In the unit's table of addresses, or of range lists. */
    USP_VALUE_STRING,
    USP_VALUE_ENTRY,
    USP_VALUE_IN_SUPPLEMENT /* The offset of a string or an entry there. */
} usp_value_kind;

typedef struct usp_value {
    usp_value_kind kind;
    uint64_t number;
    const char *string;
} usp_value;

typedef enum usp_entry_kind {
    USP_ENTRY_OTHER,
    USP_ENTRY_FUNCTION,
    USP_ENTRY_INLINED,
    USP_ENTRY_CALL_SITE
} usp_entry_kind;

typedef struct usp_entry {
    uint64_t offset;
    usp_entry_kind kind;
    usp_value fields[USP_FIELD_COUNT];
} usp_entry;

typedef struct usp_unit_header {
    uint16_t version;
    uint8_t address_size;
    uint8_t offset_size;
    bool may_have_rows; /* In its line table. */
    uint64_t split_id;
    uint64_t addr_base, ranges_base;
} usp_unit_header;

/* `is_split` selects the sections of a .dwo or .dwp. The first problem, now or in a later call, is
 * stored in `*problem`, which like the image must outlive the result. NULL on failure. */
usp_dwarf *usp_dwarf_open(const usp_image *image, bool is_split, usp_error *problem);
void usp_dwarf_close(usp_dwarf *dwarf);

/* Frees what libdwarf has set up, if that has become much. Not during a walk of entries. */
void usp_dwarf_trim(usp_dwarf *dwarf);

/* Entries, lines and strings are loaded piece by piece, so of them only the extent may be used. */
usp_span usp_dwarf_bytes(const usp_dwarf *dwarf, usp_dwarf_section section);

/* The string at `offset` in .debug_str, or NULL. */
const char *usp_dwarf_string_at(const usp_dwarf *dwarf, uint64_t offset);

/* Steps to the next unit that can hold code. False at the end. Of the root's fields it gives only
 * those that say where the code is. */
bool usp_dwarf_next_unit(usp_dwarf *dwarf, usp_unit_header *header, usp_entry *root);

/* Opens one unit of a split file, which must outlive it, and gives the offset of its root. NULL if
 * there is no such unit. */
usp_dwarf *usp_dwarf_open_split_unit(const usp_dwarf *file, uint64_t id, uint64_t *root_offset);

bool usp_dwarf_entry_at(usp_dwarf *dwarf, uint64_t offset, usp_entry *entry);

/* Receives the token that it returned for the nearest visited ancestor, or the walk's own. */
typedef size_t (*usp_entry_fn)(void *context, const usp_entry *entry, size_t parent);

/* Whether the entries of the unit with this root are fit to be walked. */
bool usp_dwarf_can_walk(usp_dwarf *dwarf, uint64_t root_offset);

/* Visits what has code among the descendants of the entry at `offset`, parents first: functions,
 * and besides them entries of the kind `wanted`. */
void usp_dwarf_walk(usp_dwarf *dwarf, uint64_t offset, usp_entry_kind wanted, usp_entry_fn visit,
                    void *context, size_t token);

typedef struct usp_line_row {
    uint64_t address;
    uint32_t line;
    uint32_t file;
    uint32_t column;
} usp_line_row;

typedef struct usp_line_visitor {
    void *context;
    /* Files come first, in order of number. `directory` may be NULL. */
    void (*file)(void *context, uint64_t number, const char *directory, const char *name);
    void (*row)(void *context, usp_line_row row, bool ends_sequence);
} usp_line_visitor;

void usp_dwarf_lines(usp_dwarf *dwarf, uint64_t root_offset, const usp_line_visitor *visitor);

#endif
