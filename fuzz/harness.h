/* What the libFuzzer harnesses share. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unspool/unspool.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

#define REQUIRE(condition) \
    ((condition) \
         ? (void)0 \
         : (fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Whether the call succeeded. If not, it must have said why. */
static inline bool succeeded(usp_status status, const usp_error *error) {
    REQUIRE(status == USP_OK || (error->status == status && *error->message));
    return status == USP_OK;
}

/* Has the sanitizer look at every byte of a string, which may be NULL. */
static inline void touch(const char *text) {
    volatile size_t length = text ? strlen(text) : 0;
    (void)length;
}

/* Mostly changes a few bytes near some that are not padding, and moves nothing: an insertion would
 * break every offset in a file. */
size_t mutate_in_place(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

/* Inputs name files, so the library sees none but these. Makes `content` the file at every path
 * that ends with `suffix`, a literal, and returns a real path to it. */
const char *serve_file(const char *suffix, usp_span content);

/* A provider that has nothing. */
void provide_nothing(void *context, const usp_module_info *module, usp_file_kind kind,
                     usp_request *request);

/* A provider that offers the usp_span at `context` as every file, whatever its id. */
void provide_span(void *context, const usp_module_info *module, usp_file_kind kind,
                  usp_request *request);

/* A usp_read_fn for memory that holds one usp_span at MEMORY. */
size_t read_span(void *context, uint64_t address, void *buffer, size_t size);
enum { MEMORY = 0x400000 };

/* A space with the smallest cache, which evicts soonest. */
usp_space *small_space(usp_space_options options);

/* A cold cursor, and backtraces that fill the cache, use it and follow their trail, all agree.
 * The trail is a new one unless `options` has one. */
void walk_every_way(usp_space *space, const usp_registers *registers, usp_walk_options options);

/* Walks a stack that returns to each of these addresses. */
void walk_through(usp_space *space, const uint64_t *addresses, size_t count, uint32_t flags);

/* Reads all that details.h gives. */
void touch_details(const usp_target *target);

/* A module of its own for a file's content, or NULL. */
usp_module *open_image(usp_span bytes);

typedef struct address_list {
    uint64_t items[64];
    size_t count;
} address_list;

/* Checks a module's first rows, and notes where they begin. */
void list_rules(usp_module *module, uint32_t flags, address_list *rows);

/* Asks for the names, inlined calls and tail calls in the module's first functions. */
void list_names(usp_module *module, usp_provider_fn provider, void *context);

#endif
