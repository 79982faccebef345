/* V8 and .NET, whose generated code keeps the frame-pointer chain in every function that calls. */
#include "runtimes/jit/trace.h"

static bool is_v8(usp_runtime *runtime, bool is_named) {
    return is_named && usp_runtime_export(runtime, "_ZN2v87Isolate5EnterEv", NULL);
}

/* V8's callees pop their arguments, so its code tells less than its chain does. */
static bool leave_to_chain(usp_runtime *runtime, usp_runtimes *all, usp_query query,
                           usp_rule *rule) {
    (void)runtime, (void)all, (void)query, (void)rule;
    return false;
}

const usp_runtime_ops usp_v8_ops = {
    .module_names = (const char *const[]){"node", "libnode", NULL},
    .advice = "Node names its code when it is run with --perf-basic-prof "
              "--interpreted-frames-native-stack.",
    .recognise = is_v8,
    .find_rule = leave_to_chain,
};

static bool is_dotnet(usp_runtime *runtime, bool is_named) {
    (void)runtime;
    return is_named;
}

/* Leaves, stubs and prologues have no record. */
static bool trace_interrupted(usp_runtime *runtime, usp_runtimes *all, usp_query query,
                              usp_rule *rule) {
    (void)runtime;
    return usp_trace_to_return(all, query, rule);
}

const usp_runtime_ops usp_dotnet_ops = {
    .module_names = (const char *const[]){"libcoreclr.so", NULL},
    .advice = ".NET names its code when it is run with DOTNET_PerfMapEnabled=1.",
    .recognise = is_dotnet,
    .find_rule = trace_interrupted,
};
