/* ELF cores, from the kernel, gcore and qemu-user. */
#include "arch/linux_abi.h"
#include "base/sorted.h"
#include "formats/elf/elf.h"
#include "targets/unlisted_files.h"

#include <inttypes.h>

enum {
    NT_PRSTATUS = 1,
    NT_PRPSINFO = 3,
    NT_AUXV = 6,
    NT_SIGINFO = 0x53494749,
    NT_FILE = 0x46494c45
};

typedef struct {
    usp_target *target;
    usp_elf elf;
    const usp_arch *arch;
    uint32_t signal; /* The first thread's. */
    usp_span signal_info;
    usp_span files;
    const char *program_name;
    usp_auxiliary given;
    uint64_t authentication_mask;
    USP_VECTOR(usp_file_mapping) mappings;
} core;

bool usp_is_elf_core(usp_span dump) {
    enum { TYPE_OFFSET = 16 };
    usp_reader header = usp_reader_at(dump, TYPE_OFFSET);
    uint16_t type = usp_read16(&header);
    return usp_is_elf(dump) && (header.problem || type == USP_ET_CORE || type == USP_ET_CORE << 8);
}

static uint32_t field32(usp_span note, uint64_t offset) {
    usp_reader reader = usp_reader_at(note, offset);
    return usp_read32(&reader);
}

static void read_flags_register(const core *dump, usp_span regset, usp_thread_details *details) {
    static const uint8_t slots[] = {
        [USP_CPU_X86] = 14, [USP_CPU_X86_64] = 18, [USP_CPU_ARM64] = 33, [USP_CPU_ARM] = 16};
    if (dump->arch->cpu >= USP_COUNT(slots))
        return;
    usp_reader reader =
        usp_reader_at(regset, (uint64_t)slots[dump->arch->cpu] * dump->elf.word_size);
    details->flags_register = usp_read_word(&reader, dump->elf.word_size);
    details->flags |= reader.problem ? 0 : USP_THREAD_HAS_FLAGS_REGISTER;
}

static bool read_thread(core *dump, usp_span status) {
    bool is_wide = dump->elf.word_size == 8;
    if (!dump->target->threads.count)
        dump->signal = field32(status, 12) & 0xffff;
    usp_thread thread = {.id = field32(status, is_wide ? 32 : 24)};
    if (!usp_registers_from_regset(dump->arch, usp_span_from(status, is_wide ? 112 : 72),
                                   &thread.registers))
        thread.problem = "its registers are cut short in the core";
    else
        read_flags_register(dump, usp_span_from(status, is_wide ? 112 : 72), &thread.details);
    return usp_target_add_thread(dump->target, &thread);
}

static void read_process(core *dump, usp_span process) {
    bool is_wide = dump->elf.word_size == 8;
    usp_span name = usp_span_clip(process, is_wide ? 40 : 28, 16);
    dump->target->info.pid = field32(process, is_wide ? 24 : 12);
    dump->program_name = usp_arena_text(&dump->target->arena, name.data, name.size);
    usp_span words = usp_span_clip(process, is_wide ? 56 : 44, 80);
    char *command = usp_arena_text(&dump->target->arena, words.data, words.size);
    size_t length = command ? strlen(command) : 0;
    if (length && command[length - 1] == ' ')
        command[length - 1] = 0;
    dump->target->details.command = command;
}

static void read_auxiliary_vector(core *dump, usp_reader *vector) {
    enum { AT_PHDR = 3, AT_BASE = 7, AT_ENTRY = 9, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 };
    usp_auxiliary *given = &dump->given;
    for (uint64_t key; (key = usp_read_word(vector, dump->elf.word_size)) != 0;) {
        uint64_t value = usp_read_word(vector, dump->elf.word_size);
        given->program_headers = key == AT_PHDR ? value : given->program_headers;
        given->loader = key == AT_BASE ? value : given->loader;
        given->entry = key == AT_ENTRY ? value : given->entry;
        given->program_path = key == AT_EXECFN ? value : given->program_path;
        given->vdso = key == AT_SYSINFO_EHDR ? value : given->vdso;
    }
}

