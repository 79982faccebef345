/* What every executable format reduces to: an identity, segments, and tables of unwind rules.
 * Addresses in an image are those it was linked for; the PE reader adds ImageBase to its RVAs. */
#ifndef USP_FORMATS_IMAGE_H
#define USP_FORMATS_IMAGE_H

#include "arch/arch.h"
#include "base/arena.h"
#include "base/file.h"

#include <unspool/module.h>

typedef struct usp_range {
    uint64_t start;
    uint64_t end;
} usp_range;

static inline bool usp_range_holds(usp_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

typedef struct usp_image usp_image;

typedef struct usp_query {
    uint64_t pc;
    /* The pc is a return address. Its function and row are then those of pc - 1, and it cannot be
     * partway through an epilogue. */
    bool after_call;
} usp_query;

static inline uint64_t usp_query_address(usp_query query) {
    return query.pc - query.after_call;
}

typedef enum usp_lookup {
    USP_LOOKUP_FOUND,
    /* Found, but right only in the function's body: at an exact pc, the analyser knows better. */
    USP_LOOKUP_BODY_ONLY,
    /* No entry, which in this format means a leaf; the rule says so. Helpers written in assembly
     * break that promise, so the analyser goes first where it can run. */
    USP_LOOKUP_ASSUMED_LEAF,
    USP_LOOKUP_NONE,
    USP_LOOKUP_UNREADABLE, /* The table's bytes are not in the image. */
    USP_LOOKUP_DAMAGED
} usp_lookup;

/* Tables are read from the start of a function. Whoever asks for row after row lends this, zeroed
 * at first, so that a front end can go on from the last one instead. */
typedef struct usp_bookmark {
    const uint8_t *entry; /* In the table. */
    uint64_t address;     /* `state` serves this address and all after it. */
    uint8_t state[1024];
} usp_bookmark;

static inline void usp_bookmark_set(usp_bookmark *mark, const uint8_t *entry, uint64_t address,
                                    const void *state, size_t size) {
    mark->entry = entry;
    mark->address = address;
    memcpy(mark->state, state, size);
}

static inline bool usp_bookmark_serves(const usp_bookmark *mark, const uint8_t *entry,
                                       uint64_t address) {
    return mark && mark->entry == entry && mark->address <= address;
}

typedef struct usp_answer {
    usp_rule rule;
    usp_range function; /* What the table's entry covers. */
    uint64_t row_start; /* The rule holds at least from here; 0 if the format cannot tell. */
    uint64_t row_end;   /* The rule holds at least up to here; 0 if the format cannot tell. */
    /* The analyser only: the same CFA from the sp, if the rule uses the fp and both would do. */
    usp_location cfa_from_sp;
    /* For USP_LOOKUP_UNREADABLE and USP_LOOKUP_DAMAGED: a static phrase and where it applies. */
    const char *problem;
    uint64_t problem_offset;
    uint64_t work; /* Bytes of table that were read, where a format sets no small bound on that. */
    usp_bookmark *bookmark; /* Given to the front end; mostly NULL. */
} usp_answer;

/* A bookmark does not help in every table. So whoever asks for every row also
 * keeps a `debt`, from 0, to which this adds what a lookup took beyond 1 KiB. */
static inline bool usp_is_work_bounded(uint64_t *debt, uint64_t work) {
    enum { FREE = 1024, MOST_DEBT = 256 << 20 };
    *debt = usp_max(*debt + work, FREE) - FREE;
    return *debt <= MOST_DEBT;
}

/* One unwind format. `data` is what its reader gave to usp_image_add_table. These run in signal
 * handlers: no locks, no allocation, bounded time, and little stack. */
typedef struct usp_front_end {
    const char *name;
    usp_lookup (*find_rule)(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer);
    /* The first entry that ends after `address`. */
    bool (*next_function)(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function);
} usp_front_end;

typedef struct usp_table {
    const usp_front_end *front_end;
    const void *data;
} usp_table;

typedef struct usp_segment {
    uint64_t address;
    uint64_t size;
    usp_span stored; /* May be shorter than `size`: zero-filled, cut, or not in the dump. */
    bool is_code;
} usp_segment;

enum { USP_ID_CAPACITY = 65, USP_DEBUG_ID_CAPACITY = 44, USP_MAX_TABLES = 5 };

/* Immutable once read. Everything it points to is in the source or in the reader's arena. */
struct usp_image {
    usp_format format;
    const usp_arch *arch;
    /* The file, or its slice; empty for an image read from memory. Only its start is loaded. */
    usp_span file;
    /* What `file` and all `stored` spans lie in, or NULL. Headers and tables are loaded. */
    const usp_file *storage;
    uint64_t base;         /* The address of the header. */
    uint64_t size;         /* Of the address range. */
    uint64_t entry;        /* Where a program's first thread starts; 0 for a library. */
    usp_segment *segments; /* In order of address, and apart. */
    size_t segment_count;
    usp_range text; /* If not empty: code segments hold nothing but data outside this. */
    usp_table tables[USP_MAX_TABLES]; /* Most trusted first. */
    size_t table_count;
    char code_id[USP_ID_CAPACITY]; /* As in usp_module_info. */
    char debug_id[USP_DEBUG_ID_CAPACITY];
    const char *debug_file; /* May be NULL. */
    const char *problem;    /* Why a table that should be here is not, or NULL. */
    bool is_cut;            /* The file ends before its own structure says that it does. */
    /* Optional, for the analyser; may allocate. Reports each address that the format knows to
     * begin a function, apart from its unwind tables, with its mode bits and the name if there is
     * one. */
    void (*each_function)(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context);
    /* Optional, for the analyser: the name of the function imported through the pointer at
     * `slot`, or NULL. */
    const char *(*import_at)(const usp_image *image, uint64_t slot);
    /* Optional. Whether that function may be the image's own, as ELF's can. */
    bool (*imports_own)(const usp_image *image, uint64_t slot);
    /* Optional. Whether the image's runtime makes functions return to `address` without a call. */
    bool (*is_planted)(const usp_image *image, uint64_t address);
    /* Only for an image that also has another CPU's code: whose is at `address`. Its rules are
     * all in terms of `arch`. */
    const usp_arch *(*arch_at)(const usp_image *image, uint64_t address);
    const void *details; /* The reader's own. */
};

/* Where a reader gets an image's bytes. */
typedef struct usp_image_source {
    usp_span file;
    const usp_file *storage; /* What `file`, or what `mapped` gives, is still to be loaded from. */
    /* Set instead of `file` for an image that is mapped in a target. Gives the bytes at `offset`
     * from the header, fewer than `size` if the rest is unreadable. They outlive the image. */
    usp_span (*mapped)(void *context, uint64_t offset, uint64_t size);
    void *context;
    uint64_t mapped_at;       /* The header's address in the target. */
    uint64_t mapped_size;     /* How far it may reach from there, if that is known. */
    usp_span program_headers; /* ELF: those that the loader uses, if they are known. */
    usp_cpu cpu;              /* The slice wanted of a universal binary, or USP_CPU_UNKNOWN. */
    bool is_lazy; /* Most likely no table will be needed, so none of their pages is touched yet. */
} usp_image_source;

/* An image in this process's own memory, which is read where it lies and no further than `range`.
 */
usp_image_source usp_source_in_place(usp_range *range);

/* For readers. The `size` bytes at `offset` from the header, or fewer, loaded. */
usp_span usp_source_bytes(const usp_image_source *source, uint64_t offset, uint64_t size);

/* Reads any format, by content: ELF, PE, Mach-O, or a file that only has tables (PDB, Breakpad).
 * Messages do not name the file. */
usp_status usp_image_read(const usp_image_source *source, usp_arena *arena, usp_image *image,
                          usp_error *error);

/* For readers. Sorts the segments, and cuts them so that none overlaps the next and no file holds
 * more code than its own size: headers can claim the same bytes any number of times. */
void usp_image_settle_segments(usp_image *image);

/* For readers; ignores tables past USP_MAX_TABLES. */
void usp_image_add_table(usp_image *image, const usp_front_end *front_end, const void *data);

/* Breakpad's debug id for an ELF build id: its first 16 bytes as a GUID, and an age of 0. */
void usp_debug_id_from_build_id(usp_span build_id, char debug_id[USP_DEBUG_ID_CAPACITY]);

/* The rest is async-signal-safe. */

const usp_segment *usp_image_segment(const usp_image *image, uint64_t address);

/* The CPU whose instructions are at `address`. */
static inline const usp_arch *usp_image_arch_at(const usp_image *image, uint64_t address) {
    return image->arch_at ? image->arch_at(image, address) : image->arch;
}

/* What is stored from `address` to the end of its segment. */
usp_span usp_image_stored(const usp_image *image, uint64_t address);

/* The first `size` bytes of that, loaded. */
usp_span usp_image_bytes(const usp_image *image, uint64_t address, uint64_t size);

/* The addresses of a segment that may be instructions; empty for data. */
usp_range usp_image_code_in(const usp_image *image, const usp_segment *segment);

/* How far from its header the last code segment ends. What follows may have holes, in which the
 * system is free to map something else: Linux puts arm64's vDSO into the loader's. */
uint64_t usp_image_code_end(const usp_image *image);

/* Asks each table in turn, and stores in `*source` the one whose answer is returned. `bookmark`
 * may be NULL. */
usp_lookup usp_image_find_rule(const usp_image *image, usp_query query, usp_bookmark *bookmark,
                               usp_answer *answer, const usp_front_end **source);

/* The first entry of any table that ends after `address`. */
bool usp_image_next_function(const usp_image *image, uint64_t address, usp_range *function);

/* The entry that holds `address`. */
static inline bool usp_image_function_at(const usp_image *image, uint64_t address,
                                         usp_range *function) {
    return usp_image_next_function(image, address, function) && function->start <= address;
}

/* The entry that begins at `address`. */
static inline bool usp_image_function_from(const usp_image *image, uint64_t address,
                                           usp_range *function) {
    return usp_image_next_function(image, address, function) && function->start == address;
}

#endif
