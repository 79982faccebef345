#include "base/file.h"

#include <stdatomic.h>
#include <string.h>
#include <unspool/module.h>

static atomic_size_t copy_limit;

void usp_set_file_copy_limit(uint64_t bytes) {
    atomic_store(&copy_limit, usp_clamp(bytes, SIZE_MAX));
}

bool usp_file_is_to_be_copied(const usp_file_identity *identity) {
    return identity->size <= atomic_load(&copy_limit);
}

bool usp_file_is_intact(const usp_file *file, const char *path) {
    usp_file_identity now;
    return file->is_copy || (usp_file_identify(path, &now, NULL) == USP_OK &&
                             memcmp(&now, &file->identity, sizeof now) == 0);
}
