/* The inside of a profile. Samples share a tree of sites, which are named as they first appear. */
#ifndef USP_PROFILE_PROFILE_H
#define USP_PROFILE_PROFILE_H

#include "base/error.h"
#include "base/intern.h"
#include "profile/buffer.h"

typedef struct usp_amount {
    uint64_t count;
    uint64_t weight;
} usp_amount;

static inline void usp_amount_add(usp_amount *sum, usp_amount more) {
    sum->count += more.count;
    sum->weight += more.weight;
}

/* Each string is an id in the profile's `texts`. */
typedef struct usp_function {
    uint32_t name;
    uint32_t module; /* 0 marks a thread's name, which is the root of its stacks. */
    uint32_t file;   /* 0 unless lines are told apart. */
} usp_function;

typedef struct usp_line {
    uint32_t function;
    uint32_t line;
} usp_line;

/* What a frame stands for. Unless lines are told apart, only its functions are set. The `offset`
 * of a thread's site is its pid above its id. */
typedef struct usp_profile_site {
    uint64_t offset;
    uint32_t module;
    uint32_t line_count;
    usp_line lines[USP_MAX_SYMBOLS]; /* Innermost first. A key ends after the last. */
} usp_profile_site;

/* A node of a tree, whose value is the usp_amount of the samples that end there. */
typedef struct usp_edge {
    uint32_t parent; /* A lower id, or 0. */
    uint32_t target;
} usp_edge;

/* A sample on the timeline. */
typedef struct usp_timed_sample {
    uint64_t time_ns;
    usp_amount amount;
    uint32_t node, pid, thread_id, thread_name;
} usp_timed_sample;

struct usp_profile {
    usp_profile_options options;
    usp_interner texts;                        /* All clean, as by usp_put_clean. */
    usp_interner modules;                      /* Of usp_module pointers, each retained. */
    usp_interner functions;                    /* Of usp_function. */
    usp_interner sites;                        /* Of usp_profile_site, each with its traits. */
    usp_interner nodes;                        /* Of usp_edge, to sites. */
    usp_interner given_names, frames, threads; /* The last two remember their sites. */
    usp_interner stops;                        /* Of usp_stop_place, each with a count. */
    USP_VECTOR(usp_timed_sample) moments;
    USP_VECTOR(uint32_t) stack; /* The sites of the sample that is being added. */
    usp_amount total;
    uint64_t complete;
    usp_buffer scratch;
    usp_arena summary;
};

typedef struct usp_stop_place {
    usp_stop_reason reason;
    uint32_t module;
    uint32_t remedy; /* The text that its source gave, or 0. */
    uint32_t is_return_probe;
} usp_stop_place;

/* The id of the text once it is clean, or 0 if there is no memory. */
uint32_t usp_profile_text(usp_profile *profile, const char *text);

static inline usp_module *usp_profile_module(const usp_profile *profile, uint32_t id) {
    return *(usp_module *const *)usp_interned_key(&profile->modules, id);
}

static inline const usp_function *usp_profile_function_at(const usp_profile *profile, uint32_t id) {
    return usp_interned_key(&profile->functions, id);
}

static inline const char *usp_function_name(const usp_profile *profile, uint32_t id) {
    return usp_interned_key(&profile->texts, usp_profile_function_at(profile, id)->name);
}

static inline bool usp_is_time(usp_unit unit) {
    return unit == USP_UNIT_CPU_NS || unit == USP_UNIT_WALL_NS;
}

/* What a sample weighs on average. */
static inline uint64_t usp_profile_period(const usp_profile *profile) {
    return profile->total.weight / usp_max(profile->total.count, 1);
}

/* The tree of functions, each call before its callees, and callees in order of name. */
typedef struct usp_call {
    uint32_t function;
    uint32_t depth;
    usp_amount self, total;
} usp_call;

typedef struct usp_call_tree {
    usp_call *calls;
    size_t count;
    uint32_t *path; /* Scratch space with room for the deepest stack. */
} usp_call_tree;

/* False if there is no memory. Free it either way. */
bool usp_call_tree_build(const usp_profile *profile, usp_call_tree *tree);
void usp_call_tree_free(usp_call_tree *tree);

void usp_write_pprof(usp_profile *profile, usp_unit unit, usp_buffer *out);
void usp_write_firefox(usp_profile *profile, usp_unit unit, const char *title, usp_buffer *out);

#endif
