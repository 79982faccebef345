/* One process's code mappings, and the address space that is made from them once it is sampled. */
#include "base/text.h"
#include "space/add_module.h"
#include "space/space.h"
#include "targets/perf/moment.h"

#include <inttypes.h>

const usp_code_mapping *usp_process_mapping_at(const usp_process *process, uint64_t address) {
    const usp_code_mapping *mapping = usp_mappings_from(&process->mappings, address);
    return mapping && mapping->range.start <= address ? mapping : NULL;
}

static bool is_anonymous(const char *path) {
    return (*path != '/' && strcmp(path, "[vdso]") != 0) || strcmp(path, "//anon") == 0 ||
           strstr(path, "/anon_hugepage") == path;
}

/* .NET maps its precompiled images by itself, and names their code as it does its JIT's. */
static bool is_assembly(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcmp(extension, ".dll") == 0;
}

/* mprotect reports a mapping again. And programs move their own code to huge pages, which are
 * anonymous, but leave it the same code. */
static bool changes_nothing(const usp_code_mapping *old, const usp_code_mapping *mapping) {
    if (!old || mapping->range.end > old->range.end)
        return false;
    if (is_anonymous(mapping->path))
        return is_anonymous(old->path) || mapping->range.start % (2 << 20) == 0;
    return old->path == mapping->path && old->inode == mapping->inode &&
           old->build_id == mapping->build_id &&
           old->range.start - old->offset == mapping->range.start - mapping->offset;
}

/* Once there are more changes than mappings, it is cheaper to look at all of those. */
static bool note_change(usp_process *process, usp_range range) {
    if (process->changes.count > process->mappings.nodes.count) {
        process->changes.count = 0;
        range = (usp_range){0, UINT64_MAX};
    }
    return usp_vector_push(&process->changes, range);
}

bool usp_process_map(usp_process *process, const usp_code_mapping *mapping) {
    usp_range range = mapping->range;
    if (usp_is_jitdump(mapping->path)) {
        process->jit_log.jitdump = mapping->path;
        return true;
    }
    if (changes_nothing(usp_process_mapping_at(process, range.start), mapping))
        return true;
    size_t before = process->mappings.nodes.count;
    if ((process->space && !note_change(process, range)) ||
        !usp_mappings_put(&process->mappings, mapping))
        return false;
    process->machine->mapping_count += process->mappings.nodes.count - before;
    return true;
}

bool usp_process_inherit(usp_process *process, const usp_process *parent) {
    if (!usp_mappings_copy(&process->mappings, &parent->mappings))
        return false;
    process->machine->mapping_count += process->mappings.nodes.count;
    process->machine->handled += process->mappings.nodes.count;
    return true;
}

/* Only code: any other memory has changed since the sample was taken. */
static size_t read_code(void *context, uint64_t address, void *buffer, size_t size) {
    const usp_process *process = context;
    const usp_code_mapping *mapping = usp_process_mapping_at(process, address);
    usp_moment *moment = process->machine->moment;
    if (!mapping)
        return moment ? usp_snapshot_read(&moment->memory, address, buffer, size) : 0;
    size = usp_clamp(mapping->range.end - address, size);
    if (!mapping->binary || !mapping->binary->file)
        return process->machine->live
                   ? process->machine->live->read(process->pid, address, buffer, size)
                   : 0;
    const usp_image *image = &mapping->binary->file->image;
    usp_span bytes = usp_file_load_part(image->storage, image->file,
                                        address - mapping->range.start + mapping->offset, size);
    if (bytes.size)
        memcpy(buffer, bytes.data, bytes.size);
    return bytes.size;
}

static usp_protection protection_at(void *process, uint64_t address) {
    return usp_process_mapping_at(process, address) ? USP_PROTECTION_EXECUTABLE
                                                    : USP_PROTECTION_NOT_EXECUTABLE;
}

/* Finds where the image's header would be. True if the mapping holds the start of a code segment,
 * as a loader's does; V8 maps a part of its own code a second time, in the midst of its heap. */
static bool find_base(usp_code_mapping *mapping, const usp_image *image) {
    uint64_t length = mapping->range.end - mapping->range.start;
    for (size_t i = 0; i < image->segment_count; i++) {
        const usp_segment *segment = &image->segments[i];
        if (!segment->is_code || !segment->stored.size)
            continue;
        uint64_t offset = (uint64_t)(segment->stored.data - image->file.data);
        if (offset < mapping->offset + length && mapping->offset < offset + segment->stored.size) {
            mapping->base += offset - (segment->address - image->base);
            return mapping->offset <= offset;
        }
    }
    return false;
}

