/* A perf.data is a header, the events' attributes, records, and last the sections that its header
 * calls features. The form for pipes has records only, and carries the rest in those. */
#include "targets/perf/data_file.h"

#include "arch/linux_abi.h"
#include "base/folder.h"
#include "base/text.h"
#include "targets/perf/backlog.h"
#include "targets/perf/choice.h"
#include "targets/perf/queue.h"

#include <inttypes.h>

#if USP_WITH_ZSTD
#include "base/import.h"

#include <zstd.h>

#define ZSTD_FUNCTIONS(F) \
    F(ZSTD_createDStream) \
    F(ZSTD_decompressStream) \
    F(ZSTD_freeDStream) \
    F(ZSTD_isError)
static USP_TABLE_OF(ZSTD_FUNCTIONS) USP_IMPORT(zstd, ZSTD, ZSTD_FUNCTIONS);
#endif

enum { PIPE_HEADER = 16, FILE_HEADER = 104, LARGEST_SECTION = 64 << 20 };
enum { MOST_EVENTS = 1 << 16, MOST_IDS = 1 << 22, LARGEST_ATTRIBUTE = 4096 };
enum { FEATURE_BUILD_ID = 2, FEATURE_ARCH = 6, FEATURE_DIR_FORMAT = 24 };
enum {
    RECORD_ATTR = 64, /* The first that is perf's own, not the kernel's. */
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83
};

/* A file of records. `perf record --threads` writes one for each of its threads. */
typedef struct {
    usp_input *input;
    void *inflater;
    USP_VECTOR(uint8_t) inflated; /* A record may span compressed ones. */
    uint64_t time;                /* Of its latest record. */
} perf_part;

typedef struct {
    const char *path;
    perf_part *part; /* The one that is being read. */
    bool has_more_parts;
    const usp_read_options *options;
    usp_error *error;
    usp_machine machine;
    usp_event_queue queue;
    usp_perf_choice events;
    usp_interner ids;         /* Each with the index of its layout. */
    uint64_t id_count;        /* With repeats. */
    bool has_begun;           /* The events are all known. */
    USP_VECTOR(uint8_t) held; /* Records that wait for the choice among the events. */
    const char *damage;       /* Why reading stopped early. */
    bool has_cpu;
} perf_file;

bool usp_is_perf_data(usp_span start) {
    return usp_span_has_prefix(start, USP_LITERAL("PERFILE2")) ||
           usp_span_has_prefix(start, USP_LITERAL("2ELIFREP"));
}

static usp_status add_ids(perf_file *file, size_t layout, usp_span ids) {
    if ((file->id_count += ids.size / sizeof(uint64_t)) > MOST_IDS)
        return usp_fail(file->error, USP_ERROR_LIMIT, "its events have over %d ids, the limit",
                        MOST_IDS);
    for (size_t at = 0; at + sizeof(uint64_t) <= ids.size; at += sizeof(uint64_t)) {
        size_t *index = usp_intern_value(&file->ids, ids.data + at, sizeof(uint64_t));
        if (!index)
            return usp_fail_no_memory(file->error);
        *index = layout;
    }
    return USP_OK;
}

static usp_status add_layout(perf_file *file, usp_span attr) {
    if (file->events.all.count == MOST_EVENTS)
        return usp_fail(file->error, USP_ERROR_LIMIT, "it has over %d events, the limit",
                        MOST_EVENTS);
    return usp_vector_push(&file->events.all, (usp_perf_event){.layout = usp_perf_layout_of(attr)})
               ? USP_OK
               : usp_fail_no_memory(file->error);
}

/* perf asks for all of a CPU's general registers, and for some more. */
static usp_cpu cpu_with_registers(uint64_t mask) {
    const usp_arch *best = NULL;
    for (const usp_arch *const *arch = usp_all_archs; *arch; arch++) {
        uint64_t general = (*arch)->linux_abi->perf_mask;
        if (!(general & ~mask) && (!best || general > best->linux_abi->perf_mask))
            best = *arch;
    }
    return usp_cpu_of(best);
}

static void adopt_choice(perf_file *file) {
    const usp_perf_layout *chosen = &file->events.all.items[file->events.chosen - 1].layout;
    file->machine.is_monotonic = chosen->is_monotonic;
    /* A file whose writer was killed has no features, but the registers tell the CPU too. */
    uint64_t mask = chosen->register_mask;
    if (!file->has_cpu)
        file->machine.cpu = cpu_with_registers(mask);
}

