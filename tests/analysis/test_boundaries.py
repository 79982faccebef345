"""Where one function ends and the next begins, beside gcc's tables: plugins whose host has
functions that never return, and switches whose cases look like functions."""

from collections import defaultdict

import pytest
from harness import run, unspool_json

HOST = """
int use(int);
int use2(int, int);
_Noreturn void raise_error(const char *, int);
_Noreturn void stop(int);
#define METHOD(name) static int name(int); int (*const name##_pointer)(int) = name; int name(int a)
#define CHECKED(name) name(int a) { if (use(a) < 0) raise_error(#name, a); return use(a) + a; }
#define CHECKED_METHOD(name) static int name(int); int (*const name##_pointer)(int) = name; \\
    int CHECKED(name)
"""

# Nothing in `ends` shows that it is not part of `before`, but `exported` is known to be a function.
OFTEN_RAISES = """
int CHECKED(first)
int CHECKED(exported)
CHECKED_METHOD(before)
METHOD(ends) { stop(use(a) + use(a + 1)); }
"""

RAISES_ONCE = """
int CHECKED(first)
METHOD(returns) { return use(a) + use(a + 1); }
"""

RAISES_INTO_AN_END = """
int CHECKED(first)
METHOD(ends) { stop(use(a) + use(a + 1)); }
"""

# gcc knows from the first argument whether glibc's `error` returns.
WARNS_AND_FAILS = """
#include <error.h>
void fill(char *);
int first(int a) { if (use(a) < 0) error(1, 0, "x"); return use(a) + a; }
void warns(int a, int c) {
    char b[40];
    fill(b);
    while (use(c)) error(0, a, "t");
    error(0, 0, "w");
    error(1, 0, "e");
}
"""

FAILS_INTO_AN_END = """
#include <error.h>
int first(int a) { if (use(a) < 0) error(1, 0, "x"); return use(a) + a; }
METHOD(fails) { error(1, 0, "y", use(a)); }
"""


def assert_equals_tables(folder, name, source, *flags):
    (folder / name).write_text(source)
    link = ["-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noexecstack"]
    run("gcc", *link, *flags, name, "-o", "a.so", cwd=folder)
    [result] = unspool_json("check", folder / "a.so")
    assert [found for found in result["findings"] if found["kind"] == "disagreement"] == []
    assert result["instructions"]["agreeing"] >= 5
    assert result["instructions"]["undecided"] <= 1  # The PLT's rule is an expression.


@pytest.mark.parametrize("cpu", ["-m64", "-m32"])
@pytest.mark.parametrize(
    "source, flags",
    [
        (OFTEN_RAISES, "-fomit-frame-pointer"),
        (RAISES_ONCE, "-fomit-frame-pointer"),
        (RAISES_INTO_AN_END, "-fno-omit-frame-pointer"),
        (WARNS_AND_FAILS, "-fomit-frame-pointer"),
        (FAILS_INTO_AN_END, "-fomit-frame-pointer"),
    ],
    ids=[
        "often_raises",
        "raises_once",
        "raises_into_an_end",
        "warns_and_fails",
        "fails_into_an_end",
    ],
)
def test_compiled(tmp_path, cpu, source, flags):
    in_order = ["-O2", "-fno-toplevel-reorder", "-fno-reorder-functions", "-fno-ipa-icf"]
    assert_equals_tables(tmp_path, "a.c", HOST + source, cpu, flags, *in_order)


SWITCH = """
.intel_syntax noprefix
.globl f
.type f, @function
f:  .cfi_startproc
    push rbx
    .cfi_adjust_cfa_offset 8
    test edi, edi
    jz 1f
    {before}
    jmp rax
    {inside}
1:  pop rbx
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_adjust_cfa_offset 8
    {after}
    .cfi_endproc
    {outside}
"""


@pytest.mark.parametrize(
    "parts",
    [
        {"inside": "inc ecx; jmp rdx"},
        {"after": ".p2align 4; mov rax, [rbx]; jmp rdx"},
        {"before": "cld; 2: cld", "outside": ".fill 32, 1, 0x90; .byte 0xe8; .long 2b - . - 4"},
    ],
    ids=["case_that_switches_again", "aligned_last_case", "data_that_looks_like_a_call"],
)
def test_assembled(tmp_path, parts):
    assert_equals_tables(tmp_path, "a.s", SWITCH.format_map(defaultdict(str, parts)))


TAIL_CALL_FROM_A_BARE_FRAME = """
.intel_syntax noprefix
g:  .cfi_startproc
    ret
    .cfi_endproc
f:  .cfi_startproc
    push rbx
    .cfi_adjust_cfa_offset 8
    call rsi
    jmp rax
    .cfi_endproc
    .cfi_startproc
    sub rsp, 24
    .cfi_adjust_cfa_offset 24
    mov [rsp], rdi
    call g
    add rsp, 24
    .cfi_adjust_cfa_offset -24
    jmp rax
    .cfi_endproc
"""


def test_tail_call_from_a_frame_that_saves_nothing(tmp_path):
    assert_equals_tables(tmp_path, "a.s", TAIL_CALL_FROM_A_BARE_FRAME)


CALLED_TWICE_AFTER_DATA = """
    .byte 0xb8
3:  .cfi_startproc
    inc eax
    inc eax
    jmp rdx
    .cfi_endproc
"""


def test_unaligned_function_after_data(tmp_path):
    parts = defaultdict(str, before="call 3f; call 3f", outside=CALLED_TWICE_AFTER_DATA)
    assert_equals_tables(tmp_path, "a.s", SWITCH.format_map(parts))
