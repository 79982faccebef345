#include "binaries.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct binary {
    struct binary *next;
    usp_module *module;
    usp_error error;
    bool is_relocatable;
    char path[];
} binary;

static _Noreturn void run_out_of_memory(void) {
    (void)fputs("out of memory\n", stderr);
    exit(1);
}

static bool has_relocatable_header(const char *path) {
    Elf32_Ehdr header = {0};
    int file = open(path, O_RDONLY | O_NONBLOCK);
    bool is_read = file >= 0 && pread(file, &header, sizeof header, 0) == sizeof header;
    if (file >= 0)
        close(file);
    return is_read && !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_type == ET_REL;
}

static const binary *open_once(const char *path) {
    static binary *all;
    binary *found = all;
    while (found && strcmp(found->path, path) != 0)
        found = found->next;
    if (!found) {
        size_t size = strlen(path) + 1;
        if (!(found = calloc(1, sizeof *found + size)))
            run_out_of_memory();
        memcpy(found->path, path, size);
        usp_module_open(path, USP_CPU_UNKNOWN, &found->module, &found->error);
        found->is_relocatable = has_relocatable_header(path);
        found->next = all;
        all = found;
    }
    return found;
}

usp_module *binary_at(const char *path, const char **problem) {
    const binary *found = open_once(path);
    if (problem)
        *problem = found->error.status == USP_ERROR_NOT_FOUND ? "No such file or directory"
                                                              : found->error.message;
    return found->module;
}

bool is_relocatable(const char *path) {
    return open_once(path)->is_relocatable;
}

static usp_module_info info_of(const usp_module *module) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    return info;
}

bool covers(const usp_module *module, uint64_t address) {
    usp_module_info info = info_of(module);
    return address > info.base && address - info.base < info.length;
}

size_t look_up(usp_module *module, uint64_t address, bool is_relative, uint32_t flags,
               usp_symbol *symbols) {
    static usp_symbolizer *symbolizer;
    if (!symbolizer && usp_symbolizer_create(NULL, &symbolizer, NULL) != USP_OK)
        run_out_of_memory();
    address += is_relative ? info_of(module).base : 0;
    size_t count = covers(module, address)
                       ? usp_symbolize(symbolizer, module, address, flags, symbols, USP_MAX_SYMBOLS)
                       : 0;
    usp_symbol *function = &symbols[count ? count - 1 : 0];
    if (count && (function->flags & (USP_SYMBOL_UNNAMED | USP_SYMBOL_THUNK)))
        function->function = function->raw_name = NULL;
    if (count)
        function->start += info_of(module).base;
    return count && (function->raw_name || function->file) ? count : 0;
}

const char *name_of(const usp_symbol *symbol, bool demangles) {
    const char *raw = symbol->raw_name;
    if (!raw)
        return NULL;
    /* `function` may add a namespace to a plain name, but lacks a symbol's version. */
    bool is_mangled = raw[0] == '?' || (raw[0] == '_' && raw[1] && strchr("ZR", raw[1]));
    return (is_mangled ? demangles : strchr(raw, '@') != NULL) ? symbol->function : raw;
}

const char *file_of(const usp_symbol *symbol, bool is_base_name) {
    const char *slash = symbol->file && is_base_name ? strrchr(symbol->file, '/') : NULL;
    return slash ? slash + 1 : symbol->file;
}

char *next_line(void) {
    static char *line;
    static size_t capacity;
    if (fflush(stdout) != 0 || getline(&line, &capacity, stdin) < 0)
        return NULL;
    line[strcspn(line, "\r\n")] = 0;
    return line;
}

/* Another copy of this program would pass the work back. */
static bool is_stand_in(const char *path) {
    char real[PATH_MAX];
    struct stat own, other;
    return !realpath(path, real) || strstr(real, "/libexec/unspool/") ||
           stat("/proc/self/exe", &own) != 0 || stat(real, &other) != 0 ||
           (own.st_dev == other.st_dev && own.st_ino == other.st_ino);
}

const char *find_original(const char *name) {
    static char path[PATH_MAX];
    for (const char *folders = getenv("PATH"); folders && *folders;) {
        size_t length = strcspn(folders, ":");
        (void)snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, name);
        if (length && access(path, X_OK) == 0 && !is_stand_in(path))
            return path;
        folders += length + (folders[length] != 0);
    }
    return NULL;
}

void run_original(const char *name, char **words, const char *option) {
    const char *path = find_original(name);
    if (path) {
        words[0] = (char *)path;
        execv(path, words);
    }
    (void)fprintf(stderr, "%s: unspool's stand-in lacks %s, and the original is not on the PATH\n",
                  name, option);
    exit(1);
}
