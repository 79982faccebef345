#include "analysis/program.h"

#include "analysis/callee.h"
#include "base/os.h"
#include "base/sorted.h"

enum { MOST_RECENT = 1 << 18, PLACES_EACH = 8, LONGEST_STRETCH = 256 * 1024 };

typedef struct usp_recent_instruction {
    uint32_t address;
    usp_instruction instruction; /* Of length 0 while unused. */
} recent_instruction;

enum { RECENT_SIZE = sizeof(recent_instruction) + PLACES_EACH * sizeof(uint32_t) };

usp_span usp_program_code(const usp_program *program, uint32_t address) {
    uint64_t linked = program->image->base + address;
    const usp_segment *segment = usp_image_segment(program->image, linked);
    usp_range code = segment ? usp_image_code_in(program->image, segment) : (usp_range){0};
    uint64_t limit = usp_min(program->image->size, INT32_MAX);
    if (!segment || !usp_range_holds(code, linked) || address >= limit)
        return (usp_span){0};
    return usp_span_clip(segment->stored, linked - segment->address,
                         usp_min(code.end - linked, limit - address));
}

usp_stretch usp_program_segment(const usp_program *program, const usp_segment *segment) {
    const usp_image *image = program->image;
    usp_range code = usp_image_code_in(image, segment);
    uint32_t start = (uint32_t)usp_min(usp_max(code.start, image->base) - image->base, INT32_MAX);
    size_t size = code.end ? usp_program_code(program, start).size : 0;
    return (usp_stretch){start, start + (uint32_t)size, false};
}

static void add_transfer(void *context, uint32_t source, uint32_t target, bool is_call) {
    usp_program *program = context;
    if (target >= program->image->size || !usp_program_code(program, target).size)
        return;
    uint64_t transfer = (uint64_t)target << 32 | source;
    program->is_out_of_memory |= is_call ? !usp_vector_push(&program->calls, transfer)
                                         : !usp_vector_push(&program->jumps, transfer);
}

static void add_function(void *context, uint64_t address, const char *name) {
    usp_program *program = context;
    uint64_t offset = address - program->image->base;
    if (offset > INT32_MAX)
        return;
    if (program->lifter->note_function)
        program->lifter->note_function(program->decoder, (uint32_t)offset);
    offset &= ~(uint64_t)program->abi.arch->mode_bits;
    add_transfer(program, 0, (uint32_t)offset, true);
    if (name)
        usp_note_function_name(program, (uint32_t)offset, name);
}

bool usp_program_open(usp_program *program, const usp_image *image) {
    bool is_windows = image->format == USP_FORMAT_PE;
    const usp_arch *arch = image->arch;
    *program = (usp_program){
        .image = image,
        .lifter = usp_lifter_for(arch),
        .abi = {arch, usp_callee_saved(arch, is_windows ? USP_OS_WINDOWS : USP_OS_LINUX),
                is_windows && usp_lifter_for(arch)->pushes_arguments},
        .recent_count = (size_t)USP_BIT(usp_highest_bit(usp_min(image->size / 2, MOST_RECENT) | 1)),
    };
    program->recent = usp_pages_alloc(program->recent_count * RECENT_SIZE);
    program->recent_at =
        program->recent ? (uint32_t *)(program->recent + program->recent_count) : NULL;
    if (!program->recent ||
        (program->lifter->open && !(program->decoder = program->lifter->open(arch))))
        return false;
    if (image->each_function)
        image->each_function(image, add_function, program);
    for (size_t i = 0; i < image->segment_count; i++) {
        usp_stretch whole = usp_program_segment(program, &image->segments[i]);
        usp_span code =
            usp_span_clip(usp_program_code(program, whole.start), 0, whole.end - whole.start);
        /* All the code is loaded here, once, so that nothing else needs to ask. */
        if (usp_file_load(image->storage, code).size < code.size)
            return false;
        program->lifter->find_transfers(program->decoder, code, whole.start, add_transfer, program);
    }
    if (image->entry) /* Its mode is not known. */
        add_transfer(program, 0, (uint32_t)usp_min(image->entry - image->base, INT32_MAX), true);
    usp_sort_by_key(program->calls.items, program->calls.count, sizeof(uint64_t));
    usp_sort_by_key(program->jumps.items, program->jumps.count, sizeof(uint64_t));
    return !program->is_out_of_memory;
}

void usp_program_close(usp_program *program) {
    if (program->decoder)
        program->lifter->close(program->decoder);
    usp_free(program->calls.items);
    usp_free(program->jumps.items);
    usp_pages_free(program->recent, program->recent_count * RECENT_SIZE);
    usp_dict_free(&program->verdicts);
    for (size_t depth = 0; depth < USP_CALLEE_DEPTHS; depth++)
        usp_dict_free(&program->callees[depth]);
    usp_dict_free(&program->imports);
    usp_dict_free(&program->censuses);
    *program = (usp_program){0};
}

const usp_instruction *usp_program_lift(usp_program *program, uint32_t address) {
    uint32_t *place = &program->recent_at[address & (PLACES_EACH * program->recent_count - 1)];
    recent_instruction *recent = &program->recent[*place];
    if (recent->address == address && recent->instruction.length)
        return &recent->instruction;
    *place = (uint32_t)(program->lifted++ & (program->recent_count - 1));
    recent = &program->recent[*place];
    *recent = (recent_instruction){address, {.via = USP_ZERO}};
    usp_instruction *instruction = &recent->instruction;
    usp_span code = usp_program_code(program, address);
    if (code.size)
        program->lifter->lift(program->decoder, code, address, instruction);
    else
        *instruction = (usp_instruction){.via = USP_ZERO, .length = 1, .flow = USP_FLOW_INVALID};
    return instruction;
}

