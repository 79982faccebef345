/* Stands in for llvm-symbolizer. Questions about variables (DATA and FRAME) go to the original. */
#include "binaries.h"

#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool shows_functions = true, shows_inlined = true, demangles = true;
static bool shows_addresses, is_pretty, shortens_files, is_relative, is_json, is_gnu;
static const char *only_path;

/* The command line for the original, without the questions. */
static char **passed_on;

typedef struct {
    char kind; /* The first letter of CODE, DATA or FRAME. */
    char *path;
    uint64_t address;
} question;

static void write_piece(void *stream, const char *text, size_t size) {
    (void)fwrite(text, 1, size, stream);
}

static void print_json_string(const char *key, const char *text) {
    printf("\"%s\":\"", key);
    usp_escape(text ? text : "", USP_ESCAPE_JSON, write_piece, stdout);
    putchar('"');
}

static void print_json(const usp_symbol *symbol) {
    printf("{\"Column\":%" PRIu32 ",\"Discriminator\":%" PRIu32 ",", symbol->column,
           symbol->discriminator);
    print_json_string("FileName", file_of(symbol, shortens_files));
    putchar(',');
    print_json_string("FunctionName", shows_functions ? name_of(symbol, demangles) : NULL);
    printf(",\"Line\":%" PRIu32 ",\"StartAddress\":\"", symbol->line);
    if (symbol->raw_name && symbol->start)
        printf("0x%" PRIx64, symbol->start);
    printf("\",\"StartFileName\":\"\",\"StartLine\":%" PRIu32 "}", symbol->start_line);
}

static void print_text(const usp_symbol *symbol, bool is_first) {
    const char *name = name_of(symbol, demangles), *file = file_of(symbol, shortens_files);
    if (is_pretty && !is_first)
        (void)fputs(" (inlined by) ", stdout);
    if (shows_functions)
        printf("%s%s", name ? name : "??", is_pretty ? " at " : "\n");
    printf("%s:%" PRIu32, file ? file : "??", symbol->line);
    if (!is_gnu)
        printf(":%" PRIu32, symbol->column);
    else if (symbol->discriminator)
        printf(" (discriminator %" PRIu32 ")", symbol->discriminator);
    putchar('\n');
}

static void print_error_json(const char *message, const char *path) {
    (void)fputs("\"Error\":{", stdout);
    print_json_string("Message", message);
    (void)fputs("},", stdout);
    print_json_string("ModuleName", path);
    putchar('}');
}

static void answer_code(const question *asked) {
    const char *problem;
    usp_module *binary = binary_at(asked->path, &problem);
    usp_symbol symbols[USP_MAX_SYMBOLS];
    size_t count = binary ? look_up(binary, asked->address, is_relative, 0, symbols) : 0;
    if (!count)
        symbols[count++] = (usp_symbol){0};
    if (!shows_inlined) { /* The innermost position, under the name of the whole function. */
        symbols[0].function = symbols[count - 1].function;
        symbols[0].raw_name = symbols[count - 1].raw_name;
        symbols[0].start = symbols[count - 1].start;
        count = 1;
    }
    if (is_json) {
        printf("{\"Address\":\"0x%" PRIx64 "\",", asked->address);
        if (!binary) {
            print_error_json(problem, asked->path);
            return;
        }
        print_json_string("ModuleName", asked->path);
        for (size_t i = 0; i < count; i++) {
            (void)fputs(i ? "," : ",\"Symbol\":[", stdout);
            print_json(&symbols[i]);
        }
        (void)fputs("]}", stdout);
        return;
    }
    if (!binary)
        (void)fprintf(stderr, "LLVMSymbolizer: error reading file: %s\n", problem);
    if (shows_addresses)
        printf("0x%" PRIx64 "%s", asked->address, is_pretty ? ": " : "\n");
    for (size_t i = 0; i < count; i++)
        print_text(&symbols[i], i == 0);
    (void)fputs(is_gnu ? "" : "\n", stdout);
}

