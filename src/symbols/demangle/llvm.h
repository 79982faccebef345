/* LLVM's demanglers, which have only a C++ interface. */
#ifndef USP_SYMBOLS_DEMANGLE_LLVM_H
#define USP_SYMBOLS_DEMANGLE_LLVM_H

#include <unspool/export.h>

/* A usp_demangler for Itanium, MSVC and Rust v0 names. */
USP_LINKAGE const char *usp_llvm_demangle(const char *name);

#endif
