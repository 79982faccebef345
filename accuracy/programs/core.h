#ifndef ACCURACY_CORE_H
#define ACCURACY_CORE_H

#include <sys/types.h>
#include <sys/user.h>

/* Writes an ELF core of a stopped x86-64 process, whose /proc/PID/mem is open as `memory`. It has
 * the stack, the vDSO, small data mappings and each file's first page. Exits on failure. */
void write_core(const char *path, pid_t pid, int memory, const struct user_regs_struct *registers);

#endif
