#include "targets/minidump/source.h"

#include "base/sorted.h"
#include "formats/minidump/context.h"

#include <inttypes.h>

enum { THREAD_SIZE = 48, THREAD_EX_SIZE = 64, EXCEPTION_SIZE = 168, EXCEPTION_CONTEXT = 160 };

typedef struct {
    usp_target *target;
    usp_minidump dump;
    usp_minidump_list threads;
    usp_cpu cpu;   /* Of the code that is walked. */
    bool is_wow64; /* The dump's own contexts are those of the 64-bit layer under that code. */
    usp_os os;
} source;

void usp_minidump_warn_if_cut(usp_target *target, const usp_minidump_list *list, const char *what) {
    if (list->is_cut && list->stated_count)
        usp_target_warn(target, "the list of %s is cut or damaged: %zu of %" PRIu64 " can be read",
                        what, list->count, list->stated_count);
    else if (list->is_cut)
        usp_target_warn(target, "the list of %s is cut off", what);
}

static usp_span context_of(const source *in, size_t thread) {
    return usp_minidump_location(&in->dump,
                                 usp_minidump_item(&in->threads, thread) + USP_THREAD_CONTEXT);
}

static usp_os os_of(uint32_t platform) {
    switch (platform) {
    case 1:
    case 2:
        return USP_OS_WINDOWS;
    case 0x8101:
        return USP_OS_MACOS;
    case 0x8102:
        return USP_OS_IOS;
    case 0x8201:
        return USP_OS_LINUX;
    case 0x8203:
        return USP_OS_ANDROID;
    default:
        return USP_OS_UNKNOWN;
    }
}

static usp_status choose_cpu(source *in, uint16_t processor, usp_error *error) {
    static const struct {
        uint16_t processor;
        char name[12];
    } others[] = {{1, "MIPS"},         {3, "PowerPC"},   {6, "Itanium"},       {0x8001, "SPARC"},
                  {0x8002, "PowerPC"}, {0x8004, "MIPS"}, {0x8005, "RISC-V 32"}};
    const usp_arch *arch = usp_arch_in(USP_IN_MINIDUMP, processor);
    in->cpu = usp_cpu_of(arch ? arch : usp_arch_in(USP_IN_OLD_MINIDUMP, processor));
    if (in->cpu != USP_CPU_UNKNOWN)
        return USP_OK;
    const char *name = "an unknown CPU";
    for (size_t i = 0; i < USP_COUNT(others); i++)
        name = others[i].processor == processor ? others[i].name : name;
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "a minidump for %s (processor 0x%x); " USP_CPU_NAMES " are supported", name,
                    processor);
}

static usp_status read_system(source *in, usp_error *error) {
    usp_span system = usp_minidump_stream(&in->dump, USP_STREAM_SYSTEM).bytes;
    if (system.size >= 24) {
        in->os = os_of(usp_load32(system.data + 20));
        usp_status status = choose_cpu(in, usp_load16(system.data), error);
        if (status != USP_OK)
            return status;
    } else {
        usp_target_warn(in->target, "the system information is missing; the CPU is inferred");
        in->os = usp_minidump_stream(&in->dump, USP_STREAM_LINUX_MAPS).stated_size ? USP_OS_LINUX
                                                                                   : USP_OS_UNKNOWN;
    }
    /* The stream can describe the machine rather than an emulated process. */
    usp_cpu shown = USP_CPU_UNKNOWN;
    for (size_t i = 0; i < in->threads.count && shown == USP_CPU_UNKNOWN; i++)
        shown = usp_context_cpu(context_of(in, i), in->cpu);
    if (shown != USP_CPU_UNKNOWN && (in->cpu == USP_CPU_UNKNOWN || in->os == USP_OS_WINDOWS))
        in->cpu = shown;
    if (in->cpu == USP_CPU_UNKNOWN)
        return usp_fail(error, USP_ERROR_FORMAT,
                        "the minidump is cut or damaged: nothing in it tells the CPU");
    return USP_OK;
}

/* A thread of a WOW64 process is either in 32-bit code, or has parked that code's registers where
 * the second TLS slot of its 64-bit TEB points. Any other process may keep anything there. */
static bool read_wow64_registers(const source *in, usp_span context, uint64_t teb,
                                 usp_registers *registers) {
    enum { CPU_AREA_SLOT = 0x1488, CPU_AREA_HEADER = 4, MACHINE_X86 = 0x14c };
    if (in->cpu != USP_CPU_ARM64 && usp_context_read_compatibility(context, registers))
        return true;
    const usp_regions *memory = &in->target->regions;
    uint64_t area = 0;
    uint8_t content[CPU_AREA_HEADER + 716];
    if (usp_regions_read(memory, teb + CPU_AREA_SLOT, &area, sizeof area) != sizeof area || !area ||
        usp_regions_read(memory, area, content, sizeof content) != sizeof content)
        return false;
    uint16_t machine = usp_load16(content + 2); /* 0 before Windows 10. */
    usp_span saved = usp_span_from(USP_SPAN_OF(content), CPU_AREA_HEADER);
    return (!machine || machine == MACHINE_X86) &&
           usp_context_cpu(saved, USP_CPU_X86) == USP_CPU_X86 &&
           usp_context_read(USP_CPU_X86, saved, registers);
}

