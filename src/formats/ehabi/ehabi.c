/* An entry's instructions undo the whole prologue by moving a virtual sp, so they hold only in the
 * body. An entry has no end, and linkers merge neighbours that are alike. */
#include "formats/ehabi/ehabi.h"

#include "arch/bit_field.h"

enum { ENTRY_SIZE = 8, CANNOT_UNWIND = 1, FINISH = 0xb0 };

typedef struct {
    usp_span entries;
    uint64_t address;
} table;

/* Follows the 31-bit offset in the word at `address`. */
static uint32_t follow(uint64_t address, uint32_t word) {
    return (uint32_t)address + (uint32_t)usp_sign_extend(word & INT32_MAX, 31);
}

static uint32_t word_of(const table *index, size_t entry, size_t word) {
    return usp_load32(index->entries.data + entry * ENTRY_SIZE + 4 * word);
}

static uint64_t start_of(const table *index, size_t entry) {
    return follow(index->address + entry * ENTRY_SIZE, word_of(index, entry, 0)) & ~1U;
}

/* How many entries start at or before `address`. */
static size_t rank_of(const table *index, uint64_t address) {
    size_t low = 0, high = index->entries.size / ENTRY_SIZE;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (start_of(index, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static usp_range range_of(const table *index, const usp_image *image, size_t entry) {
    uint64_t start = start_of(index, entry);
    const usp_segment *segment = usp_image_segment(image, start);
    uint64_t end = segment ? usp_image_code_in(image, segment).end : start;
    if (entry + 1 < index->entries.size / ENTRY_SIZE)
        end = usp_min(end, start_of(index, entry + 1));
    return (usp_range){start, end};
}

typedef struct {
    usp_span words; /* Each holds four bytes, the first on top. */
    size_t next;
    usp_location sp; /* The virtual one. */
    bool has_loaded_sp;
    bool is_refused; /* The table says that there is no rule, or has one that we cannot hold. */
    const char *problem;
    usp_rule *rule;
} machine;

static unsigned next_byte(machine *self) {
    return self->next < self->words.size ? self->words.data[self->next++ ^ 3] : FINISH;
}

static unsigned operand(machine *self) {
    if (self->next >= self->words.size)
        self->problem = "an instruction lacks its operand";
    return next_byte(self);
}

static void move_sp(machine *self, uint32_t bytes) {
    self->sp.offset = (int32_t)((uint32_t)self->sp.offset + bytes);
}

static void pop(machine *self, uint32_t registers) {
    for (uint64_t left = registers; left; left &= left - 1) {
        usp_rule_set(self->rule, usp_lowest_bit(left), usp_at(self->sp.base, self->sp.offset));
        move_sp(self, 4);
    }
    self->has_loaded_sp = registers >> USP_ARM_SP & 1;
}

static void take_sp_from(machine *self, unsigned reg) {
    if (reg == USP_ARM_SP || reg == USP_ARM_PC)
        self->problem = "an instruction is reserved";
    self->is_refused |= usp_rule_find(self->rule, reg) != NULL;
    self->sp = usp_is(reg, 0);
}

static void pop_low(machine *self) {
    unsigned registers = operand(self);
    if (!registers || registers > 15)
        self->problem = "an instruction is reserved";
    pop(self, registers & 15);
}

static void move_sp_far(machine *self) {
    uint32_t words = 0;
    for (unsigned shift = 0, byte = 0x80; (byte & 0x80) && shift < 32; shift += 7) {
        byte = operand(self);
        words |= (byte & 0x7f) << shift;
    }
    move_sp(self, 0x204 + 4 * words);
}

/* Floating-point and vector registers are not tracked, so their pops only move the sp. */
static void execute(machine *self, unsigned opcode) {
    unsigned count = (opcode & 7) + 1;
    if (opcode < 0x80) {
        uint32_t bytes = 4 * (opcode & 0x3f) + 4;
        move_sp(self, opcode & 0x40 ? 0 - bytes : bytes);
    } else if (opcode < 0x90) {
        uint32_t registers = ((opcode & 15) << 8 | operand(self)) << 4;
        self->is_refused |= !registers;
        pop(self, registers);
    } else if (opcode < 0xa0) {
        take_sp_from(self, opcode & 15);
    } else if (opcode < FINISH) {
        pop(self, ((1U << count) - 1) << 4 | (opcode & 8 ? 1U << USP_ARM_LR : 0));
    } else if (opcode == 0xb1) {
        pop_low(self);
    } else if (opcode == 0xb2) {
        move_sp_far(self);
    } else if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9) {
        move_sp(self, 8 * ((operand(self) & 15) + 1) + (opcode == 0xb3 ? 4 : 0));
    } else if (opcode == 0xb4) { /* The authentication code of an M-profile return address. */
        move_sp(self, 4);
    } else if (opcode == 0xc7) {
        for (unsigned left = operand(self) & 15; left; left &= left - 1)
            move_sp(self, 4);
    } else if ((opcode >= 0xb8 && opcode < 0xc6) || opcode >> 3 == 0x1a) {
        move_sp(self, 8 * count + (opcode < 0xc0 ? 4 : 0));
    } else if (opcode != 0xb5) {
        self->problem = "an instruction is reserved";
    }
}

static void run(machine *self) {
    usp_rule *rule = self->rule;
    usp_rule_init(rule, (usp_location){0});
    self->sp = usp_is(USP_ARM_SP, 0);
    for (unsigned opcode; !self->problem && (opcode = next_byte(self)) != FINISH;) {
        self->is_refused |= self->has_loaded_sp;
        execute(self, opcode);
    }
    rule->cfa = self->sp;
    for (usp_location *saved = rule->saved; saved < rule->saved + rule->count; saved++) {
        if (saved->base != rule->cfa.base)
            continue;
        saved->base = USP_CFA;
        saved->offset = (int32_t)((uint32_t)saved->offset - (uint32_t)rule->cfa.offset);
    }
}

/* An entry of .ARM.extab names one of ARM's three personality routines, or points to another. Those
 * of C, C++ and Rust all go on with a count of further words, and then instructions. */
static bool find_instructions(const usp_image *image, uint64_t address, machine *self) {
    usp_span head = usp_image_bytes(image, address, 8);
    if (head.size < 4 || (head.size < 8 && head.data[3] < 0x80))
        return false;
    unsigned model = head.data[3], further = 0;
    self->next = 1;
    if (model < 0x80) {
        address += 4;
        further = head.data[7];
    } else if (model == 0x81 || model == 0x82) {
        self->next = 2;
        further = head.data[2];
    } else if (model != 0x80) {
        self->problem = "an entry has a reserved personality routine";
    }
    size_t size = 4 * ((size_t)further + 1);
    self->words = usp_image_bytes(image, address, size);
    return self->words.size == size;
}

static usp_lookup find_rule(const void *data, const usp_image *image, usp_query query,
                            usp_answer *answer) {
    const table *index = data;
    uint64_t address = usp_query_address(query);
    size_t rank = rank_of(index, address);
    uint32_t content = rank ? word_of(index, rank - 1, 1) : CANNOT_UNWIND;
    /* Linkers also write this for all code without tables, so it does not mean outermost. */
    if (content == CANNOT_UNWIND || !usp_range_holds(range_of(index, image, rank - 1), address))
        return USP_LOOKUP_NONE;
    answer->function = range_of(index, image, rank - 1);
    answer->row_end = answer->function.end;
    answer->problem_offset = (rank - 1) * ENTRY_SIZE;
    uint64_t own = index->address + answer->problem_offset + 4;
    machine self = {.rule = &answer->rule};
    if (!find_instructions(image, content >> 31 ? own : follow(own, content), &self)) {
        answer->problem = "an entry points outside the image";
        return USP_LOOKUP_UNREADABLE;
    }
    run(&self);
    answer->problem = self.problem;
    return self.problem      ? USP_LOOKUP_DAMAGED
           : self.is_refused ? USP_LOOKUP_NONE
                             : USP_LOOKUP_BODY_ONLY;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    const table *index = data;
    size_t rank = rank_of(index, address);
    for (size_t entry = rank ? rank - 1 : 0; entry < index->entries.size / ENTRY_SIZE; entry++) {
        *function = range_of(index, image, entry);
        if (word_of(index, entry, 1) != CANNOT_UNWIND && function->end > address &&
            function->end > function->start)
            return true;
    }
    return false;
}

bool usp_ehabi_add_table(usp_image *image, usp_arena *arena, usp_range place) {
    static const usp_front_end front_end = {".ARM.exidx", find_rule, next_function};
    if (image->arch->cpu != USP_CPU_ARM || place.end <= place.start)
        return true;
    table *index = usp_arena_alloc(arena, 1, sizeof *index);
    if (!index)
        return false;
    *index = (table){usp_image_bytes(image, place.start, place.end - place.start), place.start};
    if (index->entries.size >= ENTRY_SIZE)
        usp_image_add_table(image, &front_end, index);
    return true;
}
