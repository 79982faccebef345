#include "names.h"

#include "output.h"

#include <unspool/finder.h>

static word_list folders;
static bool no_symbols;
static usp_finder *finder;

const option name_options[] = {
    {"--search", OPTION_LIST, &folders, "DIR", "also look here for binaries and symbols"},
    {"--no-symbols", OPTION_FLAG, &no_symbols, NULL, "physical frames only, without names"},
    {0},
};

bool start_names(usp_target_options *target) {
    usp_error error;
    usp_status status = usp_finder_create(NULL, &finder, &error);
    for (size_t i = 0; status == USP_OK && i < folders.count; i++)
        status = usp_finder_add_folder(finder, folders.items[i], &error);
    if (status != USP_OK)
        report_error(error.message);
    target->provider = usp_finder_provide;
    target->provider_context = finder;
    return status == USP_OK;
}

void finish_names(void) {
    usp_finder_destroy(finder);
}
