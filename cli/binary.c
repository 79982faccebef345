#include "binary.h"

#include "stacks.h"

#include <string.h>

static const char *cpu_name = "";

const option binary_options[] = {
    {"--cpu", OPTION_CHOICE, (void *)&cpu_name, "x86|x86_64|arm|arm64|riscv64",
     "the slice of a universal binary"},
    {0},
};

usp_module *open_binary(const char *path) {
    usp_cpu cpu = USP_CPU_UNKNOWN;
    for (usp_cpu known = 1; usp_register_name(known, 0); known++)
        cpu = strcmp(usp_cpu_name(known), cpu_name) == 0 ? known : cpu;
    usp_module *module;
    usp_error error;
    if (usp_module_open(path, cpu, &module, &error) != USP_OK)
        print_failure(path, &error);
    return module;
}