static bool holds_image(const usp_process *process, const usp_code_mapping *mapping) {
    usp_module *module = usp_space_module_at(process->space, mapping->range.start);
    bool is_there = module && module->info.base == mapping->base &&
                    usp_module_part(module, USP_FILE_IMAGE) == mapping->binary->file;
    usp_module_release(module);
    return is_there;
}

/* A module that other code begins in, after its own, is not gone but ends there. */
static bool shorten_module_around(usp_process *process, uint64_t address) {
    usp_module *old = usp_space_module_at(process->space, address);
    usp_image_file *file = old ? usp_module_part(old, USP_FILE_IMAGE) : NULL;
    bool has_memory = true;
    if (file && old->info.format == USP_FORMAT_ELF && address > old->info.base &&
        address - old->info.base >= usp_image_code_end(&file->image)) {
        usp_module_info info = old->info;
        info.length = address - info.base;
        usp_module *shorter = usp_module_create(&info, file, false);
        usp_space_remove(process->space, info.base, 1, NULL);
        has_memory = usp_space_adopt(process->space, shorter, NULL) != USP_ERROR_NO_MEMORY;
    }
    usp_module_release(old);
    return has_memory;
}

static bool place_module(usp_process *process, const usp_binary *binary, usp_range range) {
    if (!shorten_module_around(process, range.start))
        return false;
    usp_module_info info = binary->module->info;
    info.base = range.start;
    info.length = range.end - range.start;
    usp_module *module = usp_module_create(&info, binary->file, false);
    /* Without its binary a module's base is a guess, so no other file's tables can be applied. */
    for (size_t kind = 0; module && !binary->file && kind < USP_PART_COUNT; kind++)
        atomic_store(&module->parts[kind].is_settled, true);
    usp_space_remove(process->space, info.base, info.length, NULL);
    return usp_space_adopt(process->space, module, NULL) != USP_ERROR_NO_MEMORY;
}

static bool start_generated(usp_process *process) {
    const usp_live_access *live = process->machine->live;
    char path[32];
    usp_text text = usp_text_in(path, sizeof path);
    usp_text_add(&text, "/tmp/perf-%" PRIu32 ".map", process->pid);
    usp_jit_log *jit_log = &process->jit_log;
    jit_log->perf_map = live ? live->perf_map(process->pid, &jit_log->arena) : NULL;
    if (!jit_log->perf_map)
        jit_log->perf_map = usp_arena_string(&jit_log->arena, path);
    usp_module_info info = {
        .format = USP_FORMAT_RUNTIME, .length = UINT64_MAX, .name = USP_JIT_REGION};
    process->generated = usp_module_create(&info, NULL, false);
    process->unnamed.value_size = sizeof(usp_query);
    return process->generated != NULL;
}

/* Nothing announces munmap, so a binary is gone only once other code takes its place. */
static bool place_region(usp_process *process, usp_range range) {
    if (!shorten_module_around(process, range.start))
        return false;
    usp_module *module = usp_space_module_at(process->space, range.start);
    if (module && module->info.format != USP_FORMAT_RUNTIME)
        usp_space_remove(process->space, range.start, range.end - range.start, NULL);
    usp_module_release(module);
    process->jit_log.placed = 0;
    return usp_space_place_code(process->space, &(usp_jit_code){range, .name = USP_JIT_REGION});
}

/* No record tells the size of the address space, but the loader and the vDSO lie near its top. */
static void widen_addresses(usp_process *process, uint64_t end) {
    usp_space *space = process->space;
    process->code_end = usp_max(process->code_end, end);
    space->address_mask =
        usp_address_mask(space->arch, space->os, usp_mask_above(process->code_end));
}

static bool place(usp_process *process, usp_code_mapping *mapping) {
    widen_addresses(process, mapping->range.end);
    mapping->is_placed = true;
    mapping->binary = NULL;
    mapping->base = 0;
    usp_binary *binary = NULL;
    if (!is_anonymous(mapping->path) && !is_assembly(mapping->path) &&
        !(binary = usp_machine_binary(process->machine, process->pid, mapping)))
        return false;
    if (strcmp(mapping->path, "[vsyscall]") == 0 || strcmp(mapping->path, "[uprobes]") == 0)
        return true;
    if (!binary || binary->is_generated)
        return (process->generated || start_generated(process)) &&
               place_region(process, mapping->range);
    mapping->binary = binary;
    mapping->base = mapping->range.start - mapping->offset;
    const usp_image *image = binary->file ? &binary->file->image : NULL;
    if (!image || image->arch != process->space->arch)
        return image || place_module(process, binary, mapping->range);
    bool is_loaded = find_base(mapping, image);
    if (holds_image(process, mapping))
        return true;
    usp_module_info placed = binary->module->info;
    placed.base = mapping->base;
    if (is_loaded)
        usp_runtimes_consider(process->runtimes, &placed, binary->file);
    return is_loaded ? place_module(process, binary,
                                    (usp_range){mapping->base, mapping->base + image->size})
                     : place_region(process, mapping->range);
}

