/* Two passes: forward to learn what existed when, and backward to make the samples. */
#include "targets/etl/trace.h"

#include "targets/etl/buffers.h"
#include "targets/etl/health.h"
#include "targets/etl/heaps.h"
#include "targets/etl/stacks.h"
#include "targets/etl/system.h"

#include <inttypes.h>
#include <stdarg.h>

enum { MOST_MENTIONS = 16 << 20 };

typedef struct {
    const usp_read_options *options;
    usp_read_summary *summary;
    usp_etl_header header;
    usp_measure measure;
    uint64_t counts[USP_RECORD_KINDS], mentions;
    usp_etl_buffers buffers;
    usp_etl_system system;
    usp_etl_stacks stacks;
    usp_etl_heaps heaps;
    usp_sample_frame frames[1 + (USP_ETL_MOST_PARTS + 1) * USP_ETL_DEEPEST_PART];
} trace;

static void warn(const trace *self, const char *format, ...) USP_PRINTF(2, 3);
static void warn(const trace *self, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    self->options->on_warning(self->options->context, text);
}

static usp_status survey(void *context, const usp_etl_record *record, uint16_t processor,
                         usp_error *error) {
    (void)processor;
    trace *self = context;
    self->counts[record->kind]++;
    if (record->kind >= USP_RECORD_SAMPLE)
        return USP_OK;
    if (++self->mentions > MOST_MENTIONS)
        return usp_fail(error, USP_ERROR_LIMIT,
                        "it has over 16 million events of processes, threads, images and methods");
    return usp_etl_system_note(&self->system, record) ? USP_OK : usp_fail_no_memory(error);
}

static size_t add_part(trace *self, size_t count, const usp_stack_part *part) {
    for (size_t i = 0; i < part->count; i++, count++) {
        /* The first address of a part is where the thread was interrupted, or left user mode. */
        bool is_first = !i || usp_etl_is_high(&self->system, part->addresses[i - 1]) !=
                                  usp_etl_is_high(&self->system, part->addresses[i]);
        self->frames[count] = (usp_sample_frame){.offset = part->addresses[i],
                                                 .flags = is_first ? 0 : USP_FRAME_AFTER_CALL};
    }
    return count;
}

static size_t join_parts(trace *self, const usp_etl_record *event, const usp_logged_stack *stack) {
    size_t count = 0;
    if (event->kind == USP_RECORD_SAMPLE &&
        (!stack->count || stack->parts[0]->addresses[0] != event->address))
        self->frames[count++] = (usp_sample_frame){.offset = event->address};
    for (size_t i = 0; i < stack->count; i++)
        count = add_part(self, count, stack->parts[i]);
    bool ends_in_kernel =
        stack->count && usp_etl_is_high(&self->system, self->frames[count - 1].offset);
    if (ends_in_kernel && !event->is_interrupt && stack->shared)
        count = add_part(self, count, stack->shared);
    return count;
}

static uint64_t nanoseconds(const usp_etl_header *header, uint64_t time) {
    uint64_t ticks = time - usp_min(time, header->start), rate = header->ticks_a_second;
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
}

static usp_status emit(trace *self, const usp_etl_record *event, uint16_t processor,
                       usp_error *error) {
    bool is_heap = event->kind != USP_RECORD_SAMPLE;
    usp_logged_stack stack = usp_etl_stack_of(&self->stacks, event, processor);
    uint32_t pid = event->pid;
    if (!is_heap && !usp_etl_pid_of(&self->system, event->thread_id, event->time, &pid))
        pid = stack.pid;
    char name[512];
    usp_etl_name_thread(&self->system, pid, event->thread_id, event->time, name, sizeof name);
    usp_sample sample = {
        .size = sizeof sample,
        .pid = pid,
        .thread_id = event->thread_id,
        .time_ns = nanoseconds(&self->header, event->time),
        .count = 1,
        .weight = is_heap ? event->size : usp_etl_interval_ns(&self->system, event->time),
        .thread_name = name,
        .frames = self->frames,
        .frame_count = join_parts(self, event, &stack),
    };
    usp_etl_locate(&self->system, pid, event->time, self->frames, sample.frame_count);
    usp_etl_evidence evidence = {
        .is_heap = is_heap,
        .has_stacks = self->counts[USP_RECORD_STACK] || self->counts[USP_RECORD_STACK_KEY],
        .has_images = self->counts[USP_RECORD_IMAGE] != 0,
        .is_logged = stack.count != 0,
        .lacks_key = stack.lacks_key,
        .has_user_mode = pid != USP_IDLE_PID && pid != USP_SYSTEM_PID && !event->is_interrupt,
        .word_size = self->header.word_size,
    };
    usp_etl_judge(&evidence, &sample);
    self->summary->samples++;
    return self->options->on_sample(self->options->context, &sample, error);
}

