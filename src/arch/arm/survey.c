#include "arch/arm/survey.h"

enum { A32 = USP_ARM_STARTS_A32, THUMB = USP_ARM_STARTS_THUMB, MODES = A32 | THUMB };

typedef struct {
    usp_arm_survey *survey;
    usp_arm_region region;
    usp_transfer_fn visit; /* NULL in the first pass, which only finds the targets of transfers. */
    void *context;
    unsigned mode;
    unsigned block_left;         /* Of the instructions that an `it` governs. */
    bool is_cut_off;             /* Nothing runs on into the next instruction. */
    bool has_popped;             /* Under the condition that is being tested. */
    uint32_t taken;              /* The address that the last adr gave. */
    uint32_t padding;            /* Where the padding before the next instruction starts. */
    uint32_t compared_at, limit; /* Of the last comparison with a constant. */
    unsigned tested;
} pass;

static void mark(const pass *self, uint32_t address, unsigned marks) {
    if (address - self->region.start < self->region.code.size)
        self->region.marks[(address - self->region.start) / 2] |= (uint16_t)marks;
}

static unsigned marks_at(const pass *self, uint32_t address) {
    return usp_arm_marks_at(&self->region, address);
}

static void mark_data(const pass *self, uint32_t address, uint32_t size) {
    for (uint32_t offset = 0; offset < size; offset += 2)
        mark(self, address + offset, USP_ARM_DATA);
}

bool usp_arm_moves_sp(const usp_instruction *lifted) {
    for (unsigned i = 0; i < lifted->op_count; i++)
        if (lifted->ops[i].reg == USP_ARM_SP && lifted->ops[i].kind != USP_OP_STORE)
            return true;
    return lifted->clobbered & USP_BIT(USP_ARM_SP);
}

/* Most ARM instructions are unconditional, and so begin with 0xe. Few pairs of Thumb halfwords do,
 * least of all with the bytes of ARM's arithmetic and loads. The nearest words count most. */
static bool looks_like_a32(usp_span code, bool was_a32) {
    enum { WORDS = 6 };
    int score = was_a32 ? WORDS : -WORDS;
    for (size_t i = 0; i < WORDS && 4 * i + 4 <= code.size; i++) {
        uint32_t word = usp_load32(code.data + 4 * i), top = word >> 24;
        int weight = WORDS - (int)i;
        if (word == 0xe12fff1e || word >> 15 == 0x1d17b) /* bx lr, or pop {..., pc} */
            return score + 4 * weight > 0;
        if (!i && (word >> 16 == 0xe92d || word == 0xe52de004) && word >> 8 != 0xe92dbf &&
            (word & 0xff00) != 0x4700 && (word & 0xf000) != 0xb000) /* push */
            score += was_a32 ? 2 * weight : weight;
        if ((word & 0xffff) == 0xe92d || (!i && (word & 0xfe00) == 0xb400 && top >> 4 != 0xe) ||
            ((word & 0xffff) == 0x4770 || word >> 16 == 0x4770)) /* Thumb's push and bx lr */
            return score - 4 * weight > 0;
        bool is_either = top >> 4 == 0xe || (was_a32 && top >= 0xf2 && top <= 0xf5); /* NEON */
        score += top >= 0xe0 && top <= 0xe5 ? 2 * weight : is_either ? 0 : -weight;
    }
    return score > 0;
}

/* Landing pads read as ARM: add r0, sp, 8; b.n cleanup. But ARM code does not run on into Thumb. */
static bool runs_into_thumb(const pass *self, uint32_t address) {
    enum { MOST_BYTES = 128 };
    usp_span code = usp_span_clip(usp_arm_code_at(&self->region, address), 0, MOST_BYTES);
    for (uint32_t at = 0; at + 4 <= code.size; at += 4) {
        unsigned marks = marks_at(self, address + at) | marks_at(self, address + at + 2);
        unsigned modes = (marks / USP_ARM_REACHED | marks / USP_ARM_NAMED) & MODES;
        if (modes)
            return modes == THUMB;
        usp_arm_instruction next = usp_arm_start();
        usp_a32_decode(usp_span_from(code, at), address + at, &next);
        if (next.lifted.flow != USP_FLOW_NEXT && !next.is_conditional)
            return false;
    }
    return false;
}

static unsigned choose_mode(const pass *self, uint32_t address) {
    unsigned marks = marks_at(self, address);
    unsigned named = marks / USP_ARM_NAMED & MODES, reached = marks / USP_ARM_REACHED & MODES;
    if (address % 4)
        return THUMB;
    if (named && named != MODES)
        return named;
    usp_span code = usp_arm_code_at(&self->region, address);
    /* A wrong guess must not run on into a function that is called in the other mode. */
    if (!self->is_cut_off)
        return reached == (self->mode ^ MODES) && looks_like_a32(code, false) == (reached == A32)
                   ? reached
                   : self->mode;
    if (reached && reached != MODES)
        return reached;
    bool was_a32 = self->mode == A32;
    return looks_like_a32(code, was_a32) && (was_a32 || !runs_into_thumb(self, address)) ? A32
                                                                                         : THUMB;
}