static size_t read_live(void *context, uint64_t address, void *buffer, size_t size) {
    const usp_process *process = context;
    return process->machine->live->read(process->pid, address, buffer, size);
}

static bool start_runtimes(usp_process *process) {
    usp_memory memory = {.read = process->machine->live ? read_live : NULL, .context = process};
    if (!(process->runtimes = usp_runtimes_create(process->space, memory)))
        return false;
    usp_runtimes_serve_walks(process->runtimes);
    return true;
}

static bool start_space(usp_process *process, usp_cpu cpu) {
    usp_space_options options = {.size = sizeof options,
                                 .cpu = cpu,
                                 .cache_bytes = 2 << 20, /* There may be thousands of processes. */
                                 .read = read_code,
                                 .protection = protection_at,
                                 .memory_context = process,
                                 .provider = process->machine->provider.provide,
                                 .provider_context = process->machine->provider.context};
    usp_space_destroy(process->space);
    usp_trail_destroy(process->trail);
    usp_runtimes_destroy(process->runtimes);
    process->runtimes = NULL;
    process->trail = NULL;
    for (size_t i = 0; i < process->mappings.nodes.count; i++)
        process->mappings.nodes.items[i].mapping.is_placed = false;
    process->machine->handled += process->mappings.nodes.count;
    process->space = NULL;
    return note_change(process, (usp_range){0, UINT64_MAX}) &&
           usp_space_create(&options, &process->space, NULL) == USP_OK &&
           usp_trail_create(0, &process->trail, NULL) == USP_OK && start_runtimes(process);
}

static bool read_gdb_objects(usp_process *process) {
    usp_memory memory = {.read = read_live, .context = process};
    usp_jit_log *jit_log = &process->jit_log;
    for (const usp_code_mapping *mapping = usp_mappings_from(&process->mappings, 0); mapping;
         mapping = usp_mappings_next(&process->mappings, mapping)) {
        usp_binary *binary = mapping->binary;
        if (!binary || !binary->file || !holds_image(process, mapping))
            continue;
        if (!binary->was_searched)
            binary->gdb_descriptor = usp_find_gdb_jit(&binary->file->image);
        binary->was_searched = true;
        if (binary->gdb_descriptor &&
            usp_read_gdb_jit(process->space->arch, &memory, mapping->base + binary->gdb_descriptor,
                             &jit_log->gdb_objects, usp_jit_log_visitor(jit_log),
                             NULL) == USP_ERROR_NO_MEMORY)
            return false;
    }
    return true;
}

/* In order of address, and each mapping once however many changes cover it. */
static bool place_changes(usp_process *process) {
    usp_sort_by_key(process->changes.items, process->changes.count, sizeof(usp_range));
    uint64_t done = 0;
    for (size_t i = 0; i < process->changes.count; i++) {
        usp_range range = process->changes.items[i];
        for (usp_code_mapping *mapping =
                 usp_mappings_from(&process->mappings, usp_max(range.start, done));
             mapping && mapping->range.start < range.end;
             mapping = usp_mappings_next(&process->mappings, mapping))
            if (!mapping->is_placed && !place(process, mapping))
                return false;
        done = usp_max(done, range.end);
    }
    process->changes.count = 0;
    return true;
}

bool usp_process_prepare(usp_process *process, usp_cpu cpu, uint64_t time) {
    if ((!process->space || usp_space_cpu(process->space) != cpu) && !start_space(process, cpu))
        return false;
    if (!place_changes(process))
        return false;
    const usp_machine *machine = process->machine;
    usp_jit_log *jit_log = &process->jit_log;
    bool is_unread = jit_log->jitdump && !jit_log->jitdump_mark.size;
    if (process->generated && (process->jit_log_round != machine->round || is_unread)) {
        process->jit_log_round = machine->round;
        if (!usp_jit_log_read_files(jit_log) || (machine->live && !read_gdb_objects(process)))
            return false;
        if (!machine->live)
            jit_log->jitdump = NULL;
    }
    return usp_jit_log_place(jit_log, process->space, time);
}

void usp_process_clear(usp_process *process) {
    process->machine->mapping_count -= process->mappings.nodes.count;
    usp_space_destroy(process->space);
    usp_trail_destroy(process->trail);
    usp_runtimes_destroy(process->runtimes);
    usp_module_release(process->generated);
    usp_jit_log_free(&process->jit_log);
    usp_interner_free(&process->unnamed);
    usp_free(process->mappings.nodes.items);
    usp_free(process->changes.items);
    *process = (usp_process){process->machine, process->pid, process->thread_count,
                             .is_in_exec = process->is_in_exec};
}
