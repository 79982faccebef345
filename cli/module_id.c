#include "module_id.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { GUID_DIGITS = 32, LONGEST_PE_ID = 16, LONGEST_ID = 128, NAME_CAPACITY = 512 };

/* Whether the name ends with one of the four-letter `extensions`, in any case. */
static bool has_extension(const char *name, const char *extensions) {
    const char *dot = strrchr(name, '.');
    char lower[5] = {0};
    for (size_t i = 0; dot && strlen(dot) == 4 && i < 4; i++)
        lower[i] = (char)tolower((unsigned char)dot[i]);
    return lower[0] && strstr(extensions, lower);
}

/* The name's extension and the id's shape tell which kind of id it is. */
usp_module *declare_module(const char *text) {
    const char *slash = strrchr(text, '/'), *id = slash ? slash + 1 : text;
    size_t digits = strlen(id);
    if (digits < 8 || digits > LONGEST_ID || id[strspn(id, "0123456789abcdefABCDEF")])
        return NULL;
    char name[NAME_CAPACITY], derived[NAME_CAPACITY];
    (void)snprintf(name, sizeof name, "%.*s", slash ? (int)(slash - text) : 0, text);
    usp_module_info info = {.size = sizeof info, .path = name};
    if (has_extension(name, ".pdb.exe.dll.sys.pyd.ocx")) {
        info.format = USP_FORMAT_PE;
        *(digits > LONGEST_PE_ID ? &info.debug_id : &info.code_id) = id;
        (void)snprintf(derived, sizeof derived, "%.*s.pdb", (int)strlen(name) - 4, name);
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
