/* What Apple's tools say of one process: a crash report, as text or JSON, or the call trees of
 * `sample` and spindump. Their frames were found on the Mac, and only need names. */
#ifndef USP_FORMATS_APPLE_REPORT_H
#define USP_FORMATS_APPLE_REPORT_H

#include "base/alloc.h"
#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"

typedef struct usp_apple_image {
    uint64_t base;
    uint64_t size; /* 0 if it is not given. */
    const char *name, *path, *version;
    char uuid[33];
} usp_apple_image;

typedef struct usp_apple_frame {
    uint64_t pc;
    uint64_t base;          /* Of its image, if the frame itself tells; or 0. */
    uint64_t count;         /* In a tree: of samples, with those of its callees. */
    const char *image_name; /* These three may be NULL. */
    const char *function, *file;
    uint32_t line;
    uint32_t depth; /* In a tree: greater than its caller's. */
    uint32_t image; /* An index plus 1, or 0. Set by usp_apple_place_frames. */
    bool is_kernel;
} usp_apple_frame;

/* The name of the thread that stands for where an uncaught exception was thrown. */
#define USP_APPLE_THROWN "Last Exception Backtrace"

typedef struct usp_apple_thread {
    uint64_t id;
    const char *name;   /* May be NULL. */
    size_t first_frame; /* Innermost first; in a tree, each before its callees. */
    size_t frame_count;
    bool is_tree;
    uint64_t count; /* Of a tree's samples; 0 if it is not given. */
} usp_apple_thread;

/* The report's own words, or NULL. */
typedef enum usp_apple_field {
    USP_APPLE_PROCESS,
    USP_APPLE_PATH,
    USP_APPLE_IDENTIFIER,
    USP_APPLE_VERSION,
    USP_APPLE_INCIDENT,
    USP_APPLE_MODEL,
    USP_APPLE_CPU,
    USP_APPLE_OS_VERSION,
    USP_APPLE_TIME,
    USP_APPLE_LAUNCH_TIME,
    USP_APPLE_EXCEPTION, /* "EXC_BAD_ACCESS (SIGSEGV)" */
    USP_APPLE_SUBTYPE,   /* "KERN_INVALID_ADDRESS at 0x1" */
    USP_APPLE_CODES,     /* "0x1, 0x1" */
    USP_APPLE_TERMINATION,
    USP_APPLE_MESSAGE,
    USP_APPLE_FIELDS
} usp_apple_field;

typedef struct usp_apple_register {
    const char *name;
    uint64_t value;
} usp_apple_register;

/* Zero is empty. Strings are in `arena`. Parsers go on without what they cannot allocate. */
typedef struct usp_apple_report {
    const char *fields[USP_APPLE_FIELDS];
    uint32_t pid;
    uint64_t interval_ns;  /* Between samples; 0 if it is not given. */
    size_t crashed_thread; /* An index plus 1, or 0. */
    bool lists_images;     /* They come last, so otherwise the report is cut. */
    USP_VECTOR(usp_apple_thread) threads;
    USP_VECTOR(usp_apple_frame) frames;
    USP_VECTOR(usp_apple_image) images;
    USP_VECTOR(usp_apple_register) registers; /* Of the crashed thread. */
    usp_arena arena;
} usp_apple_report;

void usp_apple_report_free(usp_apple_report *report);

/* Whether text, or its start, looks like any of these. */
bool usp_is_apple_report(const char *text);

/* Takes out the time, tag or quotation mark that stands before each line, if any does. */
void usp_apple_remove_margin(char *text);

/* Reads the next process that has threads, and changes the text up to it. False if there is none.
 */
bool usp_apple_read_text(char **rest, usp_apple_report *report);

/* Reads the JSON of an .ips. USP_ERROR_NOT_FOUND, without a message, if the text has none. */
usp_status usp_apple_read_json(const char *text, usp_apple_report *report, usp_error *error);

/* Finds each frame's image, and adds or enlarges those that only frames tell of. */
void usp_apple_place_frames(usp_apple_report *report);

/* "2022-08-03 20:36:44.3125 +0900" in seconds since 1970; 0 for NULL or anything else. */
uint64_t usp_apple_time(const char *text);

/* For the parsers. */

/* NULL for an empty text. */
const char *usp_apple_keep(usp_apple_report *report, usp_span text);
bool usp_apple_add_thread(usp_apple_report *report, uint64_t id, const char *name, bool is_tree);
void usp_apple_add_frame(usp_apple_report *report, const usp_apple_frame *frame);

/* Takes 32 hex digits, with or without dashes. */
bool usp_apple_match_uuid(const char **at, char uuid[33]);

#endif
