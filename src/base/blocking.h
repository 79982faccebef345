/* A program that only takes stacks never disassembles or inflates, so the code that it links refers
 * to those parts weakly. Each file with a public function that may reach them says
 * USP_LINKS_BLOCKING_PARTS, which makes a static link bring them in. */
#ifndef USP_BASE_BLOCKING_H
#define USP_BASE_BLOCKING_H

#ifdef __ELF__
#define USP_WEAK __attribute__((weak, visibility("hidden")))
#else
#define USP_WEAK
#endif

extern const void *const usp_blocking_parts[];

#define USP_LINKS_BLOCKING_PARTS \
    __attribute__((used)) static const void *const blocking_parts = usp_blocking_parts

#endif
