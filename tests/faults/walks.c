/* Workflows that walk stacks and name addresses. */
#include "faults.h"

#include <dlfcn.h>
#include <ftw.h>
#include <inttypes.h>
#include <unistd.h>

#define CACHE "downloads"

static usp_finder *finder;
static usp_symbolizer *symbolizer;
static usp_target *target;
static usp_space *space;
static usp_module *binary;

static int remove_cached(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    CHECK(!strstr(path, ".partial"));
    return remove(path);
}

void finish_walks(void) {
    usp_symbolizer_destroy(symbolizer);
    usp_space_destroy(space);
    usp_target_close(target);
    usp_module_release(binary);
    usp_finder_destroy(finder);
    symbolizer = NULL, space = NULL, target = NULL, binary = NULL, finder = NULL;
    nftw(CACHE, remove_cached, 8, FTW_DEPTH | FTW_PHYS);
}

/* A symbol store that is a folder. */
static usp_status fetch(void *context, const char *url, usp_download *download, usp_error *error) {
    (void)context;
    static char content[1 << 20];
    fault_kind kind = plan->kind;
    plan->kind = FAULT_NONE;
    FILE *file = fopen(url + strlen("test://"), "rb");
    size_t size = file ? fread(content, 1, sizeof content, file) : 0;
    if (file)
        (void)fclose(file);
    plan->kind = kind;
    return size ? usp_download_write(download, content, size, error) : USP_ERROR_NOT_FOUND;
}

static usp_status start_finder(usp_error *error) {
    usp_finder_options options = {sizeof options, USP_FINDER_NO_SYSTEM_FOLDER, CACHE, fetch};
    TRY(usp_finder_create(&options, &finder, error));
    if (access("symbols", R_OK) == 0)
        TRY(usp_finder_add_folder(finder, "symbols", error));
    if (access("store", R_OK) == 0)
        TRY(usp_finder_add_symbol_path(finder, "srv*test://store", error));
    usp_symbolizer_options names = {sizeof names, 0, usp_finder_provide, finder};
    return usp_symbolizer_create(&names, &symbolizer, error);
}

/* Trimming is what makes a symbolizer try again. */
static usp_status start_names(usp_error *error) {
    if (symbolizer) {
        usp_symbolizer_trim(symbolizer, 256);
        return USP_OK;
    }
    finish_walks();
    return start_finder(error);
}

static void name(const char *key, size_t index, usp_module *module, uint64_t address,
                 uint32_t flags) {
    usp_symbol symbols[USP_MAX_SYMBOLS];
    size_t count = usp_symbolize(symbolizer, module, address, flags, symbols, COUNT(symbols));
    char text[1024] = "";
    for (size_t i = 0, used = 0; i < count && used < sizeof text; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s %s:%u %#x; ",
                                 symbols[i].function ? symbols[i].function : "?",
                                 symbols[i].file ? symbols[i].file : "?", symbols[i].line,
                                 symbols[i].flags);
    usp_symbols_info info = {.size = sizeof info};
    usp_symbolizer_describe(symbolizer, module, &info);
    answer(key, index, info.status == USP_ERROR_NO_MEMORY, "%s %s",
           usp_symbol_source_name(info.source), text);
}

/* A failed allocation must end a walk before any wrong frame. After a failed read it may go on by
 * other means, and then each frame's trust is the label. */
