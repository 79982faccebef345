#include "symbols/finder/zip.h"

#include "base/unpack.h"

#include <errno.h>

#define CANNOT "the ZIP archive cannot be expanded"

static bool has_content(usp_span start) {
    return start.size != 0;
}

static usp_status copy_member(usp_input *member, FILE *output, usp_error *error) {
    enum { CHUNK = 64 << 10 };
    for (usp_span chunk; (chunk = usp_input_take(member, CHUNK)).size;) {
        usp_status status = usp_input_check_growth(member, member->offset, error);
        if (status != USP_OK)
            return status;
        if (fwrite(chunk.data, chunk.size, 1, output) != 1)
            return usp_fail_errno(error, errno, CANNOT);
    }
    const char *damage = usp_input_damage(member);
    return damage ? usp_fail(error, USP_ERROR_FORMAT, CANNOT ": %s", damage) : USP_OK;
}

static usp_status expand(usp_input *input, const char *to, usp_error *error) {
    usp_status status = usp_input_unpack(input, has_content, error);
    if (status != USP_OK)
        return usp_blame(error, status, CANNOT);
    if (usp_input_unpack_problem(input))
        return usp_fail(error, USP_ERROR_UNSUPPORTED, CANNOT ": %s",
                        usp_input_unpack_problem(input));
    FILE *output = usp_stream_open(to, true);
    if (!output)
        return usp_fail_errno(error, errno, CANNOT);
    status = copy_member(input, output, error);
    if (fclose(output) != 0 && status == USP_OK)
        return usp_fail_errno(error, errno, CANNOT);
    return status;
}

usp_status usp_zip_expand(const char *path, const char *to, usp_error *error) {
    usp_input input;
    usp_status status = usp_input_open_regular(&input, path, error);
    return status == USP_OK ? usp_input_finish(&input, expand(&input, to, error), CANNOT, error)
                            : status;
}
