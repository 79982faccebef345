/* GDB's JIT interface: a list in the target's memory of ELF objects, whose section headers say
 * where the code was put. */
#include "base/inflate.h"
#include "base/sorted.h"
#include "formats/elf/elf_image.h"
#include "targets/jit/jit.h"

#include <inttypes.h>

enum { MOST_OBJECTS = 1 << 20, LARGEST_OBJECT = 256 << 20 };

typedef struct {
    uint64_t start;
    const char *name;
} function;

typedef struct {
    const usp_arch *arch;
    const usp_memory *memory;
    usp_jit_visitor visitor;
    USP_VECTOR(function) functions; /* Of the current object. */
} reader;

uint64_t usp_find_gdb_jit(const usp_image *image) {
    if (image->format != USP_FORMAT_ELF)
        return 0;
    usp_elf_symbols tables[] = {usp_elf_dynamic_symbols(image),
                                usp_elf_section_symbols(usp_image_elf(image))};
    for (size_t table = 0; table < USP_COUNT(tables); table++) {
        for (size_t i = 0; i < tables[table].count; i++) {
            usp_elf_symbol symbol = usp_elf_symbol_at(&tables[table], i);
            if (symbol.section && symbol.type != USP_STT_FUNC &&
                strcmp(symbol.name, "__jit_debug_descriptor") == 0)
                return symbol.address - image->base;
        }
    }
    return 0;
}

static bool visit_symbols(reader *state, const usp_elf *elf) {
    usp_elf_symbols symbols = usp_elf_section_symbols(elf);
    state->functions.count = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(&symbols, i);
        if (symbol.type != USP_STT_FUNC || !symbol.section)
            continue;
        if (elf->type == USP_ET_REL && symbol.section < elf->section_count)
            symbol.address += usp_elf_section_at(elf, symbol.section).address;
        usp_jit_code code = {{symbol.address, symbol.address + symbol.size}, .name = symbol.name};
        if (!usp_vector_push(&state->functions, (function){symbol.address, symbol.name}) ||
            (code.range.end > code.range.start &&
             !state->visitor.visit(state->visitor.context, &code)))
            return false;
    }
    usp_sort_by_key(state->functions.items, state->functions.count, sizeof(function));
    return true;
}

static bool visit_with_name(void *context, const usp_jit_code *unnamed) {
    const reader *state = context;
    const function *all = state->functions.items;
    usp_jit_code code = *unnamed;
    size_t count = usp_count_up_to(all, state->functions.count, sizeof *all, code.range.start);
    code.name = count && all[count - 1].start == code.range.start ? all[count - 1].name : NULL;
    return state->visitor.visit(state->visitor.context, &code);
}

static bool visit_tables(reader *state, const usp_elf *elf) {
    usp_elf_section section, text;
    bool is_debug_frame = !usp_elf_find_section(elf, ".eh_frame", &section);
    if ((is_debug_frame && !usp_elf_find_section(elf, ".debug_frame", &section)) ||
        !section.stored.size)
        return true;
    usp_cfi_section cfi = {state->arch, section.stored, .address = section.address,
                           .is_debug_frame = is_debug_frame};
    if (usp_elf_find_section(elf, ".text", &text))
        cfi.text_base = text.address;
    /* LLVM relocates only the copy that it loaded. */
    uint8_t *loaded = usp_alloc(cfi.bytes.size, 1);
    if (loaded && cfi.address &&
        usp_memory_read(state->memory, cfi.address, loaded, cfi.bytes.size) == cfi.bytes.size)
        cfi.bytes.data = loaded;
    bool is_done =
        loaded && usp_each_described_function(&cfi, (usp_jit_visitor){visit_with_name, state});
    usp_free(loaded);
    return is_done;
}

static bool visit_elf(reader *state, usp_span bytes, bool may_be_packed) {
    usp_elf elf;
    usp_elf_section packed;
    if (usp_elf_open(&elf, bytes, NULL) != USP_OK)
        return true;
    if (!may_be_packed || !usp_elf_find_section(&elf, ".gnu_debugdata", &packed))
        return visit_symbols(state, &elf) && visit_tables(state, &elf);
    /* ART packs its older objects together as MiniDebugInfo. */
    usp_arena arena = {0};
    bool is_done = visit_elf(state, usp_inflate_xz(packed.stored, &arena), false);
    usp_arena_free(&arena);
    return is_done;
}

/* The JIT runs on meanwhile, so an object that makes no sense is passed over. */
static bool visit_object(reader *state, uint64_t address, uint64_t size) {
    size = size <= LARGEST_OBJECT ? usp_memory_readable(state->memory, address, size) : 0;
    if (!size)
        return true;
    uint8_t *copy = usp_alloc((size_t)size, 1);
    if (!copy)
        return false;
    usp_span bytes = {copy, usp_memory_read(state->memory, address, copy, (size_t)size)};
    bool is_done = visit_elf(state, bytes, true);
    usp_free(copy);
    return is_done;
}

usp_status usp_read_gdb_jit(const usp_arch *arch, const usp_memory *memory, uint64_t descriptor,
                            usp_interner *seen, usp_jit_visitor visitor, usp_error *error) {
    /* The descriptor: two 32-bit fields (version, action), the changed entry, the first entry.
     * An entry: the next, the previous, its object's address, and a 64-bit size. */
    uint8_t bytes[32];
    size_t word = arch->word_size, size = 8 + 2 * word;
    if (usp_memory_read(memory, descriptor, bytes, size) != size || usp_load32(bytes) != 1)
        return usp_fail(error, USP_ERROR_FORMAT,
                        "there is no JIT descriptor of version 1 at 0x%" PRIx64, descriptor);
    uint32_t known = usp_interned_count(seen);
    uint64_t entry = usp_load_word(bytes + 8 + word, arch->word_size), previous = 0;
    size_t size_at = (size_t)usp_align_up(3 * word, usp_min(arch->stack_alignment, 8));
    size = size_at + 8;
    for (size_t i = 0; entry && i < MOST_OBJECTS; i++) {
        if (usp_memory_read(memory, entry, bytes, size) != size ||
            (previous && usp_load_word(bytes + word, arch->word_size) != previous))
            break;
        uint64_t object[] = {usp_load_word(bytes + 2 * word, arch->word_size),
                             usp_load64(bytes + size_at)};
        if (!usp_intern(seen, object, sizeof object))
            return usp_fail_no_memory(error);
        previous = entry;
        entry = usp_load_word(bytes, arch->word_size);
    }
    /* The newest come first in the list. */
    reader state = {arch, memory, .visitor = visitor};
    bool is_done = true;
    for (uint32_t id = usp_interned_count(seen); is_done && id > known; id--) {
        const uint64_t *object = usp_interned_key(seen, id);
        is_done = visit_object(&state, object[0], object[1]);
    }
    usp_free(state.functions.items);
    return is_done ? USP_OK : usp_fail_no_memory(error);
}
