/* Samples: stacks that no longer depend on an address space, and the files that hold them. */
#ifndef UNSPOOL_SAMPLES_H
#define UNSPOOL_SAMPLES_H

#include <unspool/symbols.h>
#include <unspool/walk.h>

/* Besides USP_FRAME_AFTER_CALL. */
enum {
    USP_FRAME_KERNEL = 0x100,
    USP_FRAME_GENERATED = 0x200,
    /* A runtime's own frame, such as Python's. It stands just inside the native frame that runs it.
     * Its module is named for its source file, and its offset is the line. */
    USP_FRAME_INTERPRETED = 0x4000,
    USP_FRAME_INTERPRETER =
        0x8000, /* Native code of the interpreter, in a sample that has those. */
    /* `name` is from another tool. It serves only if the module's own symbols give none. */
    USP_FRAME_FALLBACK_NAME = 0x1000,
    USP_FRAME_NEAREST_NAME = 0x2000 /* It may be only the nearest, as with USP_SYMBOL_NEAREST. */
};

typedef struct usp_sample_frame {
    uint64_t offset; /* From the module's base; the address itself without a module. */
    /* May be NULL. It may stand for the same binary in several processes, so its base need not be
     * where this process had it. */
    usp_module *module;
    const char *name; /* For code that no file can name later, as a JIT's; otherwise NULL. */
    uint32_t flags;
    uint32_t reserved;
} usp_sample_frame;

/* The names of a frame, as usp_symbolize gives them. */
typedef struct usp_frame_symbols {
    const usp_symbol *symbols;
    size_t count; /* 0 if they are not known. */
} usp_frame_symbols;

typedef struct usp_sample {
    uint32_t size;
    usp_stop_reason stop;
    uint32_t pid;
    uint32_t thread_id;
    uint64_t time_ns;
    uint64_t count;                 /* How many observations this stands for; 0 means 1. */
    uint64_t weight;                /* Their total, in the profile's usp_unit. */
    const char *thread_name;        /* May be NULL. */
    const usp_sample_frame *frames; /* Innermost first. */
    size_t frame_count;
    /* Optional, for a stack that another tool walked and that is not complete: a sentence on what
     * would help, and with it the module at fault, if one is. */
    const char *remedy;
    usp_module *culprit;
    /* Optional, and one for each frame: the names that a packed recording holds. */
    const usp_frame_symbols *symbols;
    /* Set if the sample sums up the allocations of one stack and thread: "malloc", "mmap", or the
     * name of a custom heap. `count` and `weight` are then blocks and bytes. */
    const char *heap;
    uint64_t peak_count, peak_bytes;     /* Of those, the ones that were live at the heap's peak, */
    uint64_t leaked_count, leaked_bytes; /* and those that were never freed. */
} usp_sample;

/* What a sample's weight measures. */
typedef uint32_t usp_unit;
enum {
    USP_UNIT_EVENTS = 0,
    USP_UNIT_CPU_NS = 1,
    USP_UNIT_WALL_NS = 2,
    USP_UNIT_BYTES = 3,
    USP_UNIT_ALLOCATIONS = 4
};

/* What could not be sampled at all. */
typedef uint32_t usp_gaps;
enum { USP_GAP_KERNEL = 1 /* Time in the kernel, which needs more privileges. */ };

/* Turns a walk's addresses into frames. `first_flags` is USP_FRAME_AFTER_CALL for a stack from
 * usp_backtrace and 0 for an interrupted one. Addresses from usp_stack_table_get get the modules
 * that were there when they were interned, and all others those that are there now. The modules are
 * not retained. Those of this process's libraries outlast their unloading; use any other before it
 * is removed from the space. Async-signal-safe. */
USP_API void usp_locate_frames(usp_space *space, const uint64_t *pcs, size_t count,
                               uint32_t first_flags, usp_sample_frame *frames);

/* Receives a sample, which is valid during the call; retain a module to keep it. Any status but
 * USP_OK ends the reading or sampling, which then returns it. `error` is never NULL. */
typedef usp_status (*usp_sample_fn)(void *context, const usp_sample *sample, usp_error *error);

typedef void (*usp_task_fn)(void *task);

/* What to make samples of, in a heap recording or an ETL trace. */
typedef uint32_t usp_measure;
enum {
    USP_MEASURE_DEFAULT = 0, /* CPU samples; or else a trace's leaks, a recording's allocations. */
    USP_MEASURE_CPU = 1,
    USP_MEASURE_HEAP = 2,        /* The blocks that were allocated and never freed. */
    USP_MEASURE_ALLOCATIONS = 3, /* All that were allocated. */
    USP_MEASURE_COUNT = 4,       /* The same, weighed by their number and not their bytes. */
    USP_MEASURE_PEAK = 5 /* Those that were live when their heap was largest. Not in traces. */
};

