/* The records of perf_event_open(2), on any host. */
#include "targets/perf/event.h"
#include "arch/linux_abi.h"

enum { MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, FORK = 7, MMAP2 = 10, LOST_SAMPLES = 13 };

enum {
    HAS_IP = 1 << 0,
    HAS_TID = 1 << 1,
    HAS_TIME = 1 << 2,
    HAS_ADDR = 1 << 3,
    HAS_READ = 1 << 4,
    HAS_CALLCHAIN = 1 << 5,
    HAS_ID = 1 << 6,
    HAS_CPU = 1 << 7,
    HAS_PERIOD = 1 << 8,
    HAS_STREAM_ID = 1 << 9,
    HAS_RAW = 1 << 10,
    HAS_BRANCH_STACK = 1 << 11,
    HAS_REGS_USER = 1 << 12,
    HAS_STACK_USER = 1 << 13,
    HAS_IDENTIFIER = 1 << 16
};

enum {
    MISC_MODE = 7,
    MISC_KERNEL = 1,
    MISC_USER = 2,
    MISC_MMAP_DATA = 1 << 13,
    MISC_COMM_EXEC = 1 << 13,
    MISC_MMAP_BUILD_ID = 1 << 14
};

/* Older kernels' structs are shorter. */
static uint64_t field_at(usp_span bytes, uint64_t offset) {
    return usp_span_holds(bytes, offset, 8) ? usp_load64(bytes.data + offset) : 0;
}

/* The size of the 64-bit fields that `bits` select. */
static uint64_t size_of_fields(uint64_t bits) {
    uint64_t size = 0;
    for (; bits; bits &= bits - 1)
        size += 8;
    return size;
}

usp_perf_layout usp_perf_layout_of(usp_span attr) {
    enum { HARDWARE = 0, SOFTWARE = 1, CACHE = 3, RAW = 4, FIRST_DYNAMIC = 6 };
    enum { TASK_CLOCK = 1, DUMMY = 9, MONOTONIC = 1 };
    enum { NO_USER = 1 << 4, NO_KERNEL = 1 << 5, FREQ = 1 << 10 };
    enum { SAMPLE_ID_ALL = 1 << 18, USE_CLOCKID = 1 << 25 };
    uint32_t type = (uint32_t)field_at(attr, 0);
    uint64_t config = field_at(attr, 8), flags = field_at(attr, 40);
    bool is_software = type == SOFTWARE, counts_time = is_software && config <= TASK_CLOCK;
    /* A hybrid CPU has a counter for each kind of core. A generic event names it in the high half
     * of its config, and a raw one by its type. */
    bool is_generic = type == HARDWARE || type == CACHE;
    uint64_t what = counts_time ? 0 : is_generic ? (uint32_t)config : config;
    return (usp_perf_layout){
        .measure = {type >= FIRST_DYNAMIC ? RAW : type, what, field_at(attr, 56)},
        .counter = is_generic ? (uint32_t)(config >> 32) : type,
        .sees_user = !(flags & NO_USER),
        .sees_kernel = !(flags & NO_KERNEL),
        .sample_type = field_at(attr, 24),
        .read_format = field_at(attr, 32),
        .branch_type = field_at(attr, 72),
        .register_mask = field_at(attr, 80),
        .period = flags & FREQ ? 1 : field_at(attr, 16),
        .has_sample_id = flags & SAMPLE_ID_ALL,
        .is_dummy = is_software && config == DUMMY,
        .counts_time = counts_time,
        .is_monotonic = (flags & USE_CLOCKID) && field_at(attr, 88) >> 32 == MONOTONIC};
}

bool usp_perf_has_stacks(const usp_perf_layout *layout) {
    const uint64_t needed = HAS_TID | HAS_REGS_USER | HAS_STACK_USER;
    return (layout->sample_type & needed) == needed;
}

bool usp_perf_has_chains(const usp_perf_layout *layout) {
    const uint64_t needed = HAS_TID | HAS_CALLCHAIN;
    return (layout->sample_type & needed) == needed;
}