/* The original answers on our standard output. False if there is none. */
static bool ask_original(const char *text) {
    const char *path = find_original("llvm-symbolizer");
    posix_spawn_file_actions_t actions;
    int ends[2], status = -1;
    pid_t child;
    if (!path || strlen(text) >= PIPE_BUF || fflush(stdout) != 0 || pipe(ends) != 0)
        return false;
    bool is_asked = dprintf(ends[1], "%s\n", text) > 0;
    close(ends[1]);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    passed_on[0] = (char *)path;
    if (is_asked && posix_spawn(&child, path, &actions, NULL, passed_on, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    return status == 0;
}

static void print_unknown_variable(const question *asked) {
    if (!is_json) {
        (void)fputs(asked->kind == 'D' ? "??\n0 0\n\n" : "??\n\n", stdout);
        return;
    }
    printf("{\"Address\":\"0x%" PRIx64 "\",%s,", asked->address,
           asked->kind == 'D' ? "\"Data\":{\"Name\":\"\",\"Size\":\"0x0\",\"Start\":\"0x0\"}"
                              : "\"Frame\":[]");
    print_json_string("ModuleName", asked->path);
    putchar('}');
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* [CODE|DATA|FRAME] [PATH] ADDRESS, where the path may be quoted. The caller frees the path. */
static bool parse(const char *text, question *asked) {
    static const char *const kinds[] = {"CODE ", "DATA ", "FRAME "};
    *asked = (question){.kind = 'C'};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (after(text, kinds[i])) {
            asked->kind = *kinds[i];
            text += strlen(kinds[i]);
            break;
        }
    }
    text += strspn(text, " ");
    if (only_path) {
        asked->path = strdup(only_path);
    } else {
        bool is_quoted = *text == '"' || *text == '\'';
        const char *end = strchr(text + is_quoted, is_quoted ? *text : ' ');
        if (!end)
            return false;
        asked->path = strndup(text + is_quoted, (size_t)(end - text) - is_quoted);
        text = end + 1;
    }
    char *end;
    asked->address = strtoull(text, &end, 0);
    return asked->path && end != text && (!*end || *end == ' ');
}

/* False if the answer has its line end already. */
static bool answer(const char *text) {
    question asked;
    bool is_ours = true;
    if (!parse(text, &asked)) {
        char message[256];
        (void)snprintf(message, sizeof message, "unable to parse arguments: %s", text);
        printf("%s%s", is_json ? "{" : text, is_json ? "" : "\n");
        if (is_json)
            print_error_json(message, asked.path ? asked.path : text);
    } else if (asked.kind == 'C' && !is_relocatable(asked.path)) {
        answer_code(&asked);
    } else if ((is_ours = !ask_original(text))) {
        (asked.kind == 'C' ? answer_code : print_unknown_variable)(&asked);
    }
    free(asked.path);
    return is_ours && is_json;
}

static bool take_switch(const char *name) {
    static const struct {
        const char *names; /* Each between bars. */
        bool *setting;
        bool value;
    } switches[] = {
        {"|inlines|inlining|inlining=true|i|", &shows_inlined, true},
        {"|no-inlines|inlining=false|", &shows_inlined, false},
        {"|demangle|demangle=true|C|", &demangles, true},
        {"|no-demangle|demangle=false|", &demangles, false},
        {"|functions|functions=linkage|f|", &shows_functions, true},
        {"|functions=none|", &shows_functions, false},
        {"|addresses|print-address|a|", &shows_addresses, true},
        {"|pretty-print|p|", &is_pretty, true},
        {"|basenames|s|", &shortens_files, true},
        {"|relative-address|", &is_relative, true},
        {"|output-style=JSON|", &is_json, true},
        {"|output-style=GNU|", &is_gnu, true},
        {"|output-style=LLVM|", &is_json, false},
    };
    char wanted[32];
    (void)snprintf(wanted, sizeof wanted, "|%s|", name);
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        if (strstr(switches[i].names, wanted)) {
            *switches[i].setting = switches[i].value;
            return true;
        }
    }
    return after(name, "default-arch=") || strcmp(name, "use-symbol-table=true") == 0;
}

/* Returns how many of the words the option at their start takes, or 0 if it is not one of ours. */
static int take_option(char **words) {
    const char *name = words[0] + 1 + (words[0][1] == '-'), *path;
    if ((path = after(name, "obj=")) || (path = after(name, "exe="))) {
        only_path = path;
        return 1;
    }
    if (words[1] && (!strcmp(name, "obj") || !strcmp(name, "exe") || !strcmp(name, "e"))) {
        only_path = words[1];
        return 2;
    }
    return take_switch(name);
}

int main(int count, char **words) {
    char **questions = (char **)calloc((size_t)count, sizeof(char *));
    passed_on = (char **)calloc((size_t)count + 1, sizeof(char *));
    if (!questions || !passed_on)
        abort();
    size_t question_count = 0, passed_count = 1;
    for (int at = 1, taken; at < count; at += taken) {
        if (!(taken = words[at][0] == '-' ? take_option(words + at) : 1))
            run_original("llvm-symbolizer", words, words[at]);
        for (int i = 0; i < taken && words[at][0] == '-'; i++)
            passed_on[passed_count++] = words[at + i];
        if (words[at][0] != '-')
            questions[question_count++] = words[at];
    }
    if (is_json && is_pretty)
        run_original("llvm-symbolizer", words, "indented JSON");
    for (size_t i = 0; i < question_count; i++) {
        (void)fputs(!is_json ? "" : i ? "," : "[", stdout);
        answer(questions[i]);
    }
    (void)fputs(is_json && question_count ? "]\n" : "", stdout);
    for (const char *line; !question_count && (line = next_line());)
        if (answer(line))
            putchar('\n');
    free((void *)questions);
    return fflush(stdout) != 0;
}