static void add_case(const pass *self, uint32_t address, unsigned length, uint32_t target,
                     bool goes_on) {
    mark(self, address, USP_ARM_SWITCH);
    mark(self, target, USP_ARM_REACHED * self->mode);
    if (self->visit)
        usp_dict_put(&self->survey->cases, address,
                     (target - address) << USP_ARM_CASE_DISTANCE_SHIFT | length |
                         (goes_on ? USP_ARM_CASE_GOES_ON : 0));
}

/* Where the entry at `at` leads, or 0 if it cannot be one. Words are offsets with the Thumb bit. */
static uint32_t case_at(const pass *self, uint32_t table, uint32_t at, unsigned size) {
    enum { REACH = 1 << 20 };
    usp_span entry = usp_arm_code_at(&self->region, at);
    if (entry.size < size)
        return 0;
    if (size == 4) {
        uint32_t offset = usp_load32(entry.data);
        return offset & 1 && offset + REACH < 2 * REACH ? table + offset - 1 : 0;
    }
    uint32_t target = table + 2U * (size == 1 ? entry.data[0] : usp_load16(entry.data));
    return target > at ? target : 0;
}

/* A table ends by `end`, at its nearest case, or at other code that is reached. Returns where, or 0
 * if it has no entries. */
static uint32_t read_table(const pass *self, uint32_t table, unsigned size, uint32_t end) {
    bool is_bounded = end != UINT32_MAX;
    uint32_t at = table, target = case_at(self, table, at, size);
    for (uint32_t next; target; at += size, target = next) {
        end = target > at && target < end ? target : end;
        if (!is_bounded && marks_at(self, at + size) >= USP_ARM_REACHED)
            end = at;
        next = at + size < end ? case_at(self, table, at + size, size) : 0;
        add_case(self, at, size, target, next);
    }
    return at == table ? 0 : at + at % 2;
}

/* Addresses cannot be followed without the image's base, but they are all close to the first. */
static void mark_addresses(const pass *self, uint32_t table) {
    enum { REACH = 1 << 16, MOST_ENTRIES = 1024 };
    usp_span words =
        usp_span_clip(usp_arm_code_at(&self->region, table), 0, (uint64_t)4 * MOST_ENTRIES);
    for (uint32_t at = 0;
         at + 4 <= words.size && !(marks_at(self, table + at) & USP_ARM_DATA && at >= 8) &&
         usp_load32(words.data + at) - usp_load32(words.data) + REACH < 2 * REACH;
         at += 4)
        mark_data(self, table + at, 4);
}

static bool is_a32_jump(const pass *self, uint32_t address) {
    usp_span code = usp_arm_code_at(&self->region, address);
    return code.size >= 4 && code.data[3] == 0xea;
}

/* Returns where the code goes on. */
static uint32_t follow_switch(pass *self, uint32_t address, const usp_arm_instruction *next) {
    enum { NEARBY = 16 };
    uint32_t after = address + next->lifted.length, table = after, end = 0;
    if (next->table == USP_ARM_BRANCH_TABLE) {
        for (uint32_t at = address + 8; is_a32_jump(self, at) && is_a32_jump(self, at + 4); at += 4)
            mark(self, at, USP_ARM_CONDITIONAL);
    } else if (next->table == USP_ARM_ADDRESS_TABLE) {
        mark_addresses(self, address + 8);
    } else if (next->table) {
        /* cmp r3, 6; bhi default; tbb [pc, r3] */
        unsigned size = next->table == USP_ARM_BYTE_TABLE ? 1 : 2;
        bool is_bounded = self->tested == next->tested && address - self->compared_at <= NEARBY;
        end = read_table(self, table, size,
                         is_bounded ? table + size * (self->limit + 1) : UINT32_MAX);
    } else if (self->mode == THUMB && self->taken == ((after + 3) & ~3U)) {
        /* adr r2, table; ldr r3, [r2, r3, lsl 2]; add r2, r3; bx r2 */
        table = self->taken;
        end = read_table(self, table, 4, UINT32_MAX);
        if (!end)
            mark_addresses(self, table);
    }
    if (end)
        add_case(self, address, next->lifted.length, table, false);
    return end ? end : after;
}

static void note_transfer(const pass *self, uint32_t address, const usp_arm_instruction *next) {
    enum { NEAR = 4096 };
    const usp_instruction *lifted = &next->lifted;
    bool is_call = lifted->flow == USP_FLOW_CALL;
    mark(self, lifted->target,
         USP_ARM_REACHED * (next->changes_mode ? self->mode ^ MODES : self->mode));
    if (self->visit && (is_call || lifted->target - address + NEAR > 2 * NEAR))
        self->visit(self->context, address, lifted->target, is_call);
}

