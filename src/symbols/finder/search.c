/* The order in which places are tried. */
#include "symbols/finder/finder.h"

#include "base/folder.h"
#include "base/text.h"
#include "space/locate.h"
#include "symbols/finder/cache.h"
#include "symbols/finder/cache_index.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

void usp_search_report(const usp_search *search, const char *place, const usp_error *error) {
    const usp_finder_options *options = &search->finder->options;
    if (!options->on_attempt)
        return;
    const char *outcome = error ? error->message : "found";
    size_t length = strlen(place);
    if (strncmp(outcome, place, length) == 0 && strncmp(outcome + length, ": ", 2) == 0)
        outcome += length + 2;
    usp_attempt attempt = {
        .size = sizeof attempt,
        .kind = search->kind,
        .status = error ? error->status : USP_OK,
        .place = place,
        .outcome = outcome,
    };
    options->on_attempt(options->attempt_context, search->module, &attempt);
}

void usp_search_fail(const usp_search *search, const char *place, const usp_error *error) {
    usp_search_report(search, place, error);
    usp_error blamed = *error;
    usp_blame(&blamed, blamed.status, place);
    usp_request_note_refusal(search->request, &blamed);
}

static void report_absent(const usp_search *search, const char *place) {
    static const usp_error absent = {USP_ERROR_NOT_FOUND, "no such file"};
    if (place)
        usp_search_report(search, place, &absent);
}

static bool offer(usp_search *search, const char *path, bool is_own) {
    if (!path)
        return false;
    usp_error error;
    usp_status status = (is_own ? usp_request_offer_own_path
                                : usp_request_offer_path)(search->request, path, &error);
    search->found_no_match |= status == USP_ERROR_MISMATCH;
    uint64_t modified_ns;
    if (status == USP_ERROR_NOT_FOUND && search->finder->options.on_attempt &&
        !usp_path_modified(path, &modified_ns))
        report_absent(search, path);
    else
        usp_search_report(search, path, status == USP_OK ? NULL : &error);
    return status == USP_OK;
}

bool usp_search_offer(usp_search *search, const char *path) {
    return offer(search, path, false);
}

static bool offer_own(usp_search *search, const char *path) {
    return offer(search, path, true);
}

static bool search_folder(usp_search *search, const char *folder) {
    usp_wanted *wanted = &search->wanted;
    for (size_t i = 0; i < wanted->folder_key_count; i++) {
        const char *key = wanted->folder_keys[i];
        const char *path =
            usp_listings_find(&search->finder->listings, folder, key, &wanted->arena);
        /* In a store, what has the file's own name is the folder of its versions. */
        usp_file_identity identity;
        if (!path || usp_file_identify(path, &identity, NULL) != USP_OK) {
            if (search->finder->options.on_attempt)
                report_absent(search, usp_wanted_format(wanted, "%s/%s", folder, key));
        } else if (strcmp(usp_path_name(key), USP_POINTER_NAME) == 0
                       ? usp_search_pointer(search, path, path)
                       : usp_cache_offer_stored(search, path)) {
            usp_cache_index_touch(folder,
                                  key); /* The caches of a symbol path are search folders too. */
            return true;
        }
    }
    return false;
}

static bool search_folders(usp_search *search) {
    for (size_t i = 0; i < search->finder->folders.count; i++)
        if (search_folder(search, search->finder->folders.items[i]))
            return true;
    return false;
}

/* Last of the local places, since the first search reads the head of every file. */
static bool search_by_id(usp_search *search) {
    usp_finder *finder = search->finder;
    for (size_t i = 0; i < finder->folders.count; i++) {
        const char *paths[8];
        size_t count =
            usp_catalogs_find(&finder->catalogs, finder->folders.items[i], search->module,
                              search->kind, &search->wanted.arena, paths, USP_COUNT(paths));
        for (size_t n = 0; n < count; n++)
            if (usp_search_offer(search, paths[n]))
                return true;
    }
    return false;
}

/* The module's path, if it is one that we may look at and beside. */
static const char *own_path(const usp_search *search) {
    const char *path = search->module->path;
    bool is_allowed = !(search->finder->options.flags & USP_FINDER_NO_OWN_PATH);
    return is_allowed && path && usp_path_is_local(path) ? path : NULL;
}

static bool search_beside(usp_search *search, const char *root, const char *path,
                          const char *subfolder, const char *name, const char *suffix) {
    int folder_length = (int)(usp_path_name(path) - path);
    return name &&
           offer_own(search, usp_wanted_format(&search->wanted, "%s%.*s%s%s%s", root, folder_length,
                                               path, subfolder, name, suffix));
}

bool usp_search_own_path(usp_search *search) {
    const usp_module_info *module = search->module;
    usp_wanted *wanted = &search->wanted;
    const char *path = own_path(search), *name = wanted->name, *debug_name = wanted->debug_name;
    if (!path || search->kind == USP_FILE_BREAKPAD)
        return false;
    if (search->kind == USP_FILE_IMAGE)
        return offer_own(search, path);
    if (module->format == USP_FORMAT_MACHO)
        return name &&
               offer_own(search, usp_wanted_format(wanted, "%s.dSYM/Contents/Resources/DWARF/%s",
                                                   path, name));
    if (search_beside(search, "", path, "", debug_name, ""))
        return true;
    if (module->format == USP_FORMAT_PE)
        return debug_name && usp_path_is_local(module->debug_file) &&
               offer_own(search, module->debug_file);
    return search_beside(search, "", path, ".debug/", debug_name, "") ||
           search_beside(search, "", path, "", name, ".debug");
}

static bool search_system_folder(usp_search *search) {
    usp_wanted *wanted = &search->wanted;
    if (search->finder->options.flags & USP_FINDER_NO_SYSTEM_FOLDER ||
        !usp_path_is_local(SYSTEM_FOLDER))
        return false;
    if (wanted->build_id_key &&
        usp_search_offer(search,
                         usp_wanted_format(wanted, SYSTEM_FOLDER "/%s", wanted->build_id_key)))
        return true;
    const char *path = own_path(search);
    return path && !strstr(path, "/../") && search->kind == USP_FILE_DEBUG &&
           search->module->format == USP_FORMAT_ELF &&
           (search_beside(search, SYSTEM_FOLDER, path, "", wanted->debug_name, "") ||
            search_beside(search, SYSTEM_FOLDER, path, "", wanted->name, ".debug"));
}

static bool search_servers(usp_search *search) {
    usp_server *servers = search->finder->servers.items;
    size_t count = search->finder->servers.count;
    for (size_t i = 0; i < count; i++)
        if (usp_search_cache(search, &servers[i]))
            return true;
    for (size_t i = 0; i < count; i++)
        if (usp_search_server(search, &servers[i]))
            return true;
    return false;
}

void usp_finder_provide(void *finder, const usp_module_info *module, usp_file_kind kind,
                        usp_request *request) {
    usp_search search = {.finder = finder, .module = module, .kind = kind, .request = request};
    usp_wanted_init(&search.wanted, module, kind);
    bool found = search_folders(&search) || usp_search_own_path(&search) ||
                 search_system_folder(&search) || search_by_id(&search) ||
                 usp_search_kept(&search) || search_servers(&search);
    if (!found && search.found_no_match &&
        search.finder->options.flags & USP_FINDER_ALLOW_MISMATCH) {
        usp_request_allow_mismatch(request);
        if (!search_folders(&search))
            usp_search_own_path(&search);
    }
    usp_arena_free(&search.wanted.arena);
}
