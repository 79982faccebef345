#include "profile/earlier_file.h"

#include "base/folder.h"
#include "base/out_of_memory.h"
#include "profile/recording.h"

/* One that is not may still be written. A sample can end like an end record, so all are read. */
static bool is_finished_recording(const char *path, bool *has_samples) {
    usp_input input;
    if (usp_input_open_regular(&input, path, NULL) != USP_OK)
        return false;
    uint64_t type = 0;
    if (usp_span_has_prefix(usp_input_take(&input, USP_RECORDING_HEADER),
                            USP_LITERAL(USP_RECORDING_MAGIC)))
        for (usp_reader body; (type = usp_next_record(&input, &body)) && type != USP_RECORDED_END;)
            *has_samples |= type == USP_RECORDED_SAMPLE || type == USP_RECORDED_ALLOCATIONS ||
                            type == USP_RECORDED_DEFLATED;
    usp_input_close(&input);
    return type == USP_RECORDED_END;
}

static bool is_worth_keeping(const char *path) {
    usp_file_identity identity;
    bool has_samples = false;
    return usp_file_identify(path, &identity, NULL) == USP_OK && identity.size &&
           (!is_finished_recording(path, &has_samples) || has_samples);
}

static bool may_replace(const char *path) {
    uint64_t modified_ns;
    bool has_samples = false;
    return !usp_path_modified(path, &modified_ns) || is_finished_recording(path, &has_samples);
}

static char *choose_name(const char *path) {
    char *name = usp_format_string("%s.old", path);
    for (unsigned number = 2; name && !may_replace(name); number++) {
        usp_free(name);
        name = usp_format_string("%s.old.%u", path, number);
    }
    return name;
}

usp_status usp_set_aside(const char *path, char **new_path, usp_error *error) {
    *new_path = NULL;
    usp_oom_mark mark = usp_mark_oom();
    if (!is_worth_keeping(path))
        return USP_OK;
    char *real = usp_path_resolve(path); /* A link is to lead to the new recording. */
    char *name = choose_name(real ? real : path);
    usp_status status = !name || usp_oom_since(mark)
                            ? usp_fail_no_memory(error)
                            : usp_blame(error, usp_path_rename(real ? real : path, name, error),
                                        "the earlier file cannot be kept");
    usp_free(real);
    if (status == USP_OK)
        *new_path = name;
    else
        usp_free(name);
    return status;
}
