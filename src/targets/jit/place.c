/* Putting generated code into an address space. */
#include "formats/dwarf/entry.h"
#include "formats/elf/fingerprint.h"
#include "space/runtime_code.h"
#include "space/space.h"
#include "targets/jit/jit.h"

#include <inttypes.h>
#include <unspool/jit.h>

/* A CIE and one FDE, placed so that the FDE keeps its address and its relative pointers hold. */
static bool visit_excerpt(const usp_cfi_section *section, const usp_fde *fde, usp_range record,
                          usp_jit_visitor visitor) {
    usp_span cie = usp_span_from(fde->cie.instructions.span, fde->cie.offset);
    usp_span own = usp_span_clip(section->bytes, record.start, record.end - record.start);
    if (cie.size < 8 || own.size < 8 || usp_load32(own.data) == UINT32_MAX)
        return true;
    uint8_t *table = usp_alloc(cie.size + own.size, 1);
    if (!table)
        return false;
    uint32_t back_to_cie = (uint32_t)cie.size + 4;
    memcpy(table, cie.data, cie.size);
    if (section->is_debug_frame) /* Its CIEs differ only in their mark. */
        memset(table + 4, 0, 4);
    memcpy(table + cie.size, own.data, own.size);
    memcpy(table + cie.size + 4, &back_to_cie, sizeof back_to_cie);
    usp_jit_code code = {.range = fde->range,
                         .eh_frame = {table, cie.size + own.size},
                         .eh_frame_address = section->address + record.start - cie.size,
                         .text_base = section->text_base};
    bool is_done = visitor.visit(visitor.context, &code);
    usp_free(table);
    return is_done;
}

bool usp_each_described_function(const usp_cfi_section *section, usp_jit_visitor visitor) {
    usp_image nothing = {.arch = section->arch};
    usp_fde fde = {0};
    for (uint64_t offset = 0;;) {
        uint64_t start = offset;
        usp_record record = usp_cfi_read_record(section, &nothing, &offset, &fde);
        if (record == USP_RECORD_END)
            return true;
        if (record == USP_RECORD_FDE && fde.range.end > fde.range.start &&
            !visit_excerpt(section, &fde, (usp_range){start, offset}, visitor))
            return false;
    }
}

static bool add(usp_space *space, const usp_jit_code *code) {
    usp_runtime_code range = {.kind = code->eh_frame.size ? USP_RUNTIME_EH_FRAME
                                                          : USP_RUNTIME_FRAME_POINTER,
                              .address = code->range.start,
                              .length = code->range.end - code->range.start,
                              .name = code->name,
                              .table = code->eh_frame_address,
                              .table_base = code->text_base};
    return code->range.end <= code->range.start ||
           usp_space_add_held_code(space, &range, code->eh_frame, NULL) != USP_ERROR_NO_MEMORY;
}

/* False if a binary lies in `range`. Otherwise widens `regions` by those that reach out of it. */
static bool can_replace(usp_space *space, usp_range range, usp_range *regions) {
    for (uint64_t from = range.start; from < range.end;) {
        usp_pin pin = usp_map_pin_range(&space->modules, from, range.end - 1);
        if (!pin.module)
            break;
        const usp_module_info *info = &pin.module->info;
        bool is_generated = info->format == USP_FORMAT_RUNTIME;
        from = info->base + info->length;
        if (strcmp(info->name, USP_JIT_REGION) == 0)
            *regions =
                (usp_range){usp_min(regions->start, info->base), usp_max(regions->end, from)};
        usp_unpin(&pin);
        if (!is_generated)
            return false;
    }
    return true;
}

bool usp_space_place_code(usp_space *space, const usp_jit_code *code) {
    usp_range range = code->range, regions = range;
    if (!can_replace(space, range, &regions))
        return true;
    return usp_space_remove(space, range.start, range.end - range.start, NULL) == USP_OK &&
           add(space, code) &&
           add(space, &(usp_jit_code){{regions.start, range.start}, .name = USP_JIT_REGION}) &&
           add(space, &(usp_jit_code){{range.end, regions.end}, .name = USP_JIT_REGION});
}

static bool place(void *space, const usp_jit_code *code) {
    return usp_space_place_code(space, code);
}

usp_status usp_space_add_perf_map(usp_space *space, const char *path, usp_error *error) {
    usp_landmark start = {0};
    return usp_read_perf_map(path, &start, (usp_jit_visitor){place, space}, error);
}

usp_status usp_space_add_jitdump(usp_space *space, const char *path, usp_error *error) {
    usp_landmark start = {0};
    return usp_read_jitdump(path, &start, (usp_jit_visitor){place, space}, error);
}