static void walk(usp_space *walked, uint32_t thread, bool has_copy, bool is_named) {
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options};
    usp_cursor cursor;
    CHECK(usp_target_thread_start(target, thread, &registers, &options) == USP_OK);
    options.stack = has_copy ? options.stack : NULL;
    CHECK(usp_cursor_init(&cursor, walked, &registers, &options) == USP_OK);
    bool has_guessed = false, reads_fail = plan->kind == FAULT_READS;
    size_t index = (size_t)thread * 1000;
    /* The first pc of a live thread varies as its system call is restarted. */
    for (; usp_cursor_step(&cursor) == USP_STOP_NONE; index++) {
        usp_frame frame;
        usp_cursor_frame(&cursor, &frame);
        has_guessed |= reads_fail && frame.trust >= USP_TRUST_FRAME_POINTER;
        answer("frame", index, has_guessed, "%" PRIx64 " %" PRIx64 " %d", frame.pc, frame.sp,
               reads_fail || !has_copy ? 0 : frame.trust);
        usp_module *module = is_named ? usp_space_module_at(walked, frame.pc) : NULL;
        if (module)
            name("name", index, module, frame.pc, frame.flags & USP_FRAME_AFTER_CALL);
        usp_module_release(module);
    }
    usp_stop stop;
    char text[1024];
    usp_cursor_stop(&cursor, &stop);
    usp_stop_describe(walked, &stop, text, sizeof text);
    bool is_labelled = reads_fail
                           ? has_guessed || stop.reason != USP_STOP_COMPLETE
                           : (stop.flags & USP_FRAME_NO_MEMORY) && strstr(text, "memory ran out");
    answer("stop", thread, is_labelled, "%s %zu", usp_stop_reason_name(stop.reason), index);
}

static usp_target_info describe_target(void) {
    usp_target_info info = {.size = sizeof info};
    usp_target_describe(target, &info);
    return info;
}

static void walk_all(usp_space *walked, bool has_copy, bool is_named) {
    for (uint32_t i = 0; i < describe_target().thread_count; i++)
        walk(walked, i, has_copy, is_named);
}

static usp_status answer_for_target(void) {
    usp_target_info info = describe_target();
    answer("target", 0, false, "%u %u %u %s", info.thread_count, info.module_count,
           info.warning_count, info.crash_reason);
    usp_thread_info thread = {.size = sizeof thread};
    for (uint32_t i = 0; usp_target_thread(target, i, &thread) == USP_OK; i++)
        answer("thread", i, false, "%" PRIu64 " %s", thread.id, thread.name);
    for (uint32_t i = 0; i < info.module_count; i++) {
        usp_module_info module = {.size = sizeof module};
        usp_module_describe(usp_target_module(target, i), &module);
        answer("module", i, false, "%s %s %s", module.path, module.code_id, module.debug_file);
    }
    walk_all(usp_target_space(target), true, true);
    return USP_OK;
}

usp_status run_dump(char **arguments, usp_error *error) {
    TRY(start_names(error));
    usp_target_options options = {sizeof options, 0, usp_finder_provide, finder};
    if (!target)
        TRY(usp_target_open_dump(arguments[0], &options, &target, error));
    return answer_for_target();
}

usp_status run_process(char **arguments, usp_error *error) {
    TRY(start_names(error));
    usp_target_options options = {sizeof options, 60000, usp_finder_provide, finder};
    if (!target)
        TRY(usp_target_open_process((uint32_t)atoi(arguments[0]), &options, &target, error));
    return answer_for_target();
}

static size_t read_target(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    return is_failing(FAULT_READS, __builtin_return_address(0))
               ? 0
               : usp_space_read(usp_target_space(target), address, buffer, size);
}

static usp_status start_space(const char *dump, usp_error *error) {
    if (!target)
        TRY(usp_target_open_dump(dump, NULL, &target, error));
    usp_space_options options = {
        .size = sizeof options, .cpu = describe_target().cpu, .read = read_target};
    return space ? usp_space_remove(space, 0, UINT64_MAX, error)
                 : usp_space_create(&options, &space, error);
}

static usp_status add_modules(bool opens_now, usp_error *error) {
    for (uint32_t i = 0; i < describe_target().module_count; i++) {
        usp_module_info info = {.size = sizeof info};
        usp_module_describe(usp_target_module(target, i), &info);
        if (!opens_now)
            TRY(usp_space_add_module(space, &info, error));
        else if (*info.path == '/')
            TRY(usp_space_add_module_file(space, &info, info.path, error));
        else
            TRY(usp_space_add_module_mapped(space, &info, error));
    }
    return USP_OK;
}