static uint64_t teb_of(const source *in, size_t thread) {
    return usp_load64(usp_minidump_item(&in->threads, thread) + USP_THREAD_TEB);
}

static void detect_wow64(source *in) {
    usp_registers registers;
    bool is_possible = in->os == USP_OS_WINDOWS && in->cpu != USP_CPU_X86;
    /* The TEBs of a WOW64 process lie where its 32-bit code can reach them. */
    for (size_t i = 0; is_possible && !in->is_wow64 && i < in->threads.count; i++)
        in->is_wow64 = teb_of(in, i) <= UINT32_MAX &&
                       read_wow64_registers(in, context_of(in, i), teb_of(in, i), &registers);
    if (in->is_wow64)
        in->cpu = USP_CPU_X86;
}

static bool read_registers(const source *in, usp_span context, uint64_t teb,
                           usp_registers *registers) {
    if (in->is_wow64 && usp_context_cpu(context, USP_CPU_UNKNOWN) != USP_CPU_X86)
        return read_wow64_registers(in, context, teb, registers);
    return usp_context_read(in->cpu, context, registers);
}

/* Breakpad keeps 32 KiB of a Linux thread's stack, where other writers keep it all. */
static bool is_cut_by_writer(const source *in, const usp_thread *thread) {
    enum { BREAKPAD_LIMIT = 32 * 1024 };
    if (in->os != USP_OS_LINUX && in->os != USP_OS_ANDROID)
        return false;
    const usp_mapping *mapping =
        usp_regions_mapping_at(&in->target->regions, thread->stack_address);
    if (!mapping)
        return thread->stack.size == BREAKPAD_LIMIT;
    return thread->stack.size <= BREAKPAD_LIMIT &&
           thread->stack_address + thread->stack.size < mapping->address + mapping->size;
}

/* It is the fourteenth word of the TEB. That of 32-bit code lies two pages after the 64-bit one. */
static void read_last_error(const source *in, uint64_t teb, usp_thread_details *details) {
    enum { WOW64_TEB = 0x2000 };
    uint64_t address =
        teb + (in->is_wow64 ? WOW64_TEB : 0) + 13U * usp_arch_for(in->cpu)->word_size;
    if (in->os == USP_OS_WINDOWS && teb &&
        usp_regions_read(&in->target->regions, address, &details->last_error, 4) == 4)
        details->flags |= USP_THREAD_HAS_LAST_ERROR;
}

static bool add_thread(const source *in, size_t index) {
    const uint8_t *entry = usp_minidump_item(&in->threads, index);
    usp_thread thread = {.id = usp_load32(entry)};
    usp_span context = context_of(in, index);
    if (!read_registers(in, context, teb_of(in, index), &thread.registers))
        thread.problem = context.size < usp_load32(entry + USP_THREAD_CONTEXT)
                             ? "its registers lie past the end of the dump"
                         : in->is_wow64 ? "the dump does not hold its 32-bit registers"
                                        : "the dump does not hold its registers";
    thread.stack_address = usp_load64(entry + USP_THREAD_STACK_ADDRESS);
    thread.stack = usp_minidump_stored(&in->dump, entry + USP_THREAD_STACK);
    bool is_stored = usp_load32(entry + USP_THREAD_STACK + 4) != 0;
    thread.stack_is_cut = is_stored && (thread.stack.size < usp_load32(entry + USP_THREAD_STACK) ||
                                        is_cut_by_writer(in, &thread));
    usp_thread_read_flags(&thread, context);
    read_last_error(in, teb_of(in, index), &thread.details);
    return usp_target_add_thread(in->target, &thread);
}

static bool name_threads(const source *in) {
    typedef struct {
        uint64_t id, offset;
    } thread_name;
    usp_target *target = in->target;
    usp_minidump_list list = usp_minidump_plain_list(&in->dump, USP_STREAM_THREAD_NAMES, 12);
    usp_minidump_warn_if_cut(target, &list, "thread names");
    thread_name *names = usp_alloc(list.count, sizeof *names);
    bool has_memory = names != NULL;
    for (size_t i = 0; has_memory && i < list.count; i++)
        names[i] = (thread_name){usp_load32(usp_minidump_item(&list, i)),
                                 usp_load64(usp_minidump_item(&list, i) + 4)};
    if (has_memory)
        usp_sort_by_key(names, list.count, sizeof *names);
    for (size_t i = 0; has_memory && i < target->threads.count; i++) {
        usp_thread *thread = &target->threads.items[i];
        size_t rank = usp_count_up_to(names, list.count, sizeof *names, thread->id);
        if (rank && names[rank - 1].id == thread->id) {
            thread->name = usp_minidump_string(&in->dump, &in->threads, names[rank - 1].offset,
                                               &target->arena);
            has_memory = thread->name != NULL;
        }
    }
    usp_free(names);
    return has_memory;
}

