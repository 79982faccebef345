/* The functions of libarchive that are used, whether it is linked or opened on first use. */
#ifndef USP_BASE_LIBARCHIVE_H
#define USP_BASE_LIBARCHIVE_H

#include <archive.h>

typedef struct usp_libarchive {
    struct archive *(*read_new)(void);
    int (*read_support_filter_by_code)(struct archive *reader, int code);
    int (*read_support_format_by_code)(struct archive *reader, int code);
    int (*read_open)(struct archive *reader, void *context, archive_open_callback *open,
                     archive_read_callback *read, archive_close_callback *close);
    int (*read_next_header)(struct archive *reader, struct archive_entry **entry);
    int (*read_data_block)(struct archive *reader, const void **bytes, size_t *size,
                           la_int64_t *offset);
    int (*read_free)(struct archive *reader);
    int (*filter_count)(struct archive *reader);
    const char *(*filter_name)(struct archive *reader, int index);
    int (*format)(struct archive *reader);
    int (*error_number)(struct archive *reader);
    const char *(*error_string)(struct archive *reader);
} usp_libarchive;

/* NULL, or why it cannot be had. The functions stay valid for as long as the process runs. */
const char *usp_libarchive_find(usp_libarchive *functions);

#endif
