/* A thread in the kernel shows the pc after its system call, in a short stub that ntdll or win32u
 * exports under the call's name. */
#include "targets/windows/activity.h"

#include "formats/pe/pe.h"
#include "space/module.h"

typedef struct {
    uint64_t rva, start;
    usp_activity activity;
} stub_search;

static bool is_wait(const char *name) {
    static const char *const parts[] = {
        "WaitFor",     "DelayExecution", "YieldExecution", "RemoveIoCompletion",
        "WaitReceive", "WaitReply",      "UserGetMessage", "UserWaitMessage"};
    for (size_t i = 0; i < USP_COUNT(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

static void visit_export(void *context, const usp_pe_symbol *symbol) {
    enum { STUB_SIZE = 32 };
    stub_search *search = context;
    /* Some stubs are shorter, but the last that starts before the pc is the one. */
    if (search->rva - symbol->rva < STUB_SIZE && symbol->rva >= search->start && symbol->name &&
        strncmp(symbol->name, "Nt", 2) == 0) {
        search->start = symbol->rva;
        search->activity = is_wait(symbol->name) ? USP_IN_WAIT : USP_IN_SYSTEM_CALL;
    }
}

usp_activity usp_windows_activity(usp_space *space, uint64_t pc) {
    usp_module *module = usp_space_module_at(space, pc);
    stub_search search = {.activity = USP_IN_OWN_CODE};
    bool has_stubs = module && (_stricmp(module->info.name, "ntdll.dll") == 0 ||
                                _stricmp(module->info.name, "win32u.dll") == 0);
    const usp_image_file *file = has_stubs ? usp_module_load_part(module, USP_FILE_IMAGE) : NULL;
    if (file && file->image.format == USP_FORMAT_PE && file->image.segment_count) {
        search.rva = pc - module->info.base;
        usp_pe_each_export(&file->image, visit_export, &search);
    }
    usp_module_release(module);
    return search.activity;
}
