/* The call trees of `sample` and spindump as samples: one for each node that has some of its own.
 */
#include "base/intern.h"
#include "base/text.h"
#include "targets/apple/source.h"

enum { DEEPEST = 1 << 16 };

typedef struct {
    const usp_read_options *options;
    usp_read_summary *summary;
    usp_interner by_identity; /* Modules, which the processes of a spindump share. */
    /* Of the process at hand. */
    usp_apple_report report;
    USP_VECTOR(usp_module *) modules;
    /* The path from the root, which is the last of `frames`. */
    const usp_apple_frame *nodes[DEEPEST];
    uint64_t own_counts[DEEPEST];
    usp_sample_frame frames[DEEPEST];
} reader;

static usp_module *module_for(reader *self, const usp_apple_image *image) {
    usp_apple_module described;
    usp_apple_describe_image(image, &described);
    char key[512];
    usp_text text = usp_text_in(key, sizeof key);
    usp_text_add(&text, "%s %.400s", image->uuid, image->name ? image->name : "");
    usp_module **module = (usp_module **)usp_intern_value(&self->by_identity, key, text.length);
    described.info.base = 0;
    /* A size that only frames tell of may be larger in the next process. */
    described.info.length = usp_max(described.info.length, UINT32_MAX);
    if (module && !*module && (*module = usp_module_create(&described.info, NULL, false)))
        (*module)->provider =
            (usp_provider){self->options->provider, self->options->provider_context};
    return module ? *module : NULL;
}

static usp_sample_frame frame_of(const reader *self, const usp_apple_frame *node) {
    usp_sample_frame frame = {.offset = node->pc, .name = node->function};
    if (node->image) {
        frame.module = self->modules.items[node->image - 1];
        frame.offset -= self->report.images.items[node->image - 1].base;
    }
    frame.flags = node->is_kernel ? USP_FRAME_KERNEL : 0;
    if (node->function)
        frame.flags |=
            USP_FRAME_FALLBACK_NAME |
            (usp_apple_name_is_doubtful(&self->report, node) ? USP_FRAME_NEAREST_NAME : 0);
    return frame;
}

/* Leaves the innermost node of a path. */
static usp_status leave(reader *self, usp_sample sample, size_t depth, usp_error *error) {
    usp_sample_frame *frames = &self->frames[DEEPEST - depth];
    sample.count = self->own_counts[depth - 1];
    if (!sample.count)
        return USP_OK;
    frames->flags &= ~(uint32_t)USP_FRAME_AFTER_CALL;
    sample.frames = frames;
    sample.frame_count = depth;
    sample.weight = sample.count * usp_max(self->report.interval_ns, 1);
    sample.stop = usp_apple_stop(&self->report, self->nodes[0]);
    if (sample.stop != USP_STOP_COMPLETE)
        sample.remedy = "Apple's tool did not reach the start of the thread. It follows frame "
                        "pointers, so build with -fno-omit-frame-pointer.";
    self->summary->samples += sample.count;
    return self->options->on_sample(self->options->context, &sample, error);
}

static void enter(reader *self, const usp_apple_frame *node, size_t depth) {
    if (depth) {
        /* Where user code was left for the kernel is no return address. */
        usp_sample_frame *caller = &self->frames[DEEPEST - depth];
        caller->flags &= ~(uint32_t)USP_FRAME_AFTER_CALL;
        caller->flags |= node->is_kernel == self->nodes[depth - 1]->is_kernel;
    }
    self->nodes[depth] = node;
    self->own_counts[depth] = node->count;
    self->frames[DEEPEST - depth - 1] = frame_of(self, node);
}

