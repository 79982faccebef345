#include "base/sized.h"

static bool is_zero(const uint8_t *bytes, size_t start, size_t end) {
    while (start < end && !bytes[start])
        start++;
    return start >= end;
}

usp_status usp_sized_read_other(void *ours, usp_sized_type type, const void *theirs,
                                usp_error *error) {
    enum { LARGEST = 4096 };
    uint32_t size = theirs ? usp_load32(theirs) : 0;
    memset(ours, 0, type.size);
    if (!theirs || (!size && is_zero(theirs, 0, type.first_size)))
        return USP_OK;
    if (size <= sizeof size || size > LARGEST)
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "the `size` of a %s is %u, so its other fields cannot be read; set it to "
                        "sizeof(%s)",
                        type.name, size, type.name);
    if (!is_zero(theirs, type.size, size))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "a %s sets fields that this version of the library does not know",
                        type.name);
    memcpy(ours, theirs, usp_clamp(size, type.size));
    return USP_OK;
}

void usp_sized_write(void *theirs, usp_sized_type type, const void *ours) {
    if (!usp_load32(theirs))
        memcpy(theirs, &type.first_size, sizeof type.first_size);
    size_t size = usp_clamp(usp_load32(theirs), type.size);
    if (size > sizeof(uint32_t))
        memcpy((char *)theirs + sizeof(uint32_t), (const char *)ours + sizeof(uint32_t),
               size - sizeof(uint32_t));
}

usp_status usp_check_flags(const char *owner, uint32_t flags, uint32_t known, usp_error *error) {
    if (!(flags & ~known))
        return USP_OK;
    return usp_fail(error, USP_ERROR_ARGUMENT,
                    "a %s has the flags 0x%x, which this version of the library does not know",
                    owner, flags & ~known);
}
