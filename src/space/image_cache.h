/* The process-wide cache through which images are shared. Thread-safe. */
#ifndef USP_SPACE_IMAGE_CACHE_H
#define USP_SPACE_IMAGE_CACHE_H

#include "space/image_file.h"

/* As usp_image_file_from_path, unless the cache has the image and its file has not changed. */
usp_status usp_image_cache_open(const char *path, uint64_t offset, usp_cpu cpu,
                                usp_image_file **file, usp_error *error);

/* In a forked child, abandons what other threads were doing to the cache. */
void usp_image_cache_after_fork(void);

#endif
