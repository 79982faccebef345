#include "module_id.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { GUID_DIGITS = 32, LONGEST_PE_ID = 16, LONGEST_ID = 128, NAME_CAPACITY = 512 };

bool has_windows_extension(const char *name) {
    static const char known[] = ".pdb.exe.dll.sys.pyd.ocx.node.drv.cpl.scr.efi.xll.ax.vst3.";
    const char *dot = strrchr(name, '.');
    char lower[8] = {0};
    size_t length = dot ? strlen(dot) : 0;
    if (!length || length + 1 >= sizeof lower)
        return false;
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)dot[i]);
    lower[length] = '.';
    return strstr(known, lower);
}

/* Other tools write a UUID or GUID with dashes, and in either case. False if it is no id. */
static bool read_id(const char *text, char id[LONGEST_ID + 1]) {
    bool has_dashes = strchr(text, '-');
    size_t digits = 0;
    for (; *text; text++) {
        if (*text == '-')
            continue;
        if (digits == LONGEST_ID || !isxdigit((unsigned char)*text))
            return false;
        id[digits++] = (char)(has_dashes ? toupper((unsigned char)*text) : *text);
    }
    id[digits] = '\0';
    return digits >= (has_dashes ? GUID_DIGITS : 8);
}

usp_module *declare_named_module(const char *path, const char *id) {
    char pdb[NAME_CAPACITY];
    usp_module_info info = {.size = sizeof info, .path = path, .code_id = id};
    char uuid[LONGEST_ID + 1], debug_id[LONGEST_ID + 2];
    if (strchr(id, '-') && read_id(id, uuid)) {
        (void)snprintf(debug_id, sizeof debug_id, "%s0", uuid);
        info.format = USP_FORMAT_MACHO;
        info.code_id = uuid;
        info.debug_id = debug_id;
    } else if (has_windows_extension(path)) {
        (void)snprintf(pdb, sizeof pdb, "%.*s.pdb", (int)(strrchr(path, '.') - path), path);
        info.format = USP_FORMAT_PE;
        info.debug_file = pdb;
    } else if (*id) {
        info.format = USP_FORMAT_ELF;
    }
    usp_module *module;
    usp_module_declare(&info, &module, NULL);
    return module;
}

/* The name's extension and the id's shape tell which kind of id it is. */
usp_module *declare_module(const char *text) {
    const char *slash = strrchr(text, '/');
    char id[LONGEST_ID + 1];
    if (!read_id(slash ? slash + 1 : text, id))
        return NULL;
    size_t digits = strlen(id);
    char name[NAME_CAPACITY], derived[NAME_CAPACITY];
    (void)snprintf(name, sizeof name, "%.*s", slash ? (int)(slash - text) : 0, text);
    usp_module_info info = {.size = sizeof info, .path = name};
    if (has_windows_extension(name)) {
        info.format = USP_FORMAT_PE;
        *(digits > LONGEST_PE_ID ? &info.debug_id : &info.code_id) = id;
        (void)snprintf(derived, sizeof derived, "%.*s.pdb", (int)(strrchr(name, '.') - name), name);
        info.debug_file = derived;
    } else if (digits == GUID_DIGITS + 1) {
        info.debug_id = id;
    } else if (digits == GUID_DIGITS && !strpbrk(id, "abcdef")) {
        (void)snprintf(derived, sizeof derived, "%s0", id);
        info.format = USP_FORMAT_MACHO;
        info.code_id = id;
        info.debug_id = derived;
    } else {
        info.format = USP_FORMAT_ELF;
        info.code_id = id;
    }
    usp_module *module;
    usp_module_declare(&info, &module, NULL);
    return module;
}
