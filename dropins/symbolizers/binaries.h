/* What the stand-ins for addr2line and llvm-symbolizer have in common. */
#ifndef SYMBOLIZERS_BINARIES_H
#define SYMBOLIZERS_BINARIES_H

#include <stdbool.h>
#include <unspool/unspool.h>

/* Opens each path once. NULL if that fails, and then `*problem`, which may be NULL, says why. */
usp_module *binary_at(const char *path, const char **problem);

/* As usp_symbolize, with room for USP_MAX_SYMBOLS. The address is as in the file, or else with
 * `is_relative` an offset from its base. Names that the originals would not have, such
 * as sub_1a40, are left out, and `start` is an address. */
size_t look_up(usp_module *binary, uint64_t address, bool is_relative, uint32_t flags,
               usp_symbol *symbols);

/* An object file or a kernel module, whose debug information has yet to be relocated. */
bool is_relocatable(const char *path);

/* Whether the address is inside the binary. */
bool covers(const usp_module *binary, uint64_t address);

/* NULL if there is none. */
const char *name_of(const usp_symbol *symbol, bool demangles);
const char *file_of(const usp_symbol *symbol, bool is_base_name);

/* The next line of standard input without its end, or NULL. The output so far is sent first: the
 * other side waits for it. */
char *next_line(void);

/* The path of the next program called `name` on the PATH that is not this one, or NULL. */
const char *find_original(const char *name);

/* For options that only the original has: becomes it, or else fails with a message. */
_Noreturn void run_original(const char *name, char **words, const char *option);

#endif
