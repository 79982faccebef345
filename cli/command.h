/* Subcommands, and the options that they share. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <stdbool.h>
#include <unspool/unspool.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { EXIT_OK = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

typedef enum option_kind {
    OPTION_FLAG,    /* bool */
    OPTION_TEXT,    /* const char * */
    OPTION_CHOICE,  /* const char *, one of the words that `value` lists between bars */
    OPTION_NUMBER,  /* uint64_t, at most UINT32_MAX */
    OPTION_SECONDS, /* uint64_t, in nanoseconds; the word may have a fraction */
    OPTION_LIST     /* word_list; the option may be repeated */
} option_kind;

typedef struct option {
    const char *name; /* "--format", or "-o|--output". NULL ends a table. */
    option_kind kind;
    void *target;
    const char *value; /* What --help calls the value. */
    const char *help;
} option;

typedef struct command {
    const char *name;
    const char *operands; /* For the usage line. */
    const char *summary;
    const char *details;
    int (*run)(const struct command *self, char **words);
} command;

extern const command dump_command, pid_command, rules_command, check_command, symbolize_command;
extern const command catch_command, record_command, report_command, pack_command;

/* Parses `words`, which end with NULL, by `tables` of options, which do too. The rest, and all
 * after "--", become `operands`. Exits after --help or wrong usage. What it allocates lasts until
 * the process ends. */
void parse_options(const command *self, char **words, const option *const *tables,
                   word_list *operands);

/* Says what is wrong, points to --help, and exits with EXIT_USAGE. `word` may be NULL. */
_Noreturn void fail_usage(const command *self, const char *problem, const char *word);

/* A whole word as a number. Base 0 means decimal, or hex after "0x". */
bool parse_number(const char *word, int base, uint64_t *number);

#endif
