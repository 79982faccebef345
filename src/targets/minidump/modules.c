/* The modules in a minidump. Every system's are described in Windows' terms. */
#include "targets/minidump/source.h"

#include "base/text.h"
#include "formats/pe/pe.h"
#include "targets/function_table.h"

enum { MODULE_SIZE = 108, UNLOADED_SIZE = 24, VERSION = 24, CODEVIEW = 76 };

typedef struct {
    usp_module_info info;
    char code_id[USP_ID_CAPACITY], debug_id[USP_DEBUG_ID_CAPACITY];
} description;

static usp_format format_of(usp_os os) {
    if (os == USP_OS_MACOS || os == USP_OS_IOS)
        return USP_FORMAT_MACHO;
    return os == USP_OS_WINDOWS ? USP_FORMAT_PE : os ? USP_FORMAT_ELF : USP_FORMAT_UNKNOWN;
}

/* Both kinds of record begin with the base, size, checksum, timestamp and name. */
static bool describe(usp_target *target, const usp_minidump *dump, const usp_minidump_list *list,
                     size_t index, description *module) {
    const uint8_t *entry = usp_minidump_item(list, index);
    *module = (description){
        .info = {
            .size = sizeof module->info,
            .format = format_of(target->info.os),
            .cpu = target->info.cpu,
            .base = usp_load64(entry),
            .length = usp_load32(entry + 8),
            .path = usp_minidump_string(dump, list, usp_load32(entry + 20), &target->arena),
            .code_id = module->code_id,
            .debug_id = module->debug_id,
            .debug_file = "",
        }};
    if (!module->info.path)
        return false;
    module->info.name = usp_path_name(module->info.path);
    if (module->info.format == USP_FORMAT_PE)
        usp_pe_code_id(usp_load32(entry + 16), usp_load32(entry + 8), module->code_id);
    return true;
}

static void identify(description *module, usp_span codeview) {
    const char *pdb_path = usp_pe_read_codeview(codeview, module->debug_id);
    usp_text code_id;
    if (usp_span_starts_with(codeview, "LEpB", 4)) {
        usp_span build_id = usp_span_from(codeview, 4);
        code_id = usp_text_in(module->code_id, sizeof module->code_id);
        usp_text_add_hex(&code_id, build_id, false);
        usp_debug_id_from_build_id(build_id, module->debug_id);
        module->info.format = USP_FORMAT_ELF;
    }
    /* An id of zeros is how some writers say that they found none. */
    if (!module->debug_id[strspn(module->debug_id, "0")]) {
        module->debug_id[0] = 0;
        if (module->info.format != USP_FORMAT_PE)
            module->code_id[0] = 0;
    } else if (module->info.format == USP_FORMAT_MACHO) {
        code_id = usp_text_in(module->code_id, sizeof module->code_id);
        usp_text_add(&code_id, "%.32s", module->debug_id);
    }
    if (pdb_path && *pdb_path)
        module->info.debug_file = usp_path_name(pdb_path);
    else if (module->info.format != USP_FORMAT_PE)
        module->info.debug_file = module->info.name;
}

/* A VS_FIXEDFILEINFO. For ELF, Breakpad gives each number of a soname a whole field. */
static void set_version(usp_target *target, usp_format format, const uint8_t *fixed) {
    const uint32_t signature = 0xfeef04bd, revision = 0x10000;
    if (usp_load32(fixed) != signature || usp_load32(fixed + 4) != revision)
        return;
    uint32_t high = usp_load32(fixed + 8), low = usp_load32(fixed + 12);
    char version[48];
    usp_text text = usp_text_in(version, sizeof version);
    if (format == USP_FORMAT_ELF)
        usp_text_add(&text, "%u.%u.%u.%u", high, low, usp_load32(fixed + 16),
                     usp_load32(fixed + 20));
    else
        usp_text_add(&text, "%u.%u.%u.%u", high >> 16, high & 0xffff, low >> 16, low & 0xffff);
    usp_target_set_version(target, version);
}

