/* The index of a .dwp file. */
#ifndef USP_SYMBOLS_DWARF_PACKAGE_H
#define USP_SYMBOLS_DWARF_PACKAGE_H

#include "symbols/dwarf/file.h"

/* Narrows a package's sections to what the unit with this id contributed, so that they read as a
 * .dwo file's do. False if it has no such unit. */
bool usp_package_select(usp_span sections[USP_DEBUG_SECTION_COUNT], uint64_t id);

#endif
