/* Linked into the command alone. It walks only other processes, so nothing calls it from inside
 * the loader, and each library can wait until it is needed. */
#include "base/import.h"

const char usp_imports_can_wait = 0;
