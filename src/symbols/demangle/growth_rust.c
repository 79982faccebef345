/* Rust's v0 scheme, in which a reference is the offset of an earlier path, type or constant. */
#include "symbols/demangle/scanner.h"

typedef struct {
    usp_scanner scan;
    const char *start; /* What offsets count from. */
} name;

static void path(name *in);
static void type(name *in);

static uint64_t base62(name *in) {
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (usp_scan_take(&in->scan, "_"))
        return 0;
    uint64_t value = 0;
    for (int digit; (digit = usp_scan_any(&in->scan, digits));)
        value = 62 * value + (uint64_t)(strchr(digits, digit) - digits);
    if (!usp_scan_take(&in->scan, "_"))
        usp_scan_fail(&in->scan);
    return value + 1;
}

static uint64_t tagged_number(name *in, const char *tag) {
    return usp_scan_take(&in->scan, tag) ? base62(in) : 0;
}

static void identifier(name *in) {
    usp_scan_take(&in->scan, "u");
    uint64_t length = 0;
    if (!usp_scan_take(&in->scan, "0"))
        for (int digit; (digit = usp_scan_any(&in->scan, "0123456789"));)
            length = 10 * length + (uint64_t)(digit - '0');
    usp_scan_take(&in->scan, "_");
    for (; length && !in->scan.has_failed; length--)
        usp_scan_next(&in->scan);
}

static void follow(name *in, void (*part)(name *in)) {
    uint64_t offset = base62(in);
    const char *resume = in->scan.at;
    if (in->scan.has_failed || offset >= (uint64_t)(resume - in->start)) {
        usp_scan_fail(&in->scan);
        return;
    }
    in->scan.at = in->start + offset;
    part(in);
    if (!in->scan.has_failed)
        in->scan.at = resume;
}

static void constant(name *in) {
    if (!usp_scan_enter(&in->scan))
        return;
    char kind = usp_scan_next(&in->scan);
    if (kind == 'B')
        follow(in, constant);
    else if (kind != 'p')
        while (usp_scan_until(&in->scan, "_"))
            usp_scan_next(&in->scan);
    in->scan.depth--;
}

static void types(name *in) {
    while (usp_scan_until(&in->scan, "E"))
        type(in);
}

/* Each lifetime that it binds is written out. */
static void binder(name *in) {
    usp_scan_grow(&in->scan, tagged_number(in, "G"));
}

static void signature(name *in) {
    binder(in);
    usp_scan_take(&in->scan, "U");
    if (usp_scan_take(&in->scan, "K") && !usp_scan_take(&in->scan, "C"))
        identifier(in);
    types(in);
    type(in);
}

static void trait_bounds(name *in) {
    binder(in);
    while (usp_scan_until(&in->scan, "E")) {
        path(in);
        while (usp_scan_take(&in->scan, "p")) {
            identifier(in);
            type(in);
        }
    }
    tagged_number(in, "L");
}

static void type(name *in) {
    if (!usp_scan_enter(&in->scan))
        return;
    int kind = usp_scan_any(&in->scan, "ABDFOPQRSTabcdefhijlmnopstuvxyz");
    if (kind == 'R' || kind == 'Q')
        tagged_number(in, "L");
    if (kind == 'A' || (kind >= 'O' && kind <= 'S'))
        type(in);
    if (kind == 'A')
        constant(in);
    else if (kind == 'B')
        follow(in, type);
    else if (kind == 'D')
        trait_bounds(in);
    else if (kind == 'F')
        signature(in);
    else if (kind == 'T')
        types(in);
    else if (!kind)
        path(in);
    in->scan.depth--;
}

static void arguments(name *in) {
    while (usp_scan_until(&in->scan, "E")) {
        if (usp_scan_take(&in->scan, "L"))
            base62(in);
        else
            (usp_scan_take(&in->scan, "K") ? constant : type)(in);
    }
}

static void path(name *in) {
    if (!usp_scan_enter(&in->scan))
        return;
    int kind = usp_scan_any(&in->scan, "BCIMNXY");
    if (kind == 'N')
        usp_scan_next(&in->scan); /* The namespace. */
    if (kind == 'M' || kind == 'X')
        tagged_number(in, "s");
    if (kind >= 'I' && kind <= 'X')
        path(in);
    if (kind == 'M' || kind >= 'X')
        type(in);
    if (kind >= 'X') {
        path(in);
    } else if (kind == 'C' || kind == 'N') {
        tagged_number(in, "s");
        identifier(in);
    } else if (kind == 'I') {
        arguments(in);
    } else if (kind == 'B') {
        follow(in, path);
    } else if (!kind) {
        usp_scan_fail(&in->scan);
    }
    in->scan.depth--;
}

/* The crate that may follow the path is not written, so its references are not followed. */
bool usp_rust_name_is_bounded(const char *text) {
    name in = {{.at = text + strlen("_R")}, text + strlen("_R")};
    path(&in);
    return !in.scan.has_failed;
}
