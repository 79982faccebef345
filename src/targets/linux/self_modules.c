#include "targets/linux/self_modules.h"

#include "formats/elf/elf_image.h"
#include "formats/elf/fingerprint.h"
#include "targets/linux/self_files.h"
#include "targets/linux/self_loader.h"
#include "targets/linux/startup.h"

#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { PAGE = 4096 };

static struct {
    usp_space *space;
    usp_mutex refreshing;
    atomic_int in_loader; /* How many threads may hold the loader's lock; -1 during a fork. */
    size_t startup_count;
    uint64_t loads, unloads;   /* The loader's counts at the last refresh. */
    atomic_uint known_unloads; /* The second, for those who hold no lock. */
} modules;

static uint64_t header_address(const struct dl_phdr_info *object) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_offset < PAGE)
            return object->dlpi_addr + segment->p_vaddr - segment->p_offset;
    return 0;
}

/* The kernel's name for the file whose first segment is mapped at `base`, or NULL. */
static const char *path_of_mapping(const struct dl_phdr_info *object, uint64_t base,
                                   char path[PATH_MAX]) {
    static const char deleted[] = " (deleted)";
    const ElfW(Phdr) *first = object->dlpi_phdr;
    while (first->p_type != PT_LOAD)
        first++;
    char link[64] = "/proc/self/exe";
    uint64_t end =
        usp_align_up(object->dlpi_addr + first->p_vaddr + first->p_filesz, getauxval(AT_PAGESZ));
    /* A program that was started through the loader is not the `exe`. */
    if (*object->dlpi_name || !getauxval(AT_BASE))
        (void)snprintf(link, sizeof link, "/proc/self/map_files/%" PRIx64 "-%" PRIx64, base, end);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length <= 0 && !*object->dlpi_name)
        length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length <= 0)
        return NULL;
    path[length] = 0;
    char *suffix = path + length - usp_clamp(sizeof deleted - 1, (size_t)length);
    if (strcmp(suffix, deleted) == 0)
        *suffix = 0;
    return path;
}

static bool is_vdso(uint64_t base) {
    return base == getauxval(AT_SYSINFO_EHDR);
}

/* The loader's name for a library may depend on the working folder or on a descriptor. */
static const char *path_of(const struct dl_phdr_info *object, uint64_t base,
                           char buffer[PATH_MAX]) {
    const char *name = object->dlpi_name;
    bool is_unstable =
        *name != '/' || strstr(name, "/proc/") == name || strstr(name, "/dev/fd/") == name;
    const char *path = is_unstable && !is_vdso(base) ? path_of_mapping(object, base, buffer) : NULL;
    return path ? path : name;
}

static usp_status add(const usp_module_info *info, usp_image_file *file, usp_error *error) {
    usp_module *module = usp_module_create(info, file, true);
    if (!module)
        return usp_fail_no_memory(error);
    module->is_permanent = file;
    module->is_unloadable = !file;
    if (!is_vdso(info->base))
        usp_linux_attach_file(module);
    usp_status status = usp_space_unlist(modules.space, info->base, info->length, error);
    if (status == USP_OK)
        status = usp_space_insert(modules.space, module, error);
    usp_module_release(module);
    return status;
}

static usp_loaded listing_of(const struct dl_phdr_info *object, uint64_t base) {
    usp_span headers = {(const uint8_t *)object->dlpi_phdr,
                        object->dlpi_phnum * sizeof(ElfW(Phdr))};
    return (usp_loaded){{base, UINTPTR_MAX}, .program_headers = headers};
}

/* A module ends where one that is already listed begins in a hole after its code. */
static uint64_t length_of(const usp_image *image, uint64_t base) {
    uint64_t code_end = base + usp_image_code_end(image);
    usp_pin inside = usp_map_pin_range(&modules.space->modules, code_end, base + image->size - 1);
    bool is_in_hole =
        inside.module && inside.module->is_permanent && inside.module->info.base >= code_end;
    uint64_t length = is_in_hole ? inside.module->info.base - base : image->size;
    usp_unpin(&inside);
    return length;
}

/* Its tables are read where they lie, for good. */
static usp_status add_permanent(const struct dl_phdr_info *object, uint64_t base,
                                usp_error *error) {
    usp_loaded loaded = listing_of(object, base);
    usp_image_source source = usp_source_in_place(&loaded.range);
    source.program_headers = loaded.program_headers;
    source.is_lazy = true;
    usp_image_file *file = usp_image_file_create(true);
    if (!file)
        return usp_fail_no_memory(error);
    usp_status status = usp_elf_read_image(&source, &file->arena, &file->image, error);
    char path[PATH_MAX];
    usp_module_info info = {
        .base = base, .length = length_of(&file->image, base), .path = path_of(object, base, path)};
    if (status == USP_OK)
        status = add(&info, file, error);
    usp_image_file_release(file);
    return status;
}

