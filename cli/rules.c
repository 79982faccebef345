/* unspool rules. */
#include "binary.h"
#include "json.h"
#include "output.h"
#include "stacks.h"

#include <inttypes.h>

typedef struct {
    uint64_t function_start;
    const char *heading; /* The source that the last heading named, or NULL. */
    uint64_t rows;
} progress;

static void print_row_json(const usp_rule_row *row) {
    json_open(NULL, '{');
    json_hex("start", row->start);
    json_hex("end", row->end);
    if (row->function_end) {
        json_hex("function_start", row->function_start);
        json_hex("function_end", row->function_end);
    }
    json_string("source", row->source);
    json_string("rule", row->rule);
    json_string("problem", row->problem);
    json_close('}');
}

static void print_row_text(const usp_rule_row *row, bool starts_function) {
    if (starts_function && *row->rule) {
        set_style(STYLE_HEADING);
        printf("0x%" PRIx64 "..0x%" PRIx64, row->function_end ? row->function_start : row->start,
               row->function_end ? row->function_end : row->end);
        set_style(STYLE_PLAIN);
        printf("  from %s\n", row->source);
    }
    if (*row->rule) {
        printf("  0x%" PRIx64 "  %s\n", row->start, row->rule);
        return;
    }
    printf("0x%" PRIx64 "..0x%" PRIx64 "  ", row->start, row->end);
    print_styled(STYLE_DOUBTFUL, row->problem);
    putchar('\n');
}

static int32_t print_row(void *context, const usp_rule_row *row) {
    progress *seen = context;
    if (wants_json())
        print_row_json(row);
    else
        print_row_text(row,
                       row->source != seen->heading || row->function_start != seen->function_start);
    seen->heading = *row->rule ? row->source : NULL;
    seen->function_start = row->function_start;
    seen->rows++;
    return ferror(stdout);
}

static int run(const command *self, char **words) {
    bool no_analysis = false, no_tables = false;
    const option own_options[] = {
        {"--no-analysis", OPTION_FLAG, &no_analysis, NULL, "only the rules in the binary's tables"},
        {"--no-tables", OPTION_FLAG, &no_tables, NULL, "only the rules derived from its code"},
        {0},
    };
    const option *tables[] = {output_options, binary_options, own_options, NULL};
    word_list operands;
    parse_options(self, words, tables, &operands);
    if (operands.count < 1 || operands.count > 2)
        fail_usage(self, "name one binary, and at most one address", NULL);
    uint64_t start = 0;
    bool has_address = operands.count == 2;
    if (has_address && (!parse_number(operands.items[1], 16, &start) || start == UINT64_MAX))
        fail_usage(self, "not a hexadecimal address:", operands.items[1]);

    const char *path = operands.items[0];
    usp_module *module = open_binary(path);
    if (!module)
        return EXIT_FAILED;
    uint32_t flags =
        (no_analysis ? USP_WALK_NO_ANALYSIS : 0U) | (no_tables ? USP_WALK_NO_TABLES : 0U);
    progress seen = {0};
    usp_error error;
    usp_status status = usp_module_each_rule(module, start, has_address ? start + 1 : UINT64_MAX,
                                             flags, print_row, &seen, &error);
    usp_module_release(module);
    if (status == USP_OK && seen.rows)
        return EXIT_OK;
    if (status == USP_OK)
        (void)snprintf(error.message, sizeof error.message, "%s: %s", path,
                       has_address ? "that address is not in its code; give it as in the file, as "
                                     "objdump shows it"
                                   : "it has no code, or is cut short");
    print_failure(path, &error);
    return EXIT_FAILED;
}

const command rules_command = {
    "rules", "BINARY [ADDRESS]", "Print the unwind rules in force in a binary",
    "ADDRESS is hexadecimal, as in the file. A rule gives the canonical frame address (cfa),\n"
    "which is the caller's stack pointer, and where each saved register is: rbx=[cfa-16] means\n"
    "in memory, 16 bytes below the cfa.",
    run};
