#include "symbols/finder/layout.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_NAME = 240, LONGEST_ID = 130, LONGEST_PATH = 4096 };

const char *usp_wanted_format(usp_wanted *wanted, const char *format, ...) {
    char text[LONGEST_PATH];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= LONGEST_PATH)
        return NULL;
    return usp_arena_text(&wanted->arena, text, (size_t)length);
}

/* The last component of a path, unless some host would read more into it than a file's name. */
static const char *safe_name(const char *path) {
    const char *name = usp_path_name(path ? path : "");
    if (strlen(name) > LONGEST_NAME || !name[strspn(name, ". ")])
        return NULL;
    for (const char *at = name; *at; at++)
        if ((uint8_t)*at < ' ' || *at == ':')
            return NULL;
    return name;
}

/* A copy of a hexadecimal id in the case of `digits`, or NULL if it is anything else. */
static char *safe_id(usp_wanted *wanted, const char *id, const char digits[6]) {
    size_t length = id ? strlen(id) : 0;
    if (length < 3 || length > LONGEST_ID || id[strspn(id, "0123456789abcdefABCDEF")])
        return NULL;
    char *copy = usp_arena_text(&wanted->arena, id, length);
    for (char *at = copy; at && *at; at++)
        if (*at > '9')
            *at = digits[(*at | 0x20) - 'a'];
    return copy;
}

static const char *add_to(const char **keys, size_t *count, size_t capacity, const char *key) {
    for (size_t i = 0; key && i < *count; i++)
        if (strcmp(key, keys[i]) == 0)
            return key;
    if (key && *count < capacity)
        keys[(*count)++] = key;
    return key;
}

static const char *add(usp_wanted *wanted, const char *key) {
    return add_to(wanted->folder_keys, &wanted->folder_key_count, USP_MAX_KEYS, key);
}

static const char *add_for_servers(usp_wanted *wanted, const char *key) {
    return add_to(wanted->server_keys, &wanted->server_key_count, USP_MAX_SERVER_KEYS, key);
}

#define ADD(wanted, ...) add(wanted, usp_wanted_format(wanted, __VA_ARGS__))
#define ADD_FOR_SERVERS(wanted, ...) add_for_servers(wanted, usp_wanted_format(wanted, __VA_ARGS__))

/* A copy with the letters from `start` on in lower case. NULL for NULL. */
static const char *lowered(usp_wanted *wanted, const char *text, size_t start) {
    char *copy = text ? usp_arena_string(&wanted->arena, text) : NULL;
    for (size_t i = 0; copy && copy[i]; i++)
        if (i >= start && copy[i] >= 'A' && copy[i] <= 'Z')
            copy[i] |= 0x20;
    return copy;
}

/* Breakpad and symstore write the age that follows a GUID in lower case. Others do not. */
static const char *with_lower_age(usp_wanted *wanted, const char *id) {
    enum { GUID_LENGTH = 32 };
    const char *copy = lowered(wanted, id, GUID_LENGTH);
    return copy ? copy : id;
}

const char *usp_two_tier_key(usp_wanted *wanted, const char *key) {
    return key && key[0] != '.'
               ? usp_wanted_format(wanted, "%.*s/%s", (int)usp_min(strcspn(key, "/"), 2), key, key)
               : NULL;
}

/* Microsoft's layout: the file, or the file compressed, or a pointer to it. */
static void add_store_keys(usp_wanted *wanted, const char *name, const char *id) {
    if (!name || !id)
        return;
    int shortened = (int)strlen(name) - 1;
    const char *keys[3], *other_id = with_lower_age(wanted, id);
    keys[0] = wanted->store_key = ADD(wanted, "%s/%s/%s", name, id, name);
    keys[1] = ADD(wanted, "%s/%s/%.*s_", name, id, shortened, name);
    keys[2] = wanted->pointer_key = ADD(wanted, "%s/%s/" USP_POINTER_NAME, name, id);
    for (size_t i = 0; i < USP_COUNT(keys); i++) {
        add(wanted, usp_two_tier_key(wanted, keys[i]));
        add_for_servers(wanted, keys[i]);
    }
    ADD_FOR_SERVERS(wanted, "%s/%s/%s", name, other_id, name);
    ADD_FOR_SERVERS(wanted, "%s/%s/%.*s_", name, other_id, shortened, name);
}

/* The simple symbol query protocol (SSQP) has names in lower case. Not all who fill stores do. */
static void add_ssqp_key(usp_wanted *wanted, const char *name, const char *prefix, const char *id) {
    const char *key = ADD(wanted, "%s/%s%s/%s", name, prefix, id, name);
    add_for_servers(wanted, lowered(wanted, key, 0));
    add_for_servers(wanted, key);
    wanted->store_key = key;
}

/* The layouts of GDB, debuginfod and its client's cache, and SSQP. */
static void add_build_id_keys(usp_wanted *wanted, const char *id, bool is_debug) {
    const char *role = is_debug ? "debuginfo" : "executable";
    wanted->build_id_key = ADD(wanted, ".build-id/%.2s/%s%s", id, id + 2, is_debug ? ".debug" : "");
    wanted->debuginfod_key = ADD(wanted, "buildid/%s/%s", id, role);
    ADD(wanted, "%s/%s", id, role);

    const char *name = is_debug ? "_.debug" : wanted->name;
    const char *prefix = is_debug ? "elf-buildid-sym-" : "elf-buildid-";
    int missing = 40 - (int)strlen(id); /* SSQP pads ids to 20 bytes. */
    const char *padded = missing > 0 ? usp_wanted_format(wanted, "%s%0*d", id, missing, 0) : NULL;
    if (name && padded)
        add_ssqp_key(wanted, name, prefix, padded);
    if (name)
        add_ssqp_key(wanted, name, prefix, id);
}

