/* From addresses to functions, files, lines, and inlined and tail calls.
 *
 * An address gets the name of the function that it is in, never of one nearby, unless that is
 * marked USP_SYMBOL_NEAREST. A function with known bounds but no name is called after its offset in
 * the module, such as "sub_1a40". */
#ifndef UNSPOOL_SYMBOLS_H
#define UNSPOOL_SYMBOLS_H

#include <unspool/provider.h>

/* Finds and parses each file once, on first need. Any number of threads may share one. It keeps a
 * reference to every module that it is asked about, and owns every string that it returns, until
 * usp_symbolizer_trim or usp_symbolizer_destroy. */
typedef struct usp_symbolizer usp_symbolizer;

typedef struct usp_symbolizer_options {
    uint32_t size;
    uint32_t reserved;
    /* Asked for debug files, and for binaries that a module lacks. By default, a finder without
     * search folders or servers. The context must outlive the symbolizer. */
    usp_provider_fn provider;
    void *provider_context;
} usp_symbolizer_options;

USP_API usp_status usp_symbolizer_create(const usp_symbolizer_options *options,
                                         usp_symbolizer **symbolizer, usp_error *error);
USP_API void usp_symbolizer_destroy(usp_symbolizer *symbolizer);

/* Releases all modules, and all parsed files but the `keep` that were used last. Every string
 * returned so far becomes invalid, and no other call may be using the symbolizer. */
USP_API void usp_symbolizer_trim(usp_symbolizer *symbolizer, uint32_t keep);

enum {
    USP_SYMBOL_INLINED = 1,   /* It was inlined into the next symbol. */
    USP_SYMBOL_TAIL_CALL = 2, /* It jumped to its callee and left no frame. */
    USP_SYMBOL_UNNAMED = 4,   /* Only its bounds are known: the name is sub_ and its offset. */
    USP_SYMBOL_AMBIGUOUS = 8, /* The linker folded several functions into this code. */
    USP_SYMBOL_THUNK = 16,    /* A PLT entry or import thunk, named for its target. */
    /* A guess: this public symbol is the nearest before the address, and nothing tells where its
     * function ends. The address may be in an unlisted function after it. */
    USP_SYMBOL_NEAREST = 32
};

/* A function, and a position in it. What is not known is NULL or 0. The strings come from the
 * target's files, and must be escaped like any other untrusted text: see usp_escape. */
typedef struct usp_symbol {
    const char *function; /* Demangled. */
    const char *raw_name; /* As the file has it. */
    const char *file;
    uint64_t start; /* The function's offset from the module's base; 0 if it was inlined. */
    uint32_t line;
    uint32_t column;
    uint32_t flags;
    /* How far the address is into the row of the line table, which is the innermost call's. */
    uint32_t line_offset;
    uint32_t discriminator; /* DWARF's number for one of several blocks on the same line. */
    uint32_t start_line;    /* Where the function is declared. */
} usp_symbol;

/* No address yields more symbols. Of a deeper chain, the innermost calls are left out. */
enum { USP_MAX_SYMBOLS = 128 };

enum {
    /* The address is a return address: name the call before it. Equal to USP_FRAME_AFTER_CALL. */
    USP_SYMBOLIZE_AFTER_CALL = 1,
    /* Leave out files, lines and columns, which spares reading DWARF's line tables. */
    USP_SYMBOLIZE_NO_LINES = 0x10000,
    /* Call a function what its debug information does, as addr2line would, and not what the linker
     * does. Its clones, such as "f.part.0", then all have one name. */
    USP_SYMBOLIZE_DEBUG_NAMES = 0x20000
};

/* Stores the calls inlined at `address`, innermost first, and last the function that holds them,
 * whose line is then the outermost call site. Returns how many were stored, 0 if nothing is known;
 * when they exceed `capacity` the innermost are left out. With a capacity of 1 and no lines,
 * debug information is read only where the symbol table does not suffice. `address` is in the
 * module's address space. A runtime module is one function, called by its `name`. May open files
 * and download. */
