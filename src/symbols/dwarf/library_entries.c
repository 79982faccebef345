/* Entries, from libdwarf's handles into plain structs. */
#include "symbols/dwarf/adapter.h"

#if USP_WITH_LIBDWARF

#include "symbols/dwarf/guard.h"
#include "symbols/dwarf/library.h"
#include "symbols/dwarf/three_bytes.h"

enum { DEEPEST_NESTING = 512 };

static usp_field field_of(Dwarf_Half attribute) {
    switch (attribute) {
    case DW_AT_name:
        return USP_FIELD_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return USP_FIELD_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
    case DW_AT_call_origin:
        return USP_FIELD_ORIGIN;
    case DW_AT_low_pc:
        return USP_FIELD_LOW_PC;
    case DW_AT_high_pc:
        return USP_FIELD_HIGH_PC;
    case DW_AT_ranges:
        return USP_FIELD_RANGES;
    case DW_AT_call_file:
        return USP_FIELD_CALL_FILE;
    case DW_AT_call_line:
        return USP_FIELD_CALL_LINE;
    case DW_AT_call_column:
        return USP_FIELD_CALL_COLUMN;
    case DW_AT_call_pc:
        return USP_FIELD_CALL_PC;
    case DW_AT_call_return_pc:
        return USP_FIELD_RETURN_PC;
    case DW_AT_call_tail_call:
    case DW_AT_GNU_tail_call:
        return USP_FIELD_TAIL_CALL;
    case DW_AT_comp_dir:
        return USP_FIELD_DIRECTORY;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return USP_FIELD_SPLIT_NAME;
    default:
        return USP_FIELD_COUNT;
    }
}

static usp_value value_if(bool was_read, usp_value_kind kind, const Dwarf_Unsigned *number) {
    return was_read ? (usp_value){kind, *number, NULL} : (usp_value){0};
}

/* libdwarf's release of 2021 steps over references into a DWARF 5 supplement, but reads none. */
static usp_value read_far_reference(usp_dwarf *dwarf, Dwarf_Die die, Dwarf_Attribute attribute,
                                    unsigned size) {
    Dwarf_Off offset;
    if (!TRY(dwarf, dwarf_attr_offset, die, attribute, &offset))
        return (usp_value){0};
    usp_reader bytes = usp_reader_at(dwarf->sections[USP_DEBUG_INFO], offset);
    Dwarf_Unsigned number = usp_read_word(&bytes, size);
    return value_if(!bytes.problem, USP_VALUE_IN_SUPPLEMENT, &number);
}

static usp_value read_value(usp_dwarf *dwarf, Dwarf_Die die, Dwarf_Attribute attribute) {
    Dwarf_Half form = 0;
    Dwarf_Unsigned number = 0;
    Dwarf_Signed signed_number = 0;
    char *string = NULL;
    Dwarf_Bool flag = false;
    TRY(dwarf, dwarf_whatform, attribute, &form);
    switch (form) {
    case DW_FORM_addr:
        return value_if(TRY(dwarf, dwarf_formaddr, attribute, &number), USP_VALUE_ADDRESS, &number);
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        return value_if(TRY(dwarf, dwarf_get_debug_addr_index, attribute, &number), USP_VALUE_INDEX,
                        &number);
    case DW_FORM_rnglistx:
        return value_if(TRY(dwarf, dwarf_formudata, attribute, &number), USP_VALUE_INDEX, &number);
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_udata:
        return value_if(TRY(dwarf, dwarf_formudata, attribute, &number), USP_VALUE_NUMBER, &number);
    case DW_FORM_sdata:
    case DW_FORM_implicit_const:
        if (TRY(dwarf, dwarf_formsdata, attribute, &signed_number))
            return (usp_value){USP_VALUE_NUMBER, (uint64_t)signed_number, NULL};
        return (usp_value){0};
    case DW_FORM_sec_offset:
        return value_if(TRY(dwarf, dwarf_global_formref, attribute, &number), USP_VALUE_NUMBER,
                        &number);
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        if (TRY(dwarf, dwarf_global_formref, attribute, &number))
            return (usp_value){USP_VALUE_ENTRY, dwarf->start + number, NULL};
        return (usp_value){0};
    case DW_FORM_ref_addr:
        return value_if(TRY(dwarf, dwarf_global_formref, attribute, &number), USP_VALUE_ENTRY,
                        &number);
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_strp_sup:
        return value_if(TRY(dwarf, dwarf_global_formref, attribute, &number),
                        USP_VALUE_IN_SUPPLEMENT, &number);
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        return read_far_reference(dwarf, die, attribute, form == DW_FORM_ref_sup8 ? 8 : 4);
    case DW_FORM_flag:
    case DW_FORM_flag_present:
        TRY(dwarf, dwarf_formflag, attribute, &flag);
        return (usp_value){USP_VALUE_NUMBER, flag != 0, NULL};
    case DW_FORM_string:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        if (TRY(dwarf, dwarf_formstring, attribute, &string) &&
            usp_dwarf_load_string(dwarf, string))
            return (usp_value){USP_VALUE_STRING, 0, string};
        return (usp_value){0};
    default:
        return (usp_value){0};
    }
}

