/* Modules: the executables and libraries mapped in an address space. */
#ifndef UNSPOOL_MODULE_H
#define UNSPOOL_MODULE_H

#include <unspool/registers.h>

/* A reference-counted handle. It outlives the module's removal and its address space. */
typedef struct usp_module usp_module;

typedef uint32_t usp_format;
enum {
    USP_FORMAT_UNKNOWN = 0,
    USP_FORMAT_ELF = 1,
    USP_FORMAT_PE = 2,
    USP_FORMAT_MACHO = 3,
    USP_FORMAT_RUNTIME = 4 /* Generated code; see runtime.h. */
};

enum {
    /* The module's paths come from a dump, which a stranger may have written. The file at such a
     * path is used only if it has the module's id, and nothing is told about one that has not. */
    USP_MODULE_UNTRUSTED_PATH = 1
};

/* What is known about a module without opening any file. Given to the library, a string that is
 * not known may be NULL; returned by it, such a string is empty. */
typedef struct usp_module_info {
    uint32_t size;
    usp_format format;
    usp_cpu cpu;
    uint32_t flags;
    uint64_t base;    /* Where the image's header is mapped. */
    uint64_t length;  /* Bytes of address space from `base`. */
    const char *path; /* As the target knew it, in the target's path style. */
    const char *name; /* The last component of `path` unless given. */
    /* Identifies the binary, in hex: an ELF build id, a Mach-O UUID, or a PE's timestamp and size
     * as symbol stores write them. A file with another id is refused. */
    const char *code_id;
    const char *debug_id;   /* GUID and age, as symbol stores and Breakpad write them. */
    const char *debug_file; /* The name under which symbols are filed, such as "app.pdb". */
    uint64_t file_offset;   /* Where the image begins in `path`, for a library inside an APK. */
    /* Stands in for the build id that an ELF image lacks: hashes of its content, or zeros. The
     * library fills it in; whoever copies a module to another space should pass it along. */
    uint64_t fingerprint[3];
} usp_module_info;

/* Fills `info` up to its `size`. The strings live as long as the handle. Async-signal-safe. */
USP_API void usp_module_describe(const usp_module *module, usp_module_info *info);

/* Opens a binary on its own, as if mapped at the address it was linked for, to inspect its rules
 * or names. `cpu` picks the slice of a universal binary and may be USP_CPU_UNKNOWN. The caller
 * releases `*module`. */
USP_API usp_status usp_module_open(const char *path, usp_cpu cpu, usp_module **module,
                                   usp_error *error);

/* Finds and parses the module's image and tables now, if no walk has yet. Fails with the reason
 * when it ends up with neither. */
USP_API usp_status usp_module_load(usp_module *module, usp_error *error);

/* Takes one more reference and returns `module`. */
USP_API usp_module *usp_module_retain(usp_module *module);

USP_API void usp_module_release(usp_module *module);

/* Files are parsed once and shared among all address spaces. The process keeps up to `count` of
 * them (256 by default) after their last user has gone; 0 frees them all. */
USP_API void usp_set_image_cache_limit(uint32_t count);

/* Large dumps, binaries and symbol files are read piece by piece, as they are needed. If one is cut
 * or overwritten meanwhile, a question gets the old answer or an error that names the file. From
 * now on, those of up to `bytes` are read whole when they are opened, which takes memory and time
 * but always gives the old answer. Files of up to 128 KiB always are. Like the cache above it holds
 * for the whole process. What is already open stays as it is. Thread-safe. */
USP_API void usp_set_file_copy_limit(uint64_t bytes);

#endif