static bool read_note(core *dump, const usp_elf_note *note) {
    usp_target *target = dump->target;
    usp_reader data = usp_reader_at(note->data, 0);
    const usp_linux_abi *abi = dump->arch->linux_abi;
    if (usp_span_has_prefix(note->owner, USP_SPAN_OF("LINUX")) && note->type) {
        if (note->type == abi->authentication_regset) {
            usp_read64(&data); /* The mask for data comes first. */
            dump->authentication_mask = usp_read64(&data);
        }
        if (note->type == abi->vector_regset && target->threads.count)
            abi->read_vector_regset(note->data,
                                    &target->threads.items[target->threads.count - 1].registers);
    }
    if (!usp_span_has_prefix(note->owner, USP_SPAN_OF("CORE")))
        return true;
    if (note->type == NT_PRSTATUS)
        return read_thread(dump, note->data);
    if (note->type == NT_PRPSINFO)
        read_process(dump, note->data);
    else if (note->type == NT_AUXV)
        read_auxiliary_vector(dump, &data);
    else if (note->type == NT_FILE)
        dump->files = note->data;
    else if (note->type == NT_SIGINFO && !dump->signal_info.size)
        dump->signal_info = note->data;
    return true;
}

static bool read_segments(core *dump) {
    usp_regions *regions = &dump->target->regions;
    uint64_t whole_size = 0, notes_read = 0;
    for (size_t i = 0; i < dump->elf.segment_count; i++) {
        usp_elf_segment segment = usp_elf_segment_at(&dump->elf, i);
        usp_span bytes = usp_span_clip(dump->elf.bytes, segment.offset, segment.file_size);
        if (segment.file_size)
            whole_size = usp_max(whole_size, segment.offset + segment.file_size);
        /* Note segments that overlap could make a small file describe any number of threads. */
        if (segment.type == USP_PT_NOTE && (notes_read += bytes.size) <= dump->elf.bytes.size) {
            usp_reader notes = {.span = usp_file_load(dump->elf.storage, bytes)};
            for (usp_elf_note note; usp_elf_next_note(&notes, 4, &note);)
                if (!read_note(dump, &note))
                    return false;
        }
        if (segment.type != USP_PT_LOAD || segment.address + segment.memory_size <= segment.address)
            continue;
        usp_mapping mapping = {segment.address, segment.memory_size, segment.flags & USP_PF_X};
        usp_file_mapping anonymous = {
            .start = segment.address,
            .end = segment.address + segment.memory_size,
            .path = "",
            .protection =
                mapping.is_executable ? USP_PROTECTION_EXECUTABLE : USP_PROTECTION_NOT_EXECUTABLE,
            .is_writable = segment.flags & USP_PF_W,
            .is_readable = true,
        };
        if (!usp_vector_push(&regions->mappings, mapping) ||
            !usp_vector_push(&regions->held, (usp_region){segment.address, bytes}) ||
            !usp_vector_push(&dump->mappings, anonymous))
            return false;
    }
    if (whole_size > dump->elf.bytes.size)
        usp_target_warn(dump->target,
                        "the core is cut: it has %zu of %" PRIu64 " bytes. Raise the limit on its "
                        "size (ulimit -c, or ProcessSizeMax for systemd), or free disk space",
                        dump->elf.bytes.size, whole_size);
    if (!usp_regions_seal_for_file(regions, dump->elf.bytes.size))
        usp_target_warn(dump->target,
                        "the core lists more memory than it can hold; some is left out");
    return true;
}

static usp_file_mapping *segment_at(const core *dump, size_t segments, uint64_t address) {
    usp_file_mapping *all = dump->mappings.items;
    size_t count = usp_count_up_to(all, segments, sizeof *all, address);
    return count && all[count - 1].start == address ? &all[count - 1] : NULL;
}

