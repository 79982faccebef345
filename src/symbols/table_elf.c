#include "base/inflate.h"
#include "formats/elf/elf_image.h"
#include "symbols/table.h"

/* Code in assembly often has no type, but nor have ARM's mapping symbols and local labels. */
static bool may_be_function(const usp_elf_symbol *symbol) {
    if (!symbol->section || !symbol->name[0])
        return false;
    if (symbol->type == USP_STT_NOTYPE)
        return symbol->name[0] != '$' && symbol->name[0] != '.';
    return symbol->type == USP_STT_FUNC || symbol->type == USP_STT_GNU_IFUNC;
}

/* Where the section of a symbol without a size ends, or 0 if it is not code. */
static uint64_t section_end(const usp_elf *elf, const usp_image *image,
                            const usp_elf_symbol *symbol) {
    if (symbol->section < elf->section_count) {
        usp_elf_section section = usp_elf_section_at(elf, symbol->section);
        bool is_inside = section.flags & USP_SHF_EXECINSTR && symbol->address >= section.address;
        return is_inside ? section.address + section.size : 0;
    }
    const usp_segment *segment = usp_image_segment(image, symbol->address);
    return segment && segment->is_code && (symbol->size || symbol->type != USP_STT_NOTYPE)
               ? segment->address + segment->size
               : 0;
}

static bool has_local_functions(const usp_elf_symbols *symbols) {
    for (size_t i = 0; i < symbols->count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(symbols, i);
        if (symbol.type == USP_STT_FUNC && symbol.binding == USP_STB_LOCAL && symbol.section)
            return true;
    }
    return false;
}

static void add_symbols(usp_symbol_table *table, const usp_image *image, const usp_elf *elf,
                        usp_elf_symbols symbols, bool is_complete) {
    (void)usp_vector_reserve(&table->entries, symbols.count);
    for (size_t i = 0; i < symbols.count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(&symbols, i);
        if (!may_be_function(&symbol) || symbol.address <= image->base)
            continue;
        uint64_t end = symbol.address + symbol.size;
        if (!symbol.size || symbol.type == USP_STT_NOTYPE) {
            uint64_t limit = section_end(elf, image, &symbol);
            end = symbol.size ? usp_min(end, limit) : limit;
        }
        usp_extent extent = is_complete ? USP_EXTENT_UNTIL_NEXT : USP_EXTENT_UNKNOWN;
        if (end > symbol.address)
            usp_table_add(table, (usp_table_entry){
                                     .code = {symbol.address - image->base, end - image->base, 0},
                                     .name = symbol.name,
                                     .extent = (uint8_t)(symbol.size ? USP_EXTENT_EXACT : extent),
                                     .is_resolver = symbol.type == USP_STT_GNU_IFUNC});
    }
}

/* MiniDebugInfo: a compressed ELF file with the functions that are not exported. */
static void add_embedded_symbols(usp_symbol_table *table, const usp_image *image) {
    usp_elf_section section;
    usp_elf inner;
    const usp_elf *elf = usp_image_elf(image);
    if (!usp_elf_find_section(elf, ".gnu_debugdata", &section) ||
        usp_elf_open(&inner, usp_inflate_xz(usp_elf_section_bytes(elf, &section), &table->arena),
                     NULL) != USP_OK)
        return;
    add_symbols(table, image, &inner, usp_elf_section_symbols(&inner), false);
    table->has_internal_names = true;
}

/* GNU ld never folds functions, so in its output two names for one address are aliases. The
 * linkers that do fold all sign their work. */
static bool has_folding_linker(const usp_elf *elf) {
    usp_elf_section section;
    if (usp_elf_find_section(elf, ".note.gnu.gold-version", &section))
        return true;
    if (!usp_elf_find_section(elf, ".comment", &section))
        return false;
    for (usp_reader reader = usp_reader_at(usp_elf_section_bytes(elf, &section), 0);
         usp_reader_left(&reader);) {
        const char *comment = usp_read_string(&reader);
        if (strncmp(comment, "Linker: ", 8) == 0 || strncmp(comment, "mold ", 5) == 0)
            return true;
    }
    return false;
}

void usp_table_add_elf(usp_symbol_table *table, const usp_image *image) {
    const usp_elf *elf = usp_image_elf(image);
    usp_elf_symbols symbols = usp_elf_section_symbols(elf);
    table->may_be_folded = has_folding_linker(elf);
    table->has_internal_names = symbols.count > 1;
    add_symbols(table, image, elf, usp_elf_dynamic_symbols(image), false);
    if (symbols.count > 1)
        add_symbols(table, image, elf, symbols, has_local_functions(&symbols));
    else
        add_embedded_symbols(table, image);
    usp_table_add_plt(table, image);
}
