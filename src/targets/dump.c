/* Opening a dump of any kind, however it is stored. */
#include "base/unpack.h"
#include "formats/breakpad/microdump.h"
#include "formats/etl/buffer.h"
#include "targets/apple/source.h"
#include "targets/minidump/source.h"
#include "targets/target.h"

enum { TELLING_START = 4096 };

static bool is_binary_dump(usp_span start) {
    return usp_is_minidump(start) || usp_is_elf_core(start);
}

static bool is_dump(usp_span start) {
    char *text = is_binary_dump(start) ? NULL : usp_decode_text(start);
    bool is_report = text && (usp_has_microdump(text) || usp_is_apple_report(text));
    usp_free(text);
    return is_report || is_binary_dump(start);
}

static usp_status read_binary(usp_target *target, usp_span dump, usp_error *error) {
    return usp_is_minidump(dump) ? usp_target_read_minidump(target, dump, error)
                                 : usp_target_read_core(target, dump, error);
}

static const char *mistake_in(usp_span start) {
    static const struct {
        const char *magic, *what;
    } mistakes[] = {
        {"\177ELF", "an ELF binary, not a core; `unspool rules` reads binaries"},
        {"MZ", "a Windows binary, not a dump; `unspool rules` reads binaries"},
        {"PERFILE2", "a perf recording, not a dump; `unspool report` reads those"},
        {"PAGEDU", "a Windows kernel dump, which is not supported"},
    };
    for (size_t i = 0; i < USP_COUNT(mistakes); i++)
        if (usp_span_has_prefix(start, usp_span_of_text(mistakes[i].magic)))
            return mistakes[i].what;
    return usp_is_etl(start) ? "an ETL trace, not a dump; `unspool report` reads those" : NULL;
}

static usp_status read_text(usp_target *target, usp_input *input, usp_error *error) {
    char *text;
    usp_status status = usp_input_keep_text(input, &text, error);
    if (status != USP_OK)
        return status;
    status = usp_has_microdump(text) ? usp_target_read_microdump(target, text, error)
             : usp_is_apple_report(text)
                 ? usp_target_read_apple(target, text, error)
                 : usp_input_fail_unknown(input,
                                          "neither a minidump nor an ELF core, nor text with "
                                          "a microdump or an Apple crash report",
                                          error);
    usp_free(text);
    return status;
}

static usp_status read_input(usp_target *target, usp_input *input, usp_error *error) {
    usp_status status = is_binary_dump(usp_input_peek(input, TELLING_START))
                            ? USP_OK
                            : usp_input_unpack(input, is_dump, error);
    if (status != USP_OK)
        return status;
    usp_span start = usp_input_peek(input, TELLING_START);
    if (!start.size && !usp_input_damage(input))
        return usp_fail(error, USP_ERROR_FORMAT,
                        input->stream && !input->stamp.touched_ns
                            ? "it is not a regular file, and nothing was written to it"
                            : "the file is empty");
    bool is_binary = is_binary_dump(start);
    if (!is_binary && mistake_in(start))
        return usp_fail(error, USP_ERROR_FORMAT, "it is %s", mistake_in(start));
    status = is_binary ? usp_input_keep(input, &target->contents, error)
                       : read_text(target, input, error);
    if (usp_input_damage(input))
        usp_target_warn(target, "%s", usp_input_damage(input));
    if (status != USP_OK || !is_binary)
        return status;
    status = read_binary(target, target->contents.bytes, error);
    return usp_input_damage(input) ? usp_blame(error, status, usp_input_damage(input)) : status;
}

static usp_status finish_input(usp_target *target, usp_input *input, const char *name,
                               usp_target **result, usp_error *error) {
    usp_status status = read_input(target, input, error);
    status = usp_target_finish(target, status, name, result, error);
    if ((status = usp_input_finish(input, status, name, error)) != USP_OK) {
        usp_target_close(*result);
        *result = NULL;
    }
    return status;
}

usp_status usp_target_open_dump_bytes(const char *name, const void *bytes, size_t size,
                                      const usp_target_options *options, usp_target **result,
                                      usp_error *error) {
    usp_target *target;
    usp_span dump = {bytes, size};
    name = name ? name : "the dump";
    usp_status status = usp_target_create(options, &target, error);
    if (status == USP_OK && !is_binary_dump(dump))
        return finish_input(target, &(usp_input){.memory = dump}, name, result, error);
    if (status == USP_OK)
        status = read_binary(target, dump, error);
    return usp_target_finish(target, status, name, result, error);
}

/* A plain dump in a regular file is read only as it is needed. All else is read whole, in order. */
usp_status usp_target_open_dump(const char *path, const usp_target_options *options,
                                usp_target **result, usp_error *error) {
    usp_target *target;
    *result = NULL;
    usp_status status = usp_target_create(options, &target, error);
    if (status != USP_OK)
        return usp_target_finish(target, status, path, result, error);
    bool is_standard = strcmp(path, "-") == 0, is_pipe = is_standard || usp_path_is_pipe(path);
    if (!is_pipe)
        status = usp_file_open(&target->file, path, error);
    if (status == USP_OK && !is_pipe && is_binary_dump(target->file.bytes)) {
        target->regions.storage = &target->file;
        status = read_binary(target, target->file.bytes, error);
        return usp_target_finish(target, status, path, result, error);
    }
    usp_file_close(&target->file);
    usp_input input;
    if (status == USP_OK)
        status = usp_input_open_promptly(&input, path, error);
    if (status == USP_OK)
        return finish_input(target, &input, is_standard ? "standard input" : path, result, error);
    usp_target_close(target);
    return status;
}
