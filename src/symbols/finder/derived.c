#include "symbols/finder/derived.h"

#include "base/folder.h"
#include "base/text.h"
#include "symbols/finder/cache_index.h"
#include "symbols/finder/finder.h"

#include <inttypes.h>

typedef struct {
    const usp_finder_options *options;
    char key[256];
    char *path;
} cache_place;

/* Tools such as dwz and strip keep a file's id, so its size and time are part of the key. */
static bool find_place(usp_provider provider, const usp_image_file *source, const char *role,
                       cache_place *place) {
    const usp_finder *finder = provider.provide == usp_finder_provide ? provider.context : NULL;
    const usp_file_identity *identity = &source->file.identity;
    if (!finder || !(finder->options.flags & USP_FINDER_KEEP_INFLATED) ||
        !finder->options.cache_folder || !source->image.code_id[0] || !identity->modified_ns)
        return false;
    place->options = &finder->options;
    usp_text key = usp_text_in(place->key, sizeof place->key);
    usp_text_add(&key, "derived/%.128s/%s-" USP_VERSION "-%" PRIx64 "-%" PRIx64,
                 source->image.code_id, role, identity->size, identity->modified_ns);
    place->path = usp_format_string("%s/%s", finder->options.cache_folder, place->key);
    return place->path != NULL;
}

bool usp_open_derived(usp_provider provider, const usp_image_file *source, const char *role,
                      usp_derived *derived) {
    cache_place place;
    if (!find_place(provider, source, role, &place))
        return false;
    derived->path = place.path;
    if (usp_file_open(&derived->file, place.path, NULL) != USP_OK ||
        !usp_file_check_sums(&derived->file, place.path)) {
        usp_close_derived(derived);
        return false;
    }
    usp_cache_index_touch(place.options->cache_folder, place.key);
    return true;
}

void usp_close_derived(usp_derived *derived) {
    bool is_damaged = usp_file_problem(&derived->file) != NULL;
    usp_file_close(&derived->file);
    if (is_damaged)
        usp_path_remove(derived->path);
    usp_free(derived->path);
    derived->path = NULL;
}

typedef struct {
    uint8_t chunk[USP_FILE_CHUNK];
    size_t filled;
    USP_VECTOR(uint64_t) sums;
} summed_chunks;

static bool write_summed(usp_scratch_file *copy, summed_chunks *chunks, usp_span bytes) {
    for (size_t at = 0, size; at < bytes.size; at += size) {
        size = usp_clamp(bytes.size - at, USP_FILE_CHUNK - chunks->filled);
        memcpy(chunks->chunk + chunks->filled, bytes.data + at, size);
        chunks->filled = (chunks->filled + size) % USP_FILE_CHUNK;
        if (!chunks->filled && !usp_vector_push(&chunks->sums, usp_file_chunk_sum(chunks->chunk)))
            return false;
    }
    return usp_scratch_write(copy, bytes.data, bytes.size, NULL) == USP_OK;
}

static bool write_parts(usp_scratch_file *copy, const usp_file *storage, const usp_span *parts,
                        size_t count) {
    static const uint8_t padding[USP_FILE_CHUNK] = {0};
    summed_chunks chunks = {0};
    bool is_written = true;
    for (size_t i = 0; is_written && i < count; i++)
        is_written = usp_file_load(storage, parts[i]).size == parts[i].size &&
                     write_summed(copy, &chunks, parts[i]);
    is_written = is_written &&
                 write_summed(copy, &chunks, (usp_span){padding, sizeof padding - chunks.filled}) &&
                 usp_scratch_write(copy, chunks.sums.items, chunks.sums.count * sizeof(uint64_t),
                                   NULL) == USP_OK;
    usp_free(chunks.sums.items);
    return is_written && usp_scratch_close(copy, NULL) == USP_OK;
}

void usp_keep_derived(usp_provider provider, const usp_image_file *source, const char *role,
                      const usp_span *parts, size_t count) {
    cache_place place;
    usp_scratch_file copy;
    if (!find_place(provider, source, role, &place))
        return;
    const char *cache = place.options->cache_folder;
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    /* It is not worth the room of the downloads that it would push out of a small cache. */
    if (size <= place.options->cache_bytes / 8 &&
        usp_scratch_create(&copy, cache, NULL) == USP_OK) {
        if (write_parts(&copy, &source->file, parts, count) &&
            usp_folder_create_for(place.path, NULL) == USP_OK &&
            usp_path_rename(copy.path, place.path, NULL) == USP_OK)
            usp_cache_index_add(place.options, cache, place.key);
        usp_scratch_discard(&copy);
    }
    usp_free(place.path);
}
