#include "explain.h"

#include "json.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

typedef struct kept_attempt {
    struct kept_attempt *next;
    uint64_t module_base;
    usp_file_kind kind;
    usp_status status;
    const char *outcome, *module_name;
    char place[]; /* And after it the other two. */
} kept_attempt;

static kept_attempt *attempts, *last_attempt;

static const char *kind_name(usp_file_kind kind) {
    return kind == USP_FILE_IMAGE ? "binary" : kind == USP_FILE_DEBUG ? "debug" : "breakpad";
}

static const char *name_of(const usp_module_info *module) {
    return *module->name ? module->name : *module->code_id ? module->code_id : module->debug_id;
}

/* The modules of a recording, and those given by id, all have a base of 0. */
static bool is_same_search(const kept_attempt *kept, const usp_module_info *module,
                           usp_file_kind kind) {
    return kept->module_base == module->base && kept->kind == kind &&
           strcmp(kept->module_name, name_of(module)) == 0;
}

static void keep(const usp_module_info *module, const usp_attempt *attempt) {
    size_t place_size = strlen(attempt->place) + 1, outcome_size = strlen(attempt->outcome) + 1;
    size_t name_size = strlen(name_of(module)) + 1;
    kept_attempt *kept = malloc(sizeof *kept + place_size + outcome_size + name_size);
    if (!kept)
        return;
    *kept = (kept_attempt){
        .module_base = module->base, .kind = attempt->kind, .status = attempt->status};
    memcpy(kept->place, attempt->place, place_size);
    kept->outcome = memcpy(kept->place + place_size, attempt->outcome, outcome_size);
    kept->module_name = memcpy(kept->place + place_size + outcome_size, name_of(module), name_size);
    *(last_attempt ? &last_attempt->next : &attempts) = kept;
    last_attempt = kept;
}

/* Unwinding and naming each ask for the same files, which is no news the second time. */
static bool is_repeat(const usp_module_info *module, const usp_attempt *attempt) {
    for (const kept_attempt *kept = attempts; kept; kept = kept->next)
        if (is_same_search(kept, module, attempt->kind) && kept->status == attempt->status &&
            strcmp(kept->place, attempt->place) == 0)
            return true;
    return false;
}

void explain_attempt(void *context, const usp_module_info *module, const usp_attempt *attempt) {
    (void)context;
    if (is_repeat(module, attempt))
        return;
    if (!last_attempt || !is_same_search(last_attempt, module, attempt->kind)) {
        write_text(stderr, name_of(module));
        (void)fprintf(stderr, ": looking for the %s file\n", kind_name(attempt->kind));
    }
    keep(module, attempt);
    (void)fputs(attempt->status == USP_OK ? "  using " : "  tried ", stderr);
    write_text(stderr, attempt->place);
    (void)fputs(": ", stderr);
    write_text(stderr, attempt->outcome);
    (void)fputc('\n', stderr);
}

void print_attempts_json(const usp_module_info *module) {
    json_open("tried", '[');
    for (const kept_attempt *kept = attempts; kept; kept = kept->next) {
        if (kept->module_base != module->base)
            continue;
        json_open(NULL, '{');
        json_string("kind", kind_name(kept->kind));
        json_string("place", kept->place);
        json_string("status", usp_status_name(kept->status));
        json_string("outcome", kept->outcome);
        json_close('}');
    }
    json_close(']');
}

void forget_attempts(void) {
    for (kept_attempt *next; attempts; attempts = next) {
        next = attempts->next;
        free(attempts);
    }
    last_attempt = NULL;
}
