#include "unwind/os/os.h"

bool usp_is_in_module_named(const usp_space *space, uint64_t address, const char *name) {
    enum { LOWER_CASE = 0x20 };
    usp_pin pin = usp_map_pin(&space->modules, address);
    const char *found = pin.module ? pin.module->info.name : "";
    while (*name && *found && (*name | LOWER_CASE) == (*found | LOWER_CASE))
        name++, found++;
    usp_unpin(&pin);
    return !*name;
}

bool usp_is_in_entry_module(const usp_walker *walker) {
    uint64_t address = usp_query_address(usp_walker_query(walker));
    const char *const *name = usp_os_of(walker->space)->entry_modules;
    while (*name && !usp_is_in_module_named(walker->space, address, *name))
        name++;
    return *name;
}
