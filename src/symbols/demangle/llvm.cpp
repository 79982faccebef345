#include "symbols/demangle/llvm.h"

extern "C" {
#include "symbols/demangle/growth.h"
}

#include <algorithm>
#include <llvm/Config/llvm-config.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <utility>

namespace {

using namespace llvm::itanium_demangle;

// How far an Itanium name grows, measured on the graph that LLVM has parsed it into.
class Growth {
  public:
    bool is_bounded(const Node *root) {
        add(root);
        return !is_over();
    }

  private:
    static constexpr unsigned deepest = 512;
    uint64_t size = 0, visits = 0, longest_pack = 1;
    unsigned depth = 0;

    bool is_over() const {
        return std::max(size, visits) > USP_MOST_GROWTH;
    }

    void add(const Node *node) {
        visits += depth < deepest ? 1 : USP_MOST_GROWTH;
        if (!node || is_over())
            return;
        size++;
        depth++;
        node->visit([this](const auto *known) { add_node(known); });
        depth--;
    }

    template <typename Field> void add_field(const Field &field) {
        if constexpr (std::is_convertible_v<Field, const Node *>)
            add(field);
        else if constexpr (std::is_same_v<Field, NodeArray>)
            std::for_each(field.begin(), field.end(), [this](const Node *item) { add(item); });
        else if constexpr (std::is_class_v<Field>)
            size += field.size();
    }

    template <typename Known> void add_node(const Known *node) {
        // These write their operand once for each element of the pack that is in it.
        constexpr bool expands = std::is_same_v<Known, ParameterPackExpansion> ||
                                 std::is_same_v<Known, SizeofParamPackExpr> ||
                                 std::is_same_v<Known, FoldExpr>;
        uint64_t start = size, outer = expands ? std::exchange(longest_pack, 1) : 0;
        node->match([this](const auto &...fields) { (add_field(fields), ...); });
        if (expands && !is_over())
            size = start + (size - start) * std::exchange(longest_pack, outer);
    }

    // One element is written at a time.
    void add_node(const ParameterPack *pack) {
        pack->match([this](NodeArray elements) {
            uint64_t start = size, largest = size;
            for (const Node *element : elements) {
                size = is_over() ? size : start;
                add(element);
                largest = std::max(largest, size);
            }
            size = largest;
            longest_pack = std::max<uint64_t>(longest_pack, elements.size());
        });
    }

    // It may lead back to itself, and then nothing is written.
    void add_node(const ForwardTemplateReference *reference) {
        if (std::exchange(reference->Printing, true))
            return;
        add(reference->Ref);
        reference->Printing = false;
    }
};

// The graph is a private member, which an explicit instantiation is allowed to name.
const Node *root_of(const llvm::ItaniumPartialDemangler &parsed);

template <void *llvm::ItaniumPartialDemangler::*root> struct Access {
    friend const Node *root_of(const llvm::ItaniumPartialDemangler &parsed) {
        return static_cast<const Node *>(parsed.*root);
    }
};

template struct Access<&llvm::ItaniumPartialDemangler::RootNode>;

char *itanium(const char *name) {
    llvm::ItaniumPartialDemangler parsed;
    bool is_malformed = parsed.partialDemangle(name);
    return !is_malformed && Growth().is_bounded(root_of(parsed))
               ? parsed.finishDemangle(nullptr, nullptr)
               : nullptr;
}

// Older versions also take a buffer and its size.
char *microsoft(const char *name) {
    // What an Itanium name shows: no access, calling convention or return type.
    const auto brief =
        llvm::MSDemangleFlags(llvm::MSDF_NoAccessSpecifier | llvm::MSDF_NoReturnType |
                              llvm::MSDF_NoCallingConvention | llvm::MSDF_NoMemberType);
#if LLVM_VERSION_MAJOR >= 17
    return llvm::microsoftDemangle(name, nullptr, nullptr, brief);
#else
    return llvm::microsoftDemangle(name, nullptr, nullptr, nullptr, nullptr, brief);
#endif
}

char *rust(const char *name) {
#if LLVM_VERSION_MAJOR >= 15
    return llvm::rustDemangle(name);
#else
    return llvm::rustDemangle(name, nullptr, nullptr, nullptr);
#endif
}

} // namespace

char *usp_llvm_demangle(const char *name) {
    if (name[0] == '?')
        return usp_msvc_name_is_bounded(name) ? microsoft(name) : nullptr;
    if (name[0] == '_' && name[1] == 'R')
        return usp_rust_name_is_bounded(name) ? rust(name) : nullptr;
    return itanium(name);
}
