/* What the stand-ins for the C library's and C++'s functions share. */
#ifndef HEAP_HOOKS_H
#define HEAP_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

/* Finds the functions that the program would have had. False while that is under way. */
bool bind_hooks(void);

/* The parts of that which lie in other files. */
void bind_operators(void);
void bind_launchers(void);

/* The code of an allocator that has its own `new`. What it calls is part of that. */
extern uintptr_t allocator_start, allocator_size;

#endif
