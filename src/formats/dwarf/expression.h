/* The DWARF stack machine, as far as unwinding uses it. Async-signal-safe. */
#ifndef USP_FORMATS_DWARF_EXPRESSION_H
#define USP_FORMATS_DWARF_EXPRESSION_H

#include "arch/arch.h"

/* Both callbacks return false if the value cannot be had, and keep their own record of why. */
typedef struct usp_expression_host {
    const usp_arch *arch;
    bool (*get_register)(void *context, unsigned index, uint64_t *value);
    bool (*load)(void *context, uint64_t address, unsigned size, uint64_t *value);
    void *context;
} usp_expression_host;

/* Evaluates `bytecode`, with `*cfa` already on the stack unless it is NULL. Returns NULL, or a
 * static phrase for what went wrong. */
const char *usp_evaluate_expression(const usp_expression_host *host, usp_span bytecode,
                                    const uint64_t *cfa, uint64_t *result);

/* The bytecode of an expression location in `rule`; empty if it is out of bounds. */
usp_span usp_expression_bytecode(const usp_rule *rule, usp_location location);

/* Most expressions only add an offset to a register, and perhaps load from there. Returns the
 * plain location for those, which can be cached, and `location` for the rest. */
usp_location usp_simplify_expression(const usp_arch *arch, usp_span bytecode,
                                     usp_location location);

#endif
