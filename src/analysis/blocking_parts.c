#include "arch/lift.h"
#include "base/blocking.h"
#include "base/inflate.h"

#define LIST(name) &usp_lifter_##name,

const void *const usp_blocking_parts[] = {USP_EACH_CPU(LIST) & usp_inflate_anchor};
