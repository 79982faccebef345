/* Apple's crash reports, microdumps and pasted frames. Unlike binary files, text may move. */
#include "harness.h"

static usp_status take_line(void *context, const char *line, usp_error *error) {
    (void)context, (void)error;
    char *exact = strdup(line); /* So that the sanitizer sees both of its ends. */
    usp_pasted_frame frame = {.size = sizeof frame};
    REQUIRE(exact);
    usp_parse_pasted(exact, &frame);
    REQUIRE(strlen(frame.module) < sizeof frame.module && strlen(frame.id) < sizeof frame.id);
    REQUIRE(!frame.flags || (frame.flags & (USP_PASTED_ADDRESS | USP_PASTED_OFFSET)));
    free(exact);
    return USP_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    usp_error error;
    const char *path = serve_file("input", (usp_span){bytes, size});
    succeeded(usp_read_pasted(path, take_line, NULL, &error), &error);
    usp_target *target;
    usp_target_options options = {.size = sizeof options, .provider = provide_nothing};
    if (succeeded(usp_target_open_dump_bytes("input", bytes, size, &options, &target, &error),
                  &error)) {
        touch_details(target);
        usp_target_close(target);
    }
    return 0;
}
