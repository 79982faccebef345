#include "symbols/demangle_llvm.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/Demangle/Demangle.h>

// Up to version 16 each demangler also takes a buffer and its size.
char *usp_llvm_demangle(const char *name) {
    // What an Itanium name shows: no access, calling convention or return type.
    const auto brief =
        llvm::MSDemangleFlags(llvm::MSDF_NoAccessSpecifier | llvm::MSDF_NoReturnType |
                              llvm::MSDF_NoCallingConvention | llvm::MSDF_NoMemberType);
#if LLVM_VERSION_MAJOR >= 17
    if (name[0] == '?')
        return llvm::microsoftDemangle(name, nullptr, nullptr, brief);
    return name[1] == 'R' ? llvm::rustDemangle(name) : llvm::itaniumDemangle(name);
#else
    if (name[0] == '?')
        return llvm::microsoftDemangle(name, nullptr, nullptr, nullptr, nullptr, brief);
#if LLVM_VERSION_MAJOR >= 15
    if (name[1] == 'R')
        return llvm::rustDemangle(name);
#else
    if (name[1] == 'R')
        return llvm::rustDemangle(name, nullptr, nullptr, nullptr);
#endif
    return llvm::itaniumDemangle(name, nullptr, nullptr, nullptr);
#endif
}
