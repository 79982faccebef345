/* Running a workflow once for each allocation or read that it makes, with that one failing. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include "support/check.h"

#define TRY(call) \
    do { \
        usp_status tried = (call); \
        if (tried != USP_OK) \
            return tried; \
    } while (0)

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_OWN,       /* An allocation or mapping of unspool's. */
    FAULT_LIBRARIES, /* An allocation of capstone's, libdwarf's, the C library's and so on. */
    FAULT_READS      /* A read of target memory. */
} fault_kind;

/* It lies in memory that parent and child share. */
typedef struct fault_plan {
    fault_kind kind;
    bool is_lasting; /* All from the first on fail. */
    long first;
    long seen;
    void *culprit; /* The code that met the first failure. */
} fault_plan;

extern fault_plan *plan;
bool is_failing(fault_kind kind, void *caller);

/* Changes if heap blocks or mapped pages are left behind. */
size_t memory_in_use(void);

/* Notes one result. Unless the library `is_labelled` it as falling short, it must be what a run
 * without faults gives for the same key. */
void answer(const char *key, size_t index, bool is_labelled, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

typedef struct workflow {
    const char *name;
    /* Creates those objects that an earlier call has not, and uses them. */
    usp_status (*run)(char **arguments, usp_error *error);
    void (*finish)(void); /* NULL if what it creates lasts as long as the process. */
} workflow;

usp_status run_dump(char **arguments, usp_error *error);
usp_status run_process(char **arguments, usp_error *error);
usp_status run_space(char **arguments, usp_error *error);
usp_status run_reads(char **arguments, usp_error *error);
usp_status run_rules(char **arguments, usp_error *error);
usp_status run_names(char **arguments, usp_error *error);
usp_status run_demangle(char **arguments, usp_error *error);
usp_status run_self(char **arguments, usp_error *error);
void finish_walks(void);
usp_status run_report(char **arguments, usp_error *error);
usp_status run_sampler(char **arguments, usp_error *error);
usp_status run_perf_events(char **arguments, usp_error *error);
void finish_profiles(void);

#endif
