/* Telling apart the builds of an ELF image that has no build id. Async-signal-safe.
 *
 * A fingerprint is three hashes, each 0 where it is not known: of the headers, which a core holds;
 * of samples of the segments that never change, which a process holds; and of the symbol table,
 * which only the file holds. Recordings keep them, so the method must not change. */
#ifndef USP_FORMATS_ELF_FINGERPRINT_H
#define USP_FORMATS_ELF_FINGERPRINT_H

#include "formats/elf/elf.h"

enum {
    USP_FINGERPRINT_HEADERS,
    USP_FINGERPRINT_SEGMENTS,
    USP_FINGERPRINT_SYMBOLS,
    USP_FINGERPRINT_SIZE
};

/* Hashes are odd, so no file has this one. */
enum { USP_FINGERPRINT_OF_NOTHING = 2 };

uint64_t usp_fingerprint_headers(const usp_elf *elf);
uint64_t usp_fingerprint_symbols(const usp_image *image);

/* All zeros unless the image is an ELF binary with its code. One with a build id gets only the
 * first hash, for a core that holds its headers but not its note. */
void usp_fingerprint_image(const usp_image *image, uint64_t fingerprint[USP_FINGERPRINT_SIZE]);

/* Whether the hashes that both know are equal. */
bool usp_fingerprints_agree(const uint64_t *a, const uint64_t *b);

#endif