/* ART's code cache is a mapping of a file in memory, which a dump lists as if it were a library. */
static bool place_over_cache(void *context, const usp_jit_code *code) {
    usp_space *space = context;
    usp_pin pin = usp_map_pin(&space->modules, code->range.start);
    usp_module_info info = pin.module ? pin.module->info : (usp_module_info){0};
    bool is_cache = info.format == USP_FORMAT_ELF && !*info.code_id && !*info.debug_id &&
                    !info.fingerprint[USP_FINGERPRINT_HEADERS] &&
                    !usp_module_load_part(pin.module, USP_FILE_IMAGE);
    usp_unpin(&pin);
    return (!is_cache || usp_space_remove(space, info.base, info.length, NULL) == USP_OK) &&
           usp_space_place_code(space, code);
}

static usp_status add_objects(usp_space *space, uint64_t descriptor, usp_error *error) {
    usp_interner seen = {0};
    usp_status status = usp_read_gdb_jit(space->arch, &space->memory, descriptor, &seen,
                                         (usp_jit_visitor){place_over_cache, space}, error);
    usp_interner_free(&seen);
    return status;
}

/* An image in memory has only the exported symbols, and a program seldom exports this one. */
static uint64_t find_descriptor(const usp_space *space, usp_module *module) {
    usp_image_file *file = usp_module_load_part(module, USP_FILE_IMAGE);
    uint64_t offset = file ? usp_find_gdb_jit(&file->image) : 0;
    if (offset || !file || file->image.file.size || module->info.format != USP_FORMAT_ELF ||
        usp_locate_file(space->provider, &module->info, USP_FILE_IMAGE, &file, NULL) != USP_OK)
        return offset;
    offset = usp_find_gdb_jit(&file->image);
    usp_image_file_release(file);
    return offset;
}

bool usp_space_add_art_code(usp_space *space, usp_module *module) {
    const char *name = module->info.name;
    bool is_art = strcmp(name, "libart.so") == 0 || strcmp(name, "libartd.so") == 0;
    uint64_t offset = is_art ? find_descriptor(space, module) : 0;
    return !offset || add_objects(space, module->info.base + offset, NULL) != USP_ERROR_NO_MEMORY;
}

usp_status usp_space_add_gdb_jit(usp_space *space, uint64_t descriptor, usp_error *error) {
    if (descriptor)
        return add_objects(space, descriptor, error);
    bool is_found = false;
    usp_status status = USP_OK;
    usp_module *module;
    for (uint64_t next = 0; status == USP_OK && (module = usp_space_next_module(space, next));) {
        uint64_t offset = find_descriptor(space, module);
        if (offset)
            status = add_objects(space, module->info.base + offset, error);
        is_found |= offset != 0;
        next = module->info.base + 1;
        usp_module_release(module);
    }
    return is_found ? status
                    : usp_fail(error, USP_ERROR_NOT_FOUND,
                               "no module has the symbol __jit_debug_descriptor");
}

static usp_status each_registered(usp_space *space, uint64_t address, usp_jit_visitor visitor,
                                  usp_error *error) {
    enum { LARGEST_TABLE = 1 << 28 };
    size_t size = 0;
    for (uint32_t length = 1; length; size += sizeof length + length)
        if (usp_space_read(space, address + size, &length, sizeof length) != sizeof length ||
            (uint64_t)size + length > LARGEST_TABLE)
            return usp_fail(error, USP_ERROR_FORMAT,
                            "the .eh_frame at 0x%" PRIx64 " does not end with a zero length",
                            address);
    uint8_t *copy = usp_alloc(size, 1);
    usp_cfi_section section = {space->arch, .address = address};
    section.bytes = (usp_span){copy, copy ? usp_space_read(space, address, copy, size) : 0};
    bool is_done = copy && usp_each_described_function(&section, visitor);
    usp_free(copy);
    return is_done ? USP_OK : usp_fail_no_memory(error);
}

typedef struct {
    usp_space *space;
    const char *name;
} registration;

static bool place_with_name(void *context, const usp_jit_code *unnamed) {
    const registration *given = context;
    usp_jit_code code = *unnamed;
    code.name = given->name;
    return usp_space_place_code(given->space, &code);
}

usp_status usp_space_register_frames(usp_space *space, uint64_t address, const char *name,
                                     usp_error *error) {
    registration given = {space, name};
    return each_registered(space, address, (usp_jit_visitor){place_with_name, &given}, error);
}

static bool withdraw(void *space, const usp_jit_code *code) {
    usp_range range = code->range, regions = range;
    return !can_replace(space, range, &regions) ||
           usp_space_remove(space, range.start, range.end - range.start, NULL) == USP_OK;
}

usp_status usp_space_deregister_frames(usp_space *space, uint64_t address, usp_error *error) {
    return each_registered(space, address, (usp_jit_visitor){withdraw, space}, error);
}
