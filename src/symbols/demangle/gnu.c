#include "symbols/demangle/gnu.h"

#if USP_WITH_CXXABI && !USP_WITH_LLVM_DEMANGLE

#include "symbols/demangle/budget.h"

#include <stdbool.h>
#include <string.h>

/* What __cxa_demangle is built on. It allocates nothing, and hands over its text in pieces. */
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): libsupc++'s, which no header declares.
int __gcclibcxx_demangle_callback(const char *name, void (*write)(const char *, size_t, void *),
                                  void *context);

typedef struct {
    char *text;
    size_t length;
} output;

static void append(const char *piece, size_t size, void *context) {
    output *out = context;
    out->text = usp_budget_realloc(out->text, out->length + size + 1);
    memcpy(out->text + out->length, piece, size);
    out->text[out->length += size] = '\0';
}

/* Before it writes a pack, it searches the pattern without writing, unseen by the budget. Each
 * substitution ("S_", "S0_" and so on) in the name can double that search. */
static bool may_search_long(const char *name) {
    enum { MOST_DOUBLINGS = 16 };
    if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ"))
        return false;
    unsigned count = 0;
    for (const char *at = name; (at = strchr(at, 'S')); at++)
        count += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
    return count > MOST_DOUBLINGS;
}

const char *usp_gnu_demangle(const char *name) {
    output out = {0};
    bool is_tried = name[0] == '_' && name[1] == 'Z' && !may_search_long(name);
    return is_tried && __gcclibcxx_demangle_callback(name, append, &out) == 0 ? out.text : NULL;
}

#endif
