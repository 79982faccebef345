/* The entries of .debug_info, as the little that naming needs. */
#ifndef USP_SYMBOLS_DWARF_ENTRIES_H
#define USP_SYMBOLS_DWARF_ENTRIES_H

#include "symbols/dwarf/file.h"
#include "symbols/dwarf/values.h"

/* The attributes that we read; several may stand for one field. */
typedef enum usp_field {
    USP_FIELD_NAME,
    USP_FIELD_LINKAGE_NAME,
    USP_FIELD_ORIGIN, /* An abstract origin, a specification or a callee. */
    USP_FIELD_SIBLING,
    USP_FIELD_DECLARATION,
    USP_FIELD_DECL_LINE,
    USP_FIELD_LOW_PC,
    USP_FIELD_HIGH_PC,
    USP_FIELD_RANGES,
    USP_FIELD_CALL_FILE,
    USP_FIELD_CALL_LINE,
    USP_FIELD_CALL_COLUMN,
    USP_FIELD_CALL_PC,
    USP_FIELD_RETURN_PC,
    USP_FIELD_TAIL_CALL,
    /* Only a unit's root has the rest. */
    USP_FIELD_DIRECTORY,
    USP_FIELD_LINE_TABLE,
    USP_FIELD_SPLIT_NAME,
    USP_FIELD_SPLIT_ID,
    USP_FIELD_ADDR_BASE,
    USP_FIELD_RANGES_BASE,
    USP_FIELD_STR_OFFSETS_BASE,
    USP_FIELD_COUNT
} usp_field;

typedef enum usp_entry_kind {
    USP_ENTRY_OTHER,
    USP_ENTRY_UNIT, /* One that can hold code. */
    USP_ENTRY_FUNCTION,
    USP_ENTRY_INLINED,
    USP_ENTRY_CALL_SITE,
    USP_ENTRY_CONTAINER /* A block, namespace or type, in which there may be code. */
} usp_entry_kind;

typedef struct usp_entry {
    uint64_t offset;
    usp_entry_kind kind;
    bool has_children;
    usp_value fields[USP_FIELD_COUNT];
} usp_entry;

typedef struct usp_unit_header {
    uint8_t version, address_size, offset_size;
    uint64_t split_id;
    uint64_t addr_base, ranges_base;
    usp_value line_table;
} usp_unit_header;

/* Reads the start of the unit with this index. False unless it can hold code. */
bool usp_dwarf_root(usp_dwarf *dwarf, size_t index, usp_unit_header *header, usp_entry *root);

/* Of these functions, only this one looks up the entry's strings. */
bool usp_dwarf_entry_at(usp_dwarf *dwarf, uint64_t offset, usp_entry *entry);

/* Receives the token that it returned for the nearest visited ancestor, or the walk's own. */
typedef size_t (*usp_entry_fn)(void *context, const usp_entry *entry, size_t parent);

/* Visits what has code among the descendants of the entry at `offset`, parents first: functions,
 * and besides them entries of the kind `wanted`. False if it met damage. */
bool usp_dwarf_walk(usp_dwarf *dwarf, uint64_t offset, usp_entry_kind wanted, usp_entry_fn visit,
                    void *context, size_t token);

#endif
