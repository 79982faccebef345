/* The rule cache's pool of shapes. */
#ifndef USP_SPACE_SHAPES_H
#define USP_SPACE_SHAPES_H

#include "space/rule_cache.h"

/* The shape and size bits of an entry for this rule, or 0 if the pool has no room. */
usp_entry usp_intern_shape(usp_cache *cache, const usp_arch *arch, const usp_rule *rule);

#endif
