#include "targets/windows/generated.h"

#include "formats/pe/pdata.h"

uint64_t usp_dynamic_table_list(void) {
    typedef void *(WINAPI * list_fn)(void);
    list_fn list = (list_fn)usp_system_function(L"ntdll.dll", "RtlGetFunctionTableListHead");
    return list && sizeof(void *) == 8 ? (uintptr_t)list() : 0;
}

bool usp_each_dynamic_table(HANDLE process, uint64_t list,
                            bool (*visit)(void *context, const usp_dynamic_table *table),
                            void *context) {
    enum { MAX_TABLES = 1 << 14 };
    usp_dynamic_table table = {.next = list};
    if (list)
        usp_windows_read(process, list, &table.next, sizeof table.next);
    for (size_t i = 0; i < MAX_TABLES && table.next != list; i++) {
        if (usp_windows_read(process, table.next, &table, sizeof table) != sizeof table)
            break;
        if (!visit(context, &table))
            return false;
    }
    return true;
}

#ifdef _WIN64

typedef struct {
    uint64_t address;
    DWORD64 base;
    RUNTIME_FUNCTION entry;
} search;

static bool is_elsewhere(void *context, const usp_dynamic_table *table) {
    enum { UNSORTED = 1 };
    search *found = context;
    if (table->callback || found->address < table->start || found->address >= table->end)
        return true;
    found->base = table->base;
    uint64_t rva = found->address - table->base;
    for (uint32_t low = 0, high = table->count; low < high;) {
        uint32_t index = table->type == UNSORTED ? low : low + (high - low) / 2;
        if (usp_windows_read(GetCurrentProcess(), table->entries + index * sizeof found->entry,
                             &found->entry, sizeof found->entry) != sizeof found->entry)
            break;
        if (rva >= found->entry.BeginAddress && rva < found->entry.EndAddress)
            return false;
        if (table->type == UNSORTED || rva >= found->entry.EndAddress)
            low = index + 1;
        else
            high = index;
    }
    return true;
}

static bool ask_system(search *found) {
    DWORD kept = GetLastError();
    const RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(found->address, &found->base, NULL);
    SetLastError(kept);
    if (entry)
        found->entry = *entry;
    return entry != NULL;
}

bool usp_find_generated_rule(uint64_t list, usp_query query, bool may_lock, usp_answer *answer) {
    search found = {.address = usp_query_address(query)};
    if (may_lock ? !ask_system(&found)
                 : usp_each_dynamic_table(GetCurrentProcess(), list, is_elsewhere, &found))
        return false;
    /* What a registered entry points to is read in place, as the system's own unwinder does. */
    usp_segment all = {found.base, UINT32_MAX, {(const uint8_t *)found.base, UINT32_MAX}, true};
    usp_image image = {.arch = &usp_arch_x86_64, .segments = &all, .segment_count = 1};
    usp_function_table table = {
        {(const uint8_t *)&found.entry, sizeof found.entry}, found.base, false};
    return usp_pdata_x64.find_rule(&table, &image, query, answer) == USP_LOOKUP_FOUND;
}

#else

bool usp_find_generated_rule(uint64_t list, usp_query query, bool may_lock, usp_answer *answer) {
    (void)list, (void)query, (void)may_lock, (void)answer;
    return false;
}

#endif
