/* A heap for the copy of a crashed process, whose own may be locked or corrupt. */
#ifndef USP_TARGETS_LINUX_SPARE_HEAP_H
#define USP_TARGETS_LINUX_SPARE_HEAP_H

/* Notes through which slots the loaded objects call malloc and its kin. */
void usp_prepare_spare_heap(void);

/* Redirects them all, for good. Only for a process with one thread. */
void usp_use_spare_heap(void);

#endif
