/* unspool check. */
#include "binary.h"
#include "json.h"
#include "names.h"
#include "output.h"
#include "stacks.h"

#include <inttypes.h>

static const char *const kinds[] = {
    [USP_FINDING_NO_TABLE] = "no-table",
    [USP_FINDING_NO_RULE] = "no-rule",
    [USP_FINDING_DISAGREEMENT] = "disagreement",
    [USP_FINDING_DAMAGED] = "damaged",
};

static void print_finding_json(const usp_finding *finding, const char *function) {
    json_open(NULL, '{');
    json_string("kind", kinds[finding->kind]);
    json_hex("start", finding->start);
    json_hex("end", finding->end);
    json_string("function", function);
    json_string("table", finding->table);
    json_string("analysis", finding->analysis);
    json_close('}');
}

static void print_finding_text(const usp_finding *finding, const char *function) {
    printf("0x%" PRIx64 "..0x%" PRIx64 "  ", finding->start, finding->end);
    set_style(finding->kind == USP_FINDING_NO_TABLE ? STYLE_DOUBTFUL : STYLE_BAD);
    printf("%-14s", kinds[finding->kind]);
    set_style(STYLE_PLAIN);
    print_styled(STYLE_NAME, function);
    putchar('\n');
    if (*finding->table)
        printf("    table: %s\n    code:  %s\n", finding->table, finding->analysis);
}

static int32_t print_finding(void *context, const usp_finding *finding) {
    static frame_names names;
    name_frame(&names, context, &(usp_frame){.pc = finding->start});
    const char *function = names.count ? names.symbols[names.count - 1].function : "";
    if (wants_json())
        print_finding_json(finding, function);
    else
        print_finding_text(finding, function);
    return ferror(stdout);
}

static void print_totals(const usp_check_totals *totals) {
    if (!wants_json()) {
        printf("%" PRIu64 " instructions have no table. Of the others, the code agrees with the "
               "table at %" PRIu64 ",\ndisagrees at %" PRIu64 ", and cannot tell at %" PRIu64 ".\n",
               totals->without_table, totals->agreeing, totals->disagreeing, totals->undecided);
        return;
    }
    json_close(']');
    json_open("instructions", '{');
    json_number("without_table", totals->without_table);
    json_number("agreeing", totals->agreeing);
    json_number("disagreeing", totals->disagreeing);
    json_number("undecided", totals->undecided);
    json_close('}');
}

static int run(const command *self, char **words) {
    const option *tables[] = {output_options, binary_options, search_options, name_options, NULL};
    word_list operands;
    parse_options(self, words, tables, &operands);
    if (operands.count != 1)
        fail_usage(self, "name one binary", NULL);
    if (!start_names(NULL))
        return EXIT_USAGE;
    usp_module *module = open_binary(operands.items[0]);
    if (!module)
        return EXIT_FAILED;
    if (wants_json()) {
        json_open(NULL, '{');
        json_string("source", operands.items[0]);
        json_open("findings", '[');
    }
    usp_check_totals totals = {.size = sizeof totals};
    usp_error error;
    usp_status status = usp_module_check(module, print_finding, module, &totals, &error);
    if (status == USP_OK) {
        print_totals(&totals);
    } else if (wants_json()) {
        json_close(']');
        json_string("error", error.message);
    } else {
        report_error(error.message);
    }
    if (wants_json())
        json_close('}');
    finish_names();
    usp_module_release(module);
    return status == USP_OK ? EXIT_OK : EXIT_FAILED;
}

const command check_command = {
    "check", "BINARY", "Find the code in a binary that can break stacks",
    "It derives rules from the machine code alone, and lists what has no table (no-table), what\n"
    "has no rule at all (no-rule; this may be data), where a table is damaged, and where the two\n"
    "disagree on the caller's frame. In assembly that is usually a missing .cfi directive; in\n"
    "compiled code it is more often the analysis that is wrong.",
    run};
