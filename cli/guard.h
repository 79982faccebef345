/* Surviving what the system tells of files by a signal: a mapped file that shrinks, and a limit on
 * the size of those that are written. One for each host. */
#ifndef CLI_GUARD_H
#define CLI_GUARD_H

#include <stdbool.h>
#include <unspool/status.h>

/* From now on, what a mapped file loses reads as zeros. */
void start_guard(void);

/* Whether that has happened since the last call. If so, nothing that was read in between can be
 * trusted, and `error` names the file. */
bool take_file_fault(usp_error *error);

#endif
