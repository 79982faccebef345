/* Copies of local files, for recordings that outlive a build. A link would not do, since `cp` and
 * some linkers write into the old file. */
#include "base/folder.h"
#include "space/module.h"
#include "symbols/debug_file.h"
#include "symbols/finder/cache.h"
#include "symbols/finder/cache_index.h"

#include <inttypes.h>

/* NULL if the module has nothing to be known by. */
static const char *key_of(usp_wanted *wanted, const usp_module_info *module, usp_file_kind kind) {
    const char *id = module->code_id ? module->code_id : "";
    const char *role = kind == USP_FILE_IMAGE ? "executable" : "debuginfo";
    const uint64_t *print = module->fingerprint;
    if (kind == USP_FILE_BREAKPAD || id[strspn(id, "0123456789abcdefABCDEF")])
        return NULL;
    if (*id)
        return usp_wanted_format(wanted, "kept/%.128s/%s", id, role);
    return print[0] ? usp_wanted_format(wanted, "kept/%" PRIx64 "-%" PRIx64 "-%" PRIx64 "/%s",
                                        print[0], print[1], print[2], role)
                    : NULL;
}

/* NULL if there can be none. */
static const char *path_of(usp_wanted *wanted, const char *cache, const char *key) {
    return cache && key ? usp_wanted_format(wanted, "%s/%s", cache, key) : NULL;
}

bool usp_search_kept(usp_search *search) {
    const char *cache = search->finder->options.cache_folder;
    const char *key = key_of(&search->wanted, search->module, search->kind);
    const char *path = path_of(&search->wanted, cache, key);
    uint64_t modified_ns;
    return path && usp_path_modified(path, &modified_ns) && usp_cache_offer(search, cache, key);
}

/* From the open file, which may have no name any more. */
static usp_status copy_file(const usp_file *file, usp_scratch_file *copy, usp_error *error) {
    enum { PIECE = 256 << 10 };
    void *buffer = usp_realloc(NULL, PIECE, 1);
    usp_status status = buffer ? USP_OK : usp_fail_no_memory(error);
    for (size_t at = 0; status == USP_OK && at < file->bytes.size; at += PIECE) {
        usp_span piece = usp_span_clip(file->bytes, at, PIECE);
        status = usp_file_read(file, piece, buffer)
                     ? usp_scratch_write(copy, buffer, piece.size, error)
                     : usp_fail(error, USP_ERROR_CHANGED, "it changed before it could be copied");
    }
    usp_free(buffer);
    return status == USP_OK ? usp_scratch_close(copy, error) : status;
}

static usp_status keep_file(const usp_finder *finder, usp_wanted *wanted, const char *key,
                            const usp_file *file, usp_error *error) {
    const char *cache = finder->options.cache_folder, *path = path_of(wanted, cache, key);
    if (!path)
        return cache ? USP_OK : usp_fail_no_cache(error);
    /* Stripping keeps the id, so the larger of two files has the better names. */
    usp_file_identity kept;
    if (usp_file_identify(path, &kept, NULL) == USP_OK && kept.size >= file->bytes.size) {
        usp_cache_index_touch(cache, key);
        return USP_OK;
    }
    usp_scratch_file copy;
    usp_status status = usp_scratch_create(&copy, cache, error);
    if (status != USP_OK)
        return status;
    status = copy_file(file, &copy, error);
    if (status == USP_OK)
        status = usp_folder_create_for(path, error);
    if (status == USP_OK)
        status = usp_path_rename(copy.path, path, error);
    if (status == USP_OK)
        usp_cache_index_add(&finder->options, cache, key);
    usp_scratch_discard(&copy);
    return status;
}

static void provide_neighbour(void *finder, const usp_module_info *module, usp_file_kind kind,
                              usp_request *request) {
    usp_search search = {.finder = finder, .module = module, .kind = kind, .request = request};
    usp_wanted_init(&search.wanted, module, kind);
    usp_search_own_path(&search);
    usp_arena_free(&search.wanted.arena);
}

usp_status usp_finder_keep(usp_finder *finder, usp_module *module, usp_error *error) {
    const usp_module_info *info = &module->info;
    usp_image_file *binary =
        info->format == USP_FORMAT_RUNTIME ? NULL : usp_module_load_part(module, USP_FILE_IMAGE);
    if (!binary || !binary->file.bytes.size)
        return USP_OK;
    usp_wanted wanted = {0};
    usp_status status =
        keep_file(finder, &wanted, key_of(&wanted, info, USP_FILE_IMAGE), &binary->file, error);
    usp_image_file *debug = NULL;
    if (status == USP_OK &&
        usp_seek_debug_file((usp_provider){provide_neighbour, finder}, info, binary, &debug,
                            NULL) == USP_OK &&
        debug->file.bytes.size > 0 && strcmp(debug->path, binary->path) != 0)
        status =
            keep_file(finder, &wanted, key_of(&wanted, info, USP_FILE_DEBUG), &debug->file, error);
    usp_image_file_release(debug);
    usp_arena_free(&wanted.arena);
    return usp_blame(error, status, info->name);
}
