/* The demangler of GCC's C++ runtime, for builds without LLVM's. */
#ifndef USP_SYMBOLS_DEMANGLE_GNU_H
#define USP_SYMBOLS_DEMANGLE_GNU_H

/* A usp_demangler for Itanium names. */
const char *usp_gnu_demangle(const char *name);

#endif
