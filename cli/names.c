#include "names.h"

#include "explain.h"
#include "json.h"
#include "names_ahead.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FILES_KEPT_BETWEEN_TARGETS = 256, MOST_CANDIDATES = 16 };

static bool no_symbols;

const option name_options[] = {
    {"--no-symbols", OPTION_FLAG, &no_symbols, NULL, "physical frames only, without names"},
    {0},
};

static usp_symbolizer *symbolizer;

/* The modules that frames were in. Seeking the others' symbols could mean many downloads. */
static struct {
    usp_module **items;
    size_t count;
} used;

bool start_names(usp_target_options *target) {
    usp_finder *finder = start_search();
    if (target) {
        target->provider = usp_finder_provide;
        target->provider_context = finder;
    }
    if (!finder || no_symbols)
        return finder != NULL;
    usp_symbolizer_options options = {
        .size = sizeof options, .provider = usp_finder_provide, .provider_context = finder};
    usp_error error;
    if (usp_symbolizer_create(&options, &symbolizer, &error) != USP_OK)
        report_error(error.message);
    if (target && searches_quietly()) {
        target->on_likely_frame = name_ahead;
        target->frame_context = symbolizer;
    }
    return symbolizer != NULL;
}

void finish_names(void) {
    stop_naming_ahead();
    usp_symbolizer_destroy(symbolizer);
    free((void *)used.items);
    finish_search();
}

usp_symbolizer *names_symbolizer(void) {
    return symbolizer;
}

void forget_modules(bool are_sound) {
    stop_naming_ahead();
    if (symbolizer)
        usp_symbolizer_trim(symbolizer, are_sound ? FILES_KEPT_BETWEEN_TARGETS : 0);
    if (!are_sound) {
        usp_set_image_cache_limit(0);
        usp_set_image_cache_limit(FILES_KEPT_BETWEEN_TARGETS);
    }
    used.count = 0;
    forget_attempts();
}

static bool is_used(const usp_module *module) {
    for (size_t i = used.count; i-- > 0;)
        if (used.items[i] == module)
            return true;
    return false;
}

static void mark_used(usp_module *module) {
    if (is_used(module))
        return;
    usp_module **items =
        (usp_module **)realloc((void *)used.items, (used.count + 1) * sizeof(usp_module *));
    if (items) {
        items[used.count++] = module;
        used.items = items;
    }
}

void name_frame(frame_names *names, usp_module *module, const usp_frame *frame) {
    names->module = module;
    names->count = names->tail_call_count = 0;
    if (!symbolizer || !module)
        return;
    mark_used(module);
    names->count = usp_symbolize(symbolizer, module, frame->pc, frame->flags & USP_FRAME_AFTER_CALL,
                                 names->symbols, COUNT(names->symbols));
}

void name_listed_frame(frame_names *names, const usp_listed_frame *listed, usp_frame *frame) {
    *frame = (usp_frame){.pc = listed->pc,
                         .flags = (uint8_t)listed->flags,
                         .trust = listed->flags & USP_FRAME_AFTER_CALL ? USP_TRUST_FRAME_POINTER
                                                                       : USP_TRUST_CONTEXT};
    name_frame(names, listed->module, frame);
    bool is_weak = names->count && (names->symbols[names->count - 1].flags &
                                    (USP_SYMBOL_UNNAMED | USP_SYMBOL_NEAREST));
    if (symbolizer && listed->symbol.function &&
        (!names->count || (is_weak && !(listed->symbol.flags & USP_SYMBOL_NEAREST)))) {
        names->symbols[0] = listed->symbol;
        names->count = 1;
    }
}

void name_tail_calls(frame_names *names, usp_space *space, const usp_frame *frame,
                     const usp_frame *caller) {
    /* A guess may have skipped a frame, which would then pass for a tail call. */
    bool is_exact = caller->trust == USP_TRUST_CFI || caller->trust == USP_TRUST_ANALYSIS;
    if (!names->count || !is_exact || !(caller->flags & USP_FRAME_AFTER_CALL))
        return;
    usp_module *module = usp_space_module_at(space, caller->pc - 1);
    names->tail_call_count = usp_symbolize_tail_calls(
        symbolizer, names->module, frame->pc, frame->flags & USP_FRAME_AFTER_CALL, module,
        caller->pc, names->tail_calls, COUNT(names->tail_calls));
    usp_module_release(module);
}

