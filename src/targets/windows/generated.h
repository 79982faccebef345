/* Code that a JIT has registered with the system, by RtlAddFunctionTable and its kin. */
#ifndef USP_TARGETS_WINDOWS_GENERATED_H
#define USP_TARGETS_WINDOWS_GENERATED_H

#include "targets/windows/memory.h"

/* ntdll's DYNAMIC_FUNCTION_TABLE, which it publishes for debuggers. */
typedef struct usp_dynamic_table {
    uint64_t next, previous, entries, timestamp, start, end, base, callback, context, library;
    uint32_t type, count;
} usp_dynamic_table;

/* The head of ntdll's list, which has one address in every process; 0 where the system has none,
 * as on x86 and in Wine 8. It takes the loader's lock. */
uint64_t usp_dynamic_table_list(void);

/* Visits the tables until `visit` returns false, and then returns false itself. It takes no lock,
 * and survives a list that changes under it. */
bool usp_each_dynamic_table(HANDLE process, uint64_t list,
                            bool (*visit)(void *context, const usp_dynamic_table *table),
                            void *context);

/* The rule for generated code in this process. With `may_lock` the system is asked, which also
 * runs a table's callback; otherwise `list` is searched. */
bool usp_find_generated_rule(uint64_t list, usp_query query, bool may_lock, usp_answer *answer);

#endif
