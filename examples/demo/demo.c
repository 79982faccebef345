/* Starts the system's own perl, lets it fall asleep inside a sort, and walks its stack twice: by
 * frame pointers alone, and as unspool does by default. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum { DEEPEST = 64 };

typedef struct {
    uint64_t pcs[DEEPEST];
    uint8_t flags[DEEPEST];
    size_t count;
    usp_stop stop;
} stack;

static pid_t start_perl(void) {
    int ready[2];
    char byte;
    if (pipe(ready) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ready[1], STDOUT_FILENO);
        execlp("perl", "perl", "-e", "$| = 1; @sorted = sort { print 1; sleep 60 } 1, 2", NULL);
        _exit(127);
    }
    close(ready[1]);
    if (pid < 0 || read(ready[0], &byte, 1) != 1)
        return -1;
    usleep(100000);
    return pid;
}

static stack walk(const usp_target *target, uint32_t flags) {
    stack found = {0};
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options, .flags = flags, .frame_flags = found.flags};
    if (usp_target_thread_start(target, 0, &registers, &options) == USP_OK)
        found.count = usp_walk(usp_target_space(target), &registers, &options, found.pcs, DEEPEST,
                               &found.stop);
    return found;
}

static bool has_frame(const stack *frames, uint64_t pc) {
    for (size_t i = 0; i < frames->count; i++)
        if (frames->pcs[i] == pc)
            return true;
    return false;
}

static void print_comparison(const usp_target *target, usp_symbolizer *symbolizer) {
    stack all = walk(target, 0);
    stack chain = walk(target, USP_WALK_NO_TABLES | USP_WALK_NO_ANALYSIS | USP_WALK_NO_SCAN);
    size_t lost = 0;
    printf("\n      %-28s %-12s %s\n", "unspool", "", "frame pointers");
    for (size_t i = 0; i < all.count; i++) {
        usp_module *module = usp_space_module_at(usp_target_space(target), all.pcs[i]);
        usp_module_info info = {.size = sizeof info, .name = "?"};
        usp_symbol symbol = {0};
        if (module) {
            usp_module_describe(module, &info);
            usp_symbolize(symbolizer, module, all.pcs[i], all.flags[i], &symbol, 1);
        }
        bool is_found = has_frame(&chain, all.pcs[i]);
        lost += !is_found;
        printf("  %2zu  %-28s %-12s %s\n", i, symbol.function ? symbol.function : "?", info.name,
               is_found ? "found" : "lost");
        usp_module_release(module);
    }
    printf("      %-41s %s\n\n", usp_stop_reason_name(all.stop.reason),
           usp_stop_reason_name(chain.stop.reason));
    printf("Frame pointers lose %zu of the %zu frames of this system's perl.\n", lost, all.count);
}

int main(void) {
    pid_t perl = start_perl();
    if (perl < 0) {
        (void)fputs("The demo could not start perl.\n", stderr);
        return 1;
    }
    usp_target *target = NULL;
    usp_symbolizer *symbolizer = NULL;
    usp_error error;
    usp_status status = usp_target_open_process((uint32_t)perl, NULL, &target, &error);
    if (status == USP_OK)
        status = usp_symbolizer_create(NULL, &symbolizer, &error);
    if (status == USP_OK)
        print_comparison(target, symbolizer);
    else
        (void)fprintf(stderr, "%s\n", error.message);
    usp_symbolizer_destroy(symbolizer);
    usp_target_close(target);
    kill(perl, SIGKILL);
    waitpid(perl, NULL, 0);
    return status != USP_OK;
}