static usp_status begin_records(perf_file *file) {
    file->has_begun = true;
    usp_status status = usp_choice_begin(&file->events, file->options->event, file->error);
    if (file->events.chosen)
        adopt_choice(file);
    return status;
}

static usp_status read_arch(perf_file *file, usp_span section) {
    const char *name = usp_span_string(section, sizeof(uint32_t));
    if (!name || !*name)
        return USP_OK;
    file->has_cpu = true;
    file->machine.cpu = usp_cpu_of(usp_arch_named(name));
    if (!file->machine.cpu)
        return usp_fail(file->error, USP_ERROR_UNSUPPORTED,
                        "it was recorded on %.32s, which cannot be unwound", name);
    return USP_OK;
}

static usp_status read_build_ids(perf_file *file, usp_span records) {
    enum { ID_AT = 12, LONGEST_ID = 20, PATH_AT = 36, HAS_SIZE = 1 << 15 };
    while (records.size > PATH_AT) {
        usp_span record = usp_span_clip(records, 0, usp_load16(records.data + 6));
        const char *path = usp_span_string(record, PATH_AT);
        if (!path)
            break;
        usp_span id = usp_span_clip(record, ID_AT, LONGEST_ID);
        if (usp_load16(record.data + 4) & HAS_SIZE)
            id.size = usp_clamp(record.data[ID_AT + LONGEST_ID], LONGEST_ID);
        else if (!usp_load32(id.data + 16)) /* Older versions pad an MD5 id. */
            id.size = 16;
        if (!usp_machine_expect_id(&file->machine, path, id))
            return usp_fail_no_memory(file->error);
        records = usp_span_from(records, record.size);
    }
    return USP_OK;
}

static usp_status read_feature(perf_file *file, uint64_t feature, usp_span section) {
    return feature == FEATURE_ARCH       ? read_arch(file, section)
           : feature == FEATURE_BUILD_ID ? read_build_ids(file, section)
                                         : USP_OK;
}

static usp_perf_event *event_of(const perf_file *file, usp_span record) {
    usp_perf_event *all = file->events.all.items;
    if (file->events.all.count == 1)
        return all;
    uint64_t id = usp_perf_record_id(&all->layout, record);
    uint32_t known = usp_intern_find(&file->ids, &id, sizeof id);
    return all + (known ? *(size_t *)usp_interned_value(&file->ids, known) : 0);
}

static bool is_sample(usp_span record) {
    return usp_load32(record.data) == USP_PERF_RECORD_SAMPLE;
}

/* A record of the kernel's, or the end of a round. */
static usp_status apply_record(perf_file *file, usp_span record) {
    if (usp_load32(record.data) == RECORD_FINISHED_ROUND)
        return file->has_more_parts ? USP_OK : usp_queue_end_round(&file->queue, file->error);
    const usp_perf_event *source = event_of(file, record);
    if (is_sample(record) && !source->is_read)
        return USP_OK;
    usp_event event;
    if (!usp_perf_decode(&source->layout, record, &event)) {
        file->damage = "a record is shorter than its fields";
        return USP_OK;
    }
    file->part->time = usp_max(file->part->time, event.time);
    if (is_sample(record))
        event.amount /= usp_max(source->overlap[event.is_kernel], 1);
    return usp_queue_push(&file->queue, &event, file->error);
}

static usp_status release_held(perf_file *file) {
    usp_choice_settle(&file->events);
    adopt_choice(file);
    usp_status status = USP_OK;
    usp_span left = {file->held.items, file->held.count};
    for (size_t size; status == USP_OK && left.size; left = usp_span_from(left, size)) {
        size = usp_load16(left.data + 6);
        status = apply_record(file, usp_span_clip(left, 0, size));
    }
    usp_free(file->held.items);
    memset(&file->held, 0, sizeof file->held);
    return status;
}

/* Only the samples show which events have any, and a pipe cannot be read twice. */
static usp_status take_in_turn(perf_file *file, usp_span record) {
    enum { MOST_HELD = 32 << 20 };
    usp_status status = file->has_begun ? USP_OK : begin_records(file);
    if (status != USP_OK)
        return status;
    if (is_sample(record))
        event_of(file, record)->samples++;
    if (file->events.chosen)
        return apply_record(file, record);
    file->part->time++; /* Until records are decoded, the parts take turns. */
    if (!usp_vector_reserve(&file->held, record.size))
        return usp_fail_no_memory(file->error);
    memcpy(file->held.items + file->held.count, record.data, record.size);
    file->held.count += record.size;
    return file->held.count < MOST_HELD ? USP_OK : release_held(file);
}

