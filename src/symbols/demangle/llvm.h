/* LLVM's demanglers, which have only a C++ interface. */
#ifndef USP_SYMBOLS_DEMANGLE_LLVM_H
#define USP_SYMBOLS_DEMANGLE_LLVM_H

#include <unspool/export.h>

/* For Itanium, MSVC and Rust v0 names. The result is from malloc; NULL if the name is malformed or
 * would grow past the limit in growth.h. */
USP_LINKAGE char *usp_llvm_demangle(const char *name);

#endif