static void note_condition(pass *self, uint32_t address, const usp_arm_instruction *next) {
    bool is_conditional = next->is_conditional || self->block_left;
    bool goes_on = next->lifted.flow == USP_FLOW_NEXT;
    if (is_conditional)
        mark(self, address, USP_ARM_CONDITIONAL | (self->has_popped ? USP_ARM_LEAVES : 0));
    self->has_popped = (is_conditional || next->block_length) && goes_on &&
                       (self->has_popped || usp_arm_moves_sp(&next->lifted));
    self->block_left = self->block_left ? self->block_left - 1 : next->block_length;
    if (!next->lifted.is_padding || next->lifted.flow == USP_FLOW_INVALID)
        self->is_cut_off = !is_conditional && (next->lifted.flow == USP_FLOW_JUMP ||
                                               next->lifted.flow >= USP_FLOW_RETURN);
}

static bool is_data(const pass *self, uint32_t address) {
    unsigned marks = marks_at(self, address);
    if (marks / USP_ARM_NAMED & MODES)
        return false;
    /* Between functions, lld's filler would read as a branch. */
    usp_span code = usp_arm_code_at(&self->region, address);
    return (marks & USP_ARM_DATA) || (self->is_cut_off && !(marks / USP_ARM_REACHED & MODES) &&
                                      usp_span_has_prefix(code, USP_LITERAL("\xd4\xd4")));
}

/* Returns where the next instruction or datum is. */
static uint32_t step(pass *self, uint32_t address) {
    if (is_data(self, address)) {
        /* The nop that aligns a pool never runs, though a call may seem to return to it. */
        mark_data(self, self->padding, address + 2 - self->padding);
        self->is_cut_off = true;
        self->block_left = 0;
        return self->padding = address + 2;
    }
    self->mode = choose_mode(self, address);
    usp_arm_instruction next = usp_arm_start();
    (self->mode == A32 ? usp_a32_decode : usp_thumb_decode)(usp_arm_code_at(&self->region, address),
                                                            address, &next);
    const usp_instruction *lifted = &next.lifted;
    if (lifted->length > 2 && (marks_at(self, address + 2) / USP_ARM_NAMED & MODES))
        return self->padding = address + 2;
    mark(self, address, self->mode);
    note_condition(self, address, &next);
    mark_data(self, next.literal, next.literal_size);
    for (uint32_t at = 0; !self->visit && next.literal < address && at < next.literal_size; at += 2)
        mark(self, next.literal + at, USP_ARM_PASSED_DATA);
    if (next.takes_address && next.literal % 4 == 0 && next.literal > address) {
        self->taken = next.literal; /* A table or a pair of words, as it lacks the Thumb bit. */
        mark_data(self, next.literal, 8);
    }
    if (next.tested != USP_NO_REGISTER && lifted->flow == USP_FLOW_NEXT) {
        self->compared_at = address;
        self->tested = next.tested;
        self->limit = next.limit;
    }
    uint32_t after = address + lifted->length;
    if (lifted->flow >= USP_FLOW_JUMP && lifted->flow <= USP_FLOW_CALL && lifted->via == USP_ZERO)
        note_transfer(self, address, &next);
    if (lifted->flow == USP_FLOW_JUMP && (next.table || lifted->via != USP_ZERO))
        after = follow_switch(self, address, &next);
    self->padding = lifted->is_padding ? self->padding : after;
    return after;
}

static void run(pass self) {
    self.mode = THUMB;
    self.is_cut_off = true;
    self.padding = (uint32_t)self.region.start;
    for (uint32_t at = self.padding; at - self.region.start < self.region.code.size;)
        at = step(&self, at);
}

void usp_arm_survey_code(usp_arm_survey *survey, usp_span code, uint32_t address,
                         usp_transfer_fn visit, void *context) {
    enum { KEPT = (USP_ARM_REACHED | USP_ARM_NAMED) * MODES };
    pass self = {survey, .region = {address + address % 2, usp_span_from(code, address % 2), NULL}};
    size_t count = self.region.code.size / 2 + 1;
    self.region.marks = self.region.code.size ? usp_alloc(count, sizeof(uint16_t)) : NULL;
    if (!self.region.marks || !usp_vector_push(&survey->regions, self.region)) {
        usp_free(self.region.marks);
        return;
    }
    for (size_t i = 0; i < survey->functions.count; i++) {
        uint32_t function = survey->functions.items[i];
        mark(&self, function, USP_ARM_NAMED * (function % 2 ? THUMB : A32));
    }
    run(self);
    for (uint16_t *marks = self.region.marks; marks < self.region.marks + count; marks++)
        *marks = (uint16_t)((*marks & KEPT) | (*marks & USP_ARM_PASSED_DATA ? USP_ARM_DATA : 0));
    self.visit = visit;
    self.context = context;
    run(self);
}
