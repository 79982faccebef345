/* Asking a provider for one of a module's files, and checking what it offers. */
#ifndef USP_SPACE_LOCATE_H
#define USP_SPACE_LOCATE_H

#include "space/image_file.h"

#include <unspool/provider.h>

typedef struct usp_provider {
    usp_provider_fn provide; /* NULL tries the module's own path, for images only. */
    void *context;
} usp_provider;

/* Gives the caller a reference to the first offer that matches `module`. On failure the message
 * is about the most telling refusal: a mismatch before damage, and damage before absence. */
usp_status usp_locate_file(usp_provider provider, const usp_module_info *module, usp_file_kind kind,
                           usp_image_file **file, usp_error *error);

/* One more condition for an offer whose ids match. */
typedef struct usp_file_test {
    usp_status (*run)(void *context, const usp_image_file *file, usp_error *error);
    void *context;
    bool is_proof; /* Only the right file can pass, so it needs no id. */
} usp_file_test;

usp_status usp_locate_tested_file(usp_provider provider, const usp_module_info *module,
                                  usp_file_kind kind, usp_file_test test, usp_image_file **file,
                                  usp_error *error);

/* For a provider that had nothing to offer from some place, for a reason other than absence. */
void usp_request_note_refusal(usp_request *request, const usp_error *refusal);

/* The slice of a universal binary that is of the module's build, or else all of `file`. Several
 * can be for one CPU, as arm64 and arm64e are, and a module's CPU need not be known. */
usp_span usp_slice_for(const usp_module_info *module, usp_span file, const usp_file *storage);

/* Whether `image` is of the CPU and build that `module` names. Ids that either lacks pass. */
usp_status usp_check_identity(const usp_module_info *module, const usp_image *image,
                              usp_error *error);

#endif
