/* Opening a dump of either kind. */
#include "targets/minidump/source.h"
#include "targets/target.h"

static usp_status read_dump(usp_target *target, usp_span dump, usp_error *error) {
    if (usp_is_zstd(dump)) {
        usp_status status = usp_inflate_sparse(&target->file, dump, &target->inflated, error);
        if (status != USP_OK)
            return status;
        dump = target->inflated.bytes;
        if (target->inflated.is_cut)
            usp_target_warn(target, "the zstd stream is cut or damaged after %zu bytes", dump.size);
    }
    if (!dump.size)
        return usp_fail(error, USP_ERROR_FORMAT, "the file is empty");
    if (usp_is_minidump(dump))
        return usp_target_read_minidump(target, dump, error);
    if (usp_is_elf_core(dump))
        return usp_target_read_core(target, dump, error);
    static const struct {
        const char *magic, *what;
    } mistakes[] = {
        {"\177ELF", "an ELF binary, not a core; `unspool rules` reads binaries"},
        {"MZ", "a Windows binary, not a dump; `unspool rules` reads binaries"},
        {"PERFILE2", "a perf recording, not a dump"},
        {"PAGEDU", "a Windows kernel dump, which is not supported"},
        {"\x1f\x8b", "compressed with gzip; unpack it first"},
        {"\xfd"
         "7zXZ",
         "compressed with xz; unpack it first"},
        {"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"},
    };
    for (size_t i = 0; i < USP_COUNT(mistakes); i++)
        if (usp_span_starts_with(dump, mistakes[i].magic, strlen(mistakes[i].magic)))
            return usp_fail(error, USP_ERROR_FORMAT, "it is %s", mistakes[i].what);
    return usp_fail(error, USP_ERROR_FORMAT, "it is neither a minidump nor an ELF core");
}

usp_status usp_target_open_dump_bytes(const char *name, const void *bytes, size_t size,
                                      const usp_target_options *options, usp_target **result,
                                      usp_error *error) {
    usp_target *target;
    usp_status status = usp_target_create(options, &target, error);
    if (status == USP_OK)
        status = read_dump(target, (usp_span){bytes, size}, error);
    return usp_target_finish(target, status, name ? name : "the dump", result, error);
}

usp_status usp_target_open_dump(const char *path, const usp_target_options *options,
                                usp_target **result, usp_error *error) {
    usp_target *target;
    *result = NULL;
    usp_status status = usp_target_create(options, &target, error);
    if (status != USP_OK)
        return usp_target_finish(target, status, path, result, error);
    status = usp_file_open(&target->file, path, error);
    if (status != USP_OK) {
        usp_target_close(target);
        return status;
    }
    target->regions.storage = &target->file;
    status = read_dump(target, target->file.bytes, error);
    return usp_target_finish(target, status, path, result, error);
}
