/* self_namer STEP...: loads a plugin, has things happen to it, and names stacks that ran through
 * it. It never calls usp_self_refresh. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "../../support/check.h"

static void *plugin, *pcs[64];
static size_t count;
static usp_stack_table *table;
static usp_recorder *recorder;

static void print_name(usp_module *module, uint64_t address) {
    static usp_symbolizer *names;
    usp_symbol found[USP_MAX_SYMBOLS];
    CHECK(names || usp_symbolizer_create(NULL, &names, NULL) == USP_OK);
    size_t n = module ? usp_symbolize(names, module, address, USP_SYMBOLIZE_AFTER_CALL, found,
                                      USP_MAX_SYMBOLS)
                      : 0;
    bool is_named = n && found[n - 1].function && !(found[n - 1].flags & USP_SYMBOL_UNNAMED);
    printf("%s ", is_named ? found[n - 1].function : module ? "?" : "none");
}

static void print_located(const uint64_t *addresses) {
    usp_sample_frame frames[4];
    usp_locate_frames(usp_self_space(), addresses, 4, USP_FRAME_AFTER_CALL, frames);
    for (size_t i = 0; i < 4; i++) {
        usp_module_info info = {0};
        if (frames[i].module)
            usp_module_describe(frames[i].module, &info);
        print_name(frames[i].module, info.base + frames[i].offset);
    }
    puts("");
}

__attribute__((noinline)) static void take(void) {
    count = usp_backtrace(pcs, COUNT(pcs));
    CHECK(count > 5 && usp_stack_table_intern_pointers(table, pcs, 4));
}

__attribute__((noinline)) static void park(void) {
    puts("parked");
    fflush(stdout);
    pause();
}

__attribute__((noinline)) static void call(void (*then)(void)) {
    ((void (*)(void (*)(void)))dlsym(plugin, "enter"))(then);
    __asm__ volatile("");
}

static void *open_from_memory(const char *path, bool keeps_descriptor) {
    char name[32];
    int copy = memfd_create("plugin", 0);
    CHECK(sendfile(copy, open(path, O_RDONLY), NULL, 1 << 24) > 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    void *library = dlopen(name, RTLD_NOW);
    if (!keeps_descriptor)
        close(copy);
    return library;
}

static void record(void) {
    usp_sample_frame frames[4];
    uint64_t addresses[4];
    for (size_t i = 0; i < 4; i++)
        addresses[i] = (uintptr_t)pcs[i];
    usp_locate_frames(usp_self_space(), addresses, 4, USP_FRAME_AFTER_CALL, frames);
    usp_sample sample = {.size = sizeof sample, .frames = frames, .frame_count = 4};
    CHECK(recorder || usp_recorder_create("own.rec", USP_UNIT_EVENTS, &recorder, NULL) == USP_OK);
    CHECK(usp_recorder_add(recorder, &sample, NULL) == USP_OK);
}

static void do_step(const char *step, const char *argument) {
    size_t depth;
    if (!strcmp(step, "dlopen")) {
        CHECK(plugin = dlopen(argument, RTLD_NOW));
    } else if (!strcmp(step, "dlmopen")) {
        CHECK(plugin = dlmopen(LM_ID_NEWLM, argument, RTLD_NOW));
    } else if (!strncmp(step, "memfd", 5)) {
        CHECK(plugin = open_from_memory(argument, !strcmp(step, "memfd-open")));
    } else if (!strcmp(step, "dlclose")) {
        dlclose(plugin);
    } else if (!strcmp(step, "sh")) {
        CHECK(system(argument) == 0);
    } else if (!strcmp(step, "chdir")) {
        CHECK(chdir(argument) == 0);
    } else if (!strcmp(step, "chroot")) {
        CHECK(chroot(argument) == 0 && chdir("/") == 0);
    } else if (!strcmp(step, "setuid")) {
        CHECK(getuid() ||
              (setgid(65534) == 0 && setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0));
    } else if (!strcmp(step, "take") || !strcmp(step, "park")) {
        call(*step == 't' ? take : park);
    } else if (!strcmp(step, "record")) {
        record();
    } else if (!strcmp(step, "bare")) {
        for (size_t i = 0; i < 4; i++) {
            usp_module *module = usp_space_module_at(usp_self_space(), (uintptr_t)pcs[i] - 1);
            print_name(module, (uintptr_t)pcs[i]);
            usp_module_release(module);
        }
        puts("");
    } else {
        CHECK(!strcmp(step, "table"));
        for (uint32_t id = 1; usp_stack_table_get(table, id, &depth); id++)
            print_located(usp_stack_table_get(table, id, &depth));
    }
}

int main(int word_count, char **words) {
    CHECK(usp_self_init() == USP_OK && usp_stack_table_create(NULL, &table, NULL) == USP_OK);
    for (int i = 1; i < word_count; i++) {
        char *argument = strchr(words[i], ':');
        if (argument)
            *argument++ = 0;
        do_step(words[i], argument);
    }
    usp_stack_table_destroy(table);
    return usp_recorder_close(recorder, NULL);
}
