/* How the engine asks for a module's files. The provider knows where to look; the engine knows
 * whether a file is the right one. */
#ifndef UNSPOOL_PROVIDER_H
#define UNSPOOL_PROVIDER_H

#include <unspool/module.h>

typedef uint32_t usp_file_kind;
enum {
    USP_FILE_IMAGE = 0,   /* The executable or library itself. */
    USP_FILE_DEBUG = 1,   /* A separate ELF debug file, a PDB, or the file inside a dSYM. */
    USP_FILE_BREAKPAD = 2 /* A Breakpad .sym file. */
};

/* One open question for one file. Valid only during the provider's call, on its thread. */
typedef struct usp_request usp_request;

/* Offers candidates until one is accepted or none is left. It is called outside signal handlers,
 * from any thread, and must not add modules to or remove them from the space that asks. */
typedef void (*usp_provider_fn)(void *context, const usp_module_info *module, usp_file_kind kind,
                                usp_request *request);

/* Offers a file. USP_OK accepts it and ends the search; otherwise `error` says what is wrong with
 * it, naming both ids for USP_ERROR_MISMATCH. */
USP_API usp_status usp_request_offer_path(usp_request *request, const char *path, usp_error *error);

/* The same for a path that comes from the module's own `path` or `debug_file` rather than from the
 * user. It honours USP_MODULE_UNTRUSTED_PATH. */
USP_API usp_status usp_request_offer_own_path(usp_request *request, const char *path,
                                              usp_error *error);

/* Offers a file's content, which is copied. `name` is for messages. */
USP_API usp_status usp_request_offer_bytes(usp_request *request, const char *name,
                                           const void *bytes, size_t size, usp_error *error);

/* Makes later offers to this request succeed even though their id differs. Frames and names may
 * then be wrong, so do this only when the user asks for it. */
USP_API void usp_request_allow_mismatch(usp_request *request);

#endif
