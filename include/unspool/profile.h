/* Profiles: samples added up by stack, named, and written in the formats of other tools. */
#ifndef UNSPOOL_PROFILE_H
#define UNSPOOL_PROFILE_H

#include <unspool/samples.h>
#include <unspool/symbols.h>

/* One thread at a time may use a profile. It keeps a reference to each module that it is shown, and
 * owns the strings that it returns. Its memory grows with the number of distinct stacks only. */
typedef struct usp_profile usp_profile;

/* Keep the frames that have USP_FRAME_INTERPRETER, whose time otherwise goes to their callers. */
enum { USP_PROFILE_INTERPRETER = 0x100 };

enum {
    USP_PROFILE_LINES = 1,      /* Tell a function's addresses and lines apart, as pprof can. */
    USP_PROFILE_NO_INLINE = 2,  /* Count inlined calls as the function that holds them. */
    USP_PROFILE_NO_THREADS = 4, /* Do not put each stack under its thread's name. */
    /* Leave out template arguments, parameters and return types, so that overloads add up. */
    USP_PROFILE_SHORT_NAMES = 8,
    /* Keep each sample's time, for USP_PROFILE_FIREFOX. Memory then grows with the samples. */
    USP_PROFILE_TIMELINE = 16
};

typedef struct usp_profile_options {
    uint32_t size;
    uint32_t flags;
    /* Asked once for each distinct address, during usp_profile_add. Without one, frames are called
     * by module and offset. */
    usp_symbolizer *symbolizer;
    /* Optional patterns, which are copied: only the stacks through such a function count, or only
     * the others. A pattern matches a whole name, or what follows a "::" in it, with or without
     * the parameters; a * in it stands for any text. */
    const char *only_function;
    const char *without_function;
} usp_profile_options;

USP_API usp_status usp_profile_create(const usp_profile_options *options, usp_profile **profile,
                                      usp_error *error);
USP_API void usp_profile_destroy(usp_profile *profile);

USP_API usp_status usp_profile_add(usp_profile *profile, const usp_sample *sample,
                                   usp_error *error);

/* How many samples it holds so far. One that the patterns leave out does not add to this. */
USP_API uint64_t usp_profile_count(const usp_profile *profile);

typedef uint32_t usp_profile_format;
enum {
    USP_PROFILE_FOLDED = 0,      /* A line for each stack: "main;parse;peek 12". */
    USP_PROFILE_PPROF = 1,       /* gzip-compressed, if the library was built with zlib. */
    USP_PROFILE_SPEEDSCOPE = 2,  /* JSON. */
    USP_PROFILE_FLAME_GRAPH = 3, /* An interactive HTML page that loads nothing. */
    USP_PROFILE_FIREFOX = 4      /* JSON for the Firefox Profiler. Needs USP_PROFILE_TIMELINE. */
};

/* Takes the next bytes of a file. Any status but USP_OK ends the writing, which then returns it. */
typedef usp_status (*usp_write_fn)(void *context, const void *bytes, size_t size);

typedef struct usp_write_options {
    uint32_t size;
    usp_profile_format format;
    /* pprof holds counts and weights. The others hold counts, or weights for USP_UNIT_BYTES. */
    usp_unit unit;
    uint32_t reserved;
    const char *title;  /* Optional. */
    usp_write_fn write; /* By default, to the file at `path`. */
    void *context;
    const char *path;
    usp_profile *baseline; /* Optional, for a flame graph: colours show the change from this one. */
    uint64_t lost;         /* For a flame graph's line on the health of the stacks. */
} usp_write_options;

USP_API usp_status usp_profile_write(usp_profile *profile, const usp_write_options *options,
                                     usp_error *error);

typedef struct usp_profile_function {
    const char *name;
    const char *module; /* Its name, or empty. */
    uint64_t self_count;
    uint64_t self_weight;
    uint64_t total_count; /* With its callees. A recursive function counts once a sample. */
    uint64_t total_weight;
    uint64_t reserved[4]; /* These come in arrays, so they cannot grow. */
} usp_profile_function;

/* The samples whose walks ended for one reason in one module. */
typedef struct usp_profile_stop {
    uint64_t count;
    usp_stop_reason reason;
    uint32_t reserved;
    const char *module; /* Its name; empty if there is none, or if it is not to blame. */
    const char *remedy; /* A sentence. */
    uint64_t more_reserved[2];
} usp_profile_stop;

typedef struct usp_profile_summary {
    uint32_t size;
    uint32_t reserved;
    uint64_t count;
    uint64_t weight;
    uint64_t complete;                     /* Of `count`, those that reached the outermost frame. */
    const usp_profile_function *functions; /* By falling self_weight, then self_count. */
    size_t function_count;
    const usp_profile_stop *stops; /* Of the rest, by falling count. */
    size_t stop_count;
    usp_module *const *modules; /* Those that frames were in. */
    size_t module_count;
} usp_profile_summary;

/* Fills `summary` up to its `size`. The arrays are valid until the next call on the profile. */
USP_API usp_status usp_profile_summarize(usp_profile *profile, usp_profile_summary *summary,
                                         usp_error *error);

/* What passes through one caller, callee or line of a function. */
typedef struct usp_profile_part {
    const char *name; /* A function; or for a line its file, which is empty if it is not known. */
    uint32_t line;
    uint32_t reserved;
    uint64_t self_count; /* Of the samples that end in the function that is inspected. */
    uint64_t self_weight;
    uint64_t total_count;
    uint64_t total_weight;
} usp_profile_part;

/* Each array is by falling total. A sample counts once in each entry that it passes through. */
typedef struct usp_profile_details {
    uint32_t size;
    uint32_t reserved;
    const usp_profile_part *matches; /* The functions that the pattern stands for. */
    size_t match_count;
    const usp_profile_part *callers;
    size_t caller_count;
    const usp_profile_part *callees;
    size_t callee_count;
    const usp_profile_part *lines; /* Needs USP_PROFILE_LINES. */
    size_t line_count;
} usp_profile_details;

/* Fills `details` up to its `size`, for the functions that match a pattern as in the options. The
 * arrays are valid until the next call on the profile. */
USP_API usp_status usp_profile_inspect(usp_profile *profile, const char *pattern,
                                       usp_profile_details *details, usp_error *error);

/* A function's weights in two profiles; or its counts, if neither profile has weights. */
typedef struct usp_profile_change {
    const char *name;
    uint64_t self_before, self_after;
    uint64_t total_before, total_after;
} usp_profile_change;

/* Pairs functions by name, and orders them by how much their own weight has changed, either way.
 * The array is valid until the next call on either profile. */
USP_API usp_status usp_profile_compare(usp_profile *profile, usp_profile *baseline,
                                       const usp_profile_change **changes, size_t *count,
                                       usp_error *error);

#endif