static usp_status read_thread(reader *self, const usp_apple_thread *thread, usp_error *error) {
    const char *process = self->report.fields[USP_APPLE_PROCESS];
    char name[512];
    usp_text text = usp_text_in(name, sizeof name);
    usp_text_add(&text, "%s%s%s", process ? process : "", process && thread->name ? ": " : "",
                 thread->name ? thread->name : "");
    usp_sample sample = {.size = sizeof sample,
                         .pid = self->report.pid,
                         .thread_id = (uint32_t)thread->id,
                         .thread_name = name};
    usp_status status = USP_OK;
    size_t depth = 0;
    uint64_t unclaimed = thread->count ? thread->count : UINT64_MAX;
    for (size_t i = 0; status == USP_OK && i <= thread->frame_count; i++) {
        const usp_apple_frame *node =
            i < thread->frame_count ? &self->report.frames.items[thread->first_frame + i] : NULL;
        while (status == USP_OK && depth && (!node || self->nodes[depth - 1]->depth >= node->depth))
            status = leave(self, sample, depth--, error);
        /* Each level is further right, so the limit on text keeps the depth far below this. */
        if (status != USP_OK || !node || depth == DEEPEST)
            continue;
        uint64_t *callers_count = depth ? &self->own_counts[depth - 1] : &unclaimed;
        if (node->count > *callers_count)
            return usp_fail(error, USP_ERROR_FORMAT,
                            "the call tree has lost its indentation, as callees have more samples "
                            "than their caller; use the file that was saved, not a pasted copy");
        *callers_count -= node->count;
        enter(self, node, depth++);
    }
    return status;
}

static usp_status read_process(reader *self, usp_error *error) {
    usp_apple_report *report = &self->report;
    if (!report->threads.items[0].is_tree)
        return usp_fail(error, USP_ERROR_FORMAT,
                        "it is a crash report, not a profile; `unspool dump` reads those");
    usp_apple_place_frames(report);
    self->modules.count = 0;
    for (size_t i = 0; i < report->images.count; i++) {
        usp_module *module = module_for(self, &report->images.items[i]);
        if (!module || !usp_vector_push(&self->modules, module))
            return usp_fail_no_memory(error);
    }
    self->summary->unit = report->interval_ns ? USP_UNIT_WALL_NS : USP_UNIT_EVENTS;
    self->summary->is_cut = !report->lists_images;
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < report->threads.count; i++)
        status = read_thread(self, &report->threads.items[i], error);
    return status;
}

static usp_status read_all(reader *self, char *text, usp_error *error) {
    usp_oom_mark mark = usp_mark_oom();
    usp_status status = USP_OK;
    while (status == USP_OK && usp_apple_read_text(&text, &self->report)) {
        status = usp_oom_since(mark) ? usp_fail_no_memory(error) : read_process(self, error);
        uint64_t interval_ns = self->report.interval_ns; /* A spindump gives it once, for all. */
        usp_apple_report_free(&self->report);
        self->report.interval_ns = interval_ns;
        mark = usp_mark_oom();
    }
    if (status == USP_OK && usp_oom_since(mark))
        return usp_fail_no_memory(error);
    if (status == USP_OK && !self->summary->samples)
        return usp_fail(error, USP_ERROR_FORMAT,
                        "the Apple report has no call tree: it is cut, or is a crash report, which "
                        "`unspool dump` reads");
    if (status == USP_OK && self->summary->is_cut)
        self->options->on_warning(self->options->context, USP_APPLE_CUT);
    return status;
}

usp_status usp_read_apple_samples(char *text, const usp_read_options *options,
                                  usp_read_summary *summary, usp_error *error) {
    reader *self = usp_alloc(1, sizeof *self);
    if (!self)
        return usp_fail_no_memory(error);
    self->options = options;
    self->summary = summary;
    self->by_identity.value_size = sizeof(usp_module *);
    usp_apple_remove_margin(text);
    usp_status status = read_all(self, text, error);
    for (uint32_t id = 1; id <= usp_interned_count(&self->by_identity); id++)
        usp_module_release(*(usp_module **)usp_interned_value(&self->by_identity, id));
    usp_interner_free(&self->by_identity);
    usp_apple_report_free(&self->report);
    usp_free((void *)self->modules.items);
    usp_free(self);
    return status;
}
