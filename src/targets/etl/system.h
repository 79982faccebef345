/* The traced machine over time: its processes, their threads, and their code. */
#ifndef USP_TARGETS_ETL_SYSTEM_H
#define USP_TARGETS_ETL_SYSTEM_H

#include "targets/etl/images.h"

#include <unspool/samples.h>

enum { USP_IDLE_PID = 0, USP_SYSTEM_PID = 4 };

/* Zero is empty; set `word_size`. */
typedef struct usp_etl_system {
    uint8_t word_size; /* Of the kernel. */
    usp_etl_images images;
    usp_timeline processes, thread_names, methods; /* Their values are names. */
    usp_timeline threads;                          /* Pids. */
    usp_timeline intervals;                        /* Nanoseconds between samples. */
    usp_timeline births;                           /* For the times that a pid began anew. */
    usp_arena names;
} usp_etl_system;

/* Takes the records of what exists, in any order. Both are false if there is no memory. */
bool usp_etl_system_note(usp_etl_system *system, const usp_etl_record *record);
bool usp_etl_system_seal(usp_etl_system *system, usp_provider provider);

void usp_etl_system_free(usp_etl_system *system);

/* False if the trace never tells. */
bool usp_etl_pid_of(const usp_etl_system *system, uint32_t thread_id, uint64_t time, uint32_t *pid);

uint64_t usp_etl_interval_ns(const usp_etl_system *system, uint64_t time);

/* "app.exe", or "app.exe: worker" for a thread with a name. */
void usp_etl_name_thread(const usp_etl_system *system, uint32_t pid, uint32_t thread_id,
                         uint64_t time, char *name, size_t size);

/* Turns each frame's `offset`, an address, into a module and an offset or a method's name. */
void usp_etl_locate(const usp_etl_system *system, uint32_t pid, uint64_t time,
                    usp_sample_frame *frames, size_t count);

/* On a 32-bit system it may also be high in a process that has 3 GiB. */
static inline bool usp_etl_is_high(const usp_etl_system *system, uint64_t address) {
    return address >> (8 * system->word_size - 1) != 0;
}

#endif
