/* What happens on a Linux machine, as perf events tell it. */
#ifndef USP_TARGETS_PERF_EVENT_H
#define USP_TARGETS_PERF_EVENT_H

#include "arch/arch.h"

typedef enum usp_event_kind {
    USP_EVENT_NONE, /* Nothing that we need. */
    USP_EVENT_SAMPLE,
    USP_EVENT_MAP, /* Of code. */
    USP_EVENT_NAME,
    USP_EVENT_EXEC, /* Names the thread too. */
    USP_EVENT_FORK, /* Of a thread or a process. */
    USP_EVENT_EXIT,
    USP_EVENT_LOST
} usp_event_kind;

typedef struct usp_event {
    usp_event_kind kind;
    bool is_kernel;   /* The sample or mapping is the kernel's. */
    bool has_regs_32; /* The sampled thread runs 32-bit code. */
    uint32_t pid, tid, parent_pid, parent_tid;
    uint64_t time;
    uint64_t amount;                /* A sample's weight, or how many were lost. */
    uint64_t address;               /* A sample's pc, or a mapping's start. */
    uint64_t length, offset, inode; /* Of a mapping. */
    usp_span text;                  /* A path or name, with its terminator. */
    usp_span build_id;
    usp_span chain;     /* The kernel's own walk: 64-bit addresses, and marks between contexts. */
    usp_span registers; /* 64 bits for each bit of `register_mask`. */
    uint64_t register_mask;
    usp_span stack; /* From the sp up. */
} usp_event;

/* The fields of perf_event_attr that decide how records are laid out, and what they measure. */
typedef struct usp_perf_layout {
    uint64_t
        measure[3];   /* Equal for events that count one thing, even on different kinds of core. */
    uint32_t counter; /* The kind of core, or other source, that counts it. */
    uint64_t sample_type, read_format, branch_type, register_mask;
    uint64_t period; /* For samples that do not carry theirs. */
    bool has_sample_id, is_dummy, counts_time, is_monotonic;
    bool sees_user, sees_kernel;
} usp_perf_layout;

enum { USP_PERF_HEADER = 8, USP_PERF_RECORD_SAMPLE = 9 };

usp_perf_layout usp_perf_layout_of(usp_span attr);
bool usp_perf_has_stacks(const usp_perf_layout *layout);
bool usp_perf_has_chains(const usp_perf_layout *layout);

/* Which event a sample or other record belongs to; 0 if it does not say. */
uint64_t usp_perf_record_id(const usp_perf_layout *layout, usp_span record);

/* Decodes a whole record of the kernel's. The event points into it. False if it is damaged. */
bool usp_perf_decode(const usp_perf_layout *layout, usp_span record, usp_event *event);

/* The user registers of a sample taken on a machine with this CPU. False if it has none. */
bool usp_perf_registers(const usp_event *sample, usp_cpu machine, usp_registers *registers);

/* The registers to ask for on such a machine. */
uint64_t usp_perf_register_mask(usp_cpu machine);

/* The addresses of a sample's chain that are the kernel's, or the program's. */
usp_span usp_perf_chain(const usp_event *sample, bool of_kernel);

#endif