USP_API size_t usp_symbolize(usp_symbolizer *symbolizer, usp_module *module, uint64_t address,
                             uint32_t flags, usp_symbol *symbols, size_t capacity);

/* Receives what usp_symbolize gives for `addresses[index]`. The array is valid during the call. */
typedef void (*usp_symbols_fn)(void *context, size_t index, const usp_symbol *symbols,
                               size_t count);

/* Calls `visit` once for each address, in order, on this thread. */
USP_API void usp_symbolize_batch(usp_symbolizer *symbolizer, usp_module *module,
                                 const uint64_t *addresses, size_t count, uint32_t flags,
                                 usp_symbols_fn visit, void *context);

/* Stores the functions that provably ran between a frame and its caller's but left by a jump,
 * innermost first, and returns how many. `address` and `flags` are the frame's, as for
 * usp_symbolize; `return_address` is the pc of the next frame out. */
USP_API size_t usp_symbolize_tail_calls(usp_symbolizer *symbolizer, usp_module *module,
                                        uint64_t address, uint32_t flags, usp_module *caller_module,
                                        uint64_t return_address, usp_symbol *symbols,
                                        size_t capacity);

/* Stores every name that the symbol tables give to the function at offset `start`, such as the
 * candidates for one that is USP_SYMBOL_AMBIGUOUS, and returns how many. */
USP_API size_t usp_symbolize_aliases(usp_symbolizer *symbolizer, usp_module *module, uint64_t start,
                                     usp_symbol *symbols, size_t capacity);

/* Gives the offset of the one function that the module's symbol tables call `name`, as the file
 * has it. USP_ERROR_NOT_FOUND if there is none, or there are several. */
USP_API usp_status usp_symbolize_name(usp_symbolizer *symbolizer, usp_module *module,
                                      const char *name, uint64_t *start);

/* The best that was found for a module. */
typedef uint32_t usp_symbol_source;
enum {
    USP_SYMBOLS_NONE = 0,
    USP_SYMBOLS_EXPORTS = 1, /* Exported functions only. */
    USP_SYMBOLS_TABLE = 2,   /* A symbol table: functions, but no lines. */
    USP_SYMBOLS_BREAKPAD = 3,
    USP_SYMBOLS_DWARF = 4,
    USP_SYMBOLS_PDB = 5,
    USP_SYMBOLS_RUNTIME = 6,
    USP_SYMBOLS_GO = 7 /* The table that Go keeps for its own tracebacks. */
};

typedef struct usp_symbols_info {
    uint32_t size;
    usp_symbol_source source;
    /* USP_OK, or why there is no more detail. USP_ERROR_MISMATCH also marks a file of another
     * build that is used on request. USP_ERROR_NO_MEMORY means that answers for the module may lack
     * names or lines, until usp_symbolizer_trim lets it try again. */
    usp_status status;
    uint32_t reserved;
    const char *path;    /* The file that `source` is about, or empty. */
    const char *problem; /* The sentence for `status`, or empty. */
} usp_symbols_info;

/* Seeks the module's symbols unless that has been done, and fills `info` up to its `size`. Files
 * are parsed as addresses need them, so damage can show in a later call than the first. */
USP_API void usp_symbolizer_describe(usp_symbolizer *symbolizer, usp_module *module,
                                     usp_symbols_info *info);

/* "none", "exports", "dwarf" and so on. Static; async-signal-safe. */
USP_API const char *usp_symbol_source_name(usp_symbol_source source);

/* Makes a module from its identity alone, to name addresses that were recorded elsewhere. With a
 * `base` of 0 its addresses are offsets. Of `path` only the name is kept. The caller releases
 * `*module`. */
USP_API usp_status usp_module_declare(const usp_module_info *info, usp_module **module,
                                      usp_error *error);

/* Writes the readable form of a C++, Rust or MSVC name, or else, as when memory runs out, the name
 * itself, cut to fit `size`. Returns its full length, as snprintf does. */
USP_API size_t usp_demangle(const char *name, char *text, size_t size);

#endif
