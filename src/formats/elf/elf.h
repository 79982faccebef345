/* The ELF container, 32 or 64 bits: headers, sections, notes and symbols.
 * Nothing here allocates, apart from inflating a section. */
#ifndef USP_FORMATS_ELF_ELF_H
#define USP_FORMATS_ELF_ELF_H

#include "formats/image.h"

enum { USP_ET_REL = 1, USP_ET_CORE = 4 };
enum { USP_PT_LOAD = 1, USP_PT_DYNAMIC = 2, USP_PT_NOTE = 4, USP_PT_GNU_EH_FRAME = 0x6474e550 };
enum { USP_PF_X = 1, USP_PF_W = 2, USP_PF_R = 4 };
enum { USP_SHT_SYMTAB = 2, USP_SHT_NOTE = 7, USP_SHT_NOBITS = 8 };
enum { USP_SHF_ALLOC = 2, USP_SHF_EXECINSTR = 4 };
enum { USP_STT_NOTYPE = 0, USP_STT_FUNC = 2, USP_STT_GNU_IFUNC = 10 };
enum { USP_STB_LOCAL = 0 };

typedef struct usp_elf {
    usp_span bytes; /* Only the headers and the names of sections are loaded. */
    const usp_file *storage;
    uint8_t word_size;
    uint16_t type;
    uint16_t machine;
    uint64_t entry;
    usp_span program_headers; /* As many as `bytes` holds. */
    size_t segment_count;
    uint64_t program_headers_offset, program_headers_size; /* As the header states them. */
    usp_span section_headers;
    size_t section_count;
    usp_span section_names;
    bool is_cut;         /* The header promises more program headers than there are. */
    bool lacks_sections; /* The same, of section headers. */
} usp_elf;

typedef struct usp_elf_segment {
    uint32_t type;
    uint32_t flags;
    uint64_t offset;
    uint64_t address;
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
} usp_elf_segment;

typedef struct usp_elf_section {
    const char *name;
    uint32_t type;
    uint32_t link;
    uint64_t flags;
    uint64_t address;
    uint64_t size;
    usp_span stored; /* Perhaps compressed or cut. */
} usp_elf_section;

typedef struct usp_elf_note {
    usp_span owner; /* With its terminator. */
    uint32_t type;
    usp_span data;
} usp_elf_note;

typedef struct usp_elf_symbols {
    usp_span entries;
    usp_span names;
    size_t count;
    uint8_t word_size;
    uint8_t mode_bits; /* As in usp_arch. */
} usp_elf_symbols;

typedef struct usp_elf_symbol {
    const char *name;
    uint64_t address;
    uint64_t size;
    uint8_t type;
    uint8_t binding;
    uint8_t mode;     /* The bits that were taken out of a function's address. */
    uint16_t section; /* 0 if undefined. */
} usp_elf_symbol;

bool usp_is_elf(usp_span bytes);

/* `bytes` may be just the first page. Async-signal-safe if `error` is NULL. */
usp_status usp_elf_open(usp_elf *elf, usp_span bytes, usp_error *error);

/* The same for bytes that are still to be loaded. */
usp_status usp_elf_open_stored(usp_elf *elf, const usp_file *storage, usp_span stored,
                               usp_error *error);

/* Takes the program headers from a copy of their own. False, with nothing changed, if that is cut.
 */
bool usp_elf_take_program_headers(usp_elf *elf, usp_span headers);

/* Opens the headers of an image that is mapped in memory. patchelf and BOLT move the program
 * headers to a segment of their own, where they are sought. Async-signal-safe as above. */
usp_status usp_elf_open_mapped(usp_elf *elf, const usp_image_source *source, usp_error *error);

/* Its build id, or an empty span. */
usp_span usp_elf_mapped_build_id(const usp_elf *elf, const usp_image_source *source);

/* Fails, naming the machine, unless we can unwind it. */
usp_status usp_elf_arch(const usp_elf *elf, const usp_arch **arch, usp_error *error);

/* An index must be below the matching count. */
usp_elf_segment usp_elf_segment_at(const usp_elf *elf, size_t index);
usp_elf_section usp_elf_section_at(const usp_elf *elf, size_t index);
usp_elf_symbol usp_elf_symbol_at(const usp_elf_symbols *symbols, size_t index);

bool usp_elf_find_segment(const usp_elf *elf, uint32_t type, usp_elf_segment *segment);

/* Whether the file holds all the bytes that its headers place in it. */
bool usp_elf_is_whole(const usp_elf *elf);

/* The addresses that the loadable segments span, starting with the header's. */
usp_range usp_elf_extent(const usp_elf *elf);

/* Finds ".debug_x" under the name ".zdebug_x" too. */
bool usp_elf_find_section(const usp_elf *elf, const char *name, usp_elf_section *section);

/* The section as it is stored, loaded. */
static inline usp_span usp_elf_section_bytes(const usp_elf *elf, const usp_elf_section *section) {
    return usp_file_load(elf->storage, section->stored);
}

/* The section's content, inflated into the arena if it is compressed. */
usp_status usp_elf_section_content(const usp_elf *elf, const usp_elf_section *section,
                                   usp_arena *arena, usp_span *content, usp_error *error);

bool usp_elf_is_compressed(const usp_elf_section *section);

/* Reads the next note of a note segment or section; false at the end. */
bool usp_elf_next_note(usp_reader *notes, uint64_t alignment, usp_elf_note *note);

/* The GNU build id among `notes`, or an empty span. */
usp_span usp_elf_build_id_in(usp_span notes, uint64_t alignment);

/* The .symtab; empty if there is none. */
usp_elf_symbols usp_elf_section_symbols(const usp_elf *elf);

#endif
