#include "targets/linux/import_slots.h"

#include "targets/linux/dynamic_section.h"

#include <sys/auxv.h>
#include <sys/mman.h>

typedef struct {
    usp_import_slot_fn visit;
    void *context;
} visitor;

static uintptr_t page_of(uintptr_t address) {
    return address & ~(getauxval(AT_PAGESZ) - 1);
}

/* False for a relocation in code. The loader protects only the whole pages of PT_GNU_RELRO. */
static bool find_slot(const struct dl_phdr_info *object, uintptr_t address, usp_import_slot *slot) {
    bool is_data = false;
    *slot = (usp_import_slot){(usp_any_function *)address, false};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            is_data |= address >= start && address < end;
        if (segment->p_type == PT_GNU_RELRO)
            slot->is_read_only = address >= page_of(start) && address < page_of(end);
    }
    return is_data && address % sizeof(void *) == 0;
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    const visitor *to = context;
    const ElfW(Dyn) *entries = usp_dynamic_entries(object);
    const ElfW(Sym) *symbols = usp_dynamic_pointer(entries, object->dlpi_addr, DT_SYMTAB);
    const char *strings = usp_dynamic_pointer(entries, object->dlpi_addr, DT_STRTAB);
    const struct {
        intptr_t start, size;
        bool has_addends;
    } tables[] = {{DT_JMPREL, DT_PLTRELSZ, usp_dynamic_number(entries, DT_PLTREL) == DT_RELA},
                  {DT_RELA, DT_RELASZ, true},
                  {DT_REL, DT_RELSZ, false}};
    for (size_t i = 0; symbols && strings && i < USP_COUNT(tables); i++) {
        const uint8_t *table = usp_dynamic_pointer(entries, object->dlpi_addr, tables[i].start);
        size_t length = table ? usp_dynamic_number(entries, tables[i].size) : 0;
        size_t stride = tables[i].has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
        for (size_t at = 0; at + stride <= length; at += stride) {
            const ElfW(Rel) *relocation = (const void *)(table + at);
            size_t index = (size_t)((uint64_t)relocation->r_info >> (sizeof(void *) == 8 ? 32 : 8));
            usp_import_slot slot;
            if (index && find_slot(object, object->dlpi_addr + relocation->r_offset, &slot))
                to->visit(to->context, strings + symbols[index].st_name, slot);
        }
    }
    return 0;
}

void usp_each_import_slot(usp_import_slot_fn visit, void *context) {
    dl_iterate_phdr(visit_object, &(visitor){visit, context});
}

void usp_redirect_import(usp_import_slot slot, usp_any_function function) {
    void *page = (void *)page_of((uintptr_t)slot.address);
    if (slot.is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
        return;
    *(usp_any_function volatile *)slot.address = function;
    if (slot.is_read_only)
        mprotect(page, 1, PROT_READ);
}
