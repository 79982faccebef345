#include "targets/etl/health.h"

#include "base/text.h"
#include "space/module.h"

/* Every thread has its start routine and two of the system's functions below that. */
enum { SHALLOWEST = 3, DEPTH_LIMIT = 192 };

static void stop(usp_sample *sample, usp_stop_reason reason, usp_module *culprit,
                 const char *remedy) {
    sample->stop = reason;
    sample->culprit = culprit;
    sample->remedy = remedy;
}

static bool is_in(const usp_sample_frame *frame, const char *name) {
    return frame->module && usp_equal_ignoring_case(frame->module->info.name, name);
}

static bool is_in_kernel_image(const usp_sample_frame *frame) {
    return is_in(frame, "ntoskrnl.exe") || is_in(frame, "ntkrnlmp.exe") ||
           is_in(frame, "ntkrnlpa.exe") || is_in(frame, "ntkrpamp.exe");
}

static bool judge_absence(const usp_etl_evidence *evidence, usp_sample *sample) {
    if (evidence->lacks_key)
        stop(sample, USP_STOP_STACK_COPY_ENDED, NULL,
             "The stack was in Windows' cache of stacks, which is written when tracing stops, and "
             "is missing. Let the session stop in order, and copy the whole file.");
    else if (!evidence->has_stacks)
        stop(sample, USP_STOP_STACK_COPY_ENDED, NULL,
             evidence->is_heap
                 ? "Stack walking was not switched on. Record with `xperf -stackwalk "
                   "HeapAlloc+HeapRealloc`, or with `wpr -start Heap`."
                 : "Stack walking was not switched on. Record with `xperf -on "
                   "PROC_THREAD+LOADER+PROFILE -stackwalk Profile`, or with `wpr -start CPU`.");
    else if (!evidence->is_logged)
        stop(sample, USP_STOP_STACK_COPY_ENDED, NULL,
             "Windows logged no stack for the event. If events were lost, record with more and "
             "larger buffers, as in `xperf -BufferSize 1024 -MinBuffers 256`.");
    else if (!evidence->has_images)
        stop(sample, USP_STOP_NO_MODULE, NULL,
             "The trace lists no images. Record with PROC_THREAD+LOADER, and merge the kernel's "
             "trace with any other, as in `xperf -merge kernel.etl heap.etl all.etl`.");
    return sample->stop != USP_STOP_COMPLETE;
}

static void blame_kernel(const usp_etl_evidence *evidence, const usp_sample_frame *last,
                         usp_sample *sample) {
    stop(
        sample, USP_STOP_MEMORY_UNREADABLE, last->module,
        evidence->word_size == 8
            ? "The walk ended early in the kernel, as it does when stacks or unwind data are paged "
              "out. Run `wpr -disablepagingexecutive on`, and restart Windows."
            : "The walk ended early in the kernel, in code that keeps no frame pointer. Build the "
              "driver with /Oy-.");
}

static void blame_user(const usp_sample_frame *last, usp_sample *sample) {
    if (!last->module)
        stop(sample, USP_STOP_NO_MODULE, NULL,
             "Windows could not walk past generated code. A 64-bit JIT must register its unwind "
             "data with RtlAddGrowableFunctionTable, which needs Windows 8, and a 32-bit one must "
             "keep frame pointers.");
    else
        stop(sample, USP_STOP_NO_UNWIND_INFO, last->module,
             "Windows could not walk past this code: it has no unwind data, or that was paged out. "
             "Give 64-bit assembly unwind data (PROC FRAME, or .seh_proc), and build 32-bit code "
             "with /Oy-. `unspool check` lists the functions whose data is wrong.");
}

void usp_etl_judge(const usp_etl_evidence *evidence, usp_sample *sample) {
    stop(sample, USP_STOP_COMPLETE, NULL, NULL);
    if (judge_absence(evidence, sample))
        return;
    const usp_sample_frame *frames = sample->frames, *last = frames + sample->frame_count - 1;
    size_t kernel = 0;
    while (kernel < sample->frame_count && (frames[kernel].flags & USP_FRAME_KERNEL))
        kernel++;
    size_t user = sample->frame_count - kernel;
    bool ends_well = user ? is_in(last, "ntdll.dll") && user >= SHALLOWEST
                          : is_in_kernel_image(last) && kernel >= SHALLOWEST;
    /* The limit can be met in ntdll.dll too, and is for each part or for both, by version. */
    bool is_at_limit = user == DEPTH_LIMIT || sample->frame_count == DEPTH_LIMIT ||
                       (!ends_well && sample->frame_count > DEPTH_LIMIT);
    if (is_at_limit)
        stop(sample, USP_STOP_FRAME_LIMIT, NULL,
             "Windows stops at its depth limit of 192 frames, and that cannot be raised. `unspool "
             "record` has no such limit.");
    else if (kernel && !(user ? is_in_kernel_image(&frames[kernel - 1]) : ends_well))
        blame_kernel(evidence, &frames[kernel - 1], sample);
    else if (user && !ends_well)
        blame_user(last, sample);
    else if (!user && evidence->has_user_mode)
        stop(sample, USP_STOP_STACK_COPY_ENDED, NULL,
             "Only the kernel's part of the stack was logged. Windows adds the rest when the "
             "thread leaves the kernel, so trace for longer if the thread did not exit.");
}
