#include "targets/target.h"

#include "base/sized.h"
#include "base/sorted.h"
#include "space/image_cache.h"
#include "targets/runtimes.h"
#include "unwind/walker.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_WARNINGS = 100, MOST_THREADS = 250000, MOST_MODULES = 100000 };

usp_status usp_target_create(const usp_target_options *given, usp_target **result,
                             usp_error *error) {
    usp_target_options options;
    *result = NULL;
    usp_status status =
        USP_SIZED_READ(usp_target_options, provider_context, &options, given, error);
    if (status == USP_OK)
        status = usp_check_flags("usp_target_options", options.flags,
                                 USP_TARGET_GOROUTINES | USP_TARGET_NATIVE_ONLY, error);
    if (status != USP_OK)
        return status;
    usp_target *target = *result = usp_alloc(1, sizeof *target);
    if (!target)
        return usp_fail_no_memory(error);
    target->options = options;
    target->info.crashed_thread = target->details.main_module = -1;
    target->mark = usp_mark_oom();
    return USP_OK;
}

static size_t read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    const usp_target *target = context;
    size_t done = usp_regions_read(&target->regions, address, buffer, size);
    if (done < size && target->read_live)
        done += target->read_live(target->live_context, address + done, (uint8_t *)buffer + done,
                                  size - done);
    return done;
}

static const void *view_memory(void *context, uint64_t address, size_t *size) {
    const usp_target *target = context;
    const usp_region *region = usp_regions_held_at(&target->regions, address);
    usp_span rest =
        region ? usp_span_from(region->bytes, address - region->address) : (usp_span){0};
    *size = rest.size;
    return rest.data;
}

static usp_protection protection_of(void *context, uint64_t address) {
    return usp_regions_protection(&((const usp_target *)context)->regions, address);
}

usp_status usp_target_start(usp_target *target, usp_cpu cpu, usp_os os,
                            uint64_t authentication_mask, usp_error *error) {
    target->info.cpu = cpu;
    target->info.os = os;
    usp_space_options options = {
        .size = sizeof options,
        .cpu = cpu,
        .os = os,
        .cache_bytes = 1 << 16, /* Each stack is walked once; a larger cache only costs pages. */
        .read = read_memory,
        .view = view_memory,
        .protection = protection_of,
        .memory_context = target,
        .provider = target->options.provider,
        .provider_context = target->options.provider_context,
        .authentication_mask = authentication_mask,
    };
    atomic_store(&target->image_allowance, INT64_MAX);
    usp_status status = usp_space_create(&options, &target->space, error);
    if (status != USP_OK)
        return status;
    target->space->memory.image_allowance = &target->image_allowance;
    target->space->memory.storage = target->regions.storage;
    return USP_OK;
}

bool usp_target_add_thread(usp_target *target, const usp_thread *thread) {
    if (target->threads.count == MOST_THREADS)
        target->excess = "250,000 threads";
    return !target->excess && usp_vector_push(&target->threads, *thread);
}

usp_module *usp_target_add_module(usp_target *target, const usp_module_info *given) {
    if (target->modules.count == MOST_MODULES)
        target->excess = "100,000 modules";
    usp_module_info info = *given;
    info.cpu = info.cpu ? info.cpu : target->info.cpu;
    info.flags |= target->read_live ? 0 : USP_MODULE_UNTRUSTED_PATH;
    usp_module *module = target->excess ? NULL : usp_module_create(&info, NULL, false);
    if (!module || !usp_vector_push(&target->modules, module)) {
        usp_module_release(module);
        return NULL;
    }
    usp_error error;
    usp_status status = usp_space_insert(target->space, module, &error);
    if (status == USP_ERROR_ARGUMENT)
        usp_target_warn(target, "a module is left out of walks: %s", error.message);
    return status == USP_ERROR_NO_MEMORY ? NULL : module;
}

