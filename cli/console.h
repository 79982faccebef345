/* What the command asks of its host. One for each. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include "command.h"

#include <stdio.h>

/* Prepares the standard streams, and returns the arguments as UTF-8. */
char **start_console(int count, char **words);
bool is_terminal(FILE *stream);

/* Makes this file standard output. On failure, errno tells why. */
bool redirect_output(const char *path);

/* Calls `run` on a thread of its own, which nobody waits for. As `start_task` in samples.h. */
usp_status start_thread(void *unused, usp_task_fn run, void *task);

/* For a run of a few milliseconds, a tenth of which would go to growing the heap page by page. */
void take_heap_at_once(void);

/* Sleeps for a moment, while such a thread works. */
void give_way(void);

/* Replaces this process with `program`, into which one of unspool's libraries is preloaded. Returns
 * an exit status, after a message, only if that fails. */
int become_preloaded(const char *library, const word_list *program);

typedef enum path_kind { PATH_ABSENT, PATH_FOLDER, PATH_WRITABLE_FILE, PATH_OTHER } path_kind;
path_kind kind_of_path(const char *path);

/* Whether two paths lead to the same file, which exists. */
bool are_one_file(const char *path, const char *other);

/* The absolute path of libunspool-heap.so, which is static; NULL if it is not there. */
const char *find_heap_library(void);

#endif