static usp_status read_record(perf_file *file, usp_span record) {
    uint32_t type = usp_load32(record.data);
    usp_reader body = usp_reader_at(record, USP_PERF_HEADER);
    switch (type) {
    case RECORD_ATTR: {
        usp_reader_skip(&body, sizeof(uint32_t));
        usp_span attr = usp_span_clip(record, USP_PERF_HEADER, usp_read32(&body));
        usp_status status = add_layout(file, attr);
        return status != USP_OK ? status
                                : add_ids(file, file->events.all.count - 1,
                                          usp_span_from(record, USP_PERF_HEADER + attr.size));
    }
    case RECORD_BUILD_ID:
        return read_build_ids(file, record);
    case RECORD_FEATURE:
        return read_feature(file, usp_read64(&body), usp_span_from(record, 16));
    case RECORD_FINISHED_ROUND:
        return file->has_begun ? take_in_turn(file, record) : USP_OK;
    default:
        return type < RECORD_ATTR ? take_in_turn(file, record) : USP_OK;
    }
}

/* The size of the record that `bytes` begin with; 0 if its header is cut or damaged. */
static size_t record_size(perf_file *file, usp_span bytes) {
    if (bytes.size < USP_PERF_HEADER)
        return 0;
    size_t size = usp_load16(bytes.data + 6);
    if (size < USP_PERF_HEADER)
        file->damage = "a record has no size";
    return file->damage ? 0 : size;
}

#if USP_WITH_ZSTD

static usp_status read_inflated(perf_file *file) {
    usp_span left = {file->part->inflated.items, file->part->inflated.count};
    usp_status status = USP_OK;
    for (size_t size; status == USP_OK && (size = record_size(file, left)) && size <= left.size;
         left = usp_span_from(left, size))
        status = read_record(file, usp_span_clip(left, 0, size));
    if (left.size)
        memmove(file->part->inflated.items, left.data, left.size);
    file->part->inflated.count = left.size;
    return status;
}

static usp_status read_compressed(perf_file *file, usp_span packed) {
    enum { CHUNK = 256 << 10 };
    usp_status status = usp_import(&zstd.library, file->error);
    if (status != USP_OK)
        return status;
    if (!file->part->inflater && !(file->part->inflater = zstd.ZSTD_createDStream()))
        return usp_fail_no_memory(file->error);
    ZSTD_inBuffer from = {packed.data, packed.size, 0};
    for (bool has_more = true; has_more && status == USP_OK && !file->damage;) {
        if (!usp_vector_reserve(&file->part->inflated, CHUNK))
            return usp_fail_no_memory(file->error);
        ZSTD_outBuffer to = {file->part->inflated.items + file->part->inflated.count, CHUNK, 0};
        if (zstd.ZSTD_isError(zstd.ZSTD_decompressStream(file->part->inflater, &to, &from)))
            file->damage = "a compressed record is damaged";
        file->part->inflated.count += to.pos;
        has_more = from.pos < from.size || to.pos == to.size;
        status = read_inflated(file);
    }
    return status;
}

static void free_inflater(perf_part *part) {
    if (part->inflater)
        zstd.ZSTD_freeDStream(part->inflater);
}

#else

static usp_status read_compressed(perf_file *file, usp_span packed) {
    (void)packed;
    return usp_fail(file->error, USP_ERROR_UNSUPPORTED,
                    "it is compressed, and this build has no zstd; record without -z");
}

static void free_inflater(perf_part *part) {
    (void)part;
}

#endif

/* Some records wrap others, and some are followed by data that their size leaves out. */
static usp_status read_outer_record(perf_file *file, usp_span record) {
    uint32_t type = usp_load32(record.data);
    usp_reader body = usp_reader_at(record, USP_PERF_HEADER);
    if (type == RECORD_COMPRESSED)
        return read_compressed(file, usp_span_from(record, USP_PERF_HEADER));
    if (type == RECORD_COMPRESSED2)
        return read_compressed(file, usp_span_clip(record, 16, usp_read64(&body)));
    if (type != RECORD_TRACING_DATA && type != RECORD_AUXTRACE)
        return read_record(file, record);
    uint64_t size = type == RECORD_AUXTRACE ? usp_read64(&body) : usp_read32(&body);
    if (size > INT64_MAX || !usp_input_seek(file->part->input, file->part->input->offset + size))
        file->damage = "it ends inside a record";
    return USP_OK;
}

