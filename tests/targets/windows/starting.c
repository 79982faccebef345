/* Opens a process whose loader has not run yet. */
#include "check.h"

int main(void) {
    char path[MAX_PATH];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    GetModuleFileNameA(NULL, path, sizeof path);
    CHECK(CreateProcessA(path, NULL, NULL, NULL, FALSE, CREATE_SUSPENDED, NULL, NULL, &startup,
                         &child));
    usp_target *target;
    usp_status status = usp_target_open_process(child.dwProcessId, NULL, &target, NULL);
    TerminateProcess(child.hProcess, 0);
    CHECK(status == USP_OK);
    usp_module *module;
    for (uint32_t i = 0; (module = usp_target_module(target, i)); i++) {
        usp_module_info info = {.size = sizeof info};
        usp_module_describe(module, &info);
        CHECK(GetFileAttributesA(info.path) != INVALID_FILE_ATTRIBUTES);
        puts(info.name);
    }
    return 0;
}
