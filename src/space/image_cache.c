#include "space/image_cache.h"

#include "base/alloc.h"
#include "space/bundle.h"

/* The shared files, least recently used first. Each holds one reference. */
static struct {
    usp_mutex lock;
    USP_VECTOR(usp_image_file *) files;
    uint32_t limit;
} shared = {.limit = 256};

static void unlist(size_t index) {
    usp_image_file **files = shared.files.items;
    memmove((void *)(files + index), (void *)(files + index + 1),
            (--shared.files.count - index) * sizeof(usp_image_file *));
}

static void trim(void) {
    while (shared.files.count > shared.limit) {
        usp_image_file_release(shared.files.items[0]);
        unlist(0);
    }
}

void usp_image_cache_after_fork(void) {
    if (usp_mutex_reset(&shared.lock))
        memset(&shared.files, 0, sizeof shared.files);
    for (size_t i = 0; i < shared.files.count; i++)
        usp_analysis_after_fork(&shared.files.items[i]->analysis);
}

void usp_set_image_cache_limit(uint32_t count) {
    usp_mutex_lock(&shared.lock);
    shared.limit = count;
    trim();
    if (!count) {
        usp_free((void *)shared.files.items);
        memset(&shared.files, 0, sizeof shared.files);
    }
    usp_mutex_unlock(&shared.lock);
}

static usp_image_file *find_shared(const char *path, const usp_file_identity *identity,
                                   uint64_t offset, usp_cpu cpu) {
    usp_image_file *found = NULL;
    usp_mutex_lock(&shared.lock);
    for (size_t i = shared.files.count; !found && i-- > 0;) {
        usp_image_file *file = shared.files.items[i];
        if (memcmp(&file->file.identity, identity, sizeof *identity) != 0 ||
            (file->file.pager && usp_file_is_to_be_copied(identity)) ||
            usp_file_problem(&file->file) || file->file_offset != offset ||
            strcmp(file->path, path) != 0 ||
            (cpu && file->image.arch && file->image.arch->cpu != cpu))
            continue;
        found = usp_image_file_retain(file);
        unlist(i);
        shared.files.items[shared.files.count++] = file;
    }
    usp_mutex_unlock(&shared.lock);
    return found;
}

static void share(usp_image_file *file) {
    usp_mutex_lock(&shared.lock);
    if (shared.limit && usp_vector_push(&shared.files, file))
        usp_image_file_retain(file);
    trim();
    usp_mutex_unlock(&shared.lock);
}

static usp_status open_file(const char *path, uint64_t offset, usp_cpu cpu, usp_image_file **result,
                            usp_error *error) {
    usp_file_identity identity;
    usp_status status = usp_file_identify(path, &identity, error);
    *result = status == USP_OK ? find_shared(path, &identity, offset, cpu) : NULL;
    if (status != USP_OK || *result)
        return status;

    status = usp_image_file_from_path(path, offset, cpu, result, error);
    if (status == USP_OK)
        share(*result);
    return status;
}

usp_status usp_image_cache_open(const char *path, uint64_t offset, usp_cpu cpu,
                                usp_image_file **result, usp_error *error) {
    char *inside = usp_bundle_file(path);
    usp_status status = open_file(inside ? inside : path, offset, cpu, result, error);
    if (inside)
        usp_free(inside);
    return status;
}