static void print_symbol_json(const usp_symbol *symbol) {
    json_string("function", symbol->function);
    if (symbol->raw_name && symbol->raw_name != symbol->function &&
        strcmp(symbol->raw_name, symbol->function) != 0)
        json_string("raw_name", symbol->raw_name);
    json_string("file", symbol->file);
    if (symbol->line)
        json_number("line", symbol->line);
    if (symbol->line && symbol->column)
        json_number("column", symbol->column);
    if (symbol->flags & USP_SYMBOL_AMBIGUOUS)
        json_bool("ambiguous", true);
    if (symbol->flags & USP_SYMBOL_NEAREST)
        json_bool("nearest", true);
}

static void print_symbols_json(const char *key, const usp_symbol *symbols, size_t count) {
    if (!count)
        return;
    json_open(key, '[');
    for (size_t i = 0; i < count; i++) {
        json_open(NULL, '{');
        print_symbol_json(&symbols[i]);
        json_close('}');
    }
    json_close(']');
}

static void print_candidates_json(usp_module *module, uint64_t start) {
    usp_symbol candidates[MOST_CANDIDATES];
    size_t count = usp_symbolize_aliases(symbolizer, module, start, candidates, COUNT(candidates));
    if (!count)
        return;
    json_open("candidates", '[');
    for (size_t i = 0; i < count; i++)
        json_string(NULL, candidates[i].function);
    json_close(']');
}

void print_names_json(const frame_names *names) {
    if (!names->count)
        return;
    const usp_symbol *function = &names->symbols[names->count - 1];
    print_symbol_json(function);
    if (function->flags & USP_SYMBOL_AMBIGUOUS)
        print_candidates_json(names->module, function->start);
    print_symbols_json("inlined", names->symbols, names->count - 1);
    print_symbols_json("tail_calls", names->tail_calls, names->tail_call_count);
}

static void print_symbol_text(const usp_symbol *symbol) {
    print_styled(symbol->flags & USP_SYMBOL_UNNAMED ? STYLE_PLAIN : STYLE_NAME,
                 symbol->function ? symbol->function : "??");
    if (symbol->file) {
        (void)fputs(" at ", stdout);
        write_text(stdout, symbol->file);
        if (symbol->line)
            printf(":%" PRIu32, symbol->line);
    }
    if (symbol->flags & USP_SYMBOL_INLINED)
        print_styled(STYLE_FAINT, " (inlined)");
    if (symbol->flags & USP_SYMBOL_TAIL_CALL)
        print_styled(STYLE_FAINT, " (tail call)");
    if (symbol->flags & USP_SYMBOL_NEAREST)
        print_styled(STYLE_DOUBTFUL, " (nearest)");
    if (symbol->flags & USP_SYMBOL_AMBIGUOUS)
        print_styled(STYLE_DOUBTFUL, " (or another function with the same code)");
}

void print_names_text(const frame_names *names, int indent) {
    for (size_t i = 0; i < names->count + names->tail_call_count; i++) {
        printf(i ? "\n%*s" : "%*s", i ? indent : 2, "");
        print_symbol_text(i < names->count ? &names->symbols[i]
                                           : &names->tail_calls[i - names->count]);
    }
}

static bool has_met_changed_file;

bool has_file_changed(void) {
    return has_met_changed_file;
}

/* False for a module whose symbols were not wanted. */
static bool describe_symbols(usp_module *module, usp_symbols_info *info) {
    *info = (usp_symbols_info){.size = sizeof *info};
    if (!symbolizer || (!is_used(module) && !wants_explanation()))
        return false;
    usp_symbolizer_describe(symbolizer, module, info);
    has_met_changed_file |= info->status == USP_ERROR_CHANGED;
    return true;
}

