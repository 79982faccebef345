/* Files that hold a binary's debug information apart from it. */
#ifndef USP_SYMBOLS_DEBUG_FILE_H
#define USP_SYMBOLS_DEBUG_FILE_H

#include "space/locate.h"

/* Seeks a module's separate debug file, PDB or dSYM. `binary` may be NULL; if it has a debug link,
 * that is followed. Gives the caller a reference. */
usp_status usp_seek_debug_file(usp_provider provider, const usp_module_info *module,
                               const usp_image_file *binary, usp_image_file **file,
                               usp_error *error);

/* Seeks the ELF file that `referrer`, a path, calls `name`: an absolute path, or one relative to
 * the referrer's folder. It must have `build_id` unless that is empty, and pass `test`. */
usp_status usp_seek_linked_file(usp_provider provider, const char *referrer, const char *name,
                                usp_span build_id, usp_file_test test, usp_image_file **file,
                                usp_error *error);

/* Whether the module was declared with nothing but a name, so that no file could be checked. */
bool usp_is_name_alone(const usp_module_info *module);

#endif
