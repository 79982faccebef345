/* sweep own|libraries|reads once|lasting WORKFLOW ARGUMENT...
 * Prints a line for each run that went wrong, and last "N runs, M noticed". */
#include "faults.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RIGHT_UNAWARES = 10, RIGHT_NOTICED, WRONG, CACHED, LEAKED };

typedef struct {
    char key[32];
    size_t index;
    char value[400];
} known_answer;

static struct {
    fault_plan plan;
    size_t count;
    known_answer answers[20000];
} *shared;

static bool is_learning;
static size_t matched, labelled, wrong;

static const known_answer *find_answer(const char *key, size_t index) {
    static size_t next;
    for (size_t tried = 0; tried < shared->count; tried++) {
        const known_answer *known = &shared->answers[next++ % shared->count];
        if (known->index == index && strcmp(known->key, key) == 0)
            return known;
    }
    return NULL;
}

void answer(const char *key, size_t index, bool is_labelled, const char *format, ...) {
    known_answer given = {.index = index};
    (void)snprintf(given.key, sizeof given.key, "%s", key);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(given.value, sizeof given.value, format, arguments);
    va_end(arguments);
    if (is_learning) {
        CHECK(!is_labelled && shared->count < COUNT(shared->answers));
        shared->answers[shared->count++] = given;
        return;
    }
    const known_answer *known = is_labelled ? NULL : find_answer(key, index);
    if (is_labelled)
        labelled++;
    else if (known && strcmp(known->value, given.value) == 0)
        matched++;
    else if (!wrong++)
        (void)fprintf(stderr, "%s %zu is '%s', not '%s'\n", key, index, given.value,
                      known ? known->value : "");
}

/* RIGHT_UNAWARES if every answer was given and right. */
static int judge(const workflow *flow, char **arguments) {
    usp_error error = {0};
    matched = labelled = wrong = 0;
    usp_status status = flow->run(arguments, &error);
    bool is_refusal = status == USP_ERROR_NO_MEMORY && strstr(error.message, "memory");
    if (status != USP_OK && !is_refusal)
        (void)fprintf(stderr, "%s: %s\n", usp_status_name(status), error.message);
    if (wrong || (status != USP_OK && !is_refusal))
        return WRONG;
    if (is_refusal || labelled)
        return RIGHT_NOTICED;
    return is_learning || matched == shared->count ? RIGHT_UNAWARES : WRONG;
}

static void finish(const workflow *flow) {
    if (flow->finish)
        flow->finish();
}

static void empty_image_cache(void) {
    usp_set_image_cache_limit(0);
    usp_set_image_cache_limit(256);
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

/* Once the faults have ended, the same objects must give the whole truth, and so must new ones. */
static int run_with_faults(const workflow *flow, char **arguments, fault_kind kind) {
    size_t memory = memory_in_use();
    int descriptor = lowest_free_descriptor();
    plan->kind = kind;
    int verdict = judge(flow, arguments);
    plan->kind = FAULT_NONE;
    for (int round = 0; verdict != WRONG && round < 2; round++) {
        if (judge(flow, arguments) != RIGHT_UNAWARES)
            return CACHED;
        finish(flow);
    }
    empty_image_cache();
    bool has_leaked = memory_in_use() != memory || lowest_free_descriptor() != descriptor;
    return verdict != WRONG && flow->finish && has_leaked ? LEAKED : verdict;
}

/* Each run has a process of its own, so that a crash is one more verdict. */
static int run_apart(const workflow *flow, char **arguments, fault_kind kind) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        alarm(120);
        _exit(is_learning ? judge(flow, arguments) : run_with_faults(flow, arguments, kind));
    }
    int how;
    CHECK(waitpid(child, &how, 0) == child);
    return WIFEXITED(how) ? WEXITSTATUS(how) : -WTERMSIG(how);
}

static void report(int verdict) {
    Dl_info culprit = {.dli_fname = "?"};
    dladdr(plan->culprit, &culprit);
    dprintf(STDOUT_FILENO, "%s %s +%#tx at %ld (%d)\n",
            verdict == WRONG    ? "wrong"
            : verdict == CACHED ? "cached"
            : verdict == LEAKED ? "leaked"
                                : "crashed",
            culprit.dli_fname, (char *)plan->culprit - (char *)culprit.dli_fbase, plan->first,
            verdict);
}

int main(int count, char **words) {
    static const workflow flows[] = {
        {"dump", run_dump, finish_walks},           {"process", run_process, finish_walks},
        {"space", run_space, finish_walks},         {"reads", run_reads, finish_walks},
        {"rules", run_rules, finish_walks},         {"names", run_names, finish_walks},
        {"report", run_report, finish_profiles},    {"self", run_self, NULL},
        {"sampler", run_sampler, finish_profiles},  {"demangle", run_demangle, finish_walks},
        {"perf", run_perf_events, finish_profiles},
    };
    CHECK(count >= 4);
    const workflow *flow = flows;
    while (strcmp(flow->name, words[3]) != 0)
        CHECK(++flow < flows + COUNT(flows));
    fault_kind kind = strcmp(words[1], "own") == 0         ? FAULT_OWN
                      : strcmp(words[1], "libraries") == 0 ? FAULT_LIBRARIES
                                                           : FAULT_READS;
    if (kind == FAULT_LIBRARIES && IS_SANITIZED)
        return 77;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    plan = &shared->plan;
    is_learning = true;
    CHECK(run_apart(flow, words + 4, FAULT_NONE) == RIGHT_UNAWARES && shared->count);
    is_learning = false;
    if (flow->finish) { /* What libraries allocate on first use is not a leak. */
        CHECK(judge(flow, words + 4) == RIGHT_UNAWARES);
        finish(flow);
        empty_image_cache();
    }
    long runs = 0, noticed = 0;
    do {
        *plan = (fault_plan){.is_lasting = strcmp(words[2], "lasting") == 0, .first = runs++};
        int verdict = run_apart(flow, words + 4, kind);
        noticed += verdict == RIGHT_NOTICED;
        if (verdict != RIGHT_UNAWARES && verdict != RIGHT_NOTICED)
            report(verdict);
    } while (plan->seen > plan->first);
    printf("%ld runs, %ld noticed\n", runs, noticed);
    return 0;
}