/* A core's modules in a space of our own, with enough generated code to split the module map. */
usp_status run_space(char **arguments, usp_error *error) {
    TRY(start_space(arguments[0], error));
    TRY(add_modules(true, error));
    for (uint64_t i = 1; i < 140; i++) {
        usp_runtime_code code = {sizeof code, USP_RUNTIME_FRAME_POINTER, i << 12, 16, "compiled"};
        TRY(usp_space_add_runtime_code(space, &code, error));
    }
    TRY(usp_space_add_perf_map(space, arguments[1], error));
    usp_module *module;
    for (uint64_t from = 0, count = 0; (module = usp_space_next_module(space, from)); count++) {
        usp_module_info info = {.size = sizeof info};
        usp_module_describe(module, &info);
        answer("module", count, false, "%" PRIx64 " %s", info.base, info.name);
        from = info.base + 1;
        usp_module_release(module);
    }
    walk_all(space, true, false);
    return USP_OK;
}

/* Every word of the stacks comes through the callback. */
usp_status run_reads(char **arguments, usp_error *error) {
    if (!space) {
        TRY(start_space(arguments[0], error));
        TRY(add_modules(false, error));
    }
    walk_all(space, false, false);
    return USP_OK;
}

static int32_t answer_row(void *count, const usp_rule_row *row) {
    answer("row", (*(size_t *)count)++, false, "%" PRIx64 " %" PRIx64 " %s %s", row->start,
           row->function_start, row->source, row->rule);
    return 0;
}

usp_status run_rules(char **arguments, usp_error *error) {
    if (!binary)
        TRY(usp_module_open(arguments[0], USP_CPU_UNKNOWN, &binary, error));
    size_t count = 0;
    TRY(usp_module_each_rule(binary, 0, UINT64_MAX, USP_WALK_NO_TABLES, answer_row, &count, error));
    usp_check_totals totals = {.size = sizeof totals};
    TRY(usp_module_check(binary, NULL, NULL, &totals, error));
    answer("totals", 0, false, "%" PRIu64 " %" PRIu64 " %" PRIu64, totals.agreeing,
           totals.disagreeing, totals.undecided);
    return USP_OK;
}

/* BINARY START END */
usp_status run_names(char **arguments, usp_error *error) {
    TRY(start_names(error));
    if (!binary)
        TRY(usp_module_open(arguments[0], USP_CPU_UNKNOWN, &binary, error));
    uint64_t start = strtoull(arguments[1], NULL, 0), end = strtoull(arguments[2], NULL, 0);
    for (uint64_t address = start; address < end; address += 3)
        name("name", address - start, binary, address, 0);
    return USP_OK;
}

/* NAME... Having no status, usp_demangle can only leave a name as it is. */
usp_status run_demangle(char **arguments, usp_error *error) {
    (void)error;
    for (size_t i = 0; arguments[i]; i++) {
        char text[300];
        usp_demangle(arguments[i], text, sizeof text);
        answer("name", i, plan->kind && strcmp(text, arguments[i]) == 0, "%s", text);
    }
    return USP_OK;
}

static void answer_own_stack(void) {
    void *pcs[4];
    size_t count = usp_backtrace(pcs, COUNT(pcs));
    for (size_t i = 0; i < count; i++) {
        Dl_info place;
        CHECK(dladdr(pcs[i], &place));
        answer("frame", i, false, "%s %tx", place.dli_fname,
               (char *)pcs[i] - (char *)place.dli_fbase);
    }
}

/* Through a plugin without tables. */
usp_status run_self(char **arguments, usp_error *error) {
    TRY(usp_self_init_with(NULL, error));
    fault_kind kind = plan->kind;
    plan->kind = FAULT_NONE;
    void (*enter)(void (*)(void)) = dlsym(dlopen(arguments[0], RTLD_NOW), "enter");
    plan->kind = kind;
    TRY(usp_space_prepare_module(usp_self_space(), (uintptr_t)enter, error));
    enter(answer_own_stack);
    __asm__ volatile("");
    return USP_OK;
}
