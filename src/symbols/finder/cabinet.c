#include "symbols/finder/cabinet.h"

#if USP_WITH_MSPACK

#include "base/import.h"
#include "base/inflate.h"

#include <errno.h>
#include <mspack.h>

#define MSPACK_FUNCTIONS(F) \
    F(mspack_create_cab_decompressor) \
    F(mspack_destroy_cab_decompressor)
static USP_TABLE_OF(MSPACK_FUNCTIONS) USP_IMPORT(mspack, MSPACK, MSPACK_FUNCTIONS);

static usp_status status_of(int code, usp_error *error) {
    if (code == MSPACK_ERR_OK)
        return USP_OK;
    if (code == MSPACK_ERR_WRITE || errno == ENOMEM) /* Its own codes do not tell those apart. */
        return usp_fail_errno(error, errno, "the cabinet cannot be expanded");
    return usp_fail(error, USP_ERROR_FORMAT, "the cabinet cannot be expanded (libmspack error %d)",
                    code);
}

/* libmspack does not check the write that closing the file makes. */
static usp_status check_length(const char *path, uint64_t length, usp_error *error) {
    usp_file_identity written;
    usp_status status = usp_file_identify(path, &written, error);
    if (status == USP_OK && written.size != length)
        return usp_fail(error, USP_ERROR_IO,
                        "the cabinet cannot be expanded: the disk may be full");
    return status;
}

usp_status usp_cabinet_expand(const char *path, const char *to, usp_error *error) {
    usp_file_identity packed;
    usp_status status = usp_file_identify(path, &packed, error);
    if (status == USP_OK)
        status = usp_import(&mspack.library, error);
    if (status != USP_OK)
        return status;
    errno = 0;
    struct mscab_decompressor *reader = mspack.mspack_create_cab_decompressor(NULL);
    if (!reader)
        return status_of(MSPACK_ERR_NOMEMORY, error);
    struct mscabd_cabinet *cabinet = reader->open(reader, path);
    /* What comes before the file is expanded too. */
    status =
        cabinet ? usp_check_inflated_size(
                      packed.size, (uint64_t)cabinet->files->offset + cabinet->files->length, error)
                : status_of(reader->last_error(reader), error);
    if (cabinet && status == USP_OK)
        status = status_of(reader->extract(reader, cabinet->files, to), error);
    if (cabinet && status == USP_OK)
        status = check_length(to, cabinet->files->length, error);
    if (cabinet)
        reader->close(reader, cabinet);
    mspack.mspack_destroy_cab_decompressor(reader);
    return status;
}

#else

usp_status usp_cabinet_expand(const char *path, const char *to, usp_error *error) {
    (void)path;
    (void)to;
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "is a compressed cabinet, and this build has no libmspack");
}

#endif