static bool add_loaded(usp_target *target, const usp_minidump *dump) {
    usp_minidump_list list = usp_minidump_plain_list(dump, USP_STREAM_MODULES, MODULE_SIZE);
    usp_minidump_warn_if_cut(target, &list, "modules");
    for (size_t i = 0; i < list.count; i++) {
        enum { LONGEST_CODEVIEW = 4096 };
        const uint8_t *entry = usp_minidump_item(&list, i);
        description module;
        if (!describe(target, dump, &list, i, &module))
            return false;
        identify(&module,
                 usp_span_clip(usp_minidump_location(dump, entry + CODEVIEW), 0, LONGEST_CODEVIEW));
        if (!usp_target_add_module(target, &module.info))
            return false;
        set_version(target, module.info.format, entry + VERSION);
    }
    return true;
}

uint64_t usp_minidump_modules_end(const usp_minidump *dump) {
    usp_minidump_list list = usp_minidump_plain_list(dump, USP_STREAM_MODULES, MODULE_SIZE);
    uint64_t end = 0;
    for (size_t i = 0; i < list.count; i++) {
        const uint8_t *entry = usp_minidump_item(&list, i);
        end = usp_max(end, usp_load64(entry) + usp_load32(entry + 8));
    }
    return end;
}

static bool add_unloaded(usp_target *target, const usp_minidump *dump) {
    usp_minidump_list list =
        usp_minidump_sized_list(dump, USP_STREAM_UNLOADED_MODULES, UNLOADED_SIZE);
    usp_minidump_warn_if_cut(target, &list, "unloaded modules");
    for (size_t i = 0; i < list.count; i++) {
        description module;
        if (!describe(target, dump, &list, i, &module))
            return false;
        module.info.code_id = usp_arena_string(&target->arena, module.code_id);
        module.info.debug_id = "";
        if (!module.info.code_id || !usp_vector_push(&target->unloaded_modules, module.info))
            return false;
    }
    return true;
}

static bool add_function_tables(usp_target *target, const usp_minidump *dump) {
    usp_stream stream = usp_minidump_stream(dump, USP_STREAM_FUNCTION_TABLES);
    usp_reader reader = {.span = stream.bytes};
    uint32_t header_size = usp_read32(&reader), descriptor_size = usp_read32(&reader);
    uint32_t native_size = usp_read32(&reader), entry_size = usp_read32(&reader);
    uint32_t count = usp_read32(&reader);
    usp_reader_seek(&reader, (uint64_t)header_size + usp_read32(&reader));
    if (!entry_size || entry_size != usp_function_entry_size(target->info.cpu))
        count = 0;
    for (uint32_t i = 0; i < count && !reader.problem; i++) {
        usp_reader descriptor = {.span = usp_read_span(&reader, descriptor_size)};
        usp_range code;
        code.start = usp_read64(&descriptor);
        code.end = usp_read64(&descriptor);
        usp_function_table table = {.base = usp_read64(&descriptor)};
        usp_reader_skip(&reader, native_size);
        table.entries = usp_read_span(&reader, (uint64_t)usp_read32(&descriptor) * entry_size);
        usp_reader_skip(&reader, usp_min(usp_read32(&descriptor), usp_reader_left(&reader)));
        if (descriptor.problem)
            usp_reader_fail(&reader, descriptor.problem);
        if (!reader.problem && !usp_target_add_function_table(target, code, &table))
            return false;
    }
    if (stream.stated_size && reader.problem)
        usp_target_warn(target, "the function tables of generated code are cut or damaged");
    return true;
}

bool usp_minidump_add_modules(usp_target *target, const usp_minidump *dump) {
    return add_loaded(target, dump) && add_unloaded(target, dump) &&
           add_function_tables(target, dump);
}
