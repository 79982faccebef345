/* A microdump as a target. */
#include "formats/breakpad/microdump.h"

#include "formats/minidump/context.h"
#include "targets/target.h"

static usp_cpu cpu_named(const char *name) {
    enum { MOST_CPUS = 16 };
    for (usp_cpu cpu = 1; cpu < MOST_CPUS; cpu++)
        if (usp_arch_for(cpu) && strcmp(usp_cpu_name(cpu), name) == 0)
            return cpu;
    return USP_CPU_UNKNOWN;
}

static void add_thread(usp_target *target, const usp_microdump *dump) {
    enum { WRITERS_LIMIT = 32 * 1024 };
    usp_thread thread = {.stack_address = dump->stack_address};
    usp_span context = {dump->context.items, dump->context.count};
    if (!usp_context_read(target->info.cpu, context, &thread.registers))
        thread.problem = "the log has lost the line with its registers";
    usp_thread_read_flags(&thread, context);
    size_t size = dump->stack.count;
    const char *copy = size ? usp_arena_text(&target->arena, dump->stack.items, size) : NULL;
    thread.stack = (usp_span){(const uint8_t *)copy, copy ? size : 0};
    thread.stack_is_cut = size < dump->stack_size || size >= WRITERS_LIMIT;
    if (size < dump->stack_size)
        usp_target_warn(target, "the log has lost a line of the stack, after %zu bytes", size);
    if (copy)
        (void)usp_vector_push(&target->regions.held,
                              (usp_region){dump->stack_address, thread.stack});
    if (usp_target_add_thread(target, &thread))
        target->info.crashed_thread = 0;
}

static void add_modules(usp_target *target, const usp_microdump *dump) {
    for (size_t i = 0; i < dump->modules.count; i++) {
        const usp_microdump_module *module = &dump->modules.items[i];
        usp_module_info info = {.size = sizeof info,
                                .format = USP_FORMAT_ELF,
                                .base = module->base,
                                .length = module->size,
                                .path = module->name,
                                .debug_id = module->debug_id};
        if (!usp_target_add_module(target, &info))
            return;
    }
}

static void describe(usp_target *target, const usp_microdump *dump) {
    usp_target_details *details = &target->details;
    details->os_version = usp_arena_string(&target->arena, dump->os_version);
    details->gpu = usp_arena_string(&target->arena, dump->gpu);
    details->cpu_count = (uint32_t)dump->cpu_count;
    if (dump->product)
        usp_target_annotate(target, -1, "report", USP_LITERAL("product"),
                            usp_span_of_text(dump->product));
    if (dump->process_type)
        usp_target_annotate(target, -1, "report", USP_LITERAL("process_type"),
                            usp_span_of_text(dump->process_type));
    target->info.flags |= USP_TARGET_CRASHED;
    if (dump->has_signal)
        usp_target_set_bare_signal(target, (uint32_t)dump->signal, dump->crash_address);
}

static usp_status build(usp_target *target, const usp_microdump *dump, usp_error *error) {
    if (!dump->cpu)
        return usp_fail(error, USP_ERROR_FORMAT, "the microdump lacks the line that tells its CPU");
    usp_cpu cpu = cpu_named(dump->cpu);
    if (!cpu)
        return usp_fail(error, USP_ERROR_UNSUPPORTED,
                        "a microdump for the CPU %.32s, which is not supported", dump->cpu);
    uint64_t end = dump->stack_address + dump->stack_size;
    for (size_t i = 0; i < dump->modules.count; i++)
        end = usp_max(end, dump->modules.items[i].base + dump->modules.items[i].size);
    usp_status status = usp_target_start(
        target, cpu, dump->is_android ? USP_OS_ANDROID : USP_OS_LINUX, usp_mask_above(end), error);
    if (status != USP_OK)
        return status;
    if (dump->is_cut)
        usp_target_warn(target, "the microdump is cut, so modules may be missing");
    add_thread(target, dump);
    add_modules(target, dump);
    describe(target, dump);
    return USP_OK;
}

usp_status usp_target_read_microdump(usp_target *target, char *text, usp_error *error) {
    usp_microdump dump;
    usp_microdump_read(&text, &dump);
    if (usp_has_microdump(text))
        usp_target_warn(target, "the log has more microdumps, and only the first is read");
    usp_status status = build(target, &dump, error);
    usp_microdump_free(&dump);
    return status;
}
