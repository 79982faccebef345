/* The finder: a provider that knows where binaries and symbols are kept.
 *
 * It looks in the search folders, at the module's own path, in the system's debug folder, in the
 * download cache, and last on the servers that it was told of. */
#ifndef UNSPOOL_FINDER_H
#define UNSPOOL_FINDER_H

#include <unspool/provider.h>

typedef struct usp_finder usp_finder;

/* A file on its way into the cache. Valid only during the fetch callback, on its thread. */
typedef struct usp_download usp_download;

/* Appends to the file. On failure the callback should give up and return the same status. */
USP_API usp_status usp_download_write(usp_download *download, const void *bytes, size_t size,
                                      usp_error *error);

/* What the user's settings for a server ask of each download from it. Zero asks nothing. */
typedef struct usp_download_terms {
    uint32_t size;
    uint32_t timeout_seconds; /* How long the server may be silent; UINT32_MAX for ever. */
    uint32_t max_seconds;     /* For the whole download. */
    uint32_t header_count;
    const char *const *headers; /* To send with the request, each "Name: value". */
    uint64_t max_bytes;         /* usp_download_write enforces this one. */
    /* Unless it is NULL, the file is used only after USP_DOWNLOAD_SIGNED. It lists the folders
     * of trusted certificates, separated by colons. */
    const char *certificate_path;
} usp_download_terms;

/* Valid as long as `download` is. */
USP_API const usp_download_terms *usp_download_get_terms(const usp_download *download);

enum {
    /* The server replied. So a failure is about this file, and it will be asked for others. */
    USP_DOWNLOAD_ANSWERED = 1,
    /* Only the closing of the connection ended the body, as it would a cut one. The file is then
     * cached only if its own structure shows it to be whole. */
    USP_DOWNLOAD_UNFRAMED = 2,
    /* The body's IMA signature was verified with one of the terms' certificates. */
    USP_DOWNLOAD_SIGNED = 4
};

/* Tells the finder what the callback has seen. The flags add up. */
USP_API void usp_download_note(usp_download *download, uint32_t flags);

/* Gets `url`, following redirects, and writes its body to `download`. USP_ERROR_NOT_FOUND means
 * that the server has no such file, which the cache remembers. After USP_ERROR_IO the finder tries
 * twice more. It leaves a server alone for a minute that times out, or fails without having
 * answered. Called from any thread. fetch.h has one. */
typedef usp_status (*usp_fetch_fn)(void *context, const char *url, usp_download *download,
                                   usp_error *error);

/* One place that was tried. */
typedef struct usp_attempt {
    uint32_t size;
    usp_file_kind kind;
    usp_status status; /* USP_OK for the file that was accepted. */
    uint32_t reserved;
    const char *place;   /* A path or URL. */
    const char *outcome; /* A phrase; for USP_ERROR_MISMATCH it has both ids. */
} usp_attempt;

/* Called on the searching thread. The arguments are valid only during the call. */
typedef void (*usp_attempt_fn)(void *context, const usp_module_info *module,
                               const usp_attempt *attempt);

enum {
    /* Never try a path that the module itself names, nor the files beside it. */
    USP_FINDER_NO_OWN_PATH = 1,
    USP_FINDER_NO_SYSTEM_FOLDER = 2, /* Leave out /usr/lib/debug. */
    /* When no file matches, take a local one of the right name from another build. */
    USP_FINDER_ALLOW_MISMATCH = 4,
    /* Keep compressed DWARF inflated in the cache, which spares later processes most of the time
     * that their first name takes. The finder must be the symbolizer's provider itself. */
    USP_FINDER_KEEP_INFLATED = 8
};

typedef struct usp_finder_options {
    uint32_t size;
    uint32_t flags;
    /* For downloads and expanded files; by default unspool/symbols in the user's cache folder. */
    const char *cache_folder;
    usp_fetch_fn fetch; /* Without it no server is contacted. */
    void *fetch_context;
    usp_attempt_fn on_attempt;
    void *attempt_context;
    uint32_t miss_seconds; /* How long a server's "not found" is believed; 600 by default. */
    uint32_t reserved;
    /* When the files that finders have put in a cache exceed this, those used longest ago are
     * removed; 20 GiB by default. The newest always stays, and so do files of other tools. */
    uint64_t cache_bytes;
} usp_finder_options;

/* The callbacks' contexts must outlive the finder, and the finder whatever it provides for. */
USP_API usp_status usp_finder_create(const usp_finder_options *options, usp_finder **finder,
                                     usp_error *error);
USP_API void usp_finder_destroy(usp_finder *finder);

/* These four add places, and must not run while another thread uses the finder. */

/* A folder of files, flat or laid out as a symbol store, a Breakpad store, a .build-id tree,
 * LLDB's UUID folders or Sentry's unified layout; or a dSYM bundle. A file or bundle that is
 * directly in it is found by its id whatever its name. Names in it are matched without regard to
 * case. It is an error if there is no such folder. */
USP_API usp_status usp_finder_add_folder(usp_finder *finder, const char *folder, usp_error *error);

/* A list in the syntax of _NT_SYMBOL_PATH, such as "C:\pdbs;srv*C:\cache*https://host/symbols".
 * A bare URL is a symbol store too. Stores are also asked for Breakpad files. The first element
 * that is malformed, or a plain folder that does not exist, is the error; the others are added. */
USP_API usp_status usp_finder_add_symbol_path(usp_finder *finder, const char *list,
                                              usp_error *error);

/* debuginfod servers and "ima:" policies, separated by spaces as in DEBUGINFOD_URLS. */
USP_API usp_status usp_finder_add_debuginfod(usp_finder *finder, const char *urls,
                                             usp_error *error);

/* What _NT_SYMBOL_PATH and DEBUGINFOD_URLS name, and the other DEBUGINFOD_ settings, which hold for
 * all of the finder's debuginfod servers. Nothing else reads those variables. After an error, all
 * that was sound in them has been added, and the finder can be used. */
USP_API usp_status usp_finder_add_environment(usp_finder *finder, usp_error *error);

/* Copies the module's binary, and a debug file that lies beside it, into the cache, where any
 * finder with that cache finds them after they have been rebuilt or deleted. Does nothing if they
 * are there already, or if the module has no file, or neither an id nor a fingerprint. */
USP_API usp_status usp_finder_keep(usp_finder *finder, usp_module *module, usp_error *error);

/* A usp_provider_fn whose context is a usp_finder. */
USP_API void usp_finder_provide(void *finder, const usp_module_info *module, usp_file_kind kind,
                                usp_request *request);

#endif
