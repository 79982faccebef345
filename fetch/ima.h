/* Verifying the IMA signatures that debuginfod passes on from the packages that it serves. */
#ifndef USP_FETCH_IMA_H
#define USP_FETCH_IMA_H

#include <stddef.h>

typedef struct usp_ima_check usp_ima_check;

/* Starts on a signature in hexadecimal, which may have blanks around it. On failure, gives NULL
 * and a static phrase in `*problem`. */
usp_ima_check *usp_ima_begin(const char *signature, size_t length, const char **problem);

/* Takes the next bytes of the file. */
void usp_ima_add(usp_ima_check *check, const void *bytes, size_t size);

/* NULL if a certificate in one of the folders, which colons separate, has the key that signed the
 * file. Otherwise a static phrase. */
const char *usp_ima_verify(usp_ima_check *check, const char *certificate_path);

/* `check` may be NULL. */
void usp_ima_end(usp_ima_check *check);

#endif