/* The module keeps no pointer into a library that can vanish; it loads its file if it must. */
static usp_status add_unloadable(const struct dl_phdr_info *object, uint64_t base,
                                 const usp_module *listed, usp_error *error) {
    char code_id[USP_ID_CAPACITY], path[PATH_MAX];
    usp_module_info info;
    usp_loaded loaded = listing_of(object, base);
    if (!usp_linux_identify(&loaded))
        return USP_OK;
    usp_linux_describe(&loaded, code_id, &info);
    info.path = path_of(object, base, path);
    /* Without an id, a library that differs only in its names would pass for the listed one. */
    if (listed && *code_id && listed->info.base == base &&
        usp_is_same_build(&listed->info, &info) && strcmp(listed->info.path, info.path) == 0)
        return USP_OK;
    return add(&info, NULL, error);
}

typedef struct {
    size_t index;
    uint64_t loads, unloads;
    usp_status status;
    usp_error *error;
} survey;

static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    survey *state = context;
    state->loads = object->dlpi_adds + 1;
    state->unloads = object->dlpi_subs;
    bool has_unloaded = state->unloads != modules.unloads;
    if (state->loads == modules.loads && !has_unloaded)
        return 1;
    uint64_t base = header_address(object);
    bool is_permanent = state->index++ < modules.startup_count || is_vdso(base);
    if (!base)
        return 0;
    usp_pin listed = usp_map_pin(&modules.space->modules, base);
    if (!listed.module && is_permanent)
        state->status = add_permanent(object, base, state->error);
    else if (!is_permanent && (!listed.module || !listed.module->is_unloadable || has_unloaded))
        state->status = add_unloadable(object, base, listed.module, state->error);
    usp_unpin(&listed);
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
static bool is_loaded(const usp_module *module) {
    usp_loaded now;
    uint64_t base = module->info.base;
    return usp_linux_is_loaded(module, &now) || dl_iterate_phdr(has_header_at, &base);
}

static usp_status drop_unloaded(usp_error *error) {
    usp_status status = USP_OK;
    usp_module *module;
    for (uint64_t from = 0;
         status == USP_OK && (module = usp_space_next_listed(modules.space, from));) {
        if (module->is_unloadable && !is_loaded(module))
            status = usp_space_unlist(modules.space, module->info.base, 1, error);
        from = module->info.base + 1;
        usp_module_release(module);
    }
    return status;
}

static void refresh_locked(void *context) {
    survey *state = context;
    usp_mutex_lock(&modules.refreshing);
    dl_iterate_phdr(visit_object, state);
    if (state->status == USP_OK && state->unloads != modules.unloads)
        state->status = drop_unloaded(state->error);
    if (state->status == USP_OK) {
        modules.loads = state->loads;
        modules.unloads = state->unloads;
        atomic_store(&modules.known_unloads, (uint32_t)state->unloads);
    }
    usp_mutex_unlock(&modules.refreshing);
}

typedef struct {
    void (*run)(void *context);
    void *context;
} locked_call;

/* The loader holds its lock while it calls back, and needs it to unmap a library. */
static int run_locked(struct dl_phdr_info *first, size_t size, void *context) {
    (void)first, (void)size;
    const locked_call *call = context;
    call->run(call->context);
    return 1;
}

void usp_linux_with_loader_locked(void (*run)(void *context), void *context) {
    for (unsigned attempt = 0;; attempt++) {
        int count = atomic_load(&modules.in_loader);
        if (count >= 0 && atomic_compare_exchange_strong(&modules.in_loader, &count, count + 1))
            break;
        usp_back_off(attempt);
    }
    dl_iterate_phdr(run_locked, &(locked_call){run, context});
    atomic_fetch_sub(&modules.in_loader, 1);
}

uint32_t usp_linux_known_unloads(void) {
    return atomic_load(&modules.known_unloads);
}

static int read_unloads(struct dl_phdr_info *first, size_t size, void *count) {
    (void)size;
    *(uint32_t *)count = (uint32_t)first->dlpi_subs;
    return 1;
}

uint32_t usp_linux_count_unloads(void) {
    uint32_t count = 0;
    dl_iterate_phdr(read_unloads, &count);
    return count;
}

usp_status usp_linux_refresh(usp_error *error) {
    survey state = {.error = error};
    usp_linux_with_loader_locked(refresh_locked, &state);
    usp_space_reclaim_own(modules.space);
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
