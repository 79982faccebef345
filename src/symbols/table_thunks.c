/* ELF's PLT and PE's import thunks. Linkers lay them out in many ways, but each jumps through one
 * pointer, and the image knows which function that pointer is for. */
#include "formats/elf/elf_image.h"
#include "symbols/table.h"
#include "symbols/thunks.h"

enum { SHT_RELA = 4, SHT_REL = 9 };

static uint64_t slot_of(const usp_image *image, uint64_t address, uint64_t got) {
    return image->arch->thunk_slot(usp_image_bytes(image, address, USP_LONGEST_THUNK), address,
                                   got);
}

const char *usp_import_thunk_at(const usp_image *image, uint64_t address, uint64_t *start) {
    unsigned length = image->arch->import_thunk_size;
    for (unsigned back = 0; image->import_at && back < length; back++) {
        uint64_t slot = slot_of(image, address - back, 0);
        const char *name = slot ? image->import_at(image, slot) : NULL;
        if (name) {
            *start = address - back;
            return name;
        }
    }
    return NULL;
}

/* Maps each slot to the symbol that the loader fills it with. A slot that is filled by calling a
 * resolver goes by the resolver's name. */
static void map_slots(const usp_image *image, usp_dict *slots) {
    const usp_elf *elf = usp_image_elf(image);
    usp_elf_symbols symbols = usp_elf_dynamic_symbols(image);
    usp_dict resolvers = {0};
    for (size_t i = 0; i < symbols.count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(&symbols, i);
        if (symbol.type == USP_STT_GNU_IFUNC)
            usp_dict_put_pointer(&resolvers, symbol.address, symbol.name);
    }
    uint64_t total = 0; /* Sections that overlap must not multiply the work. */
    for (size_t i = 0; i < elf->section_count; i++) {
        usp_elf_section section = usp_elf_section_at(elf, i);
        if ((section.type != SHT_RELA && section.type != SHT_REL) || !section.address ||
            (total += section.stored.size) > elf->bytes.size)
            continue;
        for (usp_reader reader = usp_reader_at(usp_elf_section_bytes(elf, &section), 0);
             usp_reader_left(&reader);) {
            uint64_t slot = usp_read_word(&reader, elf->word_size);
            uint64_t index =
                usp_read_word(&reader, elf->word_size) >> (elf->word_size == 8 ? 32 : 8);
            uint64_t addend = section.type == SHT_RELA ? usp_read_word(&reader, elf->word_size) : 0;
            const char *name = index && index < symbols.count
                                   ? usp_elf_symbol_at(&symbols, (size_t)index).name
                                   : usp_dict_pointer(&resolvers, addend);
            if (name)
                usp_dict_put_pointer(slots, slot, name);
        }
    }
    usp_dict_free(&resolvers);
}

static void add_plt_section(usp_symbol_table *table, const usp_image *image,
                            const usp_elf_section *plt, const usp_dict *slots, uint64_t got) {
    uint64_t step = image->arch->plt_alignment;
    uint64_t end = plt->address + plt->stored.size;
    for (uint64_t start = plt->address, next; start < end; start = next) {
        uint64_t slot = slot_of(image, start, got);
        const char *name = slot ? usp_dict_pointer(slots, slot) : NULL;
        next = start + step;
        if (!name)
            continue;
        uint64_t limit = usp_min(end, start + image->arch->plt_entry_size);
        for (uint64_t other; next < limit; next += step)
            if ((other = slot_of(image, next, got)) && other != slot)
                break;
        usp_table_add_thunk(table, (usp_range){start - image->base, next - image->base}, name,
                            "@plt");
    }
}

void usp_table_add_plt(usp_symbol_table *table, const usp_image *image) {
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    const usp_elf *elf = usp_image_elf(image);
    usp_elf_section got = {0}, plt;
    if (!usp_elf_find_section(elf, ".got.plt", &got))
        usp_elf_find_section(elf, ".got", &got);
    usp_dict slots = {0};
    map_slots(image, &slots);
    for (size_t i = 0; i < USP_COUNT(names); i++)
        if (usp_elf_find_section(elf, names[i], &plt) && plt.address < UINT64_MAX / 2)
            add_plt_section(table, image, &plt, &slots, got.address);
    usp_dict_free(&slots);
}
