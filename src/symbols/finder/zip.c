#include "symbols/finder/zip.h"

#if USP_WITH_MINIZIP

#include "base/inflate.h"
#include "base/stream.h"

#include <errno.h>
#include <minizip/unzip.h>

#define CANNOT "the ZIP archive cannot be expanded"

static usp_status fail_damaged(usp_error *error) {
    if (errno == ENOMEM) /* Its own codes do not always tell. */
        return usp_fail_errno(error, errno, CANNOT);
    return usp_fail(error, USP_ERROR_FORMAT, CANNOT ": it is cut or damaged");
}

/* minizip stops at the stated length, and checks the CRC on closing if it got there. */
static usp_status copy_entry(unzFile archive, uint64_t length, FILE *output, usp_error *error) {
    char buffer[16 * 1024];
    int count;
    while ((count = unzReadCurrentFile(archive, buffer, sizeof buffer)) > 0) {
        if (fwrite(buffer, (size_t)count, 1, output) != 1)
            return usp_fail_errno(error, errno, CANNOT);
        length -= (uint64_t)count;
    }
    return count || length || unzCloseCurrentFile(archive) != UNZ_OK ? fail_damaged(error) : USP_OK;
}

static usp_status expand_first(unzFile archive, uint64_t packed_size, const char *to,
                               usp_error *error) {
    unz_file_info64 entry;
    if (unzGetCurrentFileInfo64(archive, &entry, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK ||
        unzOpenCurrentFile(archive) != UNZ_OK)
        return fail_damaged(error);
    usp_status status = usp_check_inflated_size(packed_size, entry.uncompressed_size, error);
    if (status != USP_OK)
        return status;
    FILE *output = usp_stream_open(to, true);
    if (!output)
        return usp_fail_errno(error, errno, CANNOT);
    status = copy_entry(archive, entry.uncompressed_size, output, error);
    if (fclose(output) != 0 && status == USP_OK)
        return usp_fail_errno(error, errno, CANNOT);
    return status;
}

usp_status usp_zip_expand(const char *path, const char *to, usp_error *error) {
    usp_file_identity packed;
    usp_status status = usp_file_identify(path, &packed, error);
    if (status != USP_OK)
        return status;
    errno = 0;
    unzFile archive = unzOpen64(path);
    if (!archive)
        return fail_damaged(error);
    status = expand_first(archive, packed.size, to, error);
    unzClose(archive);
    return status;
}

#else

usp_status usp_zip_expand(const char *path, const char *to, usp_error *error) {
    (void)path;
    (void)to;
    return usp_fail(error, USP_ERROR_UNSUPPORTED,
                    "is a ZIP archive, and this build has no minizip");
}

#endif
