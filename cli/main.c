/* The unspool command: a client of the public API, and of nothing else. */
#include "command.h"
#include "console.h"
#include "names.h"
#include "output.h"

#include <string.h>

static const command *const commands[] = {
    &dump_command,  &pid_command,    &symbolize_command, &rules_command, &check_command,
    &catch_command, &record_command, &report_command,    &pack_command,
};

static void print_overview(FILE *stream) {
    (void)fputs("Usage: unspool COMMAND [OPTION]... [ARGUMENT]...\n\n"
                "Exact stacks of optimised programs, with or without frame pointers.\n\n"
                "Commands:\n",
                stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        (void)fprintf(stream, "  %-11s%s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\n'unspool COMMAND --help' tells more; 'unspool --version' prints the version.\n"
                "The exit status is 0 on success, 1 if an input could not be read, and 2 for "
                "wrong usage.\n",
                stream);
}

static int run(char **words) {
    if (!words[0]) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
        strcmp(words[0], "help") == 0) {
        print_overview(stdout);
        return EXIT_OK;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("unspool %s\n", usp_version());
        return EXIT_OK;
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(words[0], commands[i]->name) == 0)
            return commands[i]->run(commands[i], words + 1);
    fail_usage(NULL, "unknown command", words[0]);
}

int main(int count, char **words) {
    words = start_console(count, words);
    int status = run(count ? words + 1 : words);
    if (status == EXIT_OK && has_file_changed())
        status = EXIT_FAILED;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    report_error("writing to standard output failed");
    return EXIT_FAILED;
}
