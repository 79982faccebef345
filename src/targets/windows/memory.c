#include "targets/windows/memory.h"

#include "base/alloc.h"
#include "base/text.h"
#include "formats/pe/pe.h"

#include <psapi.h>
#include <wchar.h>

bool usp_windows_region(HANDLE process, uint64_t address, MEMORY_BASIC_INFORMATION *region) {
    DWORD kept = GetLastError();
    bool found = address == (uintptr_t)address &&
                 VirtualQueryEx(process, (void *)(uintptr_t)address, region, sizeof *region);
    SetLastError(kept);
    return found;
}

bool usp_region_is_readable(const MEMORY_BASIC_INFORMATION *region) {
    return region->State == MEM_COMMIT && !(region->Protect & (PAGE_NOACCESS | PAGE_GUARD));
}

bool usp_region_is_executable(const MEMORY_BASIC_INFORMATION *region) {
    const DWORD any =
        PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
    return region->State == MEM_COMMIT && (region->Protect & any);
}

size_t usp_windows_read(void *process, uint64_t address, void *buffer, size_t size) {
    DWORD kept = GetLastError();
    size_t done = 0;
    /* Look first: a read that touches a stack's guard page uses it up, and the stack stops growing.
     */
    for (MEMORY_BASIC_INFORMATION region; done < size;) {
        uint64_t at = address + done;
        if (!usp_windows_region(process, at, &region) || !usp_region_is_readable(&region))
            break;
        size_t part = usp_clamp(usp_region_end(&region) - at, size - done);
        if (!ReadProcessMemory(process, (void *)(uintptr_t)at, (char *)buffer + done, part, NULL))
            break;
        done += part;
    }
    SetLastError(kept);
    return done;
}

usp_protection usp_windows_protection(void *process, uint64_t address) {
    MEMORY_BASIC_INFORMATION region;
    return usp_windows_region(process, address, &region) && usp_region_is_executable(&region)
               ? USP_PROTECTION_EXECUTABLE
               : USP_PROTECTION_NOT_EXECUTABLE;
}

static bool read_all(HANDLE process, uint64_t address, void *buffer, size_t size) {
    return usp_windows_read(process, address, buffer, size) == size;
}

static void read_codeview(HANDLE process, IMAGE_DATA_DIRECTORY directory,
                          usp_mapped_identity *identity) {
    IMAGE_DEBUG_DIRECTORY entries[16];
    uint64_t base = identity->info.base;
    size_t size = usp_windows_read(process, base + directory.VirtualAddress, entries,
                                   usp_clamp(directory.Size, sizeof entries));
    for (size_t i = 0; i < size / sizeof *entries; i++) {
        if (entries[i].Type != IMAGE_DEBUG_TYPE_CODEVIEW)
            continue;
        usp_span record = {
            identity->codeview,
            usp_windows_read(process, base + entries[i].AddressOfRawData, identity->codeview,
                             usp_clamp(entries[i].SizeOfData, sizeof identity->codeview))};
        const char *path = usp_pe_read_codeview(record, identity->debug_id);
        if (path) {
            identity->info.debug_file = usp_path_name(path);
            return;
        }
    }
}

bool usp_windows_identify(HANDLE process, uint64_t base, usp_mapped_identity *identity) {
    IMAGE_DOS_HEADER stub;
    union {
        IMAGE_NT_HEADERS32 narrow;
        IMAGE_NT_HEADERS64 wide;
    } headers;
    if (!read_all(process, base, &stub, sizeof stub) || stub.e_magic != IMAGE_DOS_SIGNATURE ||
        !read_all(process, base + (DWORD)stub.e_lfanew, &headers, sizeof headers) ||
        headers.wide.Signature != IMAGE_NT_SIGNATURE)
        return false;
    WORD machine = headers.wide.FileHeader.Machine;
    DWORD size = headers.wide.OptionalHeader.SizeOfImage; /* At one place in both forms. */
    identity->info = (usp_module_info){.size = sizeof identity->info,
                                       .format = USP_FORMAT_PE,
                                       .cpu = usp_cpu_of(usp_arch_in(USP_IN_PE, machine)),
                                       .base = base,
                                       .length = size,
                                       .code_id = identity->code_id,
                                       .debug_id = identity->debug_id};
    usp_pe_code_id(headers.wide.FileHeader.TimeDateStamp, size, identity->code_id);
    identity->debug_id[0] = 0;
    bool is_wide = headers.wide.OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC;
    read_codeview(process,
                  is_wide
                      ? headers.wide.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG]
                      : headers.narrow.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG],
                  identity);
    return true;
}

/* From "\Device\HarddiskVolume3\app.exe" or "\??\C:\app.exe" to a path that can be opened. */
static char *path_from_kernel_name(const wchar_t *name) {
    wchar_t drive[] = L"A:", device[MAX_PATH];
    size_t skipped = 0;
    for (; !skipped && drive[0] <= L'Z'; drive[0]++) {
        size_t length = QueryDosDeviceW(drive, device, MAX_PATH) ? wcslen(device) : 0;
        if (length && wcsncmp(name, device, length) == 0 && name[length] == L'\\')
            skipped = length;
    }
    char *rest = usp_narrow(name + skipped), *path = NULL;
    if (rest && skipped)
        path = usp_format_string("%c:%s", (char)(drive[0] - 1), rest);
    else if (rest && strncmp(rest, "\\??\\", 4) == 0)
        path = usp_format_string("\\\\?\\%s", rest + 4);
    else if (rest)
        path = usp_format_string("\\\\?\\GLOBALROOT%s", rest);
    usp_free(rest);
    return path;
}

/* The loader's list has the name that the program used, but is not there while a process starts. */
char *usp_windows_image_path(HANDLE process, uint64_t base) {
    enum { CAPACITY = USP_LONGEST_WINDOWS_PATH };
    wchar_t *wide = usp_alloc(CAPACITY + 1, sizeof *wide);
    if (!wide)
        return NULL;
    void *image = (void *)(uintptr_t)base;
    char *path;
    if (K32GetModuleFileNameExW(process, image, wide, CAPACITY))
        path = usp_narrow(wide);
    else if (K32GetMappedFileNameW(process, image, wide, CAPACITY))
        path = path_from_kernel_name(wide);
    else
        path = usp_narrow(L"");
    usp_free(wide);
    return path;
}
