#include "targets/linux/self_files.h"

#include "formats/elf/elf.h"
#include "targets/linux/proc.h"
#include "targets/linux/self_libraries.h"
#include "targets/linux/self_loader.h"
#include "targets/linux/self_memory.h"
#include "targets/linux/self_modules.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static usp_image_file *open_through_proc(const usp_module *module) {
    usp_arena arena = {0};
    usp_file_mappings mappings = {0};
    const char *path = NULL;
    uint32_t self = (uint32_t)(int)syscall(SYS_gettid); /* The main thread may have exited. */
    usp_proc_mappings(self, &arena, &mappings);
    for (size_t i = 0; i < mappings.count && !path; i++)
        if (mappings.items[i].start - module->info.base < module->info.length)
            path = usp_proc_mapped_path(self, &mappings.items[i], &arena);
    usp_image_file *file = path ? usp_module_file_at(module, path) : NULL;
    usp_free(mappings.items);
    usp_arena_free(&arena);
    return file;
}

/* The section headers come last in a file, unless a tool has added a segment. */
static uint64_t size_of_file(const usp_elf *elf, size_t page) {
    enum { SECTIONS_AT = 24 + 2 * sizeof(void *), ROOM_FOR_SECTIONS = 1 << 20 };
    uint64_t size = usp_load_word(elf->bytes.data + SECTIONS_AT, sizeof(void *));
    for (size_t i = 0; i < elf->segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        size = usp_max(size, segment.offset + segment.file_size);
    }
    return usp_align_up(size + ROOM_FOR_SECTIONS, page);
}

enum { DONTUNMAP = 4 };

/* qemu-user passes the flag on, but then takes the original for unmapped. */
static bool mremap_keeps_original(size_t page) {
    void *own = usp_pages_alloc(page);
    if (!own)
        return false;
    void *moved = mremap(own, page, page, MREMAP_MAYMOVE | DONTUNMAP, NULL);
    bool keeps = moved != MAP_FAILED && usp_linux_is_readable((uintptr_t)own);
    if (moved != MAP_FAILED)
        munmap(moved, page);
    usp_pages_free(own, page);
    return keeps;
}

/* With no path left, a second mapping of the file can still be made from the first, since Linux
 * 5.13. MREMAP_DONTUNMAP moves the header's page away and leaves the original to be read from the
 * file again, so this does nothing to a page that was never written. */
static usp_image_file *open_through_mapping(const usp_module *module, const usp_elf *elf) {
    size_t page = (size_t)getpagesize();
    void *header = (void *)(uintptr_t)module->info.base;
    uint64_t size = size_of_file(elf, page);
    usp_elf_segment first;
    if (!usp_elf_find_segment(elf, USP_PT_LOAD, &first) || (first.flags & USP_PF_W) ||
        size > PTRDIFF_MAX || module->info.base == getauxval(AT_SYSINFO_EHDR) ||
        !mremap_keeps_original(page))
        return NULL;
    void *moved = mremap(header, page, page, MREMAP_MAYMOVE | DONTUNMAP, NULL);
    if (moved == MAP_FAILED)
        return NULL;
    if (memcmp(moved, header, page) != 0) { /* A debugger or a hook has written to it after all. */
        mremap(moved, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, header);
        return NULL;
    }
    void *whole = mremap(moved, page, (size_t)size, MREMAP_MAYMOVE);
    if (whole == MAP_FAILED) {
        munmap(moved, page);
        return NULL;
    }
    usp_image_file *file = NULL;
    usp_file opened;
    if (usp_file_adopt_mapping(&opened, whole, (size_t)size, module->info.path, NULL) == USP_OK)
        usp_image_file_adopt(module->info.path, &opened, &file, NULL);
    return usp_module_accept(module, file);
}

/* A later build that differs only in its names has the same fingerprint in memory. So a module that
 * outlasts its library, and has no id, accepts only a file that is known to be older than itself.
 */
static usp_image_file *unless_newer(const usp_module *module, usp_image_file *file) {
    if (!file || !module->keeps_no_files || *module->info.code_id ||
        file->file.identity.modified_ns - 1 < module->seen_ns)
        return file;
    usp_image_file_release(file);
    return NULL;
}

/* If nothing has been unloaded since a library was met, what is mapped is still that library. */
static usp_image_file *unless_reloaded(const usp_module *module, usp_image_file *mapped) {
    const usp_sighting *sighting = usp_linux_sighting_of(module);
    return sighting && sighting->unloads == usp_linux_count_unloads()
               ? mapped
               : unless_newer(module, mapped);
}

typedef struct {
    const usp_module *module;
    bool is_loaded;
    usp_image_file *file;
} opening;

static void open_while_loaded(void *context) {
    opening *state = context;
    const usp_module *module = state->module;
    const usp_module_info *info = &module->info;
    usp_loaded loaded = {.range = {info->base, info->base + info->length}};
    state->is_loaded =
        module->is_permanent ? usp_linux_identify(&loaded) : usp_linux_is_loaded(module, &loaded);
    if (!state->is_loaded || (state->file = unless_reloaded(module, open_through_proc(module))))
        return;
    usp_image_source source = usp_source_in_place(&loaded.range);
    source.program_headers = loaded.program_headers;
    usp_elf elf;
    if (usp_elf_open_mapped(&elf, &source, NULL) == USP_OK)
        state->file = unless_reloaded(module, open_through_mapping(module, &elf));
    if (!state->file && !module->is_permanent)
        state->file = usp_module_mapped_image(module, &(usp_memory){.read = usp_linux_read}, NULL);
}

static usp_image_file *open_mapped(const usp_module *module) {
    opening state = {module, false, NULL};
    if (*module->info.code_id && (state.file = usp_module_file_at(module, module->info.path)))
        return state.file;
    usp_linux_with_loader_locked(open_while_loaded, &state);
    const usp_sighting *sighting = usp_linux_sighting_of(module);
    if (!state.is_loaded && !*module->info.code_id && sighting && !sighting->was_replaced)
        return unless_newer(module, usp_module_file_at(module, module->info.path));
    return state.file;
}

void usp_linux_attach_file(usp_module *module) {
    module->open_mapped = open_mapped;
    struct timespec now = {0};
    if (!*module->info.code_id)
        clock_gettime(CLOCK_REALTIME, &now);
    module->seen_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