/* Where the unit's part of .debug_str_offsets begins. A split unit does not say: it has it all. */
static uint64_t string_offsets_base(usp_dwarf *dwarf, Dwarf_Die die, unsigned offset_size) {
    Dwarf_Off base = 2 * (Dwarf_Off)offset_size, root_offset;
    Dwarf_Die root;
    Dwarf_Attribute attribute;
    if (!TRY(dwarf, dwarf_CU_dieoffset_given_die, die, &root_offset) ||
        !TRY(dwarf, dwarf_offdie_b, dwarf->debug, root_offset, true, &root))
        return UINT64_MAX;
    if (TRY(dwarf, dwarf_attr, root, DW_AT_str_offsets_base, &attribute)) {
        if (!TRY(dwarf, dwarf_global_formref, attribute, &base))
            base = UINT64_MAX;
        dwarf_dealloc_attribute(attribute);
    }
    dwarf_dealloc_die(root);
    return base;
}

/* The value of an attribute that follows USP_AT_LOW_BYTES. */
static usp_value read_divided_value(usp_dwarf *dwarf, Dwarf_Die die, Dwarf_Attribute attribute) {
    Dwarf_Half form, version, offset_size;
    Dwarf_Off offset;
    if (!TRY(dwarf, dwarf_whatform, attribute, &form) ||
        !TRY(dwarf, dwarf_attr_offset, die, attribute, &offset) ||
        dwarf_get_version_of_die(die, &version, &offset_size) != DW_DLV_OK)
        return (usp_value){0};
    usp_reader bytes = usp_reader_at(dwarf->sections[USP_DEBUG_INFO], offset - 2);
    uint64_t index = usp_read16(&bytes);
    index |= (uint64_t)usp_read8(&bytes) << 16;
    if (form == DW_FORM_addrx1)
        return (usp_value){USP_VALUE_INDEX, index, NULL};
    usp_reader offsets = usp_reader_at(dwarf->sections[USP_DEBUG_STR_OFFSETS],
                                       string_offsets_base(dwarf, die, offset_size));
    usp_reader_skip(&offsets, index * offset_size);
    usp_span text =
        usp_span_from(dwarf->sections[USP_DEBUG_STR], usp_read_word(&offsets, offset_size));
    bool is_there = text.size && !offsets.problem;
    return usp_dwarf_guard(dwarf, is_there ? NULL : "a string's index leads nowhere") &&
                   usp_dwarf_load_string(dwarf, (const char *)text.data)
               ? (usp_value){USP_VALUE_STRING, 0, (const char *)text.data}
               : (usp_value){0};
}

static usp_entry_kind kind_of(Dwarf_Half tag) {
    if (tag == DW_TAG_subprogram)
        return USP_ENTRY_FUNCTION;
    if (tag == DW_TAG_inlined_subroutine)
        return USP_ENTRY_INLINED;
    return tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site ? USP_ENTRY_CALL_SITE
                                                                  : USP_ENTRY_OTHER;
}

static void read_entry(usp_dwarf *dwarf, Dwarf_Die die, usp_entry *entry) {
    Dwarf_Half tag = 0;
    Dwarf_Off offset = 0;
    TRY(dwarf, dwarf_tag, die, &tag);
    TRY(dwarf, dwarf_dieoffset, die, &offset);
    *entry = (usp_entry){.offset = dwarf->start + offset, .kind = kind_of(tag)};
    Dwarf_Attribute *attributes;
    Dwarf_Signed count;
    if (!TRY(dwarf, dwarf_attrlist, die, &attributes, &count))
        return;
    bool is_divided = false;
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Half number = 0;
        TRY(dwarf, dwarf_whatattr, attributes[i], &number);
        usp_field field = field_of(number);
        if (field != USP_FIELD_COUNT)
            entry->fields[field] = is_divided ? read_divided_value(dwarf, die, attributes[i])
                                              : read_value(dwarf, die, attributes[i]);
        is_divided = USP_LIBDWARF_IS_OLD && number == USP_AT_LOW_BYTES;
        dwarf_dealloc_attribute(attributes[i]);
    }
    dwarf_dealloc(dwarf->debug, attributes, DW_DLA_LIST);
}

