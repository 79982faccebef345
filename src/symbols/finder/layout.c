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

static const char *add(usp_wanted *wanted, const char *key) {
    for (size_t i = 0; key && i < wanted->folder_key_count; i++)
        if (strcmp(key, wanted->folder_keys[i]) == 0)
            return key;
    if (key && wanted->folder_key_count < USP_MAX_KEYS)
        wanted->folder_keys[wanted->folder_key_count++] = key;
    return key;
}

#define ADD(wanted, ...) add(wanted, usp_wanted_format(wanted, __VA_ARGS__))

/* Microsoft's layout. A large store has another level, named for the first two letters. */
static void add_store_keys(usp_wanted *wanted, const char *name, const char *id) {
    if (!name || !id)
        return;
    int shortened = (int)strlen(name) - 1;
    wanted->store_key = ADD(wanted, "%s/%s/%s", name, id, name);
    wanted->cabinet_key = ADD(wanted, "%s/%s/%.*s_", name, id, shortened, name);
    if (name[0] != '.') {
        ADD(wanted, "%.2s/%s/%s/%s", name, name, id, name);
        ADD(wanted, "%.2s/%s/%s/%.*s_", name, name, id, shortened, name);
    }
}

/* The layouts of GDB, debuginfod and its client's cache, and the simple symbol query protocol. */
static void add_build_id_keys(usp_wanted *wanted, const char *id, bool is_debug) {
    const char *role = is_debug ? "debuginfo" : "executable", *name = wanted->name;
    wanted->build_id_key = ADD(wanted, ".build-id/%.2s/%s%s", id, id + 2, is_debug ? ".debug" : "");
    wanted->debuginfod_key = ADD(wanted, "buildid/%s/%s", id, role);
    ADD(wanted, "%s/%s", id, role);
    if (is_debug)
        wanted->store_key = ADD(wanted, "_.debug/elf-buildid-sym-%s/_.debug", id);
    else if (name)
        wanted->store_key = ADD(wanted, "%s/elf-buildid-%s/%s", name, id, name);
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
        wanted->store_key = ADD(wanted, "%s/mach-uuid-%s/%s", name, id, name);
    if (module->format == USP_FORMAT_PE) {
        /* Stores write the timestamp in upper case and the size in lower. */
        for (size_t i = 0; i < 8 && id[i]; i++)
            id[i] = (char)(id[i] > '9' ? id[i] & ~0x20 : id[i]);
        add_store_keys(wanted, name, id);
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
    }
    if (module->format == USP_FORMAT_MACHO || module->format == USP_FORMAT_UNKNOWN) {
        static const char *const bundles[] = {"", ".app", ".framework", ".bundle"};
        for (size_t i = 0; name && i < USP_COUNT(bundles); i++)
            ADD(wanted, "%s%s.dSYM/Contents/Resources/DWARF/%s", name, bundles[i], name);
        if (id)
            wanted->store_key = ADD(wanted, "_.dwarf/mach-uuid-sym-%s/_.dwarf", id);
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
    if (id)
        wanted->store_key = ADD(wanted, "%s/%s/%.*s.sym", name, id, stem, name);
    ADD(wanted, "%.*s.sym", stem, name);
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
}