void print_module_symbols_json(usp_module *module) {
    usp_symbols_info info;
    if (describe_symbols(module, &info)) {
        json_string("symbols", usp_symbol_source_name(info.source));
        json_string("symbols_file", info.source == USP_SYMBOLS_NONE ? NULL : info.path);
        json_string("symbols_problem", info.problem);
    } else if (symbolizer) {
        json_string("symbols", "unused");
    }
    usp_module_info facts = {.size = sizeof facts};
    usp_module_describe(module, &facts);
    if (wants_explanation())
        print_attempts_json(&facts);
}

void report_module_symbols(usp_module *module) {
    usp_symbols_info info;
    if (!describe_symbols(module, &info))
        return;
    /* What DWARF lacks is a part of its own, such as a .dwo file. */
    bool is_news = info.status != USP_OK &&
                   (info.status != USP_ERROR_NOT_FOUND || info.source == USP_SYMBOLS_DWARF);
    if (!is_news && !wants_explanation())
        return;
    usp_module_info facts = {.size = sizeof facts};
    usp_module_describe(module, &facts);
    (void)fflush(stdout);
    write_text(stderr, *facts.name ? facts.name : facts.code_id);
    (void)fprintf(stderr, ": symbols: %s", usp_symbol_source_name(info.source));
    if (info.source != USP_SYMBOLS_NONE && *info.path) {
        (void)fputs(", from ", stderr);
        write_text(stderr, info.path);
    }
    (void)fputs(*info.problem ? "; " : "", stderr);
    write_text(stderr, info.problem);
    (void)fputc('\n', stderr);
}

static void report_missing_names(usp_module *module, bool text_lacks_id) {
    mark_used(module);
    report_module_symbols(module);
    usp_symbols_info info;
    usp_module_info facts = {.size = sizeof facts};
    usp_module_describe(module, &facts);
    /* No file could name the likes of [vdso]. */
    if (*facts.name == '[' || !describe_symbols(module, &info))
        return;
    const char *id = *facts.code_id ? facts.code_id : facts.debug_id;
    char message[1024];
    bool lacks_pdb = facts.format == USP_FORMAT_PE && *facts.debug_id && *facts.debug_file &&
                     info.source < USP_SYMBOLS_TABLE && info.status == USP_ERROR_NOT_FOUND;
    bool has_file = info.source != USP_SYMBOLS_NONE && *info.path;
    if (has_file && text_lacks_id)
        (void)snprintf(message, sizeof message,
                       "the text gives no build id for %.300s, so its names are wrong if %.500s is "
                       "of another build",
                       facts.name, info.path);
    else if (has_file && !*id)
        (void)snprintf(message, sizeof message,
                       "%.300s has no build id, so its names are wrong if %.500s has been rebuilt",
                       facts.name, info.path);
    else if (lacks_pdb && !wants_explanation())
        (void)snprintf(message, sizeof message,
                       "no names for %.300s: no matching PDB, %.300s with id %.100s; give its "
                       "folder with --search, or its server with --symbol-path",
                       facts.name, facts.debug_file, facts.debug_id);
    else if (info.source == USP_SYMBOLS_NONE && info.status == USP_ERROR_NOT_FOUND &&
             !wants_explanation())
        (void)snprintf(message, sizeof message,
                       "no names for %.300s%s%.200s: %.300s; see --search and --explain",
                       facts.name, *facts.name && *id ? " with id " : "", id, info.problem);
    else
        return;
    /* A trace of a whole machine has hundreds of modules. */
    enum { MOST_MESSAGES = 20 };
    static unsigned told;
    if (++told <= MOST_MESSAGES + 1)
        report_error(told <= MOST_MESSAGES ? message
                                           : "more modules lack names; --explain lists them all");
}

void report_named_module(usp_module *module) {
    report_missing_names(module, false);
}

void report_unchecked_module(usp_module *module) {
    report_missing_names(module, true);
}