static usp_status read_next_record(perf_file *file) {
    usp_input *input = file->part->input;
    size_t size = record_size(file, usp_input_peek(input, USP_PERF_HEADER));
    usp_span record = usp_input_take(input, size);
    if (size && record.size == size)
        return read_outer_record(file, record);
    file->damage = file->damage ? file->damage : "it ends early";
    return USP_OK;
}

static bool has_ended(usp_input *input) {
    return !usp_input_peek(input, USP_PERF_HEADER).size;
}

/* Always from the part that is furthest behind, so that the queue can put the records in order. */
static usp_status merge_parts(perf_file *file, perf_part *parts, size_t count) {
    perf_part *first = file->part;
    usp_status status = USP_OK;
    while (status == USP_OK && !file->damage) {
        file->part = NULL;
        for (perf_part *part = parts; part < parts + count; part++)
            if ((!file->part || part->time < file->part->time) && !has_ended(part->input))
                file->part = part;
        if (!file->part)
            break;
        status = read_next_record(file);
    }
    file->part = first;
    return status;
}

/* They lie beside the file, as data.0, data.1 and so on. */
static usp_status read_other_parts(perf_file *file) {
    enum { MOST_PARTS = 4096 };
    perf_part *parts = usp_alloc(MOST_PARTS, sizeof *parts);
    usp_status status = parts ? USP_OK : usp_fail_no_memory(file->error);
    size_t count = 0;
    for (bool exists = true; status == USP_OK && exists && count < MOST_PARTS; count += exists) {
        uint64_t modified_ns;
        char *path = usp_format_string("%s.%zu", file->path, count);
        exists = path && usp_path_modified(path, &modified_ns) &&
                 (parts[count].input = usp_alloc(1, sizeof(usp_input)));
        if (exists)
            status = usp_input_open_regular(parts[count].input, path, file->error);
        else if (!path || usp_path_modified(path, &modified_ns))
            status = usp_fail_no_memory(file->error);
        usp_free(path);
    }
    if (status == USP_OK && !count)
        status = usp_fail(file->error, USP_ERROR_NOT_FOUND,
                          "its samples are in data.0 and so on, which are not beside it; name the "
                          "folder that `perf record --threads` wrote");
    if (status == USP_OK)
        status = merge_parts(file, parts, count);
    for (size_t i = 0; i < count; i++) {
        status = usp_input_finish(parts[i].input, status, "one of its files", file->error);
        free_inflater(&parts[i]);
        usp_free(parts[i].inflated.items);
        usp_free(parts[i].input);
    }
    usp_free(parts);
    return status;
}

/* `end` is 0 if the records go on to the end of the input. */
static usp_status read_records(perf_file *file, uint64_t end) {
    usp_input *input = file->part->input;
    usp_status status = USP_OK;
    while (status == USP_OK && !file->damage && (end ? input->offset < end : !has_ended(input))) {
        uint64_t start = input->offset;
        status = read_next_record(file);
        if (start >> 20 != input->offset >> 20)
            file->options->on_progress(file->options->context, input->offset, input->size);
    }
    if (status == USP_OK && file->has_more_parts)
        status = read_other_parts(file);
    if (status == USP_OK && !file->has_begun)
        status = begin_records(file);
    if (status == USP_OK && !file->events.chosen)
        status = release_held(file);
    return status == USP_OK ? usp_queue_drain(&file->queue, file->error) : status;
}

/* Empty unless it is whole. Valid until the input is next used. */
static usp_span read_section(perf_file *file, uint64_t offset, uint64_t size) {
    if (size > LARGEST_SECTION || !usp_input_seek(file->part->input, offset))
        return (usp_span){0};
    usp_span bytes = usp_input_take(file->part->input, (size_t)size);
    return bytes.size == size ? bytes : (usp_span){0};
}

/* The section that an offset and a size at `at` describe. */
static usp_span read_indirect(perf_file *file, uint64_t at) {
    usp_span place = read_section(file, at, 16);
    return place.size ? read_section(file, usp_load64(place.data), usp_load64(place.data + 8))
                      : place;
}

static usp_status read_attributes(perf_file *file, uint64_t offset, uint64_t size, uint64_t each) {
    if (each <= 16 || each > LARGEST_ATTRIBUTE)
        return usp_fail(file->error, USP_ERROR_FORMAT, "its header is damaged");
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < size / each; i++, offset += each) {
        usp_span attr = read_section(file, offset, each - 16);
        status = attr.size ? add_layout(file, attr)
                           : usp_fail(file->error, USP_ERROR_FORMAT, "it ends inside its header");
        if (status == USP_OK)
            status = add_ids(file, i, read_indirect(file, offset + each - 16));
    }
    return status;
}

