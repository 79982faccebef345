/* One process's code mappings, and the address space that is made from them once it is sampled. */
#include "base/text.h"
#include "targets/perf/machine.h"
#include "unwind/add_module.h"
#include "unwind/space.h"

#include <inttypes.h>

static size_t count_up_to(const usp_process *process, uint64_t address) {
    return usp_count_up_to(process->mappings.items, process->mappings.count,
                           sizeof(usp_code_mapping), address);
}

const usp_code_mapping *usp_process_mapping_at(const usp_process *process, uint64_t address) {
    size_t count = count_up_to(process, address);
    const usp_code_mapping *mapping = count ? &process->mappings.items[count - 1] : NULL;
    return mapping && address < mapping->range.end ? mapping : NULL;
}

static bool is_anonymous(const char *path) {
    return (*path != '/' && strcmp(path, "[vdso]") != 0) || strcmp(path, "//anon") == 0 ||
           strstr(path, "/anon_hugepage") == path;
}

static bool is_jitdump(const char *path) {
    const char *name = usp_path_name(path), *extension = strrchr(name, '.');
    return strstr(name, "jit-") == name && extension && strcmp(extension, ".dump") == 0;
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

bool usp_process_map(usp_process *process, const usp_code_mapping *mapping) {
    usp_range range = mapping->range;
    if (is_jitdump(mapping->path)) {
        process->journal.jitdump = mapping->path;
        return true;
    }
    if (changes_nothing(usp_process_mapping_at(process, range.start), mapping))
        return true;
    if (!usp_vector_reserve(&process->mappings, 2))
        return false;
    usp_code_mapping *all = process->mappings.items, pieces[3];
    size_t first = count_up_to(process, range.start), end = count_up_to(process, range.end - 1);
    size_t count = 0;
    first -= first && all[first - 1].range.end > range.start;
    if (first < end && all[first].range.start < range.start) {
        pieces[count] = all[first];
        pieces[count++].range.end = range.start;
    }
    pieces[count] = *mapping;
    pieces[count++].is_placed = false;
    if (first < end && all[end - 1].range.end > range.end) {
        pieces[count] = all[end - 1];
        pieces[count].offset += range.end - pieces[count].range.start;
        pieces[count++].range.start = range.end;
    }
    memmove(all + first + count, all + end, (process->mappings.count - end) * sizeof *all);
    memcpy(all + first, pieces, count * sizeof *all);
    process->mappings.count += count - (end - first);
    process->machine->mapping_count += count - (end - first);
    process->has_changed = true;
    return true;
}

/* Only code: any other memory has changed since the sample was taken. */
static size_t read_code(void *context, uint64_t address, void *buffer, size_t size) {
    const usp_process *process = context;
    const usp_code_mapping *mapping = usp_process_mapping_at(process, address);
    if (!mapping)
        return 0;
    size = usp_clamp(mapping->range.end - address, size);
    if (!mapping->binary || !mapping->binary->file)
        return process->machine->live
                   ? process->machine->live->read(process->pid, address, buffer, size)
                   : 0;
    usp_span bytes = usp_span_clip(mapping->binary->file->image.file,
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
        if (!segment->is_code || !segment->bytes.size)
            continue;
        uint64_t offset = (uint64_t)(segment->bytes.data - image->file.data);
        if (offset < mapping->offset + length && mapping->offset < offset + segment->bytes.size) {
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

static bool place_module(usp_process *process, const usp_binary *binary, usp_range range) {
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
    usp_jit_journal *journal = &process->journal;
    journal->perf_map = live ? live->perf_map(process->pid, &journal->arena) : NULL;
    if (!journal->perf_map)
        journal->perf_map = usp_arena_string(&journal->arena, path);
    usp_module_info info = {
        .format = USP_FORMAT_RUNTIME, .length = UINT64_MAX, .name = USP_JIT_REGION};
    process->generated = usp_module_create(&info, NULL, false);
    process->unnamed.value_size = sizeof(usp_query);
    return process->generated != NULL;
}

/* Nothing announces munmap, so a binary is gone only once other code takes its place. */
static bool place_region(usp_process *process, usp_range range) {
    usp_module *module = usp_space_module_at(process->space, range.start);
    if (module && module->info.format != USP_FORMAT_RUNTIME)
        usp_space_remove(process->space, range.start, range.end - range.start, NULL);
    usp_module_release(module);
    process->journal.placed = 0;
    return usp_space_place_code(process->space, &(usp_jit_code){range, .name = USP_JIT_REGION});
}

static bool place(usp_process *process, usp_code_mapping *mapping) {
    mapping->is_placed = true;
    mapping->binary = NULL;
    mapping->base = 0;
    usp_binary *binary = NULL;
    if (!is_anonymous(mapping->path) &&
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
    return is_loaded ? place_module(process, binary,
                                    (usp_range){mapping->base, mapping->base + image->size})
                     : place_region(process, mapping->range);
}

static bool start_space(usp_process *process, usp_cpu cpu) {
    usp_space_options options = {.size = sizeof options,
                                 .cpu = cpu,
                                 .read = read_code,
                                 .protection = protection_at,
                                 .memory_context = process,
                                 .provider = process->machine->provider.provide,
                                 .provider_context = process->machine->provider.context};
    usp_space_destroy(process->space);
    usp_trail_destroy(process->trail);
    process->trail = NULL;
    for (size_t i = 0; i < process->mappings.count; i++)
        process->mappings.items[i].is_placed = false;
    process->has_changed = true;
    return usp_space_create(&options, &process->space, NULL) == USP_OK &&
           usp_trail_create(0, &process->trail, NULL) == USP_OK;
}

static size_t read_live(void *context, uint64_t address, void *buffer, size_t size) {
    const usp_process *process = context;
    return process->machine->live->read(process->pid, address, buffer, size);
}

static bool read_gdb_objects(usp_process *process) {
    usp_memory memory = {.read = read_live, .context = process};
    usp_jit_journal *journal = &process->journal;
    for (size_t i = 0; i < process->mappings.count; i++) {
        const usp_code_mapping *mapping = &process->mappings.items[i];
        usp_binary *binary = mapping->binary;
        if (!binary || !binary->file || !holds_image(process, mapping))
            continue;
        if (!binary->was_searched)
            binary->gdb_descriptor = usp_find_gdb_jit(&binary->file->image);
        binary->was_searched = true;
        if (binary->gdb_descriptor &&
            usp_read_gdb_jit(process->space->arch, &memory, mapping->base + binary->gdb_descriptor,
                             &journal->gdb_objects, usp_journal_visitor(journal),
                             NULL) == USP_ERROR_NO_MEMORY)
            return false;
    }
    return true;
}

bool usp_process_prepare(usp_process *process, usp_cpu cpu, uint64_t time) {
    if ((!process->space || usp_space_cpu(process->space) != cpu) && !start_space(process, cpu))
        return false;
    for (size_t i = 0; process->has_changed && i < process->mappings.count; i++)
        if (!process->mappings.items[i].is_placed && !place(process, &process->mappings.items[i]))
            return false;
    process->has_changed = false;
    const usp_machine *machine = process->machine;
    usp_jit_journal *journal = &process->journal;
    bool is_unread = journal->jitdump && !journal->jitdump_offset;
    if (process->generated && (process->journal_round != machine->round || is_unread)) {
        process->journal_round = machine->round;
        if (!usp_journal_read_files(journal) || (machine->live && !read_gdb_objects(process)))
            return false;
        if (!machine->live)
            journal->jitdump = NULL;
    }
    return usp_journal_place(journal, process->space, time);
}

void usp_process_clear(usp_process *process) {
    process->machine->mapping_count -= process->mappings.count;
    usp_space_destroy(process->space);
    usp_trail_destroy(process->trail);
    usp_module_release(process->generated);
    usp_journal_free(&process->journal);
    usp_interner_free(&process->unnamed);
    usp_free(process->mappings.items);
    *process = (usp_process){process->machine, process->pid, process->thread_count,
                             .is_in_exec = process->is_in_exec};
}
