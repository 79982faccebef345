#include "command.h"

#include "output.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/module.h>

_Noreturn void fail_usage(const command *self, const char *problem, const char *word) {
    (void)fprintf(stderr, "unspool: %s", problem);
    if (word) {
        (void)fputs(" '", stderr);
        write_text(stderr, word);
        (void)fputs("'", stderr);
    }
    (void)fprintf(stderr, "\nTry 'unspool %s%s--help'.\n", self ? self->name : "", self ? " " : "");
    exit(EXIT_USAGE);
}

bool parse_number(const char *word, int base, uint64_t *number) {
    bool is_hex = word[0] == '0' && (word[1] == 'x' || word[1] == 'X');
    char *end;
    errno = 0;
    *number = strtoull(word, &end, base ? base : is_hex ? 16 : 10);
    return isxdigit((unsigned char)word[0]) && end != word && !*end && !errno;
}

/* Whether the first `length` characters of `word` are among the words between bars. */
static bool is_among(const char *choices, const char *word, size_t length) {
    for (;; choices++) {
        size_t choice = strcspn(choices, "|");
        if (choice == length && strncmp(choices, word, length) == 0)
            return true;
        choices += choice;
        if (!*choices)
            return false;
    }
}

static bool no_mmap;

/* Those of every subcommand. */
static const option common_options[] = {
    {"--no-mmap", OPTION_FLAG, &no_mmap, NULL, "read files whole, rather than as they are needed"},
    {0},
};

static void print_options(const option *table) {
    enum { HELP_COLUMN = 30 };
    for (const option *entry = table; entry->name; entry++) {
        int width = printf("  %s %s", entry->name, entry->value ? entry->value : "");
        if (width >= HELP_COLUMN)
            width = printf("\n") - 1;
        printf("%*s%s\n", HELP_COLUMN - width, "", entry->help);
    }
}

static _Noreturn void print_help(const command *self, const option *const *tables) {
    printf("Usage: unspool %s [OPTION]... %s\n\n%s.\n%s\n\nOptions:\n", self->name, self->operands,
           self->summary, self->details);
    for (; *tables; tables++)
        print_options(*tables);
    print_options(common_options);
    exit(EXIT_OK);
}

static void append(word_list *list, const char *word) {
    const char **items =
        (const char **)realloc((void *)list->items, (list->count + 1) * sizeof word);
    if (!items) {
        report_error("out of memory");
        exit(EXIT_FAILED);
    }
    items[list->count++] = word;
    list->items = items;
}

static const option *find_option(const option *const *tables, const char *word, size_t length) {
    for (; *tables; tables++)
        for (const option *entry = *tables; entry->name; entry++)
            if (is_among(entry->name, word, length))
                return entry;
    return NULL;
}

static bool parse_seconds(const char *word, uint64_t *ns) {
    char *end;
    double seconds = strtod(word, &end);
    bool is_valid =
        !word[strspn(word, "0123456789.")] && end != word && !*end && seconds <= UINT32_MAX;
    *ns = is_valid ? (uint64_t)(seconds * 1e9) : 0;
    return is_valid;
}

static void store(const command *self, const option *entry, const char *value) {
    char problem[160];
    bool is_valid = true;
    if (entry->kind == OPTION_LIST) {
        append(entry->target, value);
    } else if (entry->kind == OPTION_SECONDS) {
        is_valid = parse_seconds(value, entry->target);
    } else if (entry->kind == OPTION_NUMBER) {
        uint64_t *number = entry->target;
        is_valid = parse_number(value, 0, number) && *number <= UINT32_MAX;
    } else {
        *(const char **)entry->target = value;
        is_valid = entry->kind == OPTION_TEXT || is_among(entry->value, value, strlen(value));
    }
    (void)snprintf(problem, sizeof problem, "%s takes %s, not", entry->name,
                   entry->kind == OPTION_NUMBER || entry->kind == OPTION_SECONDS ? "a number"
                                                                                 : entry->value);
    if (!is_valid)
        fail_usage(self, problem, value);
}

void parse_options(const command *self, char **words, const option *const *tables,
                   word_list *operands) {
    static word_list kept; /* Reachable until the end, so that leak checkers stay quiet. */
    bool has_options = true;
    for (const char *word; (word = *words++);) {
        if (!has_options || word[0] != '-' || !word[1]) {
            append(&kept, word);
            /* The options after a program's name are that program's. */
            has_options = has_options && self != &record_command;
            continue;
        }
        if (strcmp(word, "--") == 0) {
            has_options = false;
            continue;
        }
        if (is_among("-h|--help", word, strlen(word)))
            print_help(self, tables);
        size_t length =
            word[1] == '-' ? strcspn(word, "=") : 2; /* A letter's value may follow it. */
        const option *entry = find_option(tables, word, length);
        if (!entry)
            entry = find_option((const option *const[]){common_options, NULL}, word, length);
        if (!entry || (entry->kind == OPTION_FLAG && word[length]))
            fail_usage(self, "unknown option", word);
        if (entry->kind == OPTION_FLAG)
            *(bool *)entry->target = true;
        else if (word[length] || *words)
            store(self, entry, word[length] ? word + length + (word[length] == '=') : *words++);
        else
            fail_usage(self, "a value must follow", word);
    }
    *operands = kept;
    usp_set_file_copy_limit(no_mmap ? UINT64_MAX : 0);
}
