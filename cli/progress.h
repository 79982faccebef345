/* A line of progress on standard error, for long runs on a terminal. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

/* Replaces the line, at most once a second, and never at the first call. */
void show_progress(const char *text);
void clear_progress(void);

#endif
