#include "space/module.h"

#include "base/out_of_memory.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/elf/fingerprint.h"
#include "space/image_cache.h"

static const char *either(const char *given, const char *fallback) {
    return given && *given ? given : fallback;
}

static void complete_from(const usp_image_file *file, usp_module_info *info) {
    const usp_image *image = &file->image;
    info->format = info->format ? info->format : image->format;
    info->cpu = image->arch ? image->arch->cpu : info->cpu;
    info->length = info->length ? info->length : image->size;
    info->path = either(info->path, file->path);
    info->code_id = either(info->code_id, image->code_id);
    info->debug_id = either(info->debug_id, image->debug_id);
    info->debug_file = either(info->debug_file, image->debug_file);
    if (!info->fingerprint[USP_FINGERPRINT_SEGMENTS] && !*image->code_id)
        usp_fingerprint_image(image, info->fingerprint);
}

/* Embedders often know only a build id, and Breakpad files go by the id that follows from it. */
static void derive_debug_id(const char *code_id, char debug_id[USP_DEBUG_ID_CAPACITY]) {
    uint8_t bytes[16];
    usp_debug_id_from_build_id((usp_span){bytes, usp_parse_hex(code_id, bytes, sizeof bytes)},
                               debug_id);
}

usp_status usp_read_module_info(usp_module_info *info, const usp_module_info *given,
                                usp_error *error) {
    usp_status status = USP_SIZED_READ(usp_module_info, file_offset, info, given, error);
    if (status != USP_OK)
        return status;
    if (info->format > USP_FORMAT_RUNTIME)
        return usp_fail(error, USP_ERROR_ARGUMENT, "this version knows no `format` %u",
                        info->format);
    return usp_check_flags("usp_module_info", info->flags, USP_MODULE_UNTRUSTED_PATH, error);
}

usp_module *usp_module_create(const usp_module_info *given, usp_image_file *image,
                              bool avoids_malloc) {
    usp_module_info info = *given;
    info.size = sizeof info;
    if (image)
        complete_from(image, &info);
    info.name = either(info.name, usp_path_name(either(info.path, "")));
    if (info.format != USP_FORMAT_PE && info.format != USP_FORMAT_RUNTIME)
        info.debug_file = either(info.debug_file, info.name);
    char debug_id[USP_DEBUG_ID_CAPACITY];
    if (info.format == USP_FORMAT_ELF && !either(info.debug_id, NULL)) {
        derive_debug_id(either(info.code_id, ""), debug_id);
        info.debug_id = debug_id;
    }

    usp_arena arena = {.avoids_malloc = avoids_malloc};
    usp_module *module = usp_arena_alloc(&arena, 1, sizeof *module);
    const char **strings[] = {&info.path, &info.name, &info.code_id, &info.debug_id,
                              &info.debug_file};
    for (size_t i = 0; module && i < USP_COUNT(strings); i++) {
        *strings[i] = usp_arena_string(&arena, *strings[i]);
        module = *strings[i] ? module : NULL;
    }
    if (!module) {
        usp_arena_free(&arena);
        return NULL;
    }
    module->info = info;
    module->arena = arena;
    atomic_init(&module->references, 1);
    module->parts[USP_FILE_IMAGE].file = usp_image_file_retain(image);
    atomic_init(&module->parts[USP_FILE_IMAGE].is_settled, image != NULL);
    return module;
}

usp_module *usp_module_retain(usp_module *module) {
    if (module)
        atomic_fetch_add_explicit(&module->references, 1, memory_order_relaxed);
    return module;
}

void usp_module_release(usp_module *module) {
    if (!module || atomic_fetch_sub(&module->references, 1) != 1)
        return;
    for (size_t kind = 0; kind < USP_PART_COUNT; kind++)
        usp_image_file_release(module->parts[kind].file);
    usp_arena_free(&module->arena);
}

void usp_module_detach(usp_module *module) {
    usp_mutex_lock(&module->loading);
    module->provider = (usp_provider){0};
    module->memory = (usp_memory){0};
    usp_mutex_unlock(&module->loading);
}

void usp_module_describe(const usp_module *module, usp_module_info *info) {
    USP_SIZED_WRITE(usp_module_info, file_offset, info, &module->info);
}

bool usp_is_same_build(const usp_module_info *a, const usp_module_info *b) {
    return a->length == b->length && strcmp(a->code_id, b->code_id) == 0 &&
           usp_fingerprints_agree(a->fingerprint, b->fingerprint);
}

static usp_image_file *file_at(const usp_module *module, const char *path, bool is_trusted) {
    usp_module_info info = module->info;
    info.path = path;
    if (is_trusted)
        info.flags &= ~(uint32_t)USP_MODULE_UNTRUSTED_PATH;
    usp_image_file *file;
    usp_locate_file((usp_provider){0}, &info, USP_FILE_IMAGE, &file, NULL);
    return file;
}

usp_image_file *usp_module_file_at(const usp_module *module, const char *path) {
    return file_at(module, path, false);
}

usp_image_file *usp_module_open_mapped(const usp_module *module) {
    if (module->mapped_path) /* The kernel or the user gave this, not a dump. */
        return file_at(module, module->mapped_path, true);
    return module->open_mapped ? module->open_mapped(module) : NULL;
}

usp_image_file *usp_module_accept(const usp_module *module, usp_image_file *file) {
    if (file && usp_check_identity(&module->info, &file->image, NULL) == USP_OK)
        return file;
    usp_image_file_release(file);
    return NULL;
}

