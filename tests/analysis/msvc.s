# The habits of 32-bit MSVC. A label "at_NAME" marks an instruction whose rule is tested.
    .intel_syntax noprefix
    .text
    .globl _entry
_entry:
    call with_seh
    call with_eh
    call with_probe
    call frameless
    call two_imports
    call aligned
    call with_switch
    ret

seh_prolog4:
    push 0x401000
    push dword ptr fs:[0]
    mov eax, [esp + 0x10]
    mov [esp + 0x10], ebp
    lea ebp, [esp + 0x10]
    sub esp, eax
    push ebx
    push esi
    push edi
    mov eax, [cookie]
    xor [ebp - 4], eax
    xor eax, ebp
    push eax
    mov [ebp - 0x18], esp
    push dword ptr [ebp - 8]
    mov eax, [ebp - 4]
    mov dword ptr [ebp - 4], -2
    mov [ebp - 8], eax
at_end_of_helper:
    lea eax, [ebp - 0x10]
    mov fs:[0], eax
    ret

shared_epilog:
    mov ecx, [ebp - 0x10]
    mov fs:[0], ecx
    pop ecx
    pop edi
    pop edi
    pop esi
    pop ebx
    mov esp, ebp
    pop ebp
    push ecx
    ret

eh_prolog3:
    push eax
    push dword ptr fs:[0]
    lea eax, [esp + 0xc]
    sub esp, [esp + 0xc]
    push ebx
    push esi
    push edi
    mov [eax], ebp
    mov ebp, eax
    mov eax, [cookie]
    xor eax, ebp
    push eax
    push dword ptr [ebp - 4]
    mov dword ptr [ebp - 4], -1
    ret

check_cookie:
    cmp ecx, [cookie]
    jne 1f
    ret
1:  int 0x29

guarded_epilog:
    mov ecx, [ebp - 0x10]
    xor ecx, ebp
    call check_cookie
    jmp shared_epilog

chkstk:
    push ecx
    lea ecx, [esp + 4]
    sub ecx, eax
    sbb eax, eax
    not eax
    and ecx, eax
    mov eax, esp
    and eax, -0x1000
1:  cmp ecx, eax
    jb 2f
    mov eax, ecx
    pop ecx
    xchg esp, eax
    mov eax, [eax]
    mov [esp], eax
    ret
2:  sub eax, 0x1000
    test [eax], eax
    jmp 1b

stdcall:
    ret 8

with_seh:
    push 0xc
    push 0x402000
    call seh_prolog4
at_seh_body:
    xor ebx, ebx
    call shared_epilog
at_seh_end:
    ret 4

with_eh:
    push 8
    mov eax, offset _entry
    call eh_prolog3
at_eh_body:
    mov esi, ecx
    call guarded_epilog
at_eh_end:
    ret

with_probe:
    mov eax, 0x2004
    call chkstk
at_probed:
    add esp, 0x2004
    ret

frameless:
    mov edi, edi
    sub esp, 8
    push ebp
    lea ebp, [esp + 4]
    push 1
    push 2
at_pushed_arguments:
    call stdcall
at_after_stdcall:
    push eax
    call [import]
    add esp, 4
at_after_cdecl:
    pop ebp
    add esp, 8
    ret

two_imports:
    push esi
    push 1
    push 2
    call [import]
at_between_imports:
    push eax
    call [import]
at_after_imports:
    pop esi
    ret

aligned:
    push ebx
    mov ebx, esp
    sub esp, 8
    and esp, -16
    add esp, 4
    push ebp
    mov ebp, [ebx + 4]
    mov [esp + 4], ebp
    mov ebp, esp
    sub esp, 0x20
    push esi
at_aligned:
    pop esi
    mov esp, ebp
    pop ebp
    mov esp, ebx
    pop ebx
    ret

with_switch:
    push edi
    jmp [table + 4 * eax]
1:  pop edi
    ret
at_case:
    xor edi, edi
    jmp 1b
table:
    .long 1b, at_case
at_called_by_pointer:
    push esi
    pop esi
    ret

    push ebp
    mov ebp, esp
    call finally_block
    leave
    ret
    mov esi, [ebp - 4] # The handler starts here. The function itself calls the rest.
finally_block:
at_finally:
    call dword ptr [import]
    ret

    .data
cookie: .long 0
import: .long 0
