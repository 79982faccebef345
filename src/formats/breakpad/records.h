/* Reading a .sym file's lines and fields. Async-signal-safe, except usp_records_seal. */
#ifndef USP_FORMATS_BREAKPAD_RECORDS_H
#define USP_FORMATS_BREAKPAD_RECORDS_H

#include "base/alloc.h"
#include "base/arena.h"
#include "base/sorted.h"

/* Takes the next line off `text`, without its end or the blanks before that. */
static inline usp_span usp_take_line(usp_span *text) {
    const uint8_t *end = text->size ? memchr(text->data, '\n', text->size) : NULL;
    usp_span line = {text->data, end ? (size_t)(end - text->data) : text->size};
    *text = usp_span_from(*text, line.size + 1);
    while (line.size && line.data[line.size - 1] <= ' ')
        line.size--;
    return line;
}

/* Takes `prefix` off the line if it is there. */
static inline bool usp_take_prefix(usp_span *line, const char *prefix) {
    size_t size = strlen(prefix);
    if (!usp_span_starts_with(*line, prefix, size))
        return false;
    *line = usp_span_from(*line, size);
    return true;
}

/* Takes a number and the space after it off the line; false if the field is anything else. */
static inline bool usp_take_number(usp_span *line, unsigned radix, uint64_t *number) {
    size_t at = 0;
    uint64_t value = 0;
    for (; at < line->size && line->data[at] != ' '; at++) {
        unsigned digit = line->data[at] - (unsigned)'0';
        if (digit > 9)
            digit = (line->data[at] | 0x20U) >= 'a' ? (line->data[at] | 0x20U) - 'a' + 10 : radix;
        if (digit >= radix)
            return false;
        value = value * radix + digit;
    }
    *number = value;
    *line = usp_span_from(*line, at + 1);
    return at > 0;
}

/* Where a record is. Its key is an address, or the number of a file or an inlined function. */
typedef struct usp_record {
    uint64_t key;
    uint64_t size;
    const uint8_t *rest; /* What follows these fields in the file. */
} usp_record;

typedef USP_VECTOR(usp_record) usp_record_list;

typedef struct usp_records {
    const usp_record *items; /* In order of key. */
    size_t count;
    const uint8_t *text_end;
} usp_records;

/* Sorts the list, moves it to the arena and frees it. False if out of memory. */
bool usp_records_seal(usp_records *records, usp_record_list *list, usp_span text, usp_arena *arena);

static inline size_t usp_records_rank(const usp_records *records, uint64_t key) {
    return usp_count_up_to(records->items, records->count, sizeof(usp_record), key);
}

/* From a record's `rest` to the end of the file. */
static inline usp_span usp_record_text(const usp_records *records, const usp_record *record) {
    return (usp_span){record->rest, (size_t)(records->text_end - record->rest)};
}

/* The innermost record that holds `address`, or NULL. */
const usp_record *usp_records_holding(const usp_records *records, uint64_t address);

#endif
