#include "symbols/finder/download.h"

#include <inttypes.h>

const usp_download_terms *usp_download_get_terms(const usp_download *download) {
    return download->terms;
}

void usp_download_note(usp_download *download, uint32_t flags) {
    download->notes |= flags;
}

usp_status usp_download_write(usp_download *download, const void *bytes, size_t size,
                              usp_error *error) {
    uint64_t limit = download->terms->max_bytes;
    download->notes |= USP_DOWNLOAD_ANSWERED;
    download->size += size;
    usp_status status = limit && download->size > limit
                            ? usp_fail(error, USP_ERROR_LIMIT,
                                       "is larger than the limit of %" PRIu64 " bytes", limit)
                            : usp_scratch_write(&download->file, bytes, size, error);
    if (status != USP_OK)
        download->refusal = status;
    return status;
}

usp_status usp_download_run(usp_download *download, const usp_finder_options *options,
                            const usp_download_terms *terms, const char *url, const char *folder,
                            usp_error *error) {
    *download = (usp_download){.terms = terms};
    usp_status status = download->refusal = usp_scratch_create(&download->file, folder, error);
    if (status != USP_OK)
        return status;
    usp_error_set(error, USP_ERROR_IO, "the download failed"); /* Should the callback not say. */
    status = error->status = options->fetch(options->fetch_context, url, download, error);
    if (status == USP_OK && download->refusal != USP_OK) /* The callback let it pass. */
        status =
            usp_fail(error, download->refusal, "the download could not be written to the cache");
    if (status == USP_OK && terms->certificate_path && !(download->notes & USP_DOWNLOAD_SIGNED))
        status =
            usp_fail(error, USP_ERROR_UNSUPPORTED,
                     "ima:enforcing demands a signature, and the fetch callback verified none");
    if (status == USP_OK)
        status = download->refusal = usp_scratch_close(&download->file, error);
    if (status != USP_OK)
        usp_scratch_discard(&download->file);
    return status;
}
