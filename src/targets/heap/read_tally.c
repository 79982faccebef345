#include "targets/heap/read_tally.h"

#include "targets/heap/tally.h"

/* The entry at `at` and its kind; empty at the end, and where the tally is damaged. */
static usp_span entry_at(usp_span tally, uint64_t at, uint32_t *kind) {
    usp_tally_entry entry = {0};
    if (usp_span_holds(tally, at, sizeof entry))
        memcpy(&entry, tally.data + at, sizeof entry);
    *kind = entry.kind;
    return entry.size >= sizeof entry && usp_span_holds(tally, at, entry.size)
               ? usp_span_clip(tally, at, entry.size)
               : (usp_span){0};
}

static void copy_start(void *to, size_t size, usp_span from) {
    memset(to, 0, size);
    if (from.size)
        memcpy(to, from.data, usp_clamp(from.size, size));
}

static bool add_module(usp_tally_reader *reader, usp_machine *machine, usp_span entry) {
    enum { LONGEST = 4400 };
    usp_tally_module module;
    char texts[LONGEST + 2] = "";
    copy_start(&module, sizeof module, entry);
    copy_start(texts, LONGEST, usp_span_from(entry, sizeof module));
    usp_code_mapping mapping = {.range = {module.base, module.base + module.length},
                                .path = usp_intern_text(&machine->texts, texts + strlen(texts) + 1),
                                .build_id = usp_intern_text(&machine->texts, texts)};
    const usp_binary *binary = mapping.path && mapping.build_id
                                   ? usp_machine_binary(machine, reader->pid, &mapping)
                                   : NULL;
    if (binary && machine->sink.on_module)
        machine->sink.on_module(machine->sink.context, binary->module);
    return binary && usp_vector_push(&reader->modules, binary->module);
}

usp_status usp_tally_find_modules(usp_tally_reader *reader, usp_machine *machine, usp_span tally,
                                  usp_error *error) {
    uint32_t kind;
    reader->scanned = usp_max(reader->scanned, sizeof(usp_tally));
    for (usp_span entry; (entry = entry_at(tally, reader->scanned, &kind)).size;
         reader->scanned += entry.size)
        if (kind == USP_TALLY_MODULE && reader->modules.count < UINT16_MAX &&
            !add_module(reader, machine, entry))
            return usp_fail_no_memory(error);
    return USP_OK;
}

typedef struct {
    const usp_tally_reader *reader;
    usp_tally header;
    USP_VECTOR(usp_tally_thread) threads;
    usp_sample_frame *frames; /* The stack ends where these do. */
    size_t depth;
} site_reader;

static bool read_frames(site_reader *state, const usp_tally_site *site, usp_span packed) {
    size_t fresh = packed.size / sizeof(uint64_t);
    if (site->shared > state->depth || fresh > USP_TALLY_DEPTH - site->shared)
        return false;
    state->depth = site->shared + fresh;
    usp_sample_frame *frames = state->frames + USP_TALLY_DEPTH - state->depth;
    for (size_t i = 0; i < fresh; i++) {
        uint64_t frame = usp_load64(packed.data + i * sizeof frame);
        uint64_t module = frame >> USP_TALLY_OFFSET_BITS;
        if (module > state->reader->modules.count)
            return false;
        frames[i] = (usp_sample_frame){frame % USP_BIT(USP_TALLY_OFFSET_BITS),
                                       module ? state->reader->modules.items[module - 1] : NULL,
                                       .flags = USP_FRAME_AFTER_CALL};
    }
    return true;
}

/* False if the site is damaged. */
static bool read_site(site_reader *state, usp_span entry, usp_sample *sample) {
    usp_tally_site site;
    copy_start(&site, sizeof site, entry);
    if (site.heap >= USP_TALLY_HEAPS || !site.thread || site.thread > state->threads.count ||
        !read_frames(state, &site, usp_span_from(entry, sizeof site)))
        return false;
    usp_tally_heap *heap = &state->header.heaps[site.heap];
    usp_tally_thread *thread = &state->threads.items[site.thread - 1];
    heap->name[sizeof heap->name - 1] = thread->name[sizeof thread->name - 1] = 0;
    usp_tally_sum peak = site.peak_number == heap->peak_number ? site.at_peak : site.live;
    *sample = (usp_sample){.size = sizeof *sample,
                           .stop = site.stop,
                           .pid = state->reader->pid,
                           .thread_id = (uint32_t)thread->id,
                           .count = site.allocated.count,
                           .weight = site.allocated.bytes,
                           .thread_name = thread->name,
                           .frames = state->frames + USP_TALLY_DEPTH - state->depth,
                           .frame_count = state->depth,
                           .heap = heap->name,
                           .peak_count = peak.count,
                           .peak_bytes = peak.bytes,
                           .leaked_count = site.live.count,
                           .leaked_bytes = site.live.bytes};
    return true;
}

usp_status usp_tally_deliver(usp_tally_reader *reader, usp_machine *machine, usp_span tally,
                             usp_error *error) {
    site_reader state = {reader,
                         .frames = usp_realloc(NULL, USP_TALLY_DEPTH, sizeof *state.frames)};
    usp_status status = state.frames ? usp_tally_find_modules(reader, machine, tally, error)
                                     : usp_fail_no_memory(error);
    copy_start(&state.header, sizeof state.header, tally);
    machine->lost += state.header.lost;
    uint64_t at = sizeof(usp_tally);
    uint32_t kind;
    for (usp_span entry; status == USP_OK && (entry = entry_at(tally, at, &kind)).size;
         at += entry.size) {
        usp_tally_thread thread;
        usp_sample sample = {0};
        if (kind == USP_TALLY_THREAD) {
            copy_start(&thread, sizeof thread, entry);
            status = usp_vector_push(&state.threads, thread) ? USP_OK : usp_fail_no_memory(error);
        } else if (kind == USP_TALLY_SITE && !read_site(&state, entry, &sample)) {
            break;
        } else if (sample.count) {
            status = usp_machine_deliver(machine, &sample, error);
        }
    }
    /* The program has overwritten it. How much is gone cannot be told, but that some is can. */
    machine->lost += status == USP_OK && at < tally.size;
    usp_free(state.threads.items);
    usp_free(state.frames);
    return status;
}
