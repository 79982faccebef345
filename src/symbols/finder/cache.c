#include "symbols/finder/cache.h"

#include "base/folder.h"
#include "base/stream.h"
#include "formats/breakpad/breakpad.h"
#include "space/locate.h"
#include "symbols/finder/cabinet.h"
#include "symbols/finder/cache_index.h"
#include "symbols/finder/zip.h"

usp_status usp_fail_no_cache(usp_error *error) {
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "there is no cache folder to put it in");
}

static const char *cached_path(usp_search *search, const char *cache, const char *key) {
    return cache && key ? usp_wanted_format(&search->wanted, "%s/%s", cache, key) : NULL;
}

bool usp_cache_offer(usp_search *search, const char *cache, const char *key) {
    bool is_found = usp_search_offer(search, cached_path(search, cache, key));
    if (is_found)
        usp_cache_index_touch(cache, key);
    return is_found;
}

/* Every format but Breakpad's says how long it is. A Breakpad file can be seen to be cut only in
 * the middle of a line, and one from an editor may end so too. */
static usp_status check_end(const usp_image *image, bool is_unframed, bool *is_whole,
                            usp_error *error) {
    bool is_text = usp_is_breakpad(image->file);
    *is_whole = !image->is_cut && !(is_text && is_unframed);
    if (!image->is_cut || (is_text && !is_unframed))
        return USP_OK;
    return usp_fail(error, is_unframed ? USP_ERROR_IO : USP_ERROR_FORMAT, "%s was cut: %s",
                    is_unframed ? "the download" : "the file",
                    is_text ? "it ends in the middle of a line"
                            : "it is shorter than its headers say");
}

static usp_status verify(const usp_search *search, const usp_file *file, bool is_unframed,
                         bool *is_whole, usp_error *error) {
    if (usp_span_starts_with(file->bytes, "<", 1))
        return usp_fail(error, USP_ERROR_FORMAT, "is a web page, not the file");
    usp_arena arena = {0};
    usp_image image;
    usp_image_source source = {.file = file->bytes, .storage = file, .cpu = search->module->cpu};
    usp_status status = usp_image_read(&source, &arena, &image, error);
    if (status == USP_ERROR_FORMAT && is_unframed)
        usp_blame(error, status, "the download may have been cut");
    if (status == USP_OK)
        status = check_end(&image, is_unframed, is_whole, error);
    source.file = usp_slice_for(search->module, file->bytes, file);
    if (status == USP_OK && source.file.data != file->bytes.data)
        status = usp_image_read(&source, &arena, &image, error);
    if (status == USP_OK)
        status = usp_check_identity(search->module, &image, error);
    if (status == USP_OK && !image.code_id[0] && !image.debug_id[0])
        status = usp_fail(error, USP_ERROR_MISMATCH, "has no id to show that it is the right file");
    usp_arena_free(&arena);
    return status;
}

/* Windows replaces no file that is in use. Whoever uses it has won a race for the same file. */
static usp_status move_in(const char *from, const char *to, usp_error *error) {
    usp_file_identity ours, theirs;
    usp_status status = usp_folder_create_for(to, error);
    if (status == USP_OK)
        status = usp_path_rename(from, to, error);
    bool is_there = status != USP_OK && usp_file_identify(to, &theirs, NULL) == USP_OK &&
                    usp_file_identify(from, &ours, NULL) == USP_OK && ours.size == theirs.size;
    return is_there ? USP_OK : status;
}

static usp_status admit_plain(usp_search *search, usp_arrival arrival, const char *cache,
                              const char *key, bool *is_accepted, usp_error *error) {
    const char *to = cached_path(search, cache, key);
    usp_file file;
    usp_status status = to ? usp_file_open(&file, arrival.path, error) : usp_fail_no_cache(error);
    if (status != USP_OK)
        return status;
    bool is_whole = false;
    status = verify(search, &file, arrival.is_unframed, &is_whole, error);
    if (status == USP_OK && !is_whole) {
        usp_span bytes = usp_file_load(&file, file.bytes);
        status =
            usp_request_offer_bytes(search->request, arrival.name, bytes.data, bytes.size, error);
        *is_accepted = status == USP_OK;
    }
    usp_file_close(&file);
    if (status == USP_OK && is_whole)
        status = move_in(arrival.path, to, error);
    if (status != USP_OK)
        return status;
    usp_search_report(search, arrival.name, NULL);
    if (is_whole) {
        usp_cache_index_add(&search->finder->options, cache, key);
        *is_accepted = usp_search_offer(search, to);
    }
    return USP_OK;
}

typedef usp_status (*expander)(const char *path, const char *to, usp_error *error);

/* NULL if the file is not compressed. Stores give both kinds the same name. */
static expander expander_for(const char *path) {
    usp_input input;
    if (usp_input_open_regular(&input, path, NULL) != USP_OK)
        return NULL;
    usp_span magic = usp_input_peek(&input, 4);
    expander expand = usp_span_has_prefix(magic, USP_LITERAL("MSCF"))     ? usp_cabinet_expand
                      : usp_span_has_prefix(magic, USP_LITERAL("PK\3\4")) ? usp_zip_expand
                                                                          : NULL;
    usp_input_close(&input);
    return expand;
}

static usp_status admit_compressed(usp_search *search, usp_arrival arrival, expander expand,
                                   const char *cache, const char *key, bool *is_accepted,
                                   usp_error *error) {
    usp_scratch_file expanded;
    usp_status status =
        cache ? usp_scratch_create(&expanded, cache, error) : usp_fail_no_cache(error);
    if (status != USP_OK)
        return status;
    usp_scratch_close(&expanded, NULL);
    status = expand(arrival.path, expanded.path, error);
    /* An archive knows the length of what it holds, however it came. */
    usp_arrival content = {.path = expanded.path, .name = arrival.name};
    if (status == USP_OK)
        status = admit_plain(search, content, cache, key, is_accepted, error);
    usp_scratch_discard(&expanded);
    return status;
}

usp_status usp_cache_admit(usp_search *search, usp_arrival arrival, const char *cache,
                           const char *key, bool *is_accepted, usp_error *error) {
    *is_accepted = false;
    expander expand = expander_for(arrival.path);
    return expand ? admit_compressed(search, arrival, expand, cache, key, is_accepted, error)
                  : admit_plain(search, arrival, cache, key, is_accepted, error);
}

bool usp_cache_offer_stored(usp_search *search, const char *path) {
    expander expand = path[strlen(path) - 1] == '_' ? expander_for(path) : NULL;
    if (!expand)
        return usp_search_offer(search, path);
    const char *cache = search->finder->options.cache_folder, *key = search->wanted.store_key;
    const char *to = cached_path(search, cache, key);
    uint64_t modified_ns;
    if (to && usp_path_modified(to, &modified_ns))
        return usp_cache_offer(search, cache, key);
    usp_error error;
    bool is_accepted = false;
    usp_arrival arrival = {.path = path, .name = path};
    if (admit_compressed(search, arrival, expand, cache, key, &is_accepted, &error) != USP_OK)
        usp_search_fail(search, path, &error);
    return is_accepted;
}
