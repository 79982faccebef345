/* A rule as one line of text. */
#ifndef USP_INSPECT_RULE_TEXT_H
#define USP_INSPECT_RULE_TEXT_H

#include "arch/arch.h"
#include "base/text.h"

/* Such as "cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]". */
void usp_text_add_rule(usp_text *text, const usp_arch *arch, const usp_rule *rule);

#endif