/* Names the segments that are files. gcore writes no segment for a file that it did not dump. */
static bool name_mappings(core *dump) {
    size_t segments = dump->mappings.count;
    usp_sort_by_key(dump->mappings.items, segments, sizeof(usp_file_mapping));
    unsigned word = dump->elf.word_size;
    usp_reader entries = usp_reader_at(dump->files, 0);
    uint64_t count = usp_read_word(&entries, word), page = usp_read_word(&entries, word);
    count = usp_min(count, usp_reader_left(&entries) / 3 / word);
    usp_reader paths = usp_reader_at(dump->files, entries.offset + count * 3 * word);
    for (uint64_t i = 0; i < count; i++) {
        usp_file_mapping file = {.start = usp_read_word(&entries, word), .is_readable = true};
        file.end = usp_read_word(&entries, word);
        file.offset = usp_read_word(&entries, word) * page;
        file.path = usp_read_string(&paths);
        usp_file_mapping *segment = segment_at(dump, segments, file.start);
        if (segment) {
            segment->offset = file.offset;
            segment->path = file.path;
        } else if (file.end > file.start && !usp_vector_push(&dump->mappings, file)) {
            return false;
        }
    }
    usp_file_mapping *vdso = segment_at(dump, segments, dump->given.vdso);
    if (vdso && dump->given.vdso)
        vdso->path = "[vdso]";
    dump->target->regions.lists_every_mapping = dump->mappings.count == segments && count > 0;
    usp_sort_by_key(dump->mappings.items, dump->mappings.count, sizeof(usp_file_mapping));
    return true;
}

static void describe_crash(const core *dump) {
    enum { SIGNAL_STOP = 19 };
    usp_target *target = dump->target;
    for (size_t i = 0; i < target->threads.count; i++)
        if (target->threads.items[i].id == target->info.pid)
            target->threads.items[i].name = dump->program_name;
    if (!dump->signal || dump->signal == SIGNAL_STOP) /* A debugger wrote it. */
        return;
    usp_reader address = usp_reader_at(dump->signal_info, dump->elf.word_size == 8 ? 16 : 12);
    target->info.crashed_thread = 0;
    usp_target_set_signal(target, dump->signal, (int32_t)field32(dump->signal_info, 8),
                          usp_read_word(&address, dump->elf.word_size));
}

static usp_status read_core(core *dump, usp_span bytes, usp_error *error) {
    usp_target *target = dump->target;
    usp_status status = usp_elf_open_stored(&dump->elf, &target->file, bytes, error);
    if (status == USP_OK)
        status = usp_elf_arch(&dump->elf, &dump->arch, error);
    if (status != USP_OK)
        return status;
    if (!read_segments(dump) || !name_mappings(dump))
        return usp_fail_no_memory(error);
    if (!target->threads.count)
        return usp_fail(error, USP_ERROR_FORMAT, "the core has no threads: %s",
                        dump->elf.is_cut || target->warnings.count
                            ? "it is cut before their registers. Raise the limit on its size "
                              "(ulimit -c), or free disk space"
                            : "its notes are damaged, or not Linux's");
    if (!dump->files.size) {
        usp_name_unlisted_files(target, dump->elf.word_size, &dump->given, dump->mappings.items,
                                dump->mappings.count);
        usp_target_warn(target, "the core does not list its files, so modules are named from its "
                                "memory, and may lack the ids that tell one build from another");
    }
    if (!dump->authentication_mask && dump->mappings.count)
        dump->authentication_mask =
            usp_mask_above(dump->mappings.items[dump->mappings.count - 1].end);
    status =
        usp_target_start(target, dump->arch->cpu, USP_OS_LINUX, dump->authentication_mask, error);
    if (status != USP_OK)
        return status;
    describe_crash(dump);
    if (!usp_target_add_elf_modules(target, dump->mappings.items, dump->mappings.count))
        return usp_fail_no_memory(error);
    target->details.mapping_count = (uint32_t)dump->mappings.count;
    for (size_t i = 0; i < target->modules.count; i++)
        if (dump->given.entry - target->modules.items[i]->info.base <
            target->modules.items[i]->info.length)
            target->details.main_module = (int32_t)i;
    return USP_OK;
}

usp_status usp_target_read_core(usp_target *target, usp_span bytes, usp_error *error) {
    core dump = {.target = target};
    usp_status status = read_core(&dump, bytes, error);
    target->core_mappings = dump.mappings.items;
    return status;
}
