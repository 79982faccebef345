/* Microdumps: the crashed thread alone, which Breakpad writes as lines of Android's log. */
#ifndef USP_FORMATS_BREAKPAD_MICRODUMP_H
#define USP_FORMATS_BREAKPAD_MICRODUMP_H

#include "base/alloc.h"
#include "base/bytes.h"

typedef struct usp_microdump_module {
    uint64_t base, file_offset, size;
    const char *debug_id, *name;
} usp_microdump_module;

typedef USP_VECTOR(uint8_t) usp_microdump_bytes;

/* Strings point into the text, and may be NULL. */
typedef struct usp_microdump {
    const char *cpu, *os_version, *gpu, *product, *process_type;
    bool is_android;
    bool is_cut;
    bool has_signal;
    uint64_t pid, cpu_count, signal, crash_address;
    uint64_t stack_address, stack_size; /* As stated. */
    usp_microdump_bytes stack;          /* Up to the first line that the log has lost. */
    usp_microdump_bytes context;        /* As in a minidump. */
    USP_VECTOR(usp_microdump_module) modules;
} usp_microdump;

bool usp_has_microdump(const char *text);

/* Reads the first in `*rest`, and changes the text up to its end. Goes on without what it cannot
 * allocate. */
void usp_microdump_read(char **rest, usp_microdump *dump);
void usp_microdump_free(usp_microdump *dump);

#endif
