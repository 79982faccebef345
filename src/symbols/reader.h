/* What every format of debug information reduces to. Addresses are offsets from the module's base,
 * and strings live as long as the reader. A reader is used by one thread at a time. */
#ifndef USP_SYMBOLS_READER_H
#define USP_SYMBOLS_READER_H

#include "space/locate.h"
#include "symbols/table.h"

#include <unspool/symbols.h>

typedef struct usp_place {
    const char *name;       /* Mangled, where the format has such a name. */
    const char *plain_name; /* For when `name` cannot be demangled. */
    const char *file;
    uint32_t line;
    uint32_t column;
    uint32_t discriminator;
    uint32_t start_line;
} usp_place;

typedef struct usp_chain {
    bool wants_lines;  /* Set by the caller. Without it, a reader may leave them out. */
    bool has_function; /* Otherwise only a line is known. */
    bool is_ambiguous;
    uint64_t start;
    uint32_t line_offset; /* As in usp_symbol. */
    size_t count;
    usp_place places[USP_MAX_SYMBOLS]; /* The function, then each call inlined in the last. */
} usp_chain;

typedef struct usp_call_site {
    bool is_tail;
    uint64_t address; /* Of some byte of the instruction. */
    uint64_t return_address;
    uint64_t target;         /* 0 if the callee is elsewhere, or reached through a pointer. */
    const char *target_name; /* NULL for a call through a pointer. */
} usp_call_site;

typedef USP_VECTOR(usp_call_site) usp_call_sites;

typedef struct usp_reader_kind {
    /* Leaves `chain->count` at 0 if it knows nothing of the address. */
    void (*locate)(void *reader, uint64_t address, usp_chain *chain);
    /* Optional. The calls that the function at `address` makes, or NULL. They never change. */
    const usp_call_sites *(*call_sites)(void *reader, uint64_t address);
    /* Optional. A sentence about the first damage or missing file met so far, or NULL. */
    const usp_error *(*problem)(void *reader);
    void (*destroy)(void *reader);
} usp_reader_kind;

typedef struct usp_debug_reader {
    const usp_reader_kind *kind; /* NULL if the file has no debug information. */
    void *state;
    usp_symbol_source source;
} usp_debug_reader;

/* Each leaves `reader` empty if memory runs out, and those with a table add the file's functions
 * to it. The file must outlive the reader. */
void usp_open_pdb(const usp_image_file *file, usp_debug_reader *reader, usp_symbol_table *table);
void usp_open_breakpad(const usp_image_file *file, usp_debug_reader *reader,
                       usp_symbol_table *table);

/* For a Go binary only. It takes over `reader`, which may have the file's DWARF. */
void usp_open_go(const usp_image_file *file, usp_debug_reader *reader, usp_symbol_table *table);

/* `provider` is asked for supplements and split units, some of which lie beside `binary_path`. */
usp_status usp_open_dwarf(const usp_image_file *file, const char *binary_path,
                          usp_provider provider, usp_debug_reader *reader, usp_error *error);

#endif
