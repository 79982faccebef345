#include "symbols/demangle/demangle.h"

#include "base/alloc.h"
#include "base/out_of_memory.h"
#include "base/text.h"
#include "symbols/demangle/budget.h"
#include "symbols/demangle/gnu.h"
#include "symbols/demangle/llvm.h"

#include <stdlib.h>
#include <unspool/symbols.h>

enum { LONGEST_NAME = 4096, RUST_HASH_LENGTH = 17 };

static char *by_library(const char *name) {
#if USP_WITH_LLVM_DEMANGLE
    return usp_demangle_within_budget(usp_llvm_demangle, name);
#elif USP_WITH_CXXABI
    return usp_demangle_within_budget(usp_gnu_demangle, name);
#else
    (void)name;
    return NULL;
#endif
}

/* Decodes "$LT$", "$u20$" and the like, and returns the length of the escape or 0. */
static size_t unescape(const char *at, char *letter) {
    static const char *const escapes[] = {"$SP$@", "$BP$*", "$RF$&", "$LT$<",
                                          "$GT$>", "$LP$(", "$RP$)", "$C$,"};
    for (size_t i = 0; i < USP_COUNT(escapes); i++) {
        size_t length = strlen(escapes[i]) - 1;
        *letter = escapes[i][length];
        if (strncmp(at, escapes[i], length) == 0)
            return length;
    }
    char *end;
    unsigned long code = at[0] == '$' && at[1] == 'u' ? strtoul(at + 2, &end, 16) : 0;
    *letter = (char)code;
    return code >= ' ' && code < 0x7f && *end == '$' ? (size_t)(end + 1 - at) : 0;
}

static char *add_rust_component(char *out, const char *at, const char *end) {
    if (at[0] == '_' && at[1] == '$')
        at++;
    while (at < end) {
        size_t escape = *at == '$' ? unescape(at, out) : 0;
        if (at[0] == '.' && at + 1 < end && at[1] == '.') {
            *out++ = ':';
            *out = ':';
            escape = 2;
        } else if (!escape) {
            *out = *at;
        }
        out++;
        at += escape ? escape : 1;
    }
    return out;
}

/* Rust's first scheme is a C++ nested name that ends with a hash, and has escapes that C++
 * demanglers leave in. */
static char *legacy_rust(const char *name) {
    char *text =
        strncmp(name, "_ZN", 3) == 0 && strstr(name, "17h") ? usp_alloc(strlen(name), 2) : NULL;
    char *out = text;
    for (const char *at = name + 3; text && *at >= '1' && *at <= '9';) {
        char *start;
        unsigned long length = strtoul(at, &start, 10);
        if (length >= strlen(start))
            break;
        at = start + length;
        if (out > text && length == RUST_HASH_LENGTH && start[0] == 'h' && at[0] == 'E' &&
            (!at[1] || at[1] == '.') && strspn(start + 1, "0123456789abcdef") == length - 1)
            return text;
        if (out > text) {
            *out++ = ':';
            *out++ = ':';
        }
        out = add_rust_component(out, start, at);
        *out = '\0';
    }
    usp_free(text);
    return NULL;
}

/* For builds without LLVM: the qualified name alone, of what is neither an operator nor in a
 * template. "?area@Shape@shapes@@UEBANXZ" gives "shapes::Shape::area". */
static char *plain_msvc(const char *name) {
    bool is_structor = name[1] == '?' && (name[2] == '0' || name[2] == '1');
    const char *first = name + (is_structor ? 3 : 1), *end = strstr(first, "@@");
    if (!end || end == first || memchr(first, '?', (size_t)(end - first)))
        return NULL;
    size_t capacity = 4 * (size_t)(end - first) + 8;
    char *buffer = usp_alloc(capacity, 1);
    usp_text text = usp_text_in(buffer, buffer ? capacity : 0);
    for (const char *start = end; buffer && start > first; end = --start) {
        while (start > first && start[-1] != '@')
            start--;
        if (*start >= '0' && *start <= '9') { /* Stands for an earlier name. */
            usp_free(buffer);
            return NULL;
        }
        usp_text_add(&text, "%s%.*s", text.length ? "::" : "", (int)(end - start), start);
    }
    if (buffer && is_structor)
        usp_text_add(&text, "::%s%.*s", name[2] == '1' ? "~" : "", (int)strcspn(first, "@"), first);
    return buffer;
}

static char *without_version(const char *name) {
    char *rust = legacy_rust(name);
    if (rust || strlen(name) > LONGEST_NAME)
        return rust;
    char *made = by_library(name);
    return made || name[0] != '?' ? made : plain_msvc(name);
}

static char *with_any_suffix(const char *name) {
    const char *at = name[0] == '?' ? NULL : strchr(name, '@');
    if (!at)
        return without_version(name);
    /* "memcpy@@GLIBC_2.14" loses its version, and "_Z1fv@plt" keeps its suffix. */
    bool is_thunk = strcmp(at, "@plt") == 0 || strcmp(at, "@stub") == 0;
    char *stem = usp_format_string("%.*s", (int)usp_min((size_t)(at - name), INT32_MAX), name);
    char *readable = stem && usp_may_be_mangled(stem) ? without_version(stem) : NULL;
    char *whole =
        stem ? usp_format_string("%s%s", readable ? readable : stem, is_thunk ? at : "") : NULL;
    usp_free(readable);
    usp_free(stem);
    return whole;
}

/* Where memory ran out, a cruder way may have taken over. */
char *usp_demangled(const char *name) {
    usp_oom_mark mark = usp_mark_oom();
    char *readable = usp_may_be_mangled(name) ? with_any_suffix(name) : NULL;
    if (!usp_oom_since(mark))
        return readable;
    usp_free(readable);
    return NULL;
}

size_t usp_demangle(const char *name, char *text, size_t size) {
    char *readable = usp_demangled(name);
    usp_text result = usp_text_in(text, size);
    usp_text_add(&result, "%s", readable ? readable : name);
    usp_free(readable);
    return result.length;
}