void usp_target_warn(usp_target *target, const char *format, ...) {
    if (target->warnings.count > MOST_WARNINGS)
        return;
    char text[sizeof(usp_error)] = "further warnings are left out";
    va_list arguments;
    va_start(arguments, format);
    if (target->warnings.count < MOST_WARNINGS)
        (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *copy = usp_arena_string(&target->arena, text);
    if (copy)
        (void)usp_vector_push(&target->warnings, copy);
}

/* Any number of threads can share one stack, and any number of modules one image. In a real dump
 * each frame has a word of its own, but for the first few of a stack. */
static usp_status bound_work(usp_target *target, usp_error *error) {
    enum { FREE_FRAMES = 1 << 20, FRAMES_A_THREAD = 16, FREE_BYTES = 64 << 20, CLAIMS = 8 };
    usp_regions_seal(&target->regions);
    target->info.most_frames = UINT64_MAX;
    if (target->read_live)
        return USP_OK;
    uint64_t held = 0;
    for (size_t i = 0; i < target->regions.held.count; i++)
        held += target->regions.held.items[i].bytes.size;
    target->info.most_frames = FREE_FRAMES + FRAMES_A_THREAD * (uint64_t)target->threads.count +
                               held / target->space->arch->word_size;
    atomic_store(&target->image_allowance, (int64_t)(FREE_BYTES + CLAIMS * held));
    target->space->budget =
        usp_budget_create(&target->arena, target->threads.count, target->info.most_frames);
    return target->space->budget ? USP_OK : usp_fail_no_memory(error);
}

static usp_status take_executable(usp_target *target, const char *path, usp_error *error) {
    usp_module *module = usp_target_module(target, (uint32_t)target->details.main_module);
    if (!module)
        return usp_fail(error, USP_ERROR_NOT_FOUND,
                        "it does not tell which module is the program; use a search folder");
    usp_image_file *file;
    usp_status status = usp_image_cache_open(path, 0, module->info.cpu, &file, error);
    if (status != USP_OK)
        return status;
    status = usp_blame(error, usp_check_identity(&module->info, &file->image, error), path);
    usp_image_file_release(file);
    if (status == USP_OK && !(module->mapped_path = usp_arena_string(&module->arena, path)))
        return usp_fail_no_memory(error);
    return status;
}

/* This walks, so it comes once the work is bounded. Goroutines then need accounts of their own. */
static usp_status read_runtimes(usp_target *target, usp_error *error) {
    size_t threads = target->threads.count;
    if (!usp_target_read_runtimes(target, target->core_mappings, target->details.mapping_count))
        return usp_fail_no_memory(error);
    return target->threads.count > threads ? bound_work(target, error) : USP_OK;
}

usp_status usp_target_finish(usp_target *target, usp_status status, const char *name,
                             usp_target **result, usp_error *error) {
    if (!target) {
        *result = NULL;
        return usp_blame(error, status, name);
    }
    const usp_error *problem = usp_file_problem(&target->file);
    if (problem) { /* Whatever else went wrong follows from this. */
        status = usp_fail_as(error, problem);
        usp_target_close(target);
        *result = NULL;
        return status;
    }
    bool is_sound = status == USP_OK && !usp_oom_since(target->mark) && !target->excess;
    if (is_sound)
        status = bound_work(target, error);
    if (is_sound && status == USP_OK && target->options.executable)
        status = take_executable(target, target->options.executable, error);
    if (is_sound && status == USP_OK && target->core_mappings)
        status = read_runtimes(target, error);
    if (usp_oom_since(target->mark))
        status = usp_fail_no_memory(error);
    else if (target->excess)
        status = usp_fail(error, USP_ERROR_LIMIT, "it has more than %s", target->excess);
    *result = status == USP_OK ? target : NULL;
    if (status != USP_OK) {
        usp_target_close(target);
        return usp_blame(error, status, name);
    }
    usp_sort_by_key(target->annotations.items, target->annotations.count,
                    sizeof(usp_kept_annotation));
    usp_target_info *info = &target->info;
    info->thread_count = (uint32_t)target->threads.count;
    info->module_count = (uint32_t)target->modules.count;
    info->unloaded_module_count = (uint32_t)target->unloaded_modules.count;
    info->warning_count = (uint32_t)target->warnings.count;
    info->crash_reason = info->crash_reason ? info->crash_reason : "";
    return USP_OK;
}

void usp_target_close(usp_target *target) {
    if (!target)
        return;
    usp_space_destroy(target->space);
    usp_runtimes_destroy(target->runtimes);
    for (size_t i = 0; i < target->modules.count; i++)
        usp_module_release(target->modules.items[i]);
    if (target->close_live)
        target->close_live(target->live_context);
    usp_regions_free(&target->regions);
    usp_free(target->threads.items);
    usp_free((void *)target->modules.items);
    usp_free(target->unloaded_modules.items);
    usp_free((void *)target->warnings.items);
    usp_arena_free(&target->arena);
    usp_file_close(&target->file);
    usp_contents_free(&target->contents);
    usp_dict_free(&target->versions);
    usp_free(target->annotations.items);
    usp_free(target->handles.items);
    usp_free(target->core_mappings);
    usp_free(target);
}

usp_space *usp_target_space(const usp_target *target) {
    return target->space;
}

void usp_target_describe(const usp_target *target, usp_target_info *info) {
    USP_SIZED_WRITE(usp_target_info, most_frames, info, &target->info);
}

usp_status usp_target_check(const usp_target *target, usp_error *error) {
    const usp_error *problem = usp_file_problem(&target->file);
    for (size_t i = 0; !problem && i < target->modules.count; i++)
        problem = usp_module_file_problem(target->modules.items[i]);
    return problem ? usp_fail_as(error, problem) : USP_OK;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

/* The part of the held memory that is the stack at `sp`. */
static usp_region stack_around(const usp_target *target, uint64_t sp, bool *is_cut) {
    enum { BELOW_SP = 4096 }; /* The rest of the mapping is dead, and may be large. */
    const usp_region *held = usp_regions_held_at(&target->regions, sp);
    const usp_mapping *mapping = usp_regions_mapping_at(&target->regions, sp);
    if (!held || !mapping)
        return (usp_region){0};
    uint64_t start = usp_max(usp_max(held->address, mapping->address), sp - usp_min(sp, BELOW_SP));
    uint64_t size = mapping->size - (start - mapping->address);
    usp_region stack = {start, usp_span_clip(held->bytes, start - held->address, size)};
    *is_cut = stack.bytes.size < size;
    /* If the rest is held too, only apart from this piece, the reader serves better than a copy. */
    bool goes_on = *is_cut && usp_regions_held_at(&target->regions, start + stack.bytes.size);
    bool is_too_large = target->regions.storage && stack.bytes.size > USP_LARGEST_STORED_STACK;
    return goes_on || is_too_large ? (usp_region){0} : stack;
}

/* False if the dump has changed and the stack is lost. */
static bool load_stack(const usp_target *target, const usp_thread *thread, usp_region *stack,
                       bool *is_cut) {
    uint64_t sp = thread->registers.value[target->space->arch->sp];
    *stack = (usp_region){thread->stack_address, thread->stack};
    *is_cut = thread->stack_is_cut;
    if (sp - stack->address >= stack->bytes.size)
        *stack = stack_around(target, sp, is_cut);
    return usp_file_load(&target->file, stack->bytes).size == stack->bytes.size;
}

usp_status usp_target_thread(const usp_target *target, uint32_t index, usp_thread_info *info) {
    if (index >= target->threads.count)
        return USP_ERROR_NOT_FOUND;
    const usp_thread *thread = &target->threads.items[index];
    usp_thread_info ours = {
        .id = thread->id, .name = or_empty(thread->name), .problem = or_empty(thread->problem)};
    usp_region stack;
    bool is_cut;
    if (!thread->problem && !load_stack(target, thread, &stack, &is_cut))
        ours.problem = usp_file_problem(&target->file)->message;
    USP_SIZED_WRITE(usp_thread_info, problem, info, &ours);
    return USP_OK;
}

usp_status usp_target_unloaded_module(const usp_target *target, uint32_t index,
                                      usp_module_info *info) {
    if (index >= target->unloaded_modules.count)
        return USP_ERROR_NOT_FOUND;
    usp_module_info ours = target->unloaded_modules.items[index];
    const char **strings[] = {&ours.path, &ours.name, &ours.code_id, &ours.debug_id,
                              &ours.debug_file};
    for (size_t i = 0; i < USP_COUNT(strings); i++)
        *strings[i] = or_empty(*strings[i]);
    USP_SIZED_WRITE(usp_module_info, file_offset, info, &ours);
    return USP_OK;
}

usp_module *usp_target_module(const usp_target *target, uint32_t index) {
    return index < target->modules.count ? target->modules.items[index] : NULL;
}

const char *usp_target_warning(const usp_target *target, uint32_t index) {
    return index < target->warnings.count ? target->warnings.items[index] : NULL;
}

usp_status usp_target_thread_start(const usp_target *target, uint32_t index,
                                   usp_registers *registers, usp_walk_options *given) {
    if (index >= target->threads.count || target->threads.items[index].problem)
        return USP_ERROR_NOT_FOUND;
    usp_walk_options options;
    if (!usp_read_walk_options(&options, given))
        return USP_ERROR_ARGUMENT;
    const usp_thread *thread = &target->threads.items[index];
    *registers = thread->registers;
    usp_budget_mark(target->space->budget, registers, index);
    usp_region stack;
    bool is_cut;
    if (!load_stack(target, thread, &stack, &is_cut))
        return usp_file_problem(&target->file)->status;

    options.flags &= ~(uint32_t)USP_WALK_WHOLE_STACK;
    options.flags |= USP_WALK_MAY_BLOCK | (is_cut ? 0 : USP_WALK_WHOLE_STACK);
    options.stack = stack.bytes.data;
    options.stack_address = stack.address;
    options.stack_size = stack.bytes.size;
    USP_SIZED_WRITE(usp_walk_options, frame_flags, given, &options);
    return USP_OK;
}
