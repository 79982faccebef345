/* A library with one function, which calls the next of a list. */
#include "relay.h"

void follow(const link_in_chain *chain) {
    chain->follow(chain + 1);
    __asm__ volatile(""); /* No tail call. */
}
