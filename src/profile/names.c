#include "profile/names.h"

#include "base/alloc.h"
#include "base/match.h"
#include "space/module.h"

size_t usp_symbols_of_frame(usp_symbolizer *symbolizer, const usp_sample_frame *frame,
                            uint32_t flags, usp_symbol *symbols, size_t capacity) {
    if (!symbolizer || !frame->module || (frame->name && !(frame->flags & USP_FRAME_FALLBACK_NAME)))
        return 0;
    size_t count =
        usp_symbolize(symbolizer, frame->module, frame->module->info.base + frame->offset,
                      flags | (frame->flags & USP_FRAME_AFTER_CALL), symbols, capacity);
    bool is_weak = count && (symbols[count - 1].flags & (USP_SYMBOL_UNNAMED | USP_SYMBOL_NEAREST));
    return is_weak && frame->name && !(frame->flags & USP_FRAME_NEAREST_NAME) ? 0 : count;
}

static bool ends_with(const char *start, const char *end, const char *suffix) {
    size_t length = strlen(suffix);
    return (size_t)(end - start) >= length && memcmp(end - length, suffix, length) == 0;
}

/* Demanglers write the suffix as "f() [clone .cold]" or "f() (.cold)", and LLVM numbers it. */
void usp_join_cold_name(char *name) {
    char *cold = (char *)usp_find_last(name, name + strlen(name), ".cold");
    if (!cold || cold == name)
        return;
    const char *rest = cold + strlen(".cold");
    if (rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9')
        rest += 1 + strspn(rest + 1, "0123456789");
    const char *opening = *rest == ']' ? " [clone " : " (";
    if (*rest && (rest[1] || !strchr("])", *rest)))
        return;
    if (*rest && ends_with(name, cold, opening))
        cold[-(ptrdiff_t)strlen(opening)] = 0;
    else
        memmove(cold, rest, strlen(rest) + 1);
}

static bool is_of_word(char letter) {
    return letter == '_' || letter == '$' || (letter >= '0' && letter <= '9') ||
           ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || (letter & 0x80);
}

/* Past the bracket that closes the one at `at`; NULL if none does. Inside parentheses, as in the
 * argument (a>b), angle brackets need not pair up. */
static const char *past_group(const char *at) {
    size_t angles = 0, parentheses = 0;
    for (const char *start = at; *at; at++) {
        if (*at == '(')
            parentheses++;
        else if (*at == ')' && parentheses)
            parentheses--;
        else if (*at == '<' && !parentheses)
            angles++;
        else if (*at == '>' && !parentheses && at > start && at[-1] != '-')
            angles--;
        if (!angles && !parentheses)
            return at + 1;
    }
    return NULL;
}

/* How much of the text after "operator" is the operator. */
static size_t operator_length(const char *at) {
    static const char *const long_ones[] = {"<=>", "<<=", ">>=", "->*", "()", "[]",
                                            "<<",  ">>",  "<=",  ">=",  "->"};
    if (*at == ' ') /* new, delete, or a conversion. */
        return strcspn(at, "(<");
    for (size_t i = 0; i < USP_COUNT(long_ones); i++)
        if (strncmp(at, long_ones[i], strlen(long_ones[i])) == 0)
            return strlen(long_ones[i]);
    return *at == '<' || *at == '>' ? 1 : strspn(at, "=!+-*/%^&|~,");
}

static void skip_qualifiers(const char **at) {
    static const char *const words[] = {" const", " volatile", " &&", " &", " noexcept"};
    for (size_t i = 0; i < USP_COUNT(words); i++)
        usp_match(at, words[i]);
}

typedef struct {
    char *start, *out;
    const char *in;
    size_t depth;        /* In brackets that are kept. */
    char *last_word;     /* After the last space outside them. */
    char *name;          /* The word that has the first parameters. What precedes it is a type. */
    bool follows_name;   /* A bracket here would hold arguments. */
    bool is_in_operator; /* The spaces in the type of a conversion begin no new word. */
} shortener;

static void keep(shortener *state, size_t length) {
    memmove(state->out, state->in, length);
    state->out += length;
    state->in += length;
}

static void drop_group(shortener *state) {
    const char *end = past_group(state->in);
    if (!end) {
        keep(state, strlen(state->in));
        return;
    }
    if (*state->in == '(' && !ends_with(state->start, state->out, "decltype")) {
        skip_qualifiers(&end);
        if (!state->depth && !state->name)
            state->name = state->last_word;
    }
    state->in = end;
}

static void shorten_next(shortener *state) {
    const char *in = state->in;
    if (!state->follows_name && usp_match(&in, "operator") && !is_of_word(*in)) {
        keep(state, strlen("operator") + operator_length(in));
        state->in += state->in[0] == ' ' && state->in[1] == '<';
        state->follows_name = true;
        state->is_in_operator = true;
        return;
    }
    in = state->in;
    if (usp_match(&in, "[abi:") || usp_match(&in, " [clone ") || usp_match(&in, " (.")) {
        in += strcspn(in, "])");
        state->in = in + (*in != 0);
    } else if (state->follows_name && (*in == '<' || *in == '(')) {
        drop_group(state);
    } else if (strncmp(in, "::<", 3) == 0 && strncmp(in, "::<impl ", 8) != 0) { /* Rust's. */
        state->in += 2;
        drop_group(state);
    } else {
        char letter = *in;
        keep(state, 1);
        state->follows_name = is_of_word(letter) || (state->is_in_operator && strchr("&*", letter));
        if (strchr("(<[{`", letter))
            state->depth++;
        else if (strchr(")>]}'", letter) && state->depth)
            state->depth--;
        else if (letter == ' ' && !state->depth && !state->is_in_operator)
            state->last_word = state->out;
    }
}

void usp_shorten_name(char *name) {
    if ((name[0] == '-' || name[0] == '+') && name[1] == '[') /* An Objective-C method. */
        return;
    shortener state = {name, name, name, .last_word = name};
    while (*state.in)
        shorten_next(&state);
    *state.out = 0;
    /* "virtual thunk to f()" and "TLS init function for x()" have no return type. */
    if (state.name && !ends_with(name, state.name, " to ") && !ends_with(name, state.name, " for "))
        memmove(name, state.name, strlen(state.name) + 1);
}

/* Only the last star need be tried again, so this takes quadratic time at worst. */
static bool matches_whole(const char *pattern, const char *text) {
    const char *star = NULL, *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (*pattern == *text) {
            pattern++, text++;
        } else if (star) {
            pattern = star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

bool usp_name_matches(const char *pattern, const char *name) {
    if (matches_whole(pattern, name))
        return true;
    char *shortened = usp_strdup(name);
    bool matches = false;
    if (shortened)
        usp_shorten_name(shortened);
    for (const char *at = shortened; at && !matches;) {
        matches = matches_whole(pattern, at);
        at = strpbrk(at, ":.");
        at = at ? at + strspn(at, ":.") : NULL;
    }
    usp_free(shortened);
    return matches;
}
