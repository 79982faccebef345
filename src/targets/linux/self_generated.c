#include "targets/linux/self_generated.h"

#include "formats/dwarf/cfi.h"

#include <dlfcn.h>
#include <unspool/self.h>

typedef struct {
    void *text, *data, *function;
} pointer_bases;

typedef const uint8_t *(*find_fde_fn)(void *pc, pointer_bases *bases);

/* A JIT that was dlopened may have brought libgcc in outside the global scope. It is never
 * unloaded while the JIT's code is on this stack. */
static find_fde_fn find_lookup(void) {
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = dlsym(library ? library : RTLD_DEFAULT, "_Unwind_Find_FDE");
    if (library)
        dlclose(library);
    find_fde_fn lookup;
    memcpy((void *)&lookup, (void *)&symbol, sizeof lookup);
    return lookup;
}

bool usp_linux_find_generated(usp_query query, uint32_t flags, usp_answer *answer) {
    find_fde_fn lookup = flags & USP_WALK_MAY_BLOCK ? find_lookup() : NULL;
    pointer_bases bases = {0};
    const uint8_t *fde =
        lookup ? lookup((void *)(uintptr_t)usp_query_address(query), &bases) : NULL;
    if (!fde)
        return false;
    /* An FDE begins with its length, and the distance from there back to its CIE. */
    const uint8_t *cie = fde + 4 - usp_load32(fde + 4), *end = fde + 4 + usp_load32(fde);
    usp_image nothing = {.arch = usp_arch_for(usp_space_cpu(usp_self_space()))};
    usp_cfi_section section = {nothing.arch,
                               {cie, (size_t)(end - cie)},
                               (uintptr_t)cie,
                               (uintptr_t)bases.text,
                               .data_base = (uintptr_t)bases.data};
    return cie < fde && usp_cfi_rule_in_fde(&section, &nothing, (uint64_t)(fde - cie), query,
                                            answer) == USP_LOOKUP_FOUND;
}
