#include "space/image_file.h"

#include "analysis/analysis.h"
#include "base/out_of_memory.h"

usp_image_file *usp_image_file_create(bool avoids_malloc) {
    usp_arena arena = {.avoids_malloc = avoids_malloc};
    usp_image_file *file = usp_arena_alloc(&arena, 1, sizeof *file);
    if (!file)
        return NULL;
    file->arena = arena;
    file->path = "";
    file->analysis.image = &file->image;
    atomic_init(&file->references, 1);
    return file;
}

usp_image_file *usp_image_file_retain(usp_image_file *file) {
    if (file)
        atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);
    return file;
}

void usp_image_file_release(usp_image_file *file) {
    if (!file || atomic_fetch_sub(&file->references, 1) != 1)
        return;
    usp_forget_analysis(&file->analysis);
    usp_file_close(&file->file);
    usp_arena_free(&file->arena);
}

/* Reads the image, and hands `file` to `*result` or releases it. */
static usp_status finish(usp_image_file *file, const usp_image_source *source, const char *name,
                         usp_image_file **result, usp_error *error) {
    usp_oom_mark mark = usp_mark_oom();
    usp_status status = usp_image_read(source, &file->arena, &file->image, error);
    if (usp_oom_since(mark)) /* It may lack a table. */
        status = usp_fail_no_memory(error);
    const usp_error *problem = usp_file_problem(source->storage);
    status = problem ? usp_fail_as(error, problem) : usp_blame(error, status, name);
    *result = status == USP_OK ? file : NULL;
    if (status != USP_OK)
        usp_image_file_release(file);
    return status;
}

static usp_image_file *create_for_path(const char *path) {
    usp_image_file *file = usp_image_file_create(false);
    if (file && (file->path = usp_arena_string(&file->arena, path)))
        return file;
    usp_image_file_release(file);
    return NULL;
}

/* `status` is that of opening `file`. */
static usp_status read_opened(usp_image_file *file, usp_status status, usp_cpu cpu,
                              usp_image_file **result, usp_error *error) {
    if (status != USP_OK) {
        usp_image_file_release(file);
        return status;
    }
    usp_image_source source = {.file = usp_span_from(file->file.bytes, file->file_offset),
                               .storage = &file->file,
                               .cpu = cpu};
    return finish(file, &source, file->path, result, error);
}

usp_status usp_image_file_from_path(const char *path, uint64_t offset, usp_cpu cpu,
                                    usp_image_file **result, usp_error *error) {
    usp_image_file *file = create_for_path(path);
    if (!file)
        return usp_fail_no_memory(error);
    file->file_offset = offset;
    return read_opened(file, usp_file_open(&file->file, path, error), cpu, result, error);
}

usp_status usp_image_file_adopt(const char *path, usp_file *opened, usp_image_file **result,
                                usp_error *error) {
    usp_image_file *file = create_for_path(path);
    if (!file) {
        usp_file_close(opened);
        return usp_fail_no_memory(error);
    }
    file->file = *opened;
    return read_opened(file, USP_OK, USP_CPU_UNKNOWN, result, error);
}

usp_status usp_image_file_from_bytes(const char *name, usp_span bytes, bool copy, usp_cpu cpu,
                                     usp_image_file **result, usp_error *error) {
    usp_image_file *file = usp_image_file_create(false);
    if (file && copy)
        bytes.data = (const uint8_t *)usp_arena_text(&file->arena, bytes.data, bytes.size);
    if (!file || (copy && !bytes.data)) {
        usp_image_file_release(file);
        return usp_fail_no_memory(error);
    }
    return finish(file, &(usp_image_source){.file = bytes, .cpu = cpu}, name, result, error);
}

typedef struct {
    const usp_memory *memory;
    uint64_t base;
    usp_arena *arena;
    uint64_t budget; /* Headers can claim the same memory any number of times. */
    bool is_refused;
} mapping;

uint64_t usp_memory_readable(const usp_memory *memory, uint64_t address, uint64_t size) {
    enum { PAGE = 4096 };
    uint64_t readable = 0;
    for (uint8_t byte; readable < size && usp_memory_read(memory, address + readable, &byte, 1);)
        readable += PAGE - (address + readable) % PAGE;
    return usp_min(readable, size);
}

static usp_span view_or_copy(mapping *image, uint64_t offset, uint64_t size) {
    const usp_memory *memory = image->memory;
    uint64_t address = image->base + offset;
    size_t viewed = 0;
    const uint8_t *view = memory->view ? memory->view(memory->context, address, &viewed) : NULL;
    uint8_t byte;
    if (view && (viewed >= size || !usp_memory_read(memory, address + viewed, &byte, 1)))
        return (usp_span){view, usp_clamp(size, viewed)};

    size_t wanted = (size_t)usp_memory_readable(memory, address, usp_min(size, image->budget));
    image->budget -= wanted;
    uint8_t *copy = wanted ? usp_arena_alloc(image->arena, wanted, 1) : NULL;
    return (usp_span){copy, copy ? usp_memory_read(memory, address, copy, wanted) : 0};
}

static usp_span read_mapping(void *context, uint64_t offset, uint64_t size) {
    mapping *image = context;
    _Atomic int64_t *allowance = image->memory->image_allowance;
    image->is_refused |= allowance && atomic_load(allowance) <= 0;
    usp_span bytes = image->is_refused ? (usp_span){0} : view_or_copy(image, offset, size);
    if (allowance) /* A read that fails takes time too. */
        atomic_fetch_sub(allowance, (int64_t)usp_max(bytes.size, 64));
    return bytes;
}

usp_status usp_image_file_from_memory(const char *name, const usp_memory *memory, uint64_t base,
                                      uint64_t length, usp_image_file **result, usp_error *error) {
    enum { MOST_COPIED = 1 << 30 };
    usp_image_file *file = usp_image_file_create(false);
    if (!file)
        return usp_fail_no_memory(error);
    mapping image = {memory, base, &file->arena, MOST_COPIED, false};
    usp_image_source source = {.storage = memory->storage,
                               .mapped = read_mapping,
                               .context = &image,
                               .mapped_at = base,
                               .mapped_size = length};
    usp_status status = finish(file, &source, name, result, error);
    if (!image.is_refused)
        return status;
    usp_image_file_release(*result);
    *result = NULL;
    return usp_fail(error, USP_ERROR_LIMIT,
                    "the dump's modules claim its memory more often than the limit, so this one is "
                    "not read from there");
}