static usp_status read_features(perf_file *file, uint64_t table, uint64_t present) {
    usp_status status = USP_OK;
    for (; status == USP_OK && present; present &= present - 1, table += 16) {
        unsigned feature = usp_lowest_bit(present);
        if (feature == FEATURE_ARCH || feature == FEATURE_BUILD_ID)
            status = read_feature(file, feature, read_indirect(file, table));
    }
    return status;
}

static usp_status read_file(perf_file *file) {
    usp_reader header = usp_reader_at(usp_input_peek(file->part->input, FILE_HEADER), 0);
    if (usp_read_span(&header, 8).data[0] != 'P')
        return usp_fail(file->error, USP_ERROR_UNSUPPORTED, "it is from a big-endian machine");
    if (usp_read64(&header) == PIPE_HEADER) {
        usp_input_take(file->part->input, PIPE_HEADER);
        return read_records(file, 0);
    }
    uint64_t attr_size = usp_read64(&header), attrs = usp_read64(&header);
    uint64_t attrs_size = usp_read64(&header), data = usp_read64(&header);
    uint64_t data_size = usp_read64(&header);
    usp_reader_skip(&header, 16);
    uint64_t features = usp_read64(&header);
    if (header.problem)
        return usp_fail(file->error, USP_ERROR_FORMAT, "it ends inside its header");
    if (!file->part->input->size)
        return usp_fail(file->error, USP_ERROR_UNSUPPORTED,
                        "only the output of `perf record -o -` can be read from a pipe; name the "
                        "file instead");
    file->has_more_parts = features & USP_BIT(FEATURE_DIR_FORMAT);
    usp_status status = read_attributes(file, attrs, attrs_size, attr_size);
    if (status == USP_OK && data_size)
        status = read_features(file, data + data_size, features);
    if (status == USP_OK && !usp_input_seek(file->part->input, data))
        return usp_fail(file->error, USP_ERROR_FORMAT, "it ends before its records");
    if (status == USP_OK)
        status = read_records(file, data_size ? data + data_size : 0);
    if (!data_size && !file->damage)
        file->damage = "perf did not finish it";
    return status;
}

static void warn(const perf_file *file, const char *what, const char *why) {
    usp_error note;
    usp_error_set(&note, USP_OK, "%s: %s", what, why);
    file->options->on_warning(file->options->context, note.message);
}

static void tell_of_gaps(const perf_file *file) {
    char what[80];
    usp_text text = usp_text_in(what, sizeof what);
    usp_text_add(&text, "read up to offset %" PRIu64, file->part->input->offset);
    if (file->damage)
        warn(file, what, file->damage);
    text = usp_text_in(what, sizeof what);
    usp_text_add(&text, "event %zu of %zu was read", file->events.chosen, file->events.all.count);
    if (usp_choice_left_out(&file->events))
        warn(file, what, "the samples of those that measure something else were left out");
    if (file->machine.kernel.problem)
        warn(file, "kernel frames have no names", file->machine.kernel.problem);
}

usp_status usp_read_perf_data(usp_input *input, const char *path, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error) {
    perf_part first = {.input = input};
    perf_file file = {path, &first, false, options, error, .ids = {.value_size = sizeof(size_t)}};
    usp_machine_init(&file.machine);
    file.machine.provider = (usp_provider){options->provider, options->provider_context};
    usp_backlog backlog;
    usp_backlog_init(&backlog, &file.machine, options);
    file.queue.machine = &file.machine;
    usp_status status = usp_backlog_finish(&backlog, read_file(&file), error);
    if (status == USP_OK)
        tell_of_gaps(&file);
    const usp_perf_choice *events = &file.events;
    bool counts_time = events->chosen && events->all.items[events->chosen - 1].layout.counts_time;
    *summary = (usp_read_summary){
        .unit = counts_time ? USP_UNIT_CPU_NS : USP_UNIT_EVENTS,
        .samples = file.machine.samples,
        .lost = file.machine.lost,
        .is_cut = file.damage != NULL,
        .gaps = counts_time && !usp_choice_sees_kernel(events) ? USP_GAP_KERNEL : 0};
    free_inflater(&first);
    usp_free(first.inflated.items);
    usp_free(file.events.all.items);
    usp_free(file.held.items);
    usp_interner_free(&file.ids);
    usp_queue_free(&file.queue);
    return usp_machine_finish(&file.machine, status, error);
}