usp_image_file *usp_module_mapped_image(const usp_module *module, const usp_memory *memory,
                                        usp_error *error) {
    usp_image_file *file;
    usp_error own;
    usp_status status =
        usp_image_file_from_memory("", memory, module->info.base, module->info.length, &file, &own);
    if (status == USP_ERROR_LIMIT && error)
        *error = own;
    return status == USP_OK ? usp_module_accept(module, file) : NULL;
}

/* An embedder may give no id, and then the headers in memory can still tell a replaced file. */
static void fingerprint_headers(const usp_module *module, usp_module_info *info) {
    uint8_t page[4096];
    usp_elf elf;
    if (*info->code_id || info->fingerprint[USP_FINGERPRINT_HEADERS])
        return;
    size_t size = usp_memory_read(&module->memory, info->base, page, sizeof page);
    if (usp_elf_open(&elf, (usp_span){page, size}, NULL) == USP_OK)
        info->fingerprint[USP_FINGERPRINT_HEADERS] = usp_fingerprint_headers(&elf);
}

/* The status and message are the file's, even if memory stands in for it: a dump often holds the
 * headers and nothing more, and then the missing file is what the user needs to hear of. */
static usp_status seek_image(const usp_module *module, usp_image_file **file, usp_error *error) {
    *file = usp_module_open_mapped(module);
    if (*file)
        return USP_OK;
    if (module->open_mapped)
        return usp_fail(error, USP_ERROR_NOT_FOUND,
                        "it is unloaded, and its file is gone or has changed");
    usp_module_info info = module->info;
    fingerprint_headers(module, &info);
    usp_status status = usp_locate_file(module->provider, &info, USP_FILE_IMAGE, file, error);
    if (status == USP_OK)
        return status;
    *file = usp_module_mapped_image(module, &module->memory, error);
    return error->status == USP_ERROR_LIMIT ? USP_ERROR_LIMIT : status;
}

static usp_status seek_tables(const usp_module *module, usp_file_kind kind, usp_image_file **file,
                              usp_error *error) {
    /* An image in memory lacks the sections that are not loaded, such as .debug_frame. */
    const usp_image_file *image = usp_module_part(module, USP_FILE_IMAGE);
    if (kind == USP_FILE_DEBUG && image && !image->image.file.size && !module->provider.provide) {
        *file = module->open_mapped ? module->open_mapped(module)
                                    : usp_module_file_at(module, module->info.path);
        if (*file)
            return USP_OK;
    }
    /* The image may know ids that the dump left out. */
    usp_module_info info = module->info;
    if (image)
        complete_from(image, &info);
    return usp_locate_file(module->provider, &info, kind, file, error);
}

/* What is found while memory is short may be second best, so the part is then left for later. */
static void settle(usp_module *module, usp_file_kind kind) {
    usp_oom_mark mark = usp_mark_oom();
    usp_image_file *file;
    usp_error error;
    usp_status status = kind == USP_FILE_IMAGE ? seek_image(module, &file, &error)
                                               : seek_tables(module, kind, &file, &error);
    const char *problem = status == USP_OK || usp_oom_since(mark)
                              ? NULL
                              : usp_arena_string(&module->arena, error.message);
    if (usp_oom_since(mark)) {
        usp_image_file_release(file);
        return;
    }
    usp_part *part = &module->parts[kind];
    part->file = file;
    part->status = status;
    part->problem = problem;
    atomic_store_explicit(&part->is_settled, true, memory_order_release);
}

usp_image_file *usp_module_load_part(usp_module *module, usp_file_kind kind) {
    usp_part *part = &module->parts[kind];
    if (atomic_load_explicit(&part->is_settled, memory_order_acquire))
        return part->file;
    usp_mutex_lock(&module->loading);
    if (!atomic_load(&part->is_settled))
        settle(module, kind);
    usp_mutex_unlock(&module->loading);
    return usp_module_part(module, kind);
}

const usp_error *usp_module_file_problem(const usp_module *module) {
    const usp_error *problem = NULL;
    for (usp_file_kind kind = 0; !problem && kind < USP_PART_COUNT; kind++) {
        const usp_image_file *file = usp_module_part(module, kind);
        problem = file ? usp_file_problem(&file->file) : NULL;
    }
    return problem;
}

usp_status usp_module_load(usp_module *module, usp_error *error) {
    const usp_error *problem = usp_module_file_problem(module);
    if (problem)
        return usp_fail_as(error, problem);
    const usp_part *image = &module->parts[USP_FILE_IMAGE];
    for (usp_file_kind kind = 0; kind < USP_PART_COUNT; kind++) {
        const usp_image_file *file = usp_module_load_part(module, kind);
        if (!atomic_load(&module->parts[kind].is_settled))
            return usp_blame(error, usp_fail_no_memory(error), module->info.name);
        if (image->status == USP_OK || (file && file->image.table_count))
            return USP_OK;
    }
    return usp_fail(error, image->status, "%s: %s", module->info.name, image->problem);
}

usp_status usp_module_open(const char *path, usp_cpu cpu, usp_module **module, usp_error *error) {
    usp_image_file *file;
    *module = NULL;
    usp_status status = usp_image_cache_open(path, 0, cpu, &file, error);
    if (status != USP_OK)
        return status;
    usp_module_info info = {.base = file->image.base, .cpu = cpu};
    /* A file of tables alone does not say how large its module is. */
    info.length = file->image.size ? 0 : UINT32_MAX;
    status = usp_blame(error, usp_check_identity(&info, &file->image, error), path);
    if (status == USP_OK)
        *module = usp_module_create(&info, file, false);
    usp_image_file_release(file);
    return status == USP_OK && !*module ? usp_fail_no_memory(error) : status;
}
