/* Linux as the host of a process that walks itself. */
#include "arch/linux_abi.h"
#include "base/authentication.h"
#include "targets/linux/loader_state.h"
#include "targets/linux/self_generated.h"
#include "targets/linux/self_libraries.h"
#include "targets/linux/self_loader.h"
#include "targets/linux/self_memory.h"
#include "targets/linux/self_modules.h"
#include "targets/self.h"

#include <pthread.h>
#include <ucontext.h>

const usp_host usp_this_host = {
    .open_stack = usp_linux_open_stack,
    .grow_stack = usp_linux_grow_stack,
    .find_loaded = usp_linux_find_object,
    .identify = usp_linux_identify,
    .loader_state = usp_linux_loader_state,
    .find_library = usp_linux_find_library,
    .finds_new_libraries = USP_HAS_DL_FIND_OBJECT,
    .refresh = usp_linux_refresh,
    .find_generated = usp_linux_find_generated,
};

void usp_self_context_registers(const void *context, usp_registers *registers) {
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
    usp_arch_for(USP_HOST_CPU)
        ->linux_abi->read_mcontext((usp_span){(const uint8_t *)machine, sizeof *machine},
                                   registers);
}

USP_HOT usp_host_frame usp_host_context_frame(const void *context) {
    const uintptr_t *words = (const uintptr_t *)&((const ucontext_t *)context)->uc_mcontext;
    return (usp_host_frame){words[USP_HOST_MCONTEXT_PC], words[USP_HOST_MCONTEXT_SP],
                            words[USP_HOST_MCONTEXT_FP], true};
}

void usp_host_describe(usp_space_options *options) {
    usp_linux_start_memory();
    usp_linux_find_loader_state();
    options->cpu = USP_HOST_CPU;
    options->os = USP_OS_LINUX;
    options->authentication_mask = usp_own_authentication_mask();
    options->read = usp_linux_read;
    options->protection = usp_linux_protection;
}

usp_status usp_host_start(usp_space *space, usp_error *error) {
    return usp_linux_start_modules(space, error);
}

static void before_fork(void) {
    usp_linux_memory_before_fork();
    usp_linux_modules_before_fork();
}

static void after_fork(void) {
    usp_linux_memory_after_fork();
    usp_linux_modules_after_fork();
    usp_self_after_fork();
}

void usp_host_started(void) {
    pthread_atfork(before_fork, usp_linux_modules_after_fork, after_fork);
}
