#include "targets/perf/kernel.h"

#include <link.h>
#include <sys/auxv.h>

usp_span usp_own_vdso(void) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return (usp_span){0};
    /* The kernel maps the whole file, which ends with its section headers. */
    return (usp_span){(const uint8_t *)header,
                      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}