static usp_status take(void *context, const usp_etl_record *record, uint16_t processor,
                       usp_error *error) {
    trace *self = context;
    bool is_wanted = false;
    if (record->kind == USP_RECORD_SAMPLE) {
        /* A CPU with nothing to do is sampled too, but the interrupts that it serves are work. */
        is_wanted = self->measure == USP_MEASURE_CPU && (record->thread_id || record->is_interrupt);
    } else if (record->kind < USP_RECORD_ALLOCATE) {
        return usp_etl_stacks_note(&self->stacks, record, processor, error);
    } else if (self->measure == USP_MEASURE_ALLOCATIONS) {
        is_wanted = record->kind == USP_RECORD_ALLOCATE || record->kind == USP_RECORD_RESIZE;
    } else if (self->measure == USP_MEASURE_HEAP &&
               !usp_etl_heaps_note(&self->heaps, record, &is_wanted)) {
        return usp_fail_no_memory(error);
    }
    return is_wanted ? emit(self, record, processor, error) : USP_OK;
}

static void tell_of_damage(trace *self) {
    const usp_etl_buffers *buffers = &self->buffers;
    const usp_etl_header *header = &self->header;
    /* A circular file has fewer buffers than were written. */
    bool is_cut =
        buffers->is_cut || (!header->is_circular && buffers->count < header->buffer_count);
    self->summary->is_cut = is_cut || buffers->damaged;
    self->summary->lost = header->lost_events;
    if (is_cut)
        warn(self, "it is cut or damaged in buffer %" PRIu64 "; what came before is read",
             buffers->count);
    if (buffers->damaged)
        warn(self, "%" PRIu64 " of its %" PRIu64 " buffers are damaged, and are read in part",
             buffers->damaged, buffers->count);
    if (header->lost_events || header->lost_buffers)
        warn(self,
             "Windows lost %" PRIu32 " events and %" PRIu32 " buffers; record with more and larger "
             "buffers, as in `xperf -BufferSize 1024 -MinBuffers 256`",
             header->lost_events, header->lost_buffers);
    if (self->counts[USP_RECORD_IMAGE] && !self->counts[USP_RECORD_DEBUG_ID])
        self->summary->remedy =
            "The trace was not merged, so it has no PDB ids, and PDBs are found only through their "
            "binaries. Run `xperf -merge trace.etl merged.etl` on the machine that recorded it.";
}

static usp_status choose_measure(trace *self, usp_error *error) {
    uint64_t samples = self->counts[USP_RECORD_SAMPLE];
    uint64_t allocations = self->counts[USP_RECORD_ALLOCATE] + self->counts[USP_RECORD_RESIZE];
    usp_measure wanted = self->options->measure;
    self->measure = wanted ? wanted : allocations && !samples ? USP_MEASURE_HEAP : USP_MEASURE_CPU;
    bool is_cpu = self->measure == USP_MEASURE_CPU;
    self->summary->unit = is_cpu ? USP_UNIT_CPU_NS : USP_UNIT_BYTES;
    if (!(is_cpu ? samples : allocations))
        return usp_fail(error, USP_ERROR_FORMAT,
                        "the trace has no %s%s; record with `wpr -start %s`",
                        is_cpu ? "CPU samples" : "heap events",
                        self->summary->is_cut ? " before the damage" : "", is_cpu ? "CPU" : "Heap");
    if (!wanted && allocations)
        warn(self, "it has %" PRIu64 " heap allocations; %s", allocations,
             is_cpu ? "`--measure heap` shows those instead of CPU samples"
                    : "these were never freed, and `--measure allocations` shows all");
    return USP_OK;
}

static usp_status read_trace(trace *self, usp_error *error) {
    const usp_read_options *options = self->options;
    usp_status status = usp_etl_read_forward(&self->buffers, survey, self, error);
    if (status != USP_OK)
        return status;
    tell_of_damage(self);
    status = choose_measure(self, error);
    if (status != USP_OK)
        return status;
    if (!usp_etl_system_seal(&self->system,
                             (usp_provider){options->provider, options->provider_context}))
        return usp_fail_no_memory(error);
    return usp_etl_read_backward(&self->buffers, take, self, error);
}

usp_status usp_read_etl(usp_input *input, const usp_read_options *options,
                        usp_read_summary *summary, usp_error *error) {
    trace *self = usp_alloc(1, sizeof *self);
    if (!self)
        return usp_fail_no_memory(error);
    self->options = options;
    self->summary = summary;
    self->buffers = (usp_etl_buffers){.input = input, .options = options};
    usp_etl_read_header(usp_input_peek(input, USP_ETL_TELLING_START), &self->header);
    self->system.word_size = self->header.word_size;
    usp_status status = read_trace(self, error);
    usp_free(self->buffers.places.items);
    usp_etl_stacks_free(&self->stacks);
    usp_etl_heaps_free(&self->heaps);
    usp_etl_system_free(&self->system);
    usp_free(self);
    return status;
}
