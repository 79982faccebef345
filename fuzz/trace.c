/* ETL traces, and the call trees of Apple's tools. */
#include "harness.h"

static usp_status take_sample(void *context, const usp_sample *sample, usp_error *error) {
    (void)context, (void)error;
    touch(sample->thread_name);
    touch(sample->remedy);
    REQUIRE(sample->count && (sample->stop == USP_STOP_COMPLETE) == !sample->remedy);
    for (size_t i = 0; i < sample->frame_count; i++) {
        usp_module_info info = {.size = sizeof info};
        if (sample->frames[i].module)
            usp_module_describe(sample->frames[i].module, &info);
        touch(info.path);
        touch(sample->frames[i].name);
    }
    return USP_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *path = serve_file("input", (usp_span){bytes, size});
    usp_read_options options = {
        .size = sizeof options, .on_sample = take_sample, .provider = provide_nothing};
    usp_error error;
    for (; options.measure <= USP_MEASURE_HEAP; options.measure += USP_MEASURE_HEAP)
        succeeded(usp_read_samples(path, &options, NULL, &error), &error);
    return 0;
}