uint64_t usp_perf_record_id(const usp_perf_layout *layout, usp_span record) {
    uint64_t type = layout->sample_type;
    bool is_sample = usp_load32(record.data) == USP_PERF_RECORD_SAMPLE;
    if (!(type & (HAS_IDENTIFIER | HAS_ID)) || (!is_sample && !layout->has_sample_id))
        return 0;
    uint64_t between = is_sample ? HAS_IP | HAS_TID | HAS_TIME | HAS_ADDR : HAS_STREAM_ID | HAS_CPU;
    uint64_t skipped = type & HAS_IDENTIFIER ? 0 : size_of_fields(type & between);
    return field_at(record, is_sample ? USP_PERF_HEADER + skipped : record.size - 8 - skipped);
}

static usp_span read_items(usp_reader *body, uint64_t count, uint64_t size) {
    return usp_read_span(body, usp_min(count, UINT32_MAX) * size);
}

static void skip_counters(usp_reader *body, uint64_t format) {
    enum { TIMES = 1 | 2, PER_VALUE = 4 | 16, GROUP = 8 };
    uint64_t count = format & GROUP ? usp_read64(body) : 1;
    usp_reader_skip(body, size_of_fields(format & TIMES));
    read_items(body, count, 8 + size_of_fields(format & PER_VALUE));
}

static void skip_branches(usp_reader *body, uint64_t type) {
    enum { HW_INDEX = 1 << 17, COUNTERS = 1 << 19 };
    uint64_t count = usp_read64(body);
    usp_reader_skip(body, size_of_fields(type & HW_INDEX));
    read_items(body, count, type & COUNTERS ? 32 : 24);
}

static void read_thread(usp_reader *body, usp_event *event) {
    event->pid = usp_read32(body);
    event->tid = usp_read32(body);
}

static void read_sample(const usp_perf_layout *layout, usp_reader *body, usp_event *event) {
    enum { ABI_32 = 1 };
    uint64_t type = layout->sample_type;
    event->kind = USP_EVENT_SAMPLE;
    usp_reader_skip(body, size_of_fields(type & HAS_IDENTIFIER));
    event->address = type & HAS_IP ? usp_read64(body) : 0;
    if (type & HAS_TID)
        read_thread(body, event);
    event->time = type & HAS_TIME ? usp_read64(body) : 0;
    usp_reader_skip(body, size_of_fields(type & (HAS_ADDR | HAS_ID | HAS_STREAM_ID | HAS_CPU)));
    event->amount = type & HAS_PERIOD ? usp_read64(body) : layout->period;
    if (type & HAS_READ)
        skip_counters(body, layout->read_format);
    if (type & HAS_CALLCHAIN)
        event->chain = read_items(body, usp_read64(body), 8);
    if (type & HAS_RAW)
        usp_reader_skip(body, usp_read32(body));
    if (type & HAS_BRANCH_STACK)
        skip_branches(body, layout->branch_type);
    uint64_t abi = type & HAS_REGS_USER ? usp_read64(body) : 0;
    event->has_regs_32 = abi == ABI_32;
    event->register_mask = abi ? layout->register_mask : 0;
    event->registers = usp_read_span(body, size_of_fields(event->register_mask));
    usp_span room = usp_read_span(body, type & HAS_STACK_USER ? usp_read64(body) : 0);
    event->stack = usp_span_clip(room, 0, room.size ? usp_read64(body) : 0);
}

static void read_text(usp_reader *body, usp_event *event) {
    const char *text = usp_read_string(body);
    event->text = (usp_span){(const uint8_t *)text, strlen(text) + 1};
}

