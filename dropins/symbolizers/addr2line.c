/* Stands in for GNU addr2line. */
#include "binaries.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool shows_addresses, shows_functions, shows_inlined, demangles, is_pretty, shortens_files;

static void print_symbol(const usp_symbol *symbol, uint32_t discriminator) {
    const char *name = name_of(symbol, demangles), *file = file_of(symbol, shortens_files);
    if (shows_functions)
        printf("%s%s", name ? name : "??", is_pretty ? " at " : "\n");
    printf("%s:", file ? file : "??");
    if (!symbol->line)
        puts("?");
    else if (discriminator)
        printf("%" PRIu32 " (discriminator %" PRIu32 ")\n", symbol->line, discriminator);
    else
        printf("%" PRIu32 "\n", symbol->line);
}

/* What is no number counts as 0. perf relies on that: it sends a comma to mark an answer's end. */
static void answer(usp_module *binary, const char *text) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(binary, &info);
    bool is_wide = strstr(usp_cpu_name(info.cpu), "64") != NULL;
    uint64_t address = strtoull(text, NULL, 16) & (is_wide ? UINT64_MAX : UINT32_MAX);
    if (shows_addresses)
        printf("0x%0*" PRIx64 "%s", is_wide ? 16 : 8, address, is_pretty ? ": " : "\n");
    usp_symbol symbols[USP_MAX_SYMBOLS];
    size_t count = look_up(binary, address, false, USP_SYMBOLIZE_DEBUG_NAMES, symbols);
    if (!count)
        printf("%s??:0\n", !shows_functions ? "" : is_pretty ? "?? " : "??\n");
    for (size_t i = 0; i < count && (!i || shows_inlined); i++) {
        if (i && is_pretty)
            (void)fputs(" (inlined by) ", stdout);
        print_symbol(&symbols[i], symbols[0].discriminator); /* The original repeats it too. */
    }
}

int main(int count, char **words) {
    static const struct option options[] = {
        {"addresses", no_argument, NULL, 'a'},    {"basenames", no_argument, NULL, 's'},
        {"demangle", no_argument, NULL, 'C'},     {"exe", required_argument, NULL, 'e'},
        {"functions", no_argument, NULL, 'f'},    {"inlines", no_argument, NULL, 'i'},
        {"pretty-print", no_argument, NULL, 'p'}, {0}};
    const char *path = "a.out", *problem;
    opterr = 0;
    /* The leading "-" keeps the words in their order, for the original. */
    for (int letter; (letter = getopt_long(count, words, "-aCe:fips", options, NULL)) != -1;)
        if (letter == '?')
            run_original("addr2line", words, words[optind - 1]);
    optind = 0;
    for (int letter; (letter = getopt_long(count, words, "aCe:fips", options, NULL)) != -1;) {
        shows_addresses |= letter == 'a';
        shortens_files |= letter == 's';
        demangles |= letter == 'C';
        shows_functions |= letter == 'f';
        shows_inlined |= letter == 'i';
        is_pretty |= letter == 'p';
        path = letter == 'e' ? optarg : path;
    }
    if (is_relocatable(path))
        run_original("addr2line", words, "object files");
    for (int i = optind; i < count; i++)
        if (words[i][strspn(words[i], "0123456789abcdefABCDEFxX")])
            run_original("addr2line", words, "symbols as addresses");
    usp_module *binary = binary_at(path, &problem);
    if (!binary) {
        (void)fprintf(stderr, "addr2line: '%s': %s\n", path, problem);
        return 1;
    }
    for (int i = optind; i < count; i++)
        answer(binary, words[i]);
    for (const char *line; optind == count && (line = next_line());)
        answer(binary, line);
    return fflush(stdout) != 0;
}
