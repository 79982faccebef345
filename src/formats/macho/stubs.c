/* The rules of the stubs that the linker writes. */
#include "formats/macho/macho.h"

static bool holds_stubs(const usp_macho_section *section) {
    enum { STUBS = 8 };
    return section->size &&
           ((section->flags & 0xff) == STUBS || strcmp(section->name, "__stub_helper") == 0);
}

/* How much lazy binding has pushed, `offset` bytes into __stub_helper.
 *   x86-64: lea r11, [x]; push r11; jmp [binder]; nop    then for each symbol: push n; jmp
 *   arm64:  adrp; add; stp x16, x17, [sp, -16]!; adrp; ldr; br    then: ldr w16, n; b; n */
static int32_t pushed_by_helper(usp_cpu cpu, uint64_t offset) {
    if (cpu == USP_CPU_ARM64)
        return offset >= 12 && offset < 24 ? 16 : 0;
    if (offset < 16)
        return offset < 9 ? 8 : 16;
    return (offset - 16) % 10 < 5 ? 0 : 8;
}

static bool next_stubs(const void *data, const usp_image *image, uint64_t address,
                       usp_range *function) {
    (void)image;
    const usp_macho *macho = data;
    for (size_t i = 0; i < macho->section_count; i++) {
        const usp_macho_section *section = &macho->sections[i];
        if (section->is_code && section->address + section->size > address &&
            holds_stubs(section)) {
            *function = (usp_range){section->address, section->address + section->size};
            return true;
        }
    }
    return false;
}

static usp_lookup find_stub_rule(const void *data, const usp_image *image, usp_query query,
                                 usp_answer *answer) {
    if (query.after_call || !next_stubs(data, image, query.pc, &answer->function) ||
        query.pc < answer->function.start)
        return USP_LOOKUP_NONE;
    usp_leaf_rule(image->arch, &answer->rule);
    const usp_macho_section *helper = usp_macho_section_named(data, "__stub_helper");
    bool is_helper = helper && helper->address == answer->function.start;
    if (is_helper)
        answer->rule.cfa.offset += pushed_by_helper(image->arch->cpu, query.pc - helper->address);
    answer->row_end = is_helper ? 0 : answer->function.end;
    return USP_LOOKUP_FOUND;
}

void usp_macho_add_stubs(usp_image *image) {
    static const usp_front_end stubs = {"stubs", find_stub_rule, next_stubs};
    usp_image_add_table(image, &stubs, usp_image_macho(image));
}