static void read_mapping(uint32_t type, uint16_t misc, usp_reader *body, usp_event *event) {
    enum { LONGEST_BUILD_ID = 20 };
    read_thread(body, event);
    event->address = usp_read64(body);
    event->length = usp_read64(body);
    event->offset = usp_read64(body);
    if (type == MMAP2) {
        usp_span identity = usp_read_span(body, 24);
        if (identity.size && (misc & MISC_MMAP_BUILD_ID))
            event->build_id =
                usp_span_clip(identity, 4, usp_min(identity.data[0], LONGEST_BUILD_ID));
        else
            event->inode = field_at(identity, 8);
        usp_reader_skip(body, 8); /* prot, flags */
    }
    read_text(body, event);
    bool is_ours = event->is_kernel || (misc & MISC_MODE) == MISC_USER; /* Not a guest's. */
    event->kind = is_ours && !(misc & MISC_MMAP_DATA) ? USP_EVENT_MAP : USP_EVENT_NONE;
}

bool usp_perf_decode(const usp_perf_layout *layout, usp_span record, usp_event *event) {
    uint32_t type = usp_load32(record.data);
    uint16_t misc = usp_load16(record.data + 4);
    usp_reader body = usp_reader_at(record, USP_PERF_HEADER);
    *event = (usp_event){.is_kernel = (misc & MISC_MODE) == MISC_KERNEL};
    if (layout->has_sample_id && (layout->sample_type & HAS_TIME)) {
        uint64_t last = HAS_TIME | HAS_ID | HAS_STREAM_ID | HAS_CPU | HAS_IDENTIFIER;
        event->time = field_at(record, record.size - size_of_fields(layout->sample_type & last));
    }
    switch (type) {
    case USP_PERF_RECORD_SAMPLE:
        read_sample(layout, &body, event);
        break;
    case MMAP:
    case MMAP2:
        read_mapping(type, misc, &body, event);
        break;
    case COMM:
        event->kind = misc & MISC_COMM_EXEC ? USP_EVENT_EXEC : USP_EVENT_NAME;
        read_thread(&body, event);
        read_text(&body, event);
        break;
    case FORK:
    case EXIT:
        event->kind = type == FORK ? USP_EVENT_FORK : USP_EVENT_EXIT;
        event->pid = usp_read32(&body);
        event->parent_pid = usp_read32(&body);
        event->tid = usp_read32(&body);
        event->parent_tid = usp_read32(&body);
        break;
    case LOST:
    case LOST_SAMPLES:
        /* At its end perf repeats the total of the LOST records, in records that have no time. */
        event->kind = type == LOST || event->time ? USP_EVENT_LOST : USP_EVENT_NONE;
        usp_reader_skip(&body, type == LOST ? 8 : 0);
        event->amount = usp_read64(&body);
        break;
    default:
        break;
    }
    return !body.problem;
}

uint64_t usp_perf_register_mask(usp_cpu machine) {
    return usp_arch_for(machine)->linux_abi->perf_mask;
}

bool usp_perf_registers(const usp_event *sample, usp_cpu machine, usp_registers *registers) {
    const usp_arch *arch = usp_arch_for(machine);
    if (arch && sample->has_regs_32 && arch->word_size == 8)
        arch = arch->compat;
    usp_registers_init(registers, usp_cpu_of(arch));
    if (!arch)
        return false;
    usp_register_order order = arch->linux_abi->perf;
    uint64_t offset = 0;
    for (uint64_t left = sample->register_mask; left; left &= left - 1, offset += 8)
        if (usp_lowest_bit(left) < order.count)
            usp_registers_set(registers, order.registers[usp_lowest_bit(left)],
                              field_at(sample->registers, offset) & usp_word_mask(arch));
    return (registers->known & USP_BIT(arch->pc)) && (registers->known & USP_BIT(arch->sp));
}

usp_span usp_perf_chain(const usp_event *sample, bool of_kernel) {
    const uint64_t lowest_mark = (uint64_t)-4095, mark = (uint64_t)(of_kernel ? -128 : -512);
    usp_span chain = sample->chain;
    size_t start = 0;
    while (start < chain.size && usp_load64(chain.data + start) != mark)
        start += 8;
    size_t end = start + 8;
    while (end < chain.size && usp_load64(chain.data + end) < lowest_mark)
        end += 8;
    return usp_span_clip(chain, start + 8, end - start - 8);
}
