#include "formats/breakpad/microdump.h"

#include "base/match.h"
#include "base/text.h"

#define BEGIN "-----BEGIN BREAKPAD MICRODUMP-----"
#define END "-----END BREAKPAD MICRODUMP-----"
#define TAG "google-breakpad"

bool usp_has_microdump(const char *text) {
    return strstr(text, BEGIN) != NULL;
}

static const char *take_word(char **at) {
    char *word = *at + strspn(*at, " "), *end = word + strcspn(word, " ");
    *at = end + (*end != 0);
    *end = 0;
    return word;
}

static bool take_hex(char **at, uint64_t *number) {
    const char *word = take_word(at);
    return usp_match_hex(&word, number) && !*word;
}

static void append_hex(usp_microdump_bytes *bytes, const char *digits) {
    size_t most = strlen(digits) / 2;
    if (most && usp_vector_reserve(bytes, most))
        bytes->count += usp_parse_hex(digits, bytes->items + bytes->count, most);
}

/* O A arm64 08 aarch64 google/device:10/QP1A */
static void read_system(usp_microdump *dump, char *at) {
    dump->is_android = *take_word(&at) == 'A';
    dump->cpu = take_word(&at);
    take_hex(&at, &dump->cpu_count);
    take_word(&at);
    dump->os_version = at;
}

/* S 0 <sp> <start> <size>, and then S <address> <bytes> */
static void read_stack(usp_microdump *dump, char *at) {
    uint64_t address, sp;
    if (!take_hex(&at, &address))
        return;
    if (!address && take_hex(&at, &sp) && take_hex(&at, &address))
        take_hex(&at, &dump->stack_size);
    if (!dump->stack.count)
        dump->stack_address = address;
    if (address == dump->stack_address + dump->stack.count)
        append_hex(&dump->stack, at);
}

static void read_module(usp_microdump *dump, char *at) {
    usp_microdump_module module;
    if (!take_hex(&at, &module.base) || !take_hex(&at, &module.file_offset) ||
        !take_hex(&at, &module.size))
        return;
    module.debug_id = take_word(&at);
    module.name = at;
    if (*at)
        (void)usp_vector_push(&dump->modules, module);
}

static void read_record(usp_microdump *dump, char kind, char *at) {
    if (kind == 'O') {
        read_system(dump, at);
    } else if (kind == 'S') {
        read_stack(dump, at);
    } else if (kind == 'M') {
        read_module(dump, at);
    } else if (kind == 'C') {
        append_hex(&dump->context, at);
    } else if (kind == 'R') { /* R 0000000B SIGSEGV 00000045 */
        dump->has_signal =
            take_hex(&at, &dump->signal) && *take_word(&at) && take_hex(&at, &dump->crash_address);
    } else if (kind == 'G' && strcmp(at, "UNKNOWN") != 0) {
        dump->gpu = at;
    } else if (kind == 'V') {
        dump->product = at;
    } else if (kind == 'P') {
        dump->process_type = at;
    }
}

/* "W/google-breakpad( 3745): ", or "12-31 10:00:00.000  3745  3745 F google-breakpad: ". Returns
 * what follows, or NULL for a line of another program's. */
static char *after_tag(char *line, uint64_t *pid) {
    char *tag = strstr(line, TAG), *colon = tag ? strstr(tag, ": ") : NULL;
    const char *at = colon ? tag + strlen(TAG) : NULL;
    *pid = 0;
    if (colon && usp_match(&at, "(")) {
        usp_match_blanks(&at);
        usp_match_decimal(&at, pid);
    }
    return colon ? colon + 2 : NULL;
}

void usp_microdump_read(char **rest, usp_microdump *dump) {
    *dump = (usp_microdump){.is_cut = true};
    char *line, *begin = NULL;
    while (!begin && (line = usp_next_line(rest)))
        begin = strstr(line, BEGIN);
    if (!begin)
        return;
    /* Without the tag, as on Linux, each line has a prefix as wide as the first one's. */
    bool is_tagged = after_tag(line, &dump->pid) != NULL;
    size_t margin = (size_t)(begin - line);
    while ((line = usp_next_line(rest))) {
        uint64_t pid = dump->pid;
        char *record = is_tagged ? after_tag(line, &pid) : line + usp_min(margin, strlen(line));
        if (!record || pid != dump->pid)
            continue;
        if (strstr(record, END) || strstr(record, BEGIN)) {
            dump->is_cut = !strstr(record, END);
            return;
        }
        if (record[0] && record[1] == ' ')
            read_record(dump, record[0], record + 2);
    }
}

void usp_microdump_free(usp_microdump *dump) {
    usp_free(dump->stack.items);
    usp_free(dump->context.items);
    usp_free(dump->modules.items);
}
