/* What an ELF image tells the dynamic loader: its symbols, imports and constructors. */
#include "formats/elf/elf_image.h"

enum {
    DT_PLTRELSZ = 2,
    DT_PLTGOT = 3,
    DT_HASH = 4,
    DT_STRTAB = 5,
    DT_SYMTAB = 6,
    DT_RELA = 7,
    DT_RELASZ = 8,
    DT_STRSZ = 10,
    DT_INIT = 12,
    DT_FINI = 13,
    DT_REL = 17,
    DT_RELSZ = 18,
    DT_PLTREL = 20,
    DT_JMPREL = 23,
    DT_GNU_HASH = 0x6ffffef5
};

/* 0 if there is no such entry. */
static uint64_t dynamic_value(const usp_image *image, uint64_t wanted) {
    const usp_elf *elf = usp_image_elf(image);
    usp_elf_segment dynamic;
    if (!usp_elf_find_segment(elf, USP_PT_DYNAMIC, &dynamic))
        return 0;
    usp_reader entries =
        usp_reader_at(usp_image_bytes(image, dynamic.address, dynamic.memory_size), 0);
    for (uint64_t tag; (tag = usp_read_word(&entries, elf->word_size)) != 0;) {
        uint64_t value = usp_read_word(&entries, elf->word_size);
        if (tag == wanted)
            return value;
    }
    return 0;
}

static usp_span dynamic_bytes(const usp_image *image, uint64_t tag, uint64_t offset,
                              uint64_t size) {
    uint64_t address = dynamic_value(image, tag);
    if (!address)
        return (usp_span){0};
    if (!usp_image_segment(image, address))
        address -= ((const usp_elf_details *)image->details)->load_bias;
    return usp_file_load_part(image->storage, usp_image_stored(image, address), offset, size);
}

/* Only the hash tables say how many symbols there are. */
static uint64_t count_dynamic_symbols(const usp_image *image) {
    enum { GNU_HEADER_SIZE = 16, LONGEST_CHAIN = 1 << 14 };
    usp_span classic = dynamic_bytes(image, DT_HASH, 0, 8);
    if (classic.size == 8)
        return usp_load32(classic.data + 4);
    usp_reader header = {.span = dynamic_bytes(image, DT_GNU_HASH, 0, GNU_HEADER_SIZE)};
    uint64_t bucket_count = usp_read32(&header), first = usp_read32(&header), last = 0;
    uint64_t buckets_at = GNU_HEADER_SIZE + (uint64_t)usp_read32(&header) * image->arch->word_size;
    usp_reader buckets = {.span = dynamic_bytes(image, DT_GNU_HASH, buckets_at, 4 * bucket_count)};
    while (usp_reader_left(&buckets))
        last = usp_max(last, usp_read32(&buckets));
    if (last < first)
        return first;
    uint64_t chain_at = buckets_at + 4 * (bucket_count + last - first);
    usp_reader chain = {
        .span = dynamic_bytes(image, DT_GNU_HASH, chain_at, 4 * (uint64_t)LONGEST_CHAIN)};
    while (!(usp_read32(&chain) & 1) && !chain.problem) /* The low bit ends a chain. */
        last++;
    return last + 1;
}

/* With fewer entries if the bytes have no room for `count`. */
static usp_elf_symbols first_symbols(const usp_image *image, uint64_t count) {
    size_t entry_size = image->arch->word_size == 8 ? 24 : 16;
    usp_elf_symbols symbols = {
        .entries = dynamic_bytes(image, DT_SYMTAB, 0, count * entry_size),
        .names = dynamic_bytes(image, DT_STRTAB, 0, dynamic_value(image, DT_STRSZ)),
        .word_size = image->arch->word_size,
        .mode_bits = image->arch->mode_bits,
    };
    symbols.count = symbols.entries.size / entry_size;
    return symbols;
}

usp_elf_symbols usp_elf_dynamic_symbols(const usp_image *image) {
    return first_symbols(image, count_dynamic_symbols(image));
}

/* The index of the symbol that is bound to `slot`, or 0. */
static uint64_t symbol_for_slot(const usp_image *image, uint64_t table_tag, uint64_t size_tag,
                                bool has_addends, uint64_t slot) {
    usp_span table = dynamic_bytes(image, table_tag, 0, dynamic_value(image, size_tag));
    unsigned word = image->arch->word_size;
    size_t stride = (size_t)word * (has_addends ? 3 : 2);
    for (size_t at = 0; table.size - at >= stride; at += stride)
        if (usp_load_word(table.data + at, word) == slot)
            return usp_load_word(table.data + at + word, word) >> (word == 8 ? 32 : 8);
    return 0;
}

static usp_elf_symbol symbol_at_slot(const usp_image *image, uint64_t slot) {
    /* The PLT of a 32-bit x86 library names a slot by its offset from the GOT. */
    const usp_segment *segment = usp_image_segment(image, slot);
    if (image->arch->cpu == USP_CPU_X86 && (!segment || segment == image->segments))
        slot = (uint32_t)(slot + dynamic_value(image, DT_PLTGOT));
    bool plt_has_addends = dynamic_value(image, DT_PLTREL) == DT_RELA;
    uint64_t index = symbol_for_slot(image, DT_JMPREL, DT_PLTRELSZ, plt_has_addends, slot);
    if (!index)
        index = symbol_for_slot(image, DT_RELA, DT_RELASZ, true, slot);
    if (!index)
        index = symbol_for_slot(image, DT_REL, DT_RELSZ, false, slot);
    usp_elf_symbols symbols = first_symbols(image, index + 1);
    return index && index < symbols.count ? usp_elf_symbol_at(&symbols, (size_t)index)
                                          : (usp_elf_symbol){0};
}

const char *usp_elf_import_at(const usp_image *image, uint64_t slot) {
    return symbol_at_slot(image, slot).name;
}

bool usp_elf_imports_own(const usp_image *image, uint64_t slot) {
    return symbol_at_slot(image, slot).section != 0;
}

void usp_elf_each_function(const usp_image *image,
                           void (*visit)(void *context, uint64_t address, const char *name),
                           void *context) {
    usp_elf_symbols tables[] = {usp_elf_section_symbols(usp_image_elf(image)),
                                usp_elf_dynamic_symbols(image)};
    for (size_t table = 0; table < USP_COUNT(tables); table++) {
        for (size_t i = 0; i < tables[table].count; i++) {
            usp_elf_symbol symbol = usp_elf_symbol_at(&tables[table], i);
            bool is_function = symbol.type == USP_STT_FUNC || symbol.type == USP_STT_GNU_IFUNC;
            /* The cold part of a function has a symbol, but is entered with a frame in place. */
            if (is_function && symbol.section && !strstr(symbol.name, ".cold"))
                visit(context, symbol.address | symbol.mode, symbol.name);
        }
    }
    uint64_t hooks[] = {dynamic_value(image, DT_INIT), dynamic_value(image, DT_FINI)};
    for (size_t i = 0; i < USP_COUNT(hooks); i++)
        if (hooks[i])
            visit(context, hooks[i], NULL);
}
