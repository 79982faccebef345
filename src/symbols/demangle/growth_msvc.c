/* Microsoft's scheme, in which a digit refers to an earlier name or parameter. Which one depends on
 * how names are written out, so each digit counts as the largest that it could be. */
#include "symbols/demangle/scanner.h"

#define DIGITS "0123456789"

/* Each template's arguments start with nothing to refer to. */
typedef struct {
    uint64_t name, parameter;
} largest;

typedef struct {
    usp_scanner scan;
    largest seen;
    uint64_t written; /* Templates and local scopes are written out as soon as they are read. */
} name;

static void symbol(name *in);
static bool type(name *in);
static void own_name(name *in);
static void type_name(name *in);

static bool take(name *in, const char *text) {
    return usp_scan_take(&in->scan, text);
}

static uint64_t number(name *in) {
    take(in, "?");
    int digit = usp_scan_any(&in->scan, DIGITS);
    if (digit)
        return (uint64_t)(digit - '0') + 1;
    uint64_t value = 0;
    while ((digit = usp_scan_any(&in->scan, "ABCDEFGHIJKLMNOP")))
        value = value << 4 | (uint64_t)(digit - 'A');
    if (!take(in, "@"))
        usp_scan_fail(&in->scan);
    return value;
}

static void numbers(name *in, uint64_t count) {
    for (; count && !in->scan.has_failed; count--)
        number(in);
}

static void note_name(name *in, uint64_t start) {
    in->seen.name = usp_max(in->seen.name, in->scan.size - start);
    in->written += in->scan.size - start;
}

static void plain_name(name *in) {
    uint64_t start = in->scan.size;
    while (usp_scan_until(&in->scan, "@"))
        usp_scan_next(&in->scan);
    note_name(in, start);
}

/* After its "$": an integer, or a pointer or reference with some offsets. False for a type. */
static bool value_argument(name *in) {
    int kind = usp_scan_any(&in->scan, "01EFGHIJ");
    uint64_t start = in->scan.size;
    if (kind && strchr("1EHIJ", kind) && *in->scan.at == '?')
        symbol(in);
    note_name(in, start);
    numbers(in, kind == '0' || kind == 'H'   ? 1
                : kind == 'F' || kind == 'I' ? 2
                : kind == 'G' || kind == 'J' ? 3
                                             : 0);
    return kind;
}

static void template_argument(name *in) {
    if (take(in, "$S") || take(in, "$$V") || take(in, "$$$V") || take(in, "$$Z"))
        return;
    if (take(in, "$M")) { /* The type of an `auto` value. */
        type(in);
        if (!value_argument(in))
            usp_scan_fail(&in->scan);
    } else if (take(in, "$$Y")) {
        type_name(in);
    } else if (in->scan.at[0] == '$' && in->scan.at[1] != '$') {
        if (!take(in, "$") || !value_argument(in))
            usp_scan_fail(&in->scan);
    } else {
        if (!take(in, "$$B") && take(in, "$$C"))
            usp_scan_next(&in->scan);
        type(in);
    }
}

static void template_name(name *in) {
    if (!usp_scan_enter(&in->scan))
        return;
    largest outer = in->seen;
    uint64_t start = in->scan.size;
    in->seen = (largest){0};
    own_name(in);
    while (usp_scan_until(&in->scan, "@"))
        template_argument(in);
    in->seen = outer;
    note_name(in, start);
    in->scan.depth--;
}

static void single_name(name *in) {
    if (usp_scan_any(&in->scan, DIGITS))
        usp_scan_grow(&in->scan, in->seen.name);
    else
        (take(in, "?$") ? template_name : plain_name)(in);
}

/* A symbol's own name may be the code of an operator. */
static void own_name(name *in) {
    if (in->scan.at[0] != '?' || in->scan.at[1] == '$')
        single_name(in);
    else if (take(in, "?__K"))
        plain_name(in);
    else if (take(in, "?_R1"))
        numbers(in, 4);
    else if (take(in, "?_R") || take(in, "?__") || take(in, "?_") || take(in, "?"))
        usp_scan_next(&in->scan);
}

/* "?", a number, and "?" again before the function that the scope is in. */
static bool is_local_scope(const char *at) {
    if (at[0] != '?' || at[1] == 'A')
        return false;
    size_t letters = strspn(at + 1, "ABCDEFGHIJKLMNOP");
    char last = at[1 + letters];
    return (last == '@' || (!letters && last >= '0' && last <= '9')) && at[2 + letters] == '?';
}

static void scopes(name *in) {
    while (usp_scan_until(&in->scan, "@")) {
        if (!is_local_scope(in->scan.at)) {
            single_name(in);
            continue;
        }
        uint64_t start = in->scan.size;
        number(in);
        take(in, "?");
        symbol(in);
        in->written += in->scan.size - start;
    }
}

static void type_name(name *in) {
    single_name(in);
    scopes(in);
}

static void pointer_modifiers(name *in) {
    take(in, "E");
    take(in, "I");
    take(in, "F");
}