typedef struct usp_read_options {
    uint32_t size;
    /* Which event of a perf.data to read, from 1. By default it is the first that has stack copies
     * and a fair share of the samples, together with all that measure the same thing. */
    uint32_t event;
    usp_sample_fn on_sample; /* Required. */
    /* Optional. Tells of something that is missing or damaged, but does not end the reading. */
    void (*on_warning)(void *context, const char *message);
    /* Optional. Called about once a megabyte; `total` is 0 for a pipe. */
    void (*on_progress)(void *context, uint64_t bytes, uint64_t total);
    void *context;
    /* As in usp_space_options. The context must outlive the samples' modules. */
    usp_provider_fn provider;
    void *provider_context;
    /* Optional, and given `context`. Has `run(task)` called once on another thread and returns
     * USP_OK, or else fails and never calls it. The kernel's names for a perf.data are then read
     * there, while up to 8 MiB of samples are walked and wait. The task calls no callback. Since
     * usp_read_samples waits for it, it must not be queued behind that call. */
    usp_status (*start_task)(void *context, usp_task_fn run, void *task);
    /* Optional. What will name the samples: it seeks the symbols of those that wait. It is borrowed
     * for the call, and used on the calling thread only. */
    usp_symbolizer *symbolizer;
    usp_measure measure;
    uint32_t reserved;
} usp_read_options;

typedef struct usp_read_summary {
    uint32_t size;
    usp_unit unit;
    uint64_t samples;
    uint64_t lost;   /* Samples that the recorder could not keep. */
    uint32_t is_cut; /* The file ends early or is damaged; what came before was read. */
    uint32_t reserved;
    uint64_t unseen_ns; /* CPU time that no sample stands for, if the file tells. */
    usp_gaps gaps;
    uint32_t reserved2;
    const char *remedy; /* A static sentence on what is wrong with the whole file, or NULL. */
} usp_read_summary;

/* Reads a recording, an ETL trace, the text of Apple's `sample` or spindump, or the file or folder
 * that `perf record` wrote, whose stack copies it walks. They are told apart by content, and may be
 * compressed or in an archive. "-" is standard input. An ETL trace's samples come latest first.
 * Callbacks run on this thread, and memory does not grow with the number of samples. `summary` may
 * be NULL, and is filled up to its `size` even on failure. */
USP_API usp_status usp_read_samples(const char *path, const usp_read_options *options,
                                    usp_read_summary *summary, usp_error *error);

/* Writes a recording: stacks as offsets in identified modules, to be named later on any machine.
 * One thread at a time may use it. It may keep a reference to any module that it is shown. */
typedef struct usp_recorder usp_recorder;

/* A file that is already at `path` is renamed to end in ".old". That replaces only a recording that
 * was finished; otherwise the name ends in ".old.2" and so on. */
USP_API usp_status usp_recorder_create(const char *path, usp_unit unit, usp_recorder **recorder,
                                       usp_error *error);

/* The new name of that file, which lives as long as the recorder; or NULL. */
USP_API const char *usp_recorder_earlier_file(const usp_recorder *recorder);

/* From now on, stores each new frame's functions, files and lines too, so that the recording can be
 * read without its binaries. The symbolizer must outlive the recorder's last sample. */
USP_API void usp_recorder_embed_names(usp_recorder *recorder, usp_symbolizer *symbolizer);

USP_API usp_status usp_recorder_add(usp_recorder *recorder, const usp_sample *sample,
                                    usp_error *error);

/* Names the frames at `offset` in `module` that were added without a name. */
USP_API usp_status usp_recorder_name(usp_recorder *recorder, usp_module *module, uint64_t offset,
                                     const char *name, usp_error *error);

/* Notes how many samples have been lost in all, and hands everything so far to the system, so that
 * it survives if this process is killed. */
USP_API usp_status usp_recorder_flush(usp_recorder *recorder, uint64_t lost, usp_error *error);

/* Notes what the sampling could not see in all, as in usp_sampler_status. */
USP_API usp_status usp_recorder_unseen(usp_recorder *recorder, uint64_t unseen_ns, usp_gaps gaps,
                                       usp_error *error);

/* Marks the recording as whole, and frees the recorder even on failure. */
USP_API usp_status usp_recorder_close(usp_recorder *recorder, usp_error *error);

#endif
