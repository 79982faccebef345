/* dSYM bundles: folders that stand for the debug file inside them. */
#ifndef USP_SPACE_BUNDLE_H
#define USP_SPACE_BUNDLE_H

#include "base/compiler.h"

#define USP_BUNDLE_FILES "Contents/Resources/DWARF"

/* Whether the name ends in ".dSYM", or with a slash after that. */
bool usp_is_bundle_name(const char *path);

/* The allocated path of a bundle's file, the first by name if it has several; or NULL. */
char *usp_bundle_file(const char *path);

#endif
