/* Recognising CPython. It exports all that is needed, so stripping does not matter. */
#include "runtimes/python/python.h"

#include "arch/lift.h"
#include "base/blocking.h"
#include "base/text.h"
#include "runtimes/jit/trace.h"

USP_LINKS_BLOCKING_PARTS;

static unsigned number_in(usp_span text) {
    unsigned number = 0;
    for (size_t i = 0; i < usp_min(text.size, 2) && text.data[i] >= '0' && text.data[i] <= '9'; i++)
        number = 10 * number + (unsigned)(text.data[i] - '0');
    return number;
}

/* The suffix of its extension modules, such as ".cpython-39-x86_64-linux-gnu.so". */
static unsigned minor_in_data(const usp_image *image) {
    enum { LARGEST_SEGMENT = 256 << 20 };
    usp_span tag = USP_LITERAL(".cpython-3");
    for (size_t i = 0; i < image->segment_count; i++) {
        usp_span data = usp_image_bytes(image, image->segments[i].address, LARGEST_SEGMENT);
        for (size_t at = 0; at + tag.size < data.size; at++)
            if (data.data[at] == '.' && usp_span_has_prefix(usp_span_from(data, at), tag))
                return number_in(usp_span_from(data, at + tag.size));
    }
    return 0;
}

/* Py_Version came with 3.11. */
static unsigned find_minor(const usp_runtime *runtime) {
    const usp_image *image = &runtime->file->image;
    uint64_t address = usp_runtime_export(runtime, "Py_Version", NULL);
    usp_span version = address ? usp_image_bytes(image, address, 4) : (usp_span){0};
    if (version.size == 4)
        return version.data[3] == 3 ? version.data[2] : 0;
    const char *named = strstr(runtime->module_name, "python3.");
    unsigned minor = named ? number_in(usp_span_of_text(named + strlen("python3."))) : 0;
    return minor ? minor : minor_in_data(image);
}

static void note_jump(void *context, uint32_t source, uint32_t target, bool is_call) {
    usp_runtime *runtime = context;
    usp_python *python = runtime->state;
    const usp_image *image = &runtime->file->image;
    uint64_t address = image->base + target;
    usp_range part;
    (void)source;
    if (is_call || usp_range_holds(python->eval, address) ||
        !usp_image_next_function(image, address, &part) || part.start >= address)
        return;
    /* Bytes can look like a jump by chance, so the part is the one that most of them lead to. */
    if (!python->cold_votes)
        python->cold = part;
    python->cold_votes += part.start == python->cold.start ? 1 : -1;
}

/* A compiler moves the loop's rare paths to a part of their own, which has no exported name. */
static void find_cold_part(usp_runtime *runtime) {
    enum { LARGEST_LOOP = 1 << 20, LEAST_VOTES = 4 };
    usp_python *python = runtime->state;
    const usp_image *image = &runtime->file->image;
    const usp_lifter *lifter = usp_lifter_for(image->arch);
    uint64_t size = usp_min(python->eval.end - python->eval.start, LARGEST_LOOP);
    void *decoder = lifter && lifter->open ? lifter->open(image->arch) : NULL;
    if (lifter && (decoder || !lifter->open))
        lifter->find_transfers(decoder, usp_image_bytes(image, python->eval.start, size),
                               (uint32_t)(python->eval.start - image->base), note_jump, runtime);
    if (decoder)
        lifter->close(decoder);
    if (python->cold_votes < LEAST_VOTES)
        python->cold = (usp_range){0};
}

static bool recognise(usp_runtime *runtime, bool is_named) {
    enum { TABLE_SIZE = 1024 };
    const usp_image *image = &runtime->file->image;
    uint64_t size, eval = usp_runtime_export(runtime, "_PyEval_EvalFrameDefault", &size);
    if (!eval && is_named)
        eval = usp_runtime_export(runtime, "PyEval_EvalFrameEx", &size);
    usp_python *python = eval ? usp_arena_alloc(&runtime->arena, 1, sizeof *python) : NULL;
    if (!python)
        return false;
    uint64_t state = usp_runtime_export(runtime, "_PyRuntime", NULL);
    *python = (usp_python){find_minor(runtime), image->arch->word_size,
                           .runtime = state + runtime->bias, .eval = {eval, eval + size}};
    runtime->state = python;
    if (python->minor == 9) /* Later ones anchor their frames. */
        find_cold_part(runtime);
    usp_text name = usp_text_in(runtime->name, sizeof runtime->name);
    if (python->minor)
        usp_text_add(&name, "CPython 3.%u", python->minor);
    else
        usp_text_add(&name, "This CPython");
    if (state && usp_python_find_layout(python, usp_image_bytes(image, state, TABLE_SIZE)))
        return true;
    char problem[128];
    usp_text text = usp_text_in(problem, sizeof problem);
    usp_text_add(&text, "%s is not supported: only %s", runtime->name,
                 python->word == 8 ? "3.9 to 3.14 are" : "3.13 and 3.14 are in 32 bits");
    return (runtime->problem = usp_arena_string(&runtime->arena, problem)) != NULL;
}

static bool runs_frames(const usp_runtime *runtime, usp_query query) {
    const usp_python *python = runtime->state;
    uint64_t address = usp_query_address(query) - runtime->bias;
    return usp_range_holds(python->eval, address) || usp_range_holds(python->cold, address);
}

static bool has_code(const usp_image *image, usp_span wanted) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const usp_segment *segment = &image->segments[i];
        usp_span code =
            usp_image_bytes(image, segment->address, segment->is_code ? segment->size : 0);
        for (size_t at = 0; at + wanted.size <= code.size; at++)
            if (code.data[at] == *wanted.data &&
                memcmp(code.data + at, wanted.data, wanted.size) == 0)
                return true;
    }
    return false;
}

/* A perf.data lacks the trampolines of -X perf, but they are copies of code in the interpreter:
 *     sub rsp, 8; call rcx; add rsp, 8; ret
 * In a build that has frame pointers they keep the chain instead. */
static bool find_rule(usp_runtime *runtime, usp_runtimes *all, usp_query query, usp_rule *rule) {
    usp_python *python = runtime->state;
    const usp_arch *arch = all->space->arch;
    uint8_t byte;
    if (usp_space_read(all->space, query.pc, &byte, 1))
        return usp_trace_to_return(all, query, rule);
    if (!query.after_call || arch->cpu != USP_CPU_X86_64 || python->minor < 12)
        return false;
    if (!python->has_sought_trampoline)
        python->has_bare_trampoline = has_code(
            &runtime->file->image, USP_LITERAL("\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3"));
    python->has_sought_trampoline = true;
    usp_leaf_rule(arch, rule);
    rule->cfa.offset += 8;
    return python->has_bare_trampoline;
}

const usp_runtime_ops usp_python_ops = {
    .module_names = (const char *const[]){"python", "libpython", NULL},
    .recognise = recognise,
    .read_frames = usp_python_read_frames,
    .runs_frames = runs_frames,
    .find_rule = find_rule,
};
