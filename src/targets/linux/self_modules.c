#include "targets/linux/self_modules.h"

#include "base/text.h"
#include "formats/elf/elf_image.h"
#include "targets/linux/self_memory.h"
#include "targets/linux/startup.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { PAGE = 4096 };

static struct {
    usp_space *space;
    usp_mutex refreshing;
    atomic_int in_loader; /* How many refreshes may hold the loader's lock; -1 during a fork. */
    size_t startup_count;
    uint64_t changes; /* The loader's count of loads and unloads at the last refresh. */
} modules;

static usp_span bytes_at(uint64_t address, uint64_t size) {
    return (usp_span){(const uint8_t *)(uintptr_t)address, (size_t)size};
}

static usp_span build_id_at(uint64_t base) {
    usp_elf elf;
    usp_span id = {0};
    if (usp_elf_open(&elf, bytes_at(base, PAGE), NULL) != USP_OK)
        return id;
    uint64_t bias = base - usp_elf_extent(&elf).start;
    for (size_t i = 0; i < elf.segment_count && !id.size; i++) {
        usp_elf_segment notes = usp_elf_segment_at(&elf, i);
        if (notes.type == USP_PT_NOTE)
            id = usp_elf_build_id_in(bytes_at(notes.address + bias, notes.file_size),
                                     notes.alignment);
    }
    return id;
}

#if defined(DLFO_STRUCT_HAS_EH_DBASE) && !defined(USP_WITHOUT_DL_FIND_OBJECT)

static bool find_object(uint64_t address, usp_range known, usp_range *range) {
    (void)known;
    struct dl_find_object object;
    if (address != (uintptr_t)address || _dl_find_object((void *)(uintptr_t)address, &object) != 0)
        return false;
    *range = (usp_range){(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end};
    return true;
}

#else

/* Only what the last refresh saw can be found, and only while a library of its size is there. */
static bool find_object(uint64_t address, usp_range known, usp_range *range) {
    (void)address;
    usp_elf elf;
    if (!usp_linux_is_readable(known.start) ||
        usp_elf_open(&elf, bytes_at(known.start, PAGE), NULL) != USP_OK)
        return false;
    usp_range extent = usp_elf_extent(&elf);
    *range = known;
    return extent.end - extent.start == known.end - known.start &&
           usp_linux_is_readable(known.end - 1);
}

#endif

bool usp_linux_find_loaded(uint64_t address, usp_loaded *loaded) {
    usp_module_map *map = &modules.space->modules;
    usp_gate_pass pass = usp_gate_enter(&map->gate);
    const usp_module *module = usp_map_at(map, address);
    bool is_fixed = module && !module->is_unloadable;
    usp_range known = {0};
    if (module)
        known = (usp_range){module->info.base, module->info.base + module->info.length};
    usp_gate_leave(pass);
    if (is_fixed || !find_object(address, known, &loaded->range))
        return false;
    loaded->id = build_id_at(loaded->range.start);
    return true;
}

static uint64_t header_address(const struct dl_phdr_info *object) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_offset < PAGE)
            return object->dlpi_addr + segment->p_vaddr - segment->p_offset;
    return 0;
}

typedef struct {
    size_t index;
    uint64_t changes;
    usp_status status;
    usp_error *error;
} survey;

static usp_status add(const struct dl_phdr_info *object, const usp_module_info *known,
                      usp_image_file *file, usp_error *error) {
    char program[PATH_MAX];
    usp_module_info info = *known;
    info.path = object->dlpi_name;
    bool is_program = (uintptr_t)object->dlpi_phdr == getauxval(AT_PHDR);
    ssize_t length = is_program ? readlink("/proc/self/exe", program, sizeof program - 1) : 0;
    if (length > 0) {
        program[length] = 0;
        info.path = program;
    }
    usp_module *module = usp_module_create(&info, file, true);
    if (!module)
        return usp_fail_no_memory(error);
    module->is_unloadable = !file;
    module->mapped_path = is_program ? "/proc/self/exe" : NULL;
    usp_status status = usp_space_remove(modules.space, info.base, info.length, error);
    if (status == USP_OK)
        status = usp_space_insert(modules.space, module, error);
    usp_module_release(module);
    return status;
}

/* Its tables are read where they lie, for good. */
static usp_status add_permanent(const struct dl_phdr_info *object, uint64_t base,
                                usp_error *error) {
    usp_range range = {base, UINTPTR_MAX};
    usp_image_source source = usp_source_in_place(&range);
    source.is_lazy = true;
    usp_image_file *file = usp_image_file_create(true);
    if (!file)
        return usp_fail_no_memory(error);
    usp_status status = usp_elf_read_image(&source, &file->arena, &file->image, error);
    usp_module_info info = {.base = base, .length = file->image.size};
    if (status == USP_OK)
        status = add(object, &info, file, error);
    usp_image_file_release(file);
    return status;
}

