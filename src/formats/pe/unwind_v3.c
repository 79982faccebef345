#include "formats/pe/unwind_v3.h"

#include "formats/pe/pdata.h"

enum { NONE = USP_NO_REGISTER };

/* A prologue or epilogue: operations in the pool, and the offset of each one's instruction. */
typedef struct {
    usp_span offsets;
    unsigned width;    /* Of an offset. */
    uint32_t first;    /* In the pool. */
    uint32_t from, to; /* The operations whose offsets lie here are in effect. */
} sequence;

typedef enum { PUSH, ALLOCATE, SET_FRAME, SAVE, SAVE_VECTOR, MACHINE_FRAME } operation_kind;

typedef struct {
    operation_kind kind;
    unsigned reg;
    unsigned second; /* Pushed after `reg`, or NONE. */
    uint32_t amount;
} operation;

static operation read_operation(usp_reader *pool) {
    unsigned byte = usp_read8(pool), high5 = byte >> 3, high4 = byte >> 4;
    if ((byte & 7) == 4 || (byte & 7) == 7)
        return (operation){PUSH, high5, byte & 1 ? high5 + 1 : NONE, 0};
    if ((byte & 7) == 5 || (byte & 7) == 6)
        return (operation){SAVE, high5, NONE, byte & 1 ? usp_read32(pool) : 8U * usp_read16(pool)};
    if ((byte & 15) == 8)
        return (operation){ALLOCATE, .amount = 8 * high4 + 8};
    if ((byte & 15) == 9 || (byte & 15) == 10)
        return (operation){SAVE_VECTOR, high4, NONE,
                           byte & 1 ? usp_read32(pool) : 16U * usp_read16(pool)};
    if (byte == 1 || byte == 2)
        return (operation){ALLOCATE, .amount = byte & 1 ? usp_read32(pool) : 8U * usp_read16(pool)};
    unsigned next = usp_read8(pool);
    if ((byte & 63) == 32)
        return (operation){PUSH, (next & 7) << 2 | byte >> 6, next >> 3, 0};
    if (byte == 0)
        return (operation){SET_FRAME, next & 15, NONE, 16 * (next >> 4)};
    if (byte != 3 || next > 1)
        usp_reader_fail(pool, "an operation of UNWIND_INFO version 3 is unknown");
    return (operation){MACHINE_FRAME, .amount = 8 * next};
}

static uint32_t read_offset(usp_reader *in, unsigned width) {
    return width == 2 ? usp_read16(in) : usp_read8(in);
}

/* The next operation that is in effect. */
static bool next_operation(const sequence *all, usp_reader *offsets, usp_reader *pool,
                           operation *next) {
    while (usp_reader_left(offsets) && !pool->problem) {
        uint32_t offset = read_offset(offsets, all->width);
        *next = read_operation(pool);
        if (offset >= all->from && offset < all->to)
            return !pool->problem;
    }
    return false;
}

static usp_location frame_base(operation set_frame) {
    return usp_is(usp_x64_register(set_frame.reg), -(int32_t)set_frame.amount);
}

static void undo(usp_rule *rule, operation done, usp_location frame) {
    switch (done.kind) {
    case PUSH:
        if (done.second != NONE)
            usp_x64_pop(rule, usp_x64_register(done.second));
        usp_x64_pop(rule, usp_x64_register(done.reg));
        break;
    case ALLOCATE:
        rule->cfa = usp_moved(rule->cfa, done.amount);
        break;
    case SET_FRAME:
        rule->cfa = frame_base(done);
        break;
    case SAVE:
        usp_rule_set(rule, usp_x64_register(done.reg), usp_slot(frame, done.amount));
        break;
    case SAVE_VECTOR:
        usp_x64_restore_vector(rule, done.reg, usp_slot(frame, done.amount));
        break;
    case MACHINE_FRAME:
        usp_x64_pop_machine_frame(rule, done.amount != 0);
    }
}

static const char *undo_all(const sequence *all, usp_span whole_pool, usp_rule *rule) {
    usp_location frame = rule->cfa;
    usp_reader offsets = {.span = all->offsets}, pool = usp_reader_at(whole_pool, all->first);
    for (operation next; next_operation(all, &offsets, &pool, &next);)
        frame = next.kind == SET_FRAME ? frame_base(next) : frame;
    offsets = (usp_reader){.span = all->offsets};
    pool = usp_reader_at(whole_pool, all->first);
    for (operation next; next_operation(all, &offsets, &pool, &next);)
        undo(rule, next, frame);
    return pool.problem;
}

const char *usp_unwind_v3_undo(const usp_unwind_v3 *info, uint32_t offset, usp_rule *rule,
                               bool *leaves) {
    enum { LARGE_PROLOGUE = 8 << 3, GOES_TO_PARENT = 1, LARGE_EPILOGUE = 2 };
    usp_reader in = {.span = info->payload};
    sequence chosen = {.width = info->header & LARGE_PROLOGUE ? 2 : 1, .to = offset};
    usp_reader_skip(&in, chosen.width - 1); /* The high byte of the prologue's size. */
    chosen.offsets = usp_read_span(&in, (uint64_t)(info->header >> 24 & 31) * chosen.width);
    sequence epilogue = {.to = UINT32_MAX};
    uint32_t start = 0, last = 0, flags = 0;
    for (unsigned i = 0; i < info->header >> 29; i++) {
        unsigned head = usp_read8(&in);
        int16_t distance = (int16_t)usp_read16(&in);
        start += (uint32_t)distance + (!i && distance < 0 ? info->size : 0);
        if (head >> 3) { /* Otherwise it is like the one before. */
            flags = head;
            epilogue.width = flags & LARGE_EPILOGUE ? 2 : 1;
            epilogue.first = usp_read16(&in);
            last = read_offset(&in, epilogue.width);
            epilogue.offsets = usp_read_span(&in, (uint64_t)(head >> 3) * epilogue.width);
        }
        if (epilogue.width && offset != UINT32_MAX && offset - start <= last) {
            chosen = epilogue;
            chosen.from = offset - start;
            *leaves = !(flags & GOES_TO_PARENT);
        }
    }
    return in.problem ? in.problem : undo_all(&chosen, usp_span_from(in.span, in.offset), rule);
}