static void add_image_keys(usp_wanted *wanted, const usp_module_info *module) {
    const char *name = wanted->name;
    char *id = safe_id(wanted, module->code_id, "abcdef");
    add(wanted, name);
    add(wanted, safe_name(module->path)); /* An APK, where `name` is a library inside it. */
    if (!id)
        return;
    if (module->format == USP_FORMAT_ELF || module->format == USP_FORMAT_UNKNOWN)
        add_build_id_keys(wanted, id, false);
    if (module->format == USP_FORMAT_MACHO && name)
        add_ssqp_key(wanted, name, "mach-uuid-", id);
    if (module->format == USP_FORMAT_PE) {
        /* Stores write the timestamp in upper case and the size in lower. */
        for (size_t i = 0; i < 8 && id[i]; i++)
            id[i] = (char)(id[i] > '9' ? id[i] & ~0x20 : id[i]);
        add_store_keys(wanted, name, id);
        const char *ssqp_name = lowered(wanted, name, 0);
        if (ssqp_name)
            ADD_FOR_SERVERS(wanted, "%s/%s/%s", ssqp_name, id, ssqp_name);
    } else if (name) {
        ADD(wanted, "%s/%s/%s", name, id, name);
    }
}

static void add_debug_keys(usp_wanted *wanted, const usp_module_info *module) {
    const char *name = wanted->name, *id = safe_id(wanted, module->code_id, "abcdef");
    /* For ELF this is often the binary's own name, which finds a copy that was not stripped. */
    if (module->format != USP_FORMAT_MACHO)
        add(wanted, wanted->debug_name);
    if (module->format == USP_FORMAT_PE) {
        add_store_keys(wanted, wanted->debug_name, safe_id(wanted, module->debug_id, "ABCDEF"));
        add_for_servers(wanted, lowered(wanted, wanted->store_key, 0)); /* As SSQP has it. */
    }
    if (module->format == USP_FORMAT_MACHO || module->format == USP_FORMAT_UNKNOWN) {
        static const char *const bundles[] = {"", ".app", ".framework", ".bundle"};
        for (size_t i = 0; name && i < USP_COUNT(bundles); i++)
            ADD(wanted, "%s%s.dSYM/Contents/Resources/DWARF/%s", name, bundles[i], name);
        if (id)
            add_ssqp_key(wanted, "_.dwarf", "mach-uuid-sym-", id);
    }
    if (module->format == USP_FORMAT_ELF || module->format == USP_FORMAT_UNKNOWN) {
        if (id)
            add_build_id_keys(wanted, id, true);
        if (wanted->debug_name)
            ADD(wanted, ".debug/%s", wanted->debug_name);
        add(wanted, name);
    }
    if (name)
        ADD(wanted, "%s.debug", name);
}

static void add_breakpad_keys(usp_wanted *wanted, const usp_module_info *module) {
    const char *name = wanted->debug_name ? wanted->debug_name : wanted->name;
    const char *id = safe_id(wanted, module->debug_id, "ABCDEF");
    if (!name)
        return;
    int stem = (int)strlen(name);
    if (stem > 4 && usp_equal_ignoring_case(name + stem - 4, ".pdb"))
        stem -= 4;
    if (id) {
        ADD_FOR_SERVERS(wanted, "%s/%s/%.*s.sym", name, with_lower_age(wanted, id), stem, name);
        wanted->store_key = ADD(wanted, "%s/%s/%.*s.sym", name, id, stem, name);
        add_for_servers(wanted, wanted->store_key);
    }
    ADD(wanted, "%.*s.sym", stem, name);
}

/* LLDB's folders, named for the parts of a UUID. */
static void add_uuid_key(usp_wanted *wanted, const usp_module_info *module, usp_file_kind kind) {
    enum { UUID_LENGTH = 32 };
    const char *id = safe_id(wanted, module->code_id, "ABCDEF");
    if (module->format == USP_FORMAT_MACHO && kind != USP_FILE_BREAKPAD && id &&
        strlen(id) == UUID_LENGTH)
        ADD(wanted, "%.4s/%.4s/%.4s/%.4s/%.4s/%s%s", id, id + 4, id + 8, id + 12, id + 16, id + 20,
            kind == USP_FILE_IMAGE ? ".app" : "");
}

/* Sentry's unified layout, in which even a PE is filed under its debug id. */
static void add_unified_key(usp_wanted *wanted, const usp_module_info *module, usp_file_kind kind) {
    static const char *const roles[] = {"executable", "debuginfo", "breakpad"};
    const char *id = safe_id(
        wanted, module->format == USP_FORMAT_PE ? module->debug_id : module->code_id, "abcdef");
    if (id && kind < USP_COUNT(roles))
        ADD(wanted, "%.2s/%s/%s", id, id + 2, roles[kind]);
}

void usp_wanted_init(usp_wanted *wanted, const usp_module_info *module, usp_file_kind kind) {
    *wanted = (usp_wanted){
        .name = safe_name(module->name && module->name[0] ? module->name : module->path),
        .debug_name = safe_name(module->debug_file),
    };
    if (kind == USP_FILE_IMAGE)
        add_image_keys(wanted, module);
    else if (kind == USP_FILE_DEBUG)
        add_debug_keys(wanted, module);
    else if (kind == USP_FILE_BREAKPAD)
        add_breakpad_keys(wanted, module);
    add_uuid_key(wanted, module, kind);
    add_unified_key(wanted, module, kind);
}