/* The module keeps no pointer into a library that can vanish; it loads its file if it must. */
static usp_status add_unloadable(const struct dl_phdr_info *object, uint64_t base,
                                 const usp_module *listed, usp_error *error) {
    usp_elf elf;
    if (usp_elf_open(&elf, bytes_at(base, PAGE), NULL) != USP_OK)
        return USP_OK;
    char code_id[USP_ID_CAPACITY];
    usp_text text = usp_text_in(code_id, sizeof code_id);
    usp_text_add_hex(&text, build_id_at(base), false);
    usp_range extent = usp_elf_extent(&elf);
    usp_module_info info = {.format = USP_FORMAT_ELF,
                            .cpu = modules.space->arch->cpu,
                            .base = base,
                            .length = extent.end - extent.start,
                            .code_id = code_id};
    /* Without an id there is no telling whether it is still the same library. */
    if (listed && *code_id && listed->info.base == info.base &&
        listed->info.length == info.length && strcmp(listed->info.code_id, info.code_id) == 0 &&
        strcmp(listed->info.path, object->dlpi_name) == 0)
        return USP_OK;
    return add(object, &info, NULL, error);
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    survey *state = context;
    state->changes = object->dlpi_adds + object->dlpi_subs + 1;
    if (state->changes == modules.changes)
        return 1;
    uint64_t base = header_address(object);
    bool is_permanent =
        state->index++ < modules.startup_count || base == getauxval(AT_SYSINFO_EHDR);
    if (!base)
        return 0;
    usp_module *listed = usp_space_module_at(modules.space, base);
    if (!is_permanent)
        state->status = add_unloadable(object, base, listed, state->error);
    else if (!listed)
        state->status = add_permanent(object, base, state->error);
    usp_module_release(listed);
    /* An object with headers that we cannot read costs only its own frames. */
    state->status = state->status == USP_ERROR_NO_MEMORY ? state->status : USP_OK;
    return state->status != USP_OK;
}

static int has_header_at(struct dl_phdr_info *object, size_t size, void *base) {
    (void)size;
    return header_address(object) == *(const uint64_t *)base;
}

/* A library that another thread is still loading is listed, and counted as loaded, before it can be
 * found by address. No later refresh would bring it back. */
static bool is_loaded(usp_range known) {
    usp_range now;
    return (find_object(known.start, known, &now) && now.start == known.start) ||
           dl_iterate_phdr(has_header_at, &known.start);
}

static void drop_unloaded(void) {
    usp_module *module;
    for (uint64_t from = 0; (module = usp_space_next_module(modules.space, from));) {
        usp_range known = {module->info.base, module->info.base + module->info.length};
        if (module->is_unloadable && !is_loaded(known))
            usp_space_remove(modules.space, known.start, 1, NULL);
        from = known.start + 1;
        usp_module_release(module);
    }
}

/* Runs as dl_iterate_phdr's callback, so that nothing is unmapped while we look at it, and so that
 * the loader's lock always comes before ours. */
static int refresh_locked(struct dl_phdr_info *first, size_t size, void *context) {
    (void)first, (void)size;
    survey *state = context;
    usp_mutex_lock(&modules.refreshing);
    dl_iterate_phdr(visit_object, state);
    if (state->status == USP_OK && state->changes != modules.changes) {
        drop_unloaded();
        modules.changes = state->changes;
    }
    usp_mutex_unlock(&modules.refreshing);
    return 1;
}

usp_status usp_linux_refresh(usp_error *error) {
    survey state = {.error = error};
    for (unsigned attempt = 0;; attempt++) {
        int count = atomic_load(&modules.in_loader);
        if (count >= 0 && atomic_compare_exchange_strong(&modules.in_loader, &count, count + 1))
            break;
        usp_back_off(attempt);
    }
    dl_iterate_phdr(refresh_locked, &state);
    atomic_fetch_sub(&modules.in_loader, 1);
    return state.status;
}

usp_status usp_linux_start_modules(usp_space *space, usp_error *error) {
    modules.space = space;
    modules.startup_count = usp_linux_count_startup_objects();
    return usp_linux_refresh(error);
}

/* glibc leaves the lock of dl_iterate_phdr held in a child, so no refresh may span a fork. */
void usp_linux_modules_before_fork(void) {
    for (unsigned attempt = 0; !atomic_compare_exchange_strong(&modules.in_loader, &(int){0}, -1);
         attempt++)
        usp_back_off(attempt);
}

void usp_linux_modules_after_fork(void) {
    atomic_store(&modules.in_loader, 0);
}
