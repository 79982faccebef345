/* Whether a word can be a return address. Every strategy and the scan ask here.
 * It blocks only if the walk may. */
#ifndef USP_UNWIND_RETURN_ADDRESS_H
#define USP_UNWIND_RETURN_ADDRESS_H

#include "unwind/walker.h"

/* From the least believable to the most. */
typedef enum usp_return_kind {
    USP_RETURN_NOT_CODE,
    USP_RETURN_NO_CALL,   /* A module's code, with no call before it. */
    USP_RETURN_UNKNOWN,   /* Memory of unknown kind outside the modules, with no call seen. */
    USP_RETURN_GENERATED, /* Code outside the modules with no call, as an interpreter pushes. */
    USP_RETURN_UNSEEN,    /* Code whose bytes are not at hand, or that a runtime has registered. */
    USP_RETURN_CALLED     /* A call ends here, or the system makes functions return here. */
} usp_return_kind;

typedef struct usp_return_site {
    usp_return_kind kind;
    bool in_module;
    usp_call_kind call;
    uint64_t target; /* The call's, or its slot. */
} usp_return_site;

usp_return_site usp_check_return(const usp_walker *walker, uint64_t pc);

/* For a word that nothing says is a return address: it must also be in a module, or be known to be
 * executable. This process is then spared a system call for every number on its stack. */
bool usp_may_be_return(const usp_walker *walker, uint64_t word, usp_return_site *site);

/* For a pc that need not follow a call. A module's address is taken for code unless known not to
 * be, so USP_PROTECTION_UNKNOWN means that it is in none. */
usp_protection usp_check_pc(const usp_walker *walker, uint64_t pc, bool *in_module);

#endif