bool usp_dwarf_entry_at(usp_dwarf *file, uint64_t offset, usp_entry *entry) {
    Dwarf_Die die;
    usp_dwarf *dwarf = usp_dwarf_find(file, offset, &die);
    if (!dwarf)
        return false;
    read_entry(dwarf, die, entry);
    dwarf_dealloc_die(die);
    return true;
}

bool usp_dwarf_can_walk(usp_dwarf *file, uint64_t root_offset) {
    Dwarf_Die root;
    usp_dwarf *dwarf = usp_dwarf_find(file, root_offset, &root);
    if (!dwarf)
        return false;
    Dwarf_Off offset, size;
    bool is_fit =
        TRY(dwarf, dwarf_die_CU_offset_range, root, &offset, &size) &&
        usp_dwarf_guard(dwarf, usp_guard_entries(dwarf->sections[USP_DEBUG_INFO],
                                                 dwarf->sections[USP_DEBUG_ABBREV], offset));
    dwarf_dealloc_die(root);
    return is_fit;
}

typedef struct {
    usp_dwarf *dwarf;
    usp_entry_kind wanted;
    usp_entry_fn visit;
    void *context;
    bool is_c;
    usp_entry entry;
} walk;

static bool has(usp_dwarf *dwarf, Dwarf_Die die, Dwarf_Half attribute) {
    Dwarf_Bool is_there = false;
    return TRY(dwarf, dwarf_hasattr, die, attribute, &is_there) && is_there;
}

static bool is_c_unit(usp_dwarf *dwarf, Dwarf_Die die) {
    Dwarf_Attribute attribute;
    if (!TRY(dwarf, dwarf_attr, die, DW_AT_language, &attribute))
        return false;
    uint64_t language = read_value(dwarf, die, attribute).number;
    dwarf_dealloc_attribute(attribute);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

/* Outside C, types count: compilers define the functions of lambdas and local classes in them. */
static bool may_hold_code(Dwarf_Half tag, bool is_c) {
    switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
        return true;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_interface_type:
        return !is_c;
    default:
        return false;
    }
}

static void walk_children(walk *state, Dwarf_Die parent, size_t token, unsigned depth);

static void walk_entry(walk *state, Dwarf_Die die, size_t token, unsigned depth) {
    usp_dwarf *dwarf = state->dwarf;
    Dwarf_Half tag = 0;
    TRY(dwarf, dwarf_tag, die, &tag);
    usp_entry_kind kind = kind_of(tag);
    if (kind == USP_ENTRY_FUNCTION && has(dwarf, die, DW_AT_declaration))
        return;
    if (kind == state->wanted || (kind == USP_ENTRY_FUNCTION && (has(dwarf, die, DW_AT_low_pc) ||
                                                                 has(dwarf, die, DW_AT_ranges)))) {
        read_entry(dwarf, die, &state->entry);
        token = state->visit(state->context, &state->entry, token);
    }
    if (may_hold_code(tag, state->is_c) && depth < DEEPEST_NESTING)
        walk_children(state, die, token, depth + 1);
}

static void walk_children(walk *state, Dwarf_Die parent, size_t token, unsigned depth) {
    usp_dwarf *dwarf = state->dwarf;
    Dwarf_Die die, next = NULL;
    for (bool more = TRY(dwarf, dwarf_child, parent, &die); more; die = next) {
        walk_entry(state, die, token, depth);
        more = TRY(dwarf, dwarf_siblingof_b, dwarf->debug, die, true, &next);
        dwarf_dealloc_die(die);
    }
}

void usp_dwarf_walk(usp_dwarf *file, uint64_t offset, usp_entry_kind wanted, usp_entry_fn visit,
                    void *context, size_t token) {
    Dwarf_Die die;
    usp_dwarf *dwarf = usp_dwarf_find(file, offset, &die);
    if (!dwarf)
        return;
    walk state = {.dwarf = dwarf, .wanted = wanted, .visit = visit, .context = context};
    state.is_c = is_c_unit(dwarf, die);
    walk_children(&state, die, token, 0);
    dwarf_dealloc_die(die);
}

#endif
