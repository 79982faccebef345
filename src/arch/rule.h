/* The rule: at one instruction, where the caller's registers are. Every unwind format, and the
 * code analyser, yields this and nothing else. */
#ifndef USP_ARCH_RULE_H
#define USP_ARCH_RULE_H

#include "base/bytes.h"

/* Registers are numbered as in usp_registers. */
enum {
    USP_REGISTER_COUNT = 42,
    USP_NO_REGISTER = 0xfe,
    USP_CFA = 0xff /* As a base: the canonical frame address. */
};

typedef enum usp_location_kind {
    USP_LOCATION_UNDEFINED,     /* The value is lost. */
    USP_LOCATION_AT,            /* value = *(base + offset) */
    USP_LOCATION_IS,            /* value = base + offset */
    USP_LOCATION_AT_EXPRESSION, /* value = *expression(cfa) */
    USP_LOCATION_IS_EXPRESSION  /* value = expression(cfa) */
} usp_location_kind;

/* A base register has its value in the frame being left, before any is restored. For an
 * expression, `offset` leads from the rule's `expressions` to a ULEB128 length and then DWARF
 * bytecode. */
typedef struct usp_location {
    uint8_t target; /* The register that this restores. */
    uint8_t kind;
    uint8_t base;
    uint8_t unused; /* Zero, so that rules compare as bytes. */
    int32_t offset;
} usp_location;

enum {
    /* The caller was interrupted rather than calling: a signal, trap or machine frame. Its pc is
     * exact, and its stack may be another. */
    USP_RULE_SIGNAL_FRAME = 1,
    USP_RULE_OUTERMOST = 2,
    USP_RULE_SIGNED_RETURN = 4, /* The return address carries an authentication code. */
    USP_RULE_DERIVED = 8,       /* From machine code, not from a table. */
    /* x86: the CFA counts from the stack pointer as it is once the callee's arguments are off the
     * stack, so the `argument_bytes` of the callee's rule are added to it. */
    USP_RULE_AFTER_ARGUMENTS = 16,
    /* x86: the stack pointer is only a lower bound. It is taken to be up to `search_words` words
     * higher, at the first place that makes the return address a plausible one. If there is none, a
     * derived rule also takes a place nearby whose call surely led here. */
    USP_RULE_SEARCH = 32,
    /* Only the frame-pointer chain is followed: every other register is lost. */
    USP_RULE_FRAME_POINTER = 64,
    /* The frame has a caller only at times, and is the outermost when the rule leads to none. */
    USP_RULE_MAY_BE_OUTERMOST = 128
};

/* The caller's sp is the CFA unless `saved` says otherwise. The return address is the location
 * whose target is the pc; on arm64 the link register stands in for a missing one. A callee-saved
 * register that is not listed keeps its value; any other is lost. */
typedef struct usp_rule {
    usp_location cfa;
    uint8_t count;
    uint8_t flags;
    uint16_t argument_bytes; /* x86: the size of this function's own stack arguments. */
    uint16_t search_words;
    uint16_t unused;
    usp_location saved[USP_REGISTER_COUNT];
    usp_span expressions;
} usp_rule;

static inline usp_location usp_at(unsigned base, int32_t offset) {
    return (usp_location){.kind = USP_LOCATION_AT, .base = (uint8_t)base, .offset = offset};
}

static inline usp_location usp_is(unsigned base, int32_t offset) {
    return (usp_location){.kind = USP_LOCATION_IS, .base = (uint8_t)base, .offset = offset};
}

static inline bool usp_is_expression(usp_location location) {
    return location.kind >= USP_LOCATION_AT_EXPRESSION;
}

static inline bool usp_location_equal(usp_location a, usp_location b) {
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

/* Starts a rule that saves nothing. */
static inline void usp_rule_init(usp_rule *rule, usp_location cfa) {
    memset(rule, 0, offsetof(usp_rule, saved));
    rule->cfa = cfa;
    rule->expressions = (usp_span){0};
}

/* Both ignore a register that we do not track. `saved` stays in order of register. */
void usp_rule_set(usp_rule *rule, unsigned target, usp_location location);
void usp_rule_unset(usp_rule *rule, unsigned target);

/* NULL if the rule does not list the register. */
const usp_location *usp_rule_find(const usp_rule *rule, unsigned target);

/* The bytes of a rule that are in use, `expressions` aside. */
static inline size_t usp_rule_size(const usp_rule *rule) {
    return offsetof(usp_rule, saved) + rule->count * sizeof(usp_location);
}

bool usp_rule_equal(const usp_rule *a, const usp_rule *b);
uint32_t usp_rule_hash(const usp_rule *rule);
bool usp_rule_has_expression(const usp_rule *rule);

#endif
