/* Finding the file behind a mapping. */
#include "base/folder.h"
#include "formats/elf/elf.h"
#include "formats/elf/fingerprint.h"
#include "targets/perf/machine.h"

static void provide_spare(void *context, const usp_module_info *info, usp_file_kind kind,
                          usp_request *request) {
    (void)kind;
    /* A process that still runs is under our own kernel, though nothing tells its vDSO's id. */
    usp_span vdso = strcmp(info->path, "[vdso]") == 0 ? usp_own_vdso() : (usp_span){0};
    const usp_span *copy = context;
    vdso = copy->size ? *copy : vdso;
    if (vdso.size &&
        usp_request_offer_bytes(request, info->path, vdso.data, vdso.size, NULL) == USP_OK)
        return;
    /* `perf record` keeps a copy of each binary that had samples, under its build id. */
    char *home = strlen(info->code_id) > 2 ? usp_environment("HOME") : NULL;
    char *path = home ? usp_format_string("%s/.debug/.build-id/%.2s/%s/%s", home, info->code_id,
                                          info->code_id + 2, *info->path == '[' ? "vdso" : "elf")
                      : NULL;
    if (path)
        usp_request_offer_path(request, path, NULL);
    usp_free(path);
    usp_free(home);
}

static usp_status seek(usp_machine *machine, const char *reached, usp_span vdso,
                       const usp_module_info *info, usp_image_file **file, usp_error *error) {
    usp_module_info there = *info;
    there.path = reached;
    if (reached &&
        usp_locate_file((usp_provider){0}, &there, USP_FILE_IMAGE, file, error) == USP_OK)
        return USP_OK;
    usp_status status = usp_locate_file(machine->provider, info, USP_FILE_IMAGE, file, error);
    if (status == USP_OK)
        return status;
    usp_provider spare = {provide_spare, &vdso};
    return usp_locate_file(spare, info, USP_FILE_IMAGE, file, NULL) == USP_OK ? USP_OK : status;
}

static const char *expected_id(const usp_machine *machine, const usp_code_mapping *mapping) {
    uint32_t id = usp_intern_find(&machine->build_ids, mapping->path, strlen(mapping->path));
    return id && !*mapping->build_id ? *(const char **)usp_interned_value(&machine->build_ids, id)
                                     : mapping->build_id;
}

static bool is_still_mapped(const usp_live_access *live, uint32_t pid, uint64_t address) {
    uint8_t start[4];
    return live->read(pid, address, start, sizeof start) == sizeof start &&
           usp_is_elf(USP_SPAN_OF(start));
}

static usp_span copy_vdso(usp_machine *machine, uint32_t pid, usp_range range) {
    enum { LARGEST = 256 << 10 };
    size_t size = usp_clamp(range.end - range.start, LARGEST);
    uint8_t *bytes = usp_arena_alloc(&machine->texts.arena, size, 1);
    return (usp_span){bytes, bytes ? machine->live->read(pid, range.start, bytes, size) : 0};
}

usp_binary *usp_machine_binary(usp_machine *machine, uint32_t pid,
                               const usp_code_mapping *mapping) {
    /* 32-bit processes have another vDSO of the same name, and it lies low. */
    const usp_arch *kernel = usp_arch_for(machine->cpu);
    bool is_low_vdso =
        *mapping->path == '[' && mapping->range.start <= UINT32_MAX && kernel && kernel->compat;
    /* Where the kernel has not told the build, a file that is written again is another one. */
    const usp_live_access *live = machine->live;
    uint64_t version = live && !*mapping->build_id ? live->version(pid, mapping) : 0;
    bool can_copy = is_low_vdso && live && is_still_mapped(live, pid, mapping->range.start);
    uint64_t key[] = {(uintptr_t)mapping->path,
                      (uintptr_t)mapping->build_id,
                      mapping->inode,
                      version,
                      is_low_vdso,
                      can_copy};
    usp_binary *binary = usp_intern_value(&machine->binaries, key, sizeof key);
    if (!binary || binary->module)
        return binary;

    const char *deleted = strstr(mapping->path, " (deleted)");
    size_t length = deleted ? (size_t)(deleted - mapping->path) : strlen(mapping->path);
    usp_module_info info = {.format = USP_FORMAT_ELF,
                            .cpu = is_low_vdso ? usp_cpu_of(kernel->compat) : USP_CPU_UNKNOWN,
                            .length = UINT64_MAX,
                            .path = usp_arena_text(&machine->texts.arena, mapping->path, length),
                            .code_id = is_low_vdso ? "" : expected_id(machine, mapping)};
    usp_module *wanted = info.path ? usp_module_create(&info, NULL, false) : NULL;
    if (!wanted)
        return NULL;
    usp_error error;
    usp_status status =
        version == USP_OVERWRITTEN
            ? usp_fail(&error, USP_ERROR_MISMATCH, "%s: it was overwritten before it could be read",
                       info.path)
            : seek(machine, live ? live->reach(pid, mapping, &machine->texts.arena) : NULL,
                   can_copy ? copy_vdso(machine, pid, mapping->range) : (usp_span){0},
                   &wanted->info, &binary->file, &error);
    if (status != USP_OK) {
        if (live &&
            !*info.code_id) /* So that no file that comes to be at its path passes for it. */
            wanted->info.fingerprint[USP_FINGERPRINT_HEADERS] = USP_FINGERPRINT_OF_NOTHING;
        usp_part *image = &wanted->parts[USP_FILE_IMAGE];
        image->status = status;
        image->problem = usp_arena_string(&wanted->arena, error.message);
        atomic_store(&image->is_settled, true);
        binary->is_generated =
            strstr(info.path, "/memfd:") == info.path || strstr(info.path, "/dev/") == info.path;
        binary->module = wanted;
        return binary;
    }
    usp_module_release(wanted);
    info.length = 0;
    binary->module = usp_module_create(&info, binary->file, false);
    usp_image_file_release(binary->file);
    return binary->module ? binary : NULL;
}
