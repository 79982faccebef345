/* The registers of a function's caller on 32-bit Windows, where RtlCaptureContext assumes a frame
 * pointer and misses what a prologue has saved. */
#ifndef USP_BASE_CAPTURE_WINDOWS_H
#define USP_BASE_CAPTURE_WINDOWS_H

#include "base/compiler.h"

typedef struct usp_captured {
    uint32_t edi, esi, ebp, unused, ebx, edx, ecx, eax; /* As pushad leaves them. */
    uint32_t return_address;
    void *argument;
} usp_captured;

/* Defines a function of one pointer, which passes a usp_captured to `finish`. */
#if defined(__GNUC__)
#define USP_DEFINE_CAPTURE(declaration, finish) \
    __attribute__((naked)) declaration { \
        __asm__("pushal; .cfi_adjust_cfa_offset 32; pushl %%esp; .cfi_adjust_cfa_offset 4;" \
                "call %P0; addl $36, %%esp; .cfi_adjust_cfa_offset -36; ret" \
                : \
                : "i"(finish)); \
    }
#define USP_CAPTURED_PARAMETER __attribute__((unused))
#else
#define USP_DEFINE_CAPTURE(declaration, finish) \
    __declspec(naked) declaration { \
        __asm pushad __asm push esp __asm call finish __asm add esp, 36 __asm ret \
    }
#define USP_CAPTURED_PARAMETER
#endif

#endif