static void function_type(name *in, bool has_this) {
    if (has_this) {
        pointer_modifiers(in);
        usp_scan_any(&in->scan, "GH");
        usp_scan_next(&in->scan);
    }
    usp_scan_next(&in->scan); /* The calling convention. */
    if (!take(in, "@")) {
        if (take(in, "?"))
            usp_scan_next(&in->scan);
        type(in);
    }
    for (bool more = !take(in, "X"); more && !take(in, "Z") && usp_scan_until(&in->scan, "@");) {
        uint64_t start = in->scan.size;
        if (usp_scan_any(&in->scan, DIGITS))
            usp_scan_grow(&in->scan, in->seen.parameter);
        else if (type(in), in->scan.size - start > in->seen.parameter)
            in->seen.parameter = in->scan.size - start;
    }
    if (!take(in, "_E") && !take(in, "Z"))
        usp_scan_fail(&in->scan);
}

/* Returns whether it points to a member. */
static bool pointee(name *in, bool may_be_member) {
    if (take(in, "6")) {
        function_type(in, false);
        return false;
    }
    if (take(in, "8")) {
        type_name(in);
        function_type(in, true);
        return true;
    }
    pointer_modifiers(in);
    char qualifiers = usp_scan_next(&in->scan);
    bool is_member = may_be_member && qualifiers >= 'Q';
    if (is_member)
        type_name(in);
    type(in);
    return is_member;
}

/* Returns whether it is a pointer to a member. */
static bool type(name *in) {
    if (!usp_scan_enter(&in->scan))
        return false;
    bool is_member = false;
    if (usp_scan_any(&in->scan, "TUV") || take(in, "W4")) {
        type_name(in);
    } else if (take(in, "A") || take(in, "$$Q")) {
        pointee(in, false);
    } else if (usp_scan_any(&in->scan, "PQRS")) {
        is_member = pointee(in, true);
    } else if (take(in, "Y")) {
        numbers(in, number(in));
        if (take(in, "$$C"))
            usp_scan_next(&in->scan);
        type(in);
    } else if (take(in, "$$A8@@")) {
        function_type(in, true);
    } else if (take(in, "$$A6")) {
        function_type(in, false);
    } else if (take(in, "?")) {
        single_name(in);
        take(in, "@");
    } else if (!take(in, "$$T")) {
        take(in, "_");
        usp_scan_next(&in->scan);
    }
    in->scan.depth--;
    return is_member;
}

static void function(name *in) {
    take(in, "$$J0");
    int kind = (uint8_t)usp_scan_next(&in->scan);
    if (kind == '$') { /* A thunk that adjusts `this` through a table. */
        uint64_t offsets = take(in, "R") ? 4 : 2;
        usp_scan_next(&in->scan);
        numbers(in, offsets);
    } else if (kind && strchr("GHOPWX", kind)) {
        number(in);
    }
    if (kind != '9')
        function_type(in, !strchr("CDKLSTYZ", kind));
}

static void variable(name *in) {
    bool is_pointer = strchr("APQRS", *in->scan.at) || strncmp(in->scan.at, "$$Q", 3) == 0;
    bool is_member = type(in);
    if (is_pointer)
        pointer_modifiers(in);
    usp_scan_next(&in->scan);
    if (is_member)
        type_name(in);
}

/* What follows a symbol's name. Returns whether it is a variable. */
static bool encoding(name *in) {
    int kind = usp_scan_any(&in->scan, "012345678");
    if (kind >= '0' && kind <= '4') {
        variable(in);
        return true;
    }
    if (kind == '6' || kind == '7') { /* A table, and perhaps the base that it is for. */
        usp_scan_next(&in->scan);
        if (!take(in, "@"))
            type_name(in);
    } else if (kind == '5') { /* The guard of a static. */
        numbers(in, *in->scan.at != 0);
    } else if (!kind && take(in, "$B")) { /* A virtual call's thunk. */
        number(in);
        take(in, "A");
        usp_scan_next(&in->scan);
    } else if (!kind) {
        function(in);
    }
    return false;
}

static void declaration(name *in) {
    const char *code = in->scan.at + (strncmp(in->scan.at, "?$", 2) == 0 ? 2 : 0);
    /* A constructor or destructor repeats its class, and a conversion its result. */
    bool repeats = code[0] == '?' && strchr("01B", code[1]);
    uint64_t start = in->scan.size;
    bool is_initializer = take(in, "?__E") || take(in, "?__F");
    if (is_initializer)
        take(in, "?");
    own_name(in);
    scopes(in);
    if (encoding(in) && is_initializer) {
        take(in, "@");
        take(in, "@");
        function(in);
    }
    usp_scan_grow(&in->scan, repeats || is_initializer ? in->scan.size - start : 0);
}

static void symbol(name *in) {
    if (!usp_scan_enter(&in->scan))
        return;
    if (take(in, "??@")) { /* A hash in place of a long name. */
        plain_name(in);
        take(in, "??_R4@");
    } else if (take(in, "??_R0")) { /* A type's descriptor. */
        if (take(in, "?"))
            usp_scan_next(&in->scan);
        type(in);
    } else if (take(in, "?")) {
        declaration(in);
    } else {
        usp_scan_fail(&in->scan);
    }
    in->scan.depth--;
}

bool usp_msvc_name_is_bounded(const char *text) {
    name in = {{.at = text}, .written = 0};
    if (take(&in, "??_C@")) /* A string literal refers to nothing. */
        return true;
    symbol(&in);
    return !in.scan.has_failed && in.written <= 8 * (uint64_t)USP_MOST_GROWTH;
}
