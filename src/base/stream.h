/* Files that are read or written in order: pipes, files of /proc, and files too large to keep. */
#ifndef USP_BASE_STREAM_H
#define USP_BASE_STREAM_H

#include "base/alloc.h"
#include "base/file_source.h"

#include <stdio.h>

/* These differ by host. Streams are binary, and children do not inherit them. Opening gives
 * NULL and sets errno on failure. */
FILE *usp_stream_open(const char *path, bool for_writing);
FILE *usp_standard_input(void);
bool usp_path_is_pipe(const char *path);
/* For reading. A named pipe that gets no writer within a second is empty, instead of blocking. */
FILE *usp_stream_open_promptly(const char *path);
/* For writing and reading. Nobody else can open it, and it goes when it is closed. */
FILE *usp_stream_temporary(void);
bool usp_stream_seek(FILE *stream, uint64_t offset);

/* Some bytes of a file as they were read. */
typedef struct usp_landmark {
    uint64_t offset;
    size_t size;
    uint8_t bytes[1024];
} usp_landmark;

struct usp_input;

/* Where an input without a stream gets its bytes. */
typedef struct usp_filter {
    size_t (*read)(struct usp_input *input, void *buffer, size_t size); /* 0 at the end. */
    void (*close)(struct usp_input *input); /* Passes on problems to the input. */
} usp_filter;

/* A reader with a window, through which records are seen whole and in place. A file may grow
 * meanwhile, but reading fails once it has been cut or overwritten. */
typedef struct usp_input {
    FILE *stream;
    usp_filter *filter;
    usp_span memory; /* What is left to read, if it has neither. */
    uint64_t offset; /* In the file, of the next byte. */
    uint64_t size;   /* 0 for a pipe. */
    size_t taken;    /* From the window. */
    USP_VECTOR(uint8_t) window;
    int problem; /* An errno value, once reading has failed. */
    bool has_changed;
    usp_file_stamp stamp;     /* The latest at which it had at most grown. */
    usp_landmark first, last; /* Of what has been read. */
} usp_input;

/* "-" is standard input. A closed input is zero. */
usp_status usp_input_open(usp_input *input, const char *path, usp_error *error);

/* The same, as by usp_stream_open_promptly. */
usp_status usp_input_open_promptly(usp_input *input, const char *path, usp_error *error);

/* For a path that a target chose, which must not lead to a pipe or device. */
usp_status usp_input_open_regular(usp_input *input, const char *path, usp_error *error);
void usp_input_close(usp_input *input);

/* Closes it and returns `status`, unless what looked like the end was a failure to read. */
usp_status usp_input_finish(usp_input *input, usp_status status, const char *name,
                            usp_error *error);

/* The next `size` bytes, or fewer at the end. They are valid until the next peek, take or seek. */
usp_span usp_input_peek(usp_input *input, size_t size);
usp_span usp_input_take(usp_input *input, size_t size);

/* The next whole line without its newline, terminated in place; NULL at the end. */
char *usp_input_line(usp_input *input);

/* For a file that is opened again and again as it grows. Marks what precedes `offset`. */
void usp_input_mark(const usp_input *input, uint64_t offset, usp_landmark *mark);

/* Goes on after a mark, which starts as zero; or from the start, if the file was written anew. */
void usp_input_resume(usp_input *input, const usp_landmark *mark);

/* A pipe can only go forward. */
bool usp_input_seek(usp_input *input, uint64_t offset);

#endif