/* The crashed thread's own context is in the handler that wrote the dump, so it is replaced. */
static bool apply_exception(const source *in) {
    usp_target *target = in->target;
    usp_stream stream = usp_minidump_stream(&in->dump, USP_STREAM_EXCEPTION);
    if (stream.bytes.size < EXCEPTION_SIZE) {
        if (stream.stated_size)
            usp_target_warn(target, "the exception record is cut");
        return true;
    }
    uint32_t id = usp_load32(stream.bytes.data);
    size_t index = 0;
    while (index < target->threads.count && target->threads.items[index].id != id)
        index++;
    usp_registers registers;
    usp_span context = usp_minidump_location(&in->dump, stream.bytes.data + EXCEPTION_CONTEXT);
    if (read_registers(in, context, index < in->threads.count ? teb_of(in, index) : 0,
                       &registers)) {
        if (index == target->threads.count &&
            !usp_target_add_thread(target, &(usp_thread){.id = id}))
            return false;
        target->threads.items[index].registers = registers;
        target->threads.items[index].problem = NULL;
        usp_thread_read_flags(&target->threads.items[index], context);
    } else {
        usp_target_warn(target, "the exception's registers are missing");
    }
    if (index < target->threads.count)
        target->info.crashed_thread = (int32_t)index;
    return usp_minidump_describe_crash(target, stream.bytes.data + 8);
}

static uint32_t process_id(const usp_minidump *dump) {
    enum { HAS_PROCESS_ID = 1 };
    usp_span misc = usp_minidump_stream(dump, USP_STREAM_MISC).bytes;
    if (misc.size >= 12 && (usp_load32(misc.data + 4) & HAS_PROCESS_ID))
        return usp_load32(misc.data + 8);
    usp_span status = usp_minidump_stream(dump, USP_STREAM_LINUX_STATUS).bytes;
    while (status.size && !usp_span_starts_with(status, "\nTgid:\t", 7))
        status = usp_span_from(status, 1);
    uint32_t pid = 0;
    for (size_t i = 7; i < status.size && status.data[i] >= '0' && status.data[i] <= '9'; i++)
        pid = 10 * pid + (uint32_t)(status.data[i] - '0');
    return pid;
}

static bool add_threads(const source *in) {
    for (size_t i = 0; i < in->threads.count; i++)
        if (!add_thread(in, i))
            return false;
    return apply_exception(in) && name_threads(in);
}

/* Linux's address space has a size that the dump does not tell, but it is filled from the top. */
static uint64_t authentication_mask(const source *in) {
    if (in->os != USP_OS_LINUX && in->os != USP_OS_ANDROID)
        return 0;
    const usp_regions *regions = &in->target->regions;
    uint64_t end = usp_minidump_modules_end(&in->dump);
    for (size_t i = 0; i < regions->mappings.count; i++)
        end = usp_max(end, regions->mappings.items[i].address + regions->mappings.items[i].size);
    for (size_t i = 0; i < in->threads.count; i++)
        end =
            usp_max(end, usp_load64(usp_minidump_item(&in->threads, i) + USP_THREAD_STACK_ADDRESS));
    return usp_mask_above(end);
}

usp_status usp_target_read_minidump(usp_target *target, usp_span file, usp_error *error) {
    source in = {.target = target};
    usp_status status = usp_minidump_open(&in.dump, &target->file, file, error);
    if (status != USP_OK)
        return status;
    if (in.dump.is_cut)
        usp_target_warn(target, "the list of streams is cut");
    in.threads = usp_minidump_plain_list(&in.dump, USP_STREAM_THREADS, THREAD_SIZE);
    if (!in.threads.stated_count && !in.threads.is_cut)
        in.threads = usp_minidump_plain_list(&in.dump, USP_STREAM_THREADS_EX, THREAD_EX_SIZE);
    usp_minidump_warn_if_cut(target, &in.threads, "threads");
    status = read_system(&in, error);
    if (status != USP_OK)
        return status;
    if (!usp_minidump_add_memory(target, &in.dump, &in.threads))
        return usp_fail_no_memory(error);
    detect_wow64(&in);
    status = usp_target_start(target, in.cpu, in.os, authentication_mask(&in), error);
    if (status != USP_OK)
        return status;
    target->info.pid = process_id(&in.dump);
    if (!add_threads(&in) || !usp_minidump_add_modules(target, &in.dump))
        return usp_fail_no_memory(error);
    if (!target->threads.count)
        return usp_fail(error, USP_ERROR_FORMAT, "the minidump %s",
                        in.threads.is_cut || in.dump.is_cut ? "is cut before its first thread"
                                                            : "lists no threads");
    usp_minidump_add_details(target, &in.dump);
    usp_minidump_add_annotations(target, &in.dump);
    return USP_OK;
}
