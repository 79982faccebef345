#include "symbols/demangle/llvm.h"

extern "C" {
#include "symbols/demangle/budget.h"
}

#include <algorithm>
#include <cstring>
#include <llvm/Config/llvm-config.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <string>
#include <utility>

// LLVM uses strings, whose members would otherwise come from the C++ runtime's library.
template class std::basic_string<char>;

namespace {

using namespace llvm::itanium_demangle;

// The work of printing an Itanium name, measured on the graph that LLVM has parsed it into. The
// budget cannot see it: what is printed for an empty pack is taken back, and so needs no memory.
class Growth {
  public:
    bool is_bounded(const Node *root) {
        add(root);
        return !is_over();
    }

  private:
    static constexpr unsigned deepest = 256;
    static constexpr uint64_t most = 1 << 20;
    uint64_t size = 0, visits = 0, longest_pack = 1;
    unsigned depth = 0;

    bool is_over() const {
        return std::max(size, visits) > most;
    }

    void add(const Node *node) {
        visits += depth < deepest ? 1 : most;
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

struct Nodes {
    void reset() {
    }

    template <typename T, typename... Fields> T *makeNode(Fields &&...fields) {
        return new (usp_budget_malloc(sizeof(T))) T(std::forward<Fields>(fields)...);
    }

    void *allocateNodeArray(size_t count) {
        return usp_budget_malloc(count * sizeof(Node *));
    }
};

// These productions can nest without making a node on the way down.
struct Parser : AbstractManglingParser<Parser, Nodes> {
    using AbstractManglingParser::AbstractManglingParser;

#define CHECKING_STACK(production) \
    template <typename... Arguments> Node *production(Arguments... arguments) { \
        usp_budget_check_stack(); \
        return AbstractManglingParser::production(arguments...); \
    }
    CHECKING_STACK(parseBracedExpr)
    CHECKING_STACK(parseEncoding)
    CHECKING_STACK(parseExpr)
    CHECKING_STACK(parseName)
    CHECKING_STACK(parseQualifiedType)
    CHECKING_STACK(parseTemplateArg)
    CHECKING_STACK(parseType)
};

char *itanium(const char *name) {
    Parser parser(name, name + std::strlen(name));
    const Node *root = parser.parse();
    if (!root || !Growth().is_bounded(root))
        return nullptr;
    constexpr size_t ample = 1024;
    OutputBuffer text(static_cast<char *>(usp_budget_malloc(ample)), ample);
    root->print(text);
    text += '\0';
    return text.getBuffer();
}

// Older versions also take a buffer and its size.
char *microsoft(const char *name) {
    // Templates can nest without allocating, which is when the budget sees the stack.
    unsigned templates = 0;
    for (const char *at = name; (at = std::strstr(at, "?$")); at++)
        if (++templates > 256)
            return nullptr;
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

const char *usp_llvm_demangle(const char *name) {
    if (name[0] == '?')
        return microsoft(name);
    return name[0] == '_' && name[1] == 'R' ? rust(name) : itanium(name);
}
