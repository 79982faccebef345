/* Finding the table without symbols. The runtime's moduledata leads to it and to all that it is
 * relative to, and is known by its shape: a pointer, and then six slices that are full. */
#include "formats/elf/elf_image.h"
#include "formats/go/switches.h"
#include "formats/macho/macho.h"
#include "formats/pe/pe.h"

/* In words. Go 1.20 put two more before the last. */
enum {
    HEADER = 0,
    SLICES = 6,
    TEXT = 22,
    BSS = 28,
    END_OF_BSS = 29,
    FUNCTION_DATA = 38,
    WORDS = 41
};

typedef struct {
    const usp_image *image;
    uint64_t bias; /* What a loader has added to the pointers of an image in memory. */
} search;

/* lld leaves a relative pointer zero, and keeps its value only in the relocation. */
static uint64_t addend_for(const usp_image *image, uint64_t address) {
    enum { ENTRY = 24, ADDEND = 16 };
    usp_elf_section section;
    if (image->arch->word_size != 8 ||
        !usp_elf_find_section(usp_image_elf(image), ".rela.dyn", &section))
        return 0;
    usp_span entries = usp_elf_section_bytes(usp_image_elf(image), &section);
    for (size_t at = 0; at + ENTRY <= entries.size; at += ENTRY)
        if (usp_load64(entries.data + at) == address)
            return usp_load64(entries.data + at + ADDEND);
    return 0;
}

static uint64_t pointer_in(const search *state, uint64_t data, unsigned index) {
    const usp_image *image = state->image;
    unsigned word = image->arch->word_size;
    uint64_t address = data + (uint64_t)index * word;
    usp_reader reader = usp_reader_at(usp_image_bytes(image, address, word), 0);
    uint64_t value = usp_read_word(&reader, word);
    if (!value)
        return image->format == USP_FORMAT_ELF ? addend_for(image, address) : 0;
    if (image->format != USP_FORMAT_MACHO || !image->file.size)
        return value - state->bias;
    value &= USP_BIT(36) - 1; /* A chained fixup has an address or an offset here. */
    return value < image->base ? value + image->base : value;
}

static bool has_shape(const uint8_t *data, unsigned word) {
    for (size_t slice = 0; slice < SLICES; slice++) {
        const uint8_t *length = data + (2 + 3 * slice) * word;
        uint64_t value = usp_load_word(length, word);
        if (!value || value > INT32_MAX || value != usp_load_word(length + word, word))
            return false;
    }
    return true;
}

static bool read_module_data(const search *state, uint64_t data, usp_go_table *table) {
    if (!usp_go_read_header(state->image, pointer_in(state, data, HEADER), table))
        return false;
    table->text = pointer_in(state, data, TEXT);
    table->bss = (usp_range){pointer_in(state, data, BSS), pointer_in(state, data, END_OF_BSS)};
    table->function_data = pointer_in(state, data, FUNCTION_DATA + 2U * table->has_start_line);
    return usp_image_segment(state->image, table->text) != NULL;
}

static bool search_range(const search *state, uint64_t start, uint64_t size, usp_go_table *table) {
    enum { LARGEST_DATA = 256 << 20, MOST_TRIES = 64 };
    unsigned word = state->image->arch->word_size, tries = 0;
    usp_span data = usp_image_bytes(state->image, start, usp_min(size, LARGEST_DATA));
    for (size_t at = (size_t)(-start % word);
         at + (size_t)WORDS * word <= data.size && tries < MOST_TRIES; at += word) {
        if (!has_shape(data.data + at, word))
            continue;
        if (read_module_data(state, start + at, table))
            return true;
        tries++;
    }
    return false;
}

static bool has_go_note(const usp_image *image) {
    enum { MOST_SEGMENTS = 32, MOST_BYTES = 1024 };
    const usp_elf *elf = usp_image_elf(image);
    for (size_t i = 0; i < usp_min(elf->segment_count, MOST_SEGMENTS); i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        if (segment.type != USP_PT_NOTE)
            continue;
        usp_reader notes = usp_reader_at(
            usp_image_bytes(image, segment.address, usp_min(segment.file_size, MOST_BYTES)), 0);
        for (usp_elf_note note; usp_elf_next_note(&notes, segment.alignment, &note);)
            if (usp_span_starts_with(note.owner, "Go", 3))
                return true;
    }
    return false;
}

static bool search_elf(const search *state, usp_go_table *table) {
    enum { MOST_SEGMENTS = 2 };
    const usp_image *image = state->image;
    const usp_elf *elf = usp_image_elf(image);
    usp_elf_section section;
    if (elf->section_count)
        return (usp_elf_find_section(elf, ".go.module", &section) ||
                usp_elf_find_section(elf, ".noptrdata", &section)) &&
               search_range(state, section.address, section.size, table);
    if (!has_go_note(image))
        return false;
    for (size_t i = 1; i <= usp_min(image->segment_count, MOST_SEGMENTS); i++) {
        const usp_segment *data = &image->segments[image->segment_count - i];
        if (!data->is_code && search_range(state, data->address, data->size, table))
            return true;
    }
    return false;
}

static bool search_macho(const search *state, usp_go_table *table) {
    const usp_macho *macho = usp_image_macho(state->image);
    const usp_macho_section *section = usp_macho_section_named(macho, "__go_module");
    section = section ? section : usp_macho_section_named(macho, "__noptrdata");
    return section && search_range(state, section->address, section->size, table);
}

/* PE has no section that only Go makes, but the record of the build lies early in its data. */
static bool search_pe(const search *state, usp_go_table *table) {
    enum { EARLY = 16384, ALIGNMENT = 16 };
    const usp_image *image = state->image;
    const usp_pe_section *data = usp_pe_section_named(usp_image_pe(image), ".data");
    usp_span start = data ? usp_pe_bytes(image, data->rva, EARLY) : (usp_span){0};
    for (size_t at = 0; data && at < start.size; at += ALIGNMENT)
        if (usp_span_has_prefix(usp_span_from(start, at), USP_LITERAL("\xff Go buildinf:")))
            return search_range(state, image->base + data->rva, data->size, table);
    return false;
}

bool usp_go_add_table(usp_image *image, const usp_image_source *source, usp_arena *arena) {
    if (!image->arch || !image->segment_count || !image->details)
        return true;
    search state = {image, source->mapped ? source->mapped_at - image->base : 0};
    usp_go_table found;
    if (!(image->format == USP_FORMAT_ELF  ? search_elf
          : image->format == USP_FORMAT_PE ? search_pe
                                           : search_macho)(&state, &found))
        return true;
    usp_go_table *table = usp_arena_alloc(arena, 1, sizeof *table);
    if (!table)
        return arena->is_fixed;
    *table = found;
    usp_go_prepare_switches(table);
    /* Go's own DWARF and .pdata know nothing of its roots and stack switches. */
    image->table_count = usp_clamp(image->table_count + 1, USP_MAX_TABLES);
    memmove(image->tables + 1, image->tables, (image->table_count - 1) * sizeof *image->tables);
    image->tables[0] = (usp_table){&usp_go_front_end, table};
    image->is_planted = usp_go_is_planted;
    return true;
}
