/* What a cache folder holds besides its files: which of them are ours and when each was last used,
 * and what servers lacked. Each fact is a small file that is replaced by one rename, so processes
 * share a cache without a lock. Other tools may keep files there too, and those are never touched.
 */
#ifndef USP_SYMBOLS_FINDER_CACHE_INDEX_H
#define USP_SYMBOLS_FINDER_CACHE_INDEX_H

#include <stdbool.h>
#include <unspool/finder.h>

/* Notes a file that has just been put at `cache`/`key`. If the files no longer fit `cache_bytes`,
 * removes those used longest ago. Then, and otherwise at most once an hour, it also removes what
 * killed processes and old misses have left. */
void usp_cache_index_add(const usp_finder_options *options, const char *cache, const char *key);

/* Notes a use of the file, if it is ours. */
void usp_cache_index_touch(const char *cache, const char *key);

void usp_cache_index_add_miss(const char *cache, const char *url);
bool usp_cache_index_has_miss(const usp_finder_options *options, const char *cache,
                              const char *url);

#endif
