/* unspool catch */
#include "console.h"

static int run_catch(const command *self, char **words) {
    const option *tables[] = {NULL};
    word_list operands;
    parse_options(self, words, tables, &operands);
    if (!operands.count)
        fail_usage(self, "name a command after --", NULL);
    return become_preloaded("libunspool-catch.so", &operands);
}

const command catch_command = {
    "catch", "-- COMMAND [ARGUMENT]...", "Run a program, and print its stack if it crashes",
    "The report goes to standard error, with names, lines and inlined calls. The program and its\n"
    "children run, and end, as they would have. It works on Linux, through LD_PRELOAD, and so not\n"
    "for programs that are linked statically or are set-user-ID.",
    run_catch};
