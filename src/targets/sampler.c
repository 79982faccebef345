#include "targets/sampler.h"

#include "base/hash.h"
#include "base/os.h"
#include "base/sized.h"

void usp_sampler_start(usp_sampler *sampler, usp_sampler_method method) {
    enum { PERF_HZ = 999, SUSPEND_HZ = 99, PERF_STACK = 65528, SUSPEND_STACK = 8 << 20 };
    bool is_perf = method == USP_SAMPLER_PERF;
    uint32_t frequency = sampler->options.frequency, bytes = sampler->options.stack_bytes;
    sampler->status.method = method;
    sampler->period_ns = USP_NS_PER_SECOND / (frequency ? frequency
                                              : is_perf ? PERF_HZ
                                                        : SUSPEND_HZ);
    sampler->stack_bytes = bytes ? bytes : SUSPEND_STACK;
    if (is_perf)
        sampler->stack_bytes = usp_clamp(usp_align_up(sampler->stack_bytes, 8), PERF_STACK);
    sampler->start_ns = sampler->next_tick_ns = usp_now_ns();
    sampler->next_sample_ns = sampler->period_end_ns = sampler->start_ns + sampler->period_ns;
}

bool usp_sampler_tick(usp_sampler *sampler) {
    uint64_t now = usp_now_ns();
    sampler->status.elapsed_ns = now - sampler->start_ns;
    if (!sampler->options.on_tick || now < sampler->next_tick_ns)
        return true;
    sampler->next_tick_ns = now + USP_TICK_NS;
    return sampler->options.on_tick(sampler->options.context, &sampler->status) == 0;
}

void usp_sampler_note_time(usp_sampler *sampler, uint64_t cpu_ns) {
    usp_sampler_status *status = &sampler->status;
    sampler->cpu_ns = usp_max(sampler->cpu_ns, cpu_ns);
    uint64_t seen_ns = (status->samples + status->lost) * sampler->period_ns;
    status->unseen_ns = usp_max(sampler->cpu_ns, seen_ns) - seen_ns;
}

uint64_t usp_sampler_delay(usp_sampler *sampler, uint64_t threads) {
    enum { HASTE = 4, SHORTEST_PAUSE_NS = 1000000 };
    uint64_t now = usp_now_ns();
    if (sampler->is_behind) {
        uint64_t pause = usp_max(sampler->period_ns / HASTE, SHORTEST_PAUSE_NS);
        sampler->next_sample_ns =
            usp_min(sampler->next_sample_ns, now + pause / 2 + usp_hash(now) % pause);
        sampler->period_end_ns = sampler->next_sample_ns;
        sampler->is_behind = false;
    }
    if (now < sampler->next_sample_ns)
        return usp_min(sampler->next_sample_ns - now, USP_TICK_NS);
    uint64_t missed =
        (usp_max(now, sampler->period_end_ns) - sampler->period_end_ns) / sampler->period_ns;
    sampler->status.lost += missed * threads;
    sampler->period_end_ns += (missed + 1) * sampler->period_ns;
    /* At even steps, samples would keep meeting one phase of a target that has a rhythm too. */
    sampler->next_sample_ns = sampler->period_end_ns - usp_hash(now) % sampler->period_ns;
    return 0;
}

static const char *fault_in(const usp_sampler_options *options) {
    enum { HIGHEST_FREQUENCY = 100000 };
    if (!options->on_sample)
        return "sampling needs `on_sample`";
    if (options->command ? options->pid || !options->command[0] : !options->pid)
        return "sampling needs either a command or a process";
    if (options->frequency > HIGHEST_FREQUENCY)
        return "the frequency can be at most 100,000 a second";
    if (options->method == USP_SAMPLER_PERF && (options->flags & USP_SAMPLER_WALL))
        return "perf events do not sample blocked threads";
    if (options->method == USP_SAMPLER_HEAP &&
        (!options->command || !options->heap_library || (options->flags & USP_SAMPLER_WALL)))
        return "recording the heap needs a `command` and the `heap_library`, and no "
               "USP_SAMPLER_WALL";
    return options->method > USP_SAMPLER_HEAP ? "the method of sampling is not known" : NULL;
}

usp_status usp_sampler_run(const usp_sampler_options *options, usp_sampler_status *status,
                           usp_error *error) {
    usp_error unwanted;
    usp_sampler sampler = {.error = error ? error : &unwanted};
    usp_status result =
        USP_SIZED_READ(usp_sampler_options, provider_context, &sampler.options, options, error);
    if (result == USP_OK)
        result = usp_check_flags("usp_sampler_options", sampler.options.flags,
                                 USP_SAMPLER_WALL | USP_SAMPLER_CHILDREN, error);
    sampler.status =
        (usp_sampler_status){.size = sizeof sampler.status, .pid = sampler.options.pid};
    const char *fault = fault_in(&sampler.options);
    if (result == USP_OK)
        result =
            fault ? usp_fail(error, USP_ERROR_ARGUMENT, "%s", fault) : usp_host_sample(&sampler);
    if (status)
        USP_SIZED_WRITE(usp_sampler_status, reserved, status, &sampler.status);
    return result;
}
