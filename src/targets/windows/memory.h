/* A Windows process's memory and the images in it. `process` is a handle; the pseudo handle of
 * this process serves too. */
#ifndef USP_TARGETS_WINDOWS_MEMORY_H
#define USP_TARGETS_WINDOWS_MEMORY_H

#include "arch/arch.h"
#include "base/system_windows.h"
#include "formats/image.h"

#include <unspool/memory.h>

#if !defined(_M_X64) && !defined(_M_IX86)
#error "Windows is supported as a host on x86 and x86-64 only"
#endif

/* A usp_read_fn and a usp_protection_fn. Each is a system call that takes no lock in this process
 * and cannot fault. */
size_t usp_windows_read(void *process, uint64_t address, void *buffer, size_t size);
usp_protection usp_windows_protection(void *process, uint64_t address);

/* The same kind of call. False past the end of the address space. */
bool usp_windows_region(HANDLE process, uint64_t address, MEMORY_BASIC_INFORMATION *region);

static inline uint64_t usp_region_end(const MEMORY_BASIC_INFORMATION *region) {
    return (uint64_t)(uintptr_t)region->BaseAddress + region->RegionSize;
}

bool usp_region_is_readable(const MEMORY_BASIC_INFORMATION *region);
bool usp_region_is_executable(const MEMORY_BASIC_INFORMATION *region);

/* The registers of a suspended thread that runs as `cpu`. */
bool usp_windows_thread_registers(HANDLE thread, usp_cpu cpu, usp_registers *registers);

/* What a mapped image's headers say of it. `info` points into the struct, and has no path. */
typedef struct usp_mapped_identity {
    usp_module_info info;
    char code_id[USP_ID_CAPACITY], debug_id[USP_DEBUG_ID_CAPACITY];
    uint8_t codeview[1024];
} usp_mapped_identity;

enum { USP_LONGEST_WINDOWS_PATH = 32768 };

/* The path of the image at `base`, for usp_free. It is empty if the system tells none, and NULL if
 * there is no memory. */
char *usp_windows_image_path(HANDLE process, uint64_t base);

/* False if no PE image is at `base`. */
bool usp_windows_identify(HANDLE process, uint64_t base, usp_mapped_identity *identity);

#endif