uint32_t usp_program_skip_padding(usp_program *program, uint32_t address) {
    enum { LONGEST_PADDING = 64 };
    uint32_t end = address;
    for (const usp_instruction *next;
         end - address < LONGEST_PADDING && (next = usp_program_lift(program, end))->is_padding;)
        end += next->length;
    return end;
}

/* The index of the first transfer to `target` or beyond. */
static size_t first_to(const uint64_t *transfers, size_t count, uint32_t target) {
    return target
               ? usp_count_up_to(transfers, count, sizeof *transfers, ((uint64_t)target << 32) - 1)
               : 0;
}

static const uint64_t *all_to(const uint64_t *transfers, size_t total, uint32_t target,
                              size_t *count) {
    size_t first = first_to(transfers, total, target);
    *count = first_to(transfers, total, target + 1) - first;
    return *count ? transfers + first : NULL;
}

const uint64_t *usp_program_jumps_to(const usp_program *program, uint32_t address, size_t *count) {
    return all_to(program->jumps.items, program->jumps.count, address, count);
}

const uint64_t *usp_program_calls_to(const usp_program *program, uint32_t address, size_t *count) {
    return all_to(program->calls.items, program->calls.count, address, count);
}

/* Decoding x86 from a wrong start falls into step within a few instructions. So bytes that only
 * look like a call are stepped over by a run that starts some way before them, and this is NULL. */
static const usp_instruction *instruction_before(usp_program *program, uint32_t address) {
    enum { RUN_UP = 28 };
    const usp_instruction *last = NULL;
    uint32_t at = address > RUN_UP ? address - RUN_UP : 0;
    for (; at < address; at += last->length)
        last = usp_program_lift(program, at);
    return at == address ? last : NULL;
}

/* Where a function is not aligned, the one before it has just ended. Not so with MSVC, which puts
 * tables between them, and calls into the middle of a __finally block. */
static bool may_start_function(usp_program *program, uint32_t address) {
    if (address % 16 == 0 || program->image->format == USP_FORMAT_PE)
        return true;
    const usp_instruction *before = instruction_before(program, address);
    return before && (before->is_padding ||
                      (before->flow != USP_FLOW_NEXT && before->flow != USP_FLOW_BRANCH));
}

static bool is_real_target(usp_program *program, size_t first) {
    enum { REAL = 1, ACCIDENTAL = 2 };
    const uint64_t *calls = program->calls.items + first;
    uint32_t target = (uint32_t)(calls[0] >> 32), source = (uint32_t)calls[0];
    bool has_second = first + 1 < program->calls.count && calls[1] >> 32 == target;
    if (!source || program->abi.arch->instruction_alignment > 1 || (has_second && target % 16 == 0))
        return true;
    uint32_t verdict = (uint32_t)usp_dict_get(&program->verdicts, target);
    if (!verdict) {
        bool is_real = instruction_before(program, source) &&
                       (may_start_function(program, target) ||
                        (has_second && instruction_before(program, (uint32_t)calls[1])));
        verdict = is_real ? REAL : ACCIDENTAL;
        usp_dict_put(&program->verdicts, target, verdict);
    }
    return verdict == REAL;
}

bool usp_program_starts_function(usp_program *program, uint32_t address) {
    size_t first = first_to(program->calls.items, program->calls.count, address);
    return first < program->calls.count && program->calls.items[first] >> 32 == address &&
           is_real_target(program, first);
}

bool usp_program_stretch(usp_program *program, uint32_t address, usp_stretch *stretch) {
    const usp_image *image = program->image;
    if (!usp_program_code(program, address).size)
        return false;
    *stretch = usp_program_segment(program, usp_image_segment(image, image->base + address));
    if (address < stretch->start || address >= stretch->end)
        return false;
    const uint64_t *calls = program->calls.items;
    size_t count = program->calls.count, after = first_to(calls, count, address + 1);
    for (size_t i = after; i < count && calls[i] >> 32 < stretch->end;) {
        if (is_real_target(program, i))
            stretch->end = (uint32_t)(calls[i] >> 32);
        i = first_to(calls, count, (uint32_t)(calls[i] >> 32) + 1);
    }
    for (size_t i = after;
         i > 0 && calls[i - 1] >> 32 >= stretch->start && !stretch->starts_function;) {
        i = first_to(calls, count, (uint32_t)(calls[i - 1] >> 32));
        stretch->starts_function = is_real_target(program, i);
        stretch->start = stretch->starts_function ? (uint32_t)(calls[i] >> 32) : stretch->start;
    }
    /* A longer one is cut into pieces, which bounds the work that one address can cause. */
    uint32_t skipped = (address - stretch->start) / LONGEST_STRETCH * LONGEST_STRETCH;
    stretch->start += skipped;
    stretch->starts_function &= !skipped;
    stretch->end = (uint32_t)usp_min(stretch->end, (uint64_t)stretch->start + LONGEST_STRETCH);
    return true;
}
