/* Lifting x86 and x86-64, on capstone 4 or 5. */
#include "arch/lift.h"

#if USP_WITH_CAPSTONE

#include "arch/x86/length.h"
#include "base/alloc.h"
#include "base/import.h"
#include "base/os.h"
#include "base/out_of_memory.h"

#include <capstone/capstone.h>

#define CAPSTONE_FUNCTIONS(F) \
    F(cs_open) \
    F(cs_close) \
    F(cs_option) \
    F(cs_malloc) \
    F(cs_free) \
    F(cs_disasm_iter) \
    F(cs_insn_group) \
    F(cs_regs_access)
static USP_TABLE_OF(CAPSTONE_FUNCTIONS) USP_IMPORT(capstone, CAPSTONE, CAPSTONE_FUNCTIONS);

typedef struct {
    const usp_arch *arch;
    csh handle;
    cs_insn *instruction;
    uint8_t ours[X86_REG_ENDING]; /* The register that each of capstone's is part of. */
} decoder;

static void map_registers(decoder *self) {
    static const uint16_t parts[][5] = {
        {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
    };
    static const uint8_t in_32_bits[] = {USP_X86_EAX, USP_X86_EDX, USP_X86_ECX, USP_X86_EBX,
                                         USP_X86_ESI, USP_X86_EDI, USP_X86_EBP, USP_X86_ESP};
    bool is_wide = self->arch->word_size == 8;
    uint8_t *ours = self->ours;
    memset(ours, USP_NO_REGISTER, sizeof self->ours);
    for (size_t i = 0; i < USP_COUNT(parts); i++)
        for (size_t part = 0; part < USP_COUNT(parts[i]) && parts[i][part]; part++)
            ours[parts[i][part]] = is_wide ? (uint8_t)i : in_32_bits[i];
    for (int i = 0; is_wide && i < 8; i++)
        ours[X86_REG_R8 + i] = ours[X86_REG_R8D + i] = ours[X86_REG_R8W + i] =
            ours[X86_REG_R8B + i] = (uint8_t)(USP_X86_64_R8 + i);
    for (int i = 0; is_wide && i < 10; i++)
        ours[X86_REG_XMM6 + i] = ours[X86_REG_YMM6 + i] = (uint8_t)(USP_X86_64_XMM6 + 2 * i);
}

static bool decode(const decoder *self, usp_span code, uint64_t address) {
    return capstone.cs_disasm_iter(self->handle, &code.data, &code.size, &address,
                                   self->instruction);
}

static void close_decoder(void *context) {
    decoder *self = context;
    if (self->instruction)
        capstone.cs_free(self->instruction, 1);
    if (self->handle)
        capstone.cs_close(&self->handle);
    usp_free(self);
}

/* capstone 4 sorts a global table when it first prints an instruction, without a lock. So one
 * thread goes first. The others' wait is bounded, since a fork may have left that thread behind. */
enum { UNUSED, IN_FIRST_USE, USED };
static atomic_int capstone_state;

static void await_first_use(void) {
    enum { MOST_ATTEMPTS = 2000 };
    if (atomic_compare_exchange_strong(&capstone_state, &(int){UNUSED}, IN_FIRST_USE))
        return;
    for (unsigned attempt = 0; atomic_load(&capstone_state) != USED && attempt < MOST_ATTEMPTS;
         attempt++)
        usp_back_off(attempt);
}

static void *open_decoder(const usp_arch *arch) {
    if (usp_import(&capstone.library, NULL) != USP_OK)
        return NULL;
    /* capstone 4 does not check two small allocations that it makes as it starts. */
    decoder *self = usp_has_room(64 << 10) ? usp_alloc(1, sizeof *self) : NULL;
    if (!self)
        return NULL;
    self->arch = arch;
    map_registers(self);
    await_first_use();
    cs_mode mode = arch->word_size == 8 ? CS_MODE_64 : CS_MODE_32;
    cs_err opened = capstone.cs_open(CS_ARCH_X86, mode, &self->handle);
    if (opened == CS_ERR_MEM)
        usp_note_oom();
    bool is_ready =
        opened == CS_ERR_OK &&
        capstone.cs_option(self->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK &&
        (self->instruction = usp_note_allocation(capstone.cs_malloc(self->handle))) != NULL &&
        decode(self, USP_LITERAL("\x05\x01\0\0\0"), 0);
    atomic_store(&capstone_state, USED);
    if (is_ready)
        return self;
    close_decoder(self);
    return NULL;
}

/* The register that an operand is the whole of, or USP_NO_REGISTER. */
static unsigned whole_register(const decoder *self, const cs_x86_op *operand) {
    bool is_whole = operand->type == X86_OP_REG && operand->size == self->arch->word_size;
    return is_whole ? self->ours[operand->reg] : USP_NO_REGISTER;
}

typedef struct {
    unsigned base;
    int64_t offset;
} address_form;

static address_form address_of(const decoder *self, const cs_x86_op *operand) {
    const x86_op_mem *memory = &operand->mem;
    const cs_insn *instruction = self->instruction;
    if (memory->index != X86_REG_INVALID || memory->segment == X86_REG_FS ||
        memory->segment == X86_REG_GS)
        return (address_form){USP_NO_REGISTER, 0};
    if (memory->base == X86_REG_RIP)
        return (address_form){USP_ZERO,
                              (int64_t)instruction->address + instruction->size + memory->disp};
    return (address_form){memory->base ? self->ours[memory->base] : USP_ZERO,
                          (int32_t)memory->disp};
}

static void emit_access(const decoder *self, usp_instruction *out, usp_op_kind kind, unsigned reg,
                        const cs_x86_op *operand, int extra) {
    address_form at = address_of(self, operand);
    usp_emit(out, kind, reg, at.base, at.offset + extra);
}

static int64_t immediate(const decoder *self, const cs_x86_op *operand) {
    return self->arch->word_size == 4 ? (int32_t)operand->imm : operand->imm;
}

/* The register that holds an operand's value, loading it into the scratch register if need be. */
static unsigned fetch(const decoder *self, usp_instruction *out, const cs_x86_op *operand) {
    if (operand->type == X86_OP_REG)
        return whole_register(self, operand);
    if (operand->type == X86_OP_IMM)
        usp_emit(out, USP_OP_SET, USP_SCRATCH, USP_ZERO, immediate(self, operand));
    else
        emit_access(self, out, USP_OP_LOAD, USP_SCRATCH, operand, 0);
    return USP_SCRATCH;
}

/* Writing 32 bits of a 64-bit register clears the rest, so a small constant is the whole value. */
static bool set_constant(const decoder *self, usp_instruction *out, const cs_x86_op *to,
                         int64_t value) {
    if (to->type != X86_OP_REG || to->size < 4)
        return false;
    usp_emit(out, USP_OP_SET, self->ours[to->reg], USP_ZERO, value);
    return true;
}

static bool lift_move(const decoder *self, usp_instruction *out, const cs_x86_op *to,
                      const cs_x86_op *from) {
    unsigned target = whole_register(self, to);
    if (to->type == X86_OP_MEM) {
        emit_access(self, out, USP_OP_STORE, whole_register(self, from), to, 0);
        return true;
    }
    if (from->type == X86_OP_IMM)
        return set_constant(self, out, to, immediate(self, from));
    if (target == USP_NO_REGISTER)
        return false;
    if (from->type == X86_OP_MEM)
        emit_access(self, out, USP_OP_LOAD, target, from, 0);
    else
        usp_emit(out, USP_OP_SET, target, whole_register(self, from), 0);
    return true;
}

/* movaps [rsp + 32], xmm6, and the way back. */
static bool lift_vector_move(const decoder *self, usp_instruction *out, const cs_x86_op *to,
                             const cs_x86_op *from) {
    bool stores = to->type == X86_OP_MEM;
    const cs_x86_op *vector = stores ? from : to, *memory = stores ? to : from;
    if (vector->type != X86_OP_REG || memory->type != X86_OP_MEM ||
        self->ours[vector->reg] == USP_NO_REGISTER)
        return stores;
    for (int half = 0; half < 2; half++)
        emit_access(self, out, stores ? USP_OP_STORE : USP_OP_LOAD,
                    self->ours[vector->reg] + (unsigned)half, memory, 8 * half);
    return true;
}

static bool lift_sum(const decoder *self, usp_instruction *out, bool subtracts, const cs_x86_op *to,
                     const cs_x86_op *from) {
    unsigned target = whole_register(self, to);
    if (target == USP_NO_REGISTER)
        return to->type == X86_OP_MEM;
    if (from->type == X86_OP_IMM)
        usp_emit(out, USP_OP_SET, target, target, immediate(self, from) * (subtracts ? -1 : 1));
    else
        usp_emit_sum(out, subtracts, target, target, fetch(self, out, from), 0);
    return true;
}

static void emit_pop(const decoder *self, usp_instruction *out, unsigned target) {
    unsigned sp = self->arch->sp;
    usp_emit(out, USP_OP_LOAD, target, sp, 0);
    if (target != sp)
        usp_emit(out, USP_OP_SET, sp, sp, self->arch->word_size);
}

static bool lift_stack(const decoder *self, usp_instruction *out, const cs_x86_op *operands) {
    const usp_arch *arch = self->arch;
    unsigned id = self->instruction->id;
    switch (id) {
    case X86_INS_PUSH:
        usp_emit(out, USP_OP_PUSH, fetch(self, out, &operands[0]), 0, 0);
        return true;
    case X86_INS_POP:
        emit_pop(self, out, whole_register(self, &operands[0]));
        return true;
    case X86_INS_PUSHFD:
    case X86_INS_PUSHFQ:
        usp_emit(out, USP_OP_PUSH, USP_NO_REGISTER, 0, 0);
        return true;
    case X86_INS_POPFD:
    case X86_INS_POPFQ:
        emit_pop(self, out, USP_NO_REGISTER);
        return true;
    case X86_INS_PUSHAL:
    case X86_INS_POPAL: {
        /* eax, ecx, edx, ebx, esp, ebp, esi and edi, downward. There is room to follow ebp only. */
        bool pushes = id == X86_INS_PUSHAL;
        usp_emit(out, pushes ? USP_OP_STORE : USP_OP_LOAD, arch->fp, arch->sp, pushes ? -24 : 8);
        usp_emit(out, USP_OP_SET, arch->sp, arch->sp, pushes ? -32 : 32);
        out->clobbered = pushes ? 0 : 0xff & ~(USP_BIT(arch->sp) | USP_BIT(arch->fp));
        return true;
    }
    case X86_INS_ENTER:
        usp_emit(out, USP_OP_PUSH, arch->fp, 0, 0);
        usp_emit(out, USP_OP_SET, arch->fp, arch->sp, 0);
        usp_emit(out, USP_OP_SET, arch->sp, operands[1].imm ? USP_NO_REGISTER : arch->sp,
                 -(operands[0].imm & 0xffff));
        return true;
    case X86_INS_LEAVE:
        usp_emit(out, USP_OP_SET, arch->sp, arch->fp, 0);
        emit_pop(self, out, arch->fp);
        return true;
    default:
        return false;
    }
}

static bool lift_data(const decoder *self, usp_instruction *out, const cs_x86_op *operands) {
    const cs_x86_op *to = &operands[0], *from = &operands[1];
    unsigned id = self->instruction->id, sp = self->arch->sp;
    unsigned first = whole_register(self, to), second = whole_register(self, from);
    switch (id) {
    case X86_INS_MOV:
    case X86_INS_MOVABS:
        return lift_move(self, out, to, from);
    case X86_INS_LEA:
        if (first != USP_NO_REGISTER)
            emit_access(self, out, USP_OP_SET, first, from, 0);
        return first != USP_NO_REGISTER;
    case X86_INS_ADD:
    case X86_INS_SUB:
        return lift_sum(self, out, id == X86_INS_SUB, to, from);
    case X86_INS_XOR:
        return from->type == X86_OP_REG && to->reg == from->reg && set_constant(self, out, to, 0);
    case X86_INS_XCHG:
        if (first == USP_NO_REGISTER || second == USP_NO_REGISTER)
            return false;
        usp_emit(out, USP_OP_SET, USP_SCRATCH, first, 0);
        usp_emit(out, USP_OP_SET, first, second, 0);
        usp_emit(out, USP_OP_SET, second, USP_SCRATCH, 0);
        return true;
    case X86_INS_CMP:
        if (first == sp || second == sp)
            usp_emit(out, USP_OP_COMPARE, first == sp ? second : first, 0, 0);
        return true;
    case X86_INS_TEST: /* capstone 4 says that it writes its operand. */
        return true;
    case X86_INS_MOVAPS:
    case X86_INS_MOVUPS:
    case X86_INS_MOVDQA:
    case X86_INS_MOVDQU:
    case X86_INS_VMOVAPS:
    case X86_INS_VMOVUPS:
    case X86_INS_VMOVDQA:
    case X86_INS_VMOVDQU:
        return lift_vector_move(self, out, to, from);
    default:
        return lift_stack(self, out, operands);
    }
}

static void set_flow(const decoder *self, usp_instruction *out, usp_flow flow,
                     const cs_x86_op *target) {
    out->flow = (uint8_t)flow;
    if (target->type == X86_OP_IMM)
        out->target = (uint32_t)target->imm;
    else
        out->via = (uint8_t)fetch(self, out, target);
}

static bool lift_control(const decoder *self, usp_instruction *out, const cs_x86 *details) {
    const cs_insn *instruction = self->instruction;
    const cs_x86_op *first = &details->operands[0];
    unsigned id = instruction->id;
    switch (id) {
    case X86_INS_CALL:
        /* call 1f; 1: pop ebx reads the pc. */
        if (first->type == X86_OP_IMM &&
            (uint64_t)first->imm == instruction->address + instruction->size)
            usp_emit(out, USP_OP_PUSH, USP_NO_REGISTER, 0, 0);
        else
            set_flow(self, out, USP_FLOW_CALL, first);
        return true;
    case X86_INS_JMP:
        set_flow(self, out, USP_FLOW_JUMP, first);
        return true;
    case X86_INS_RET:
        usp_emit(out, USP_OP_LOAD, USP_SCRATCH, self->arch->sp, 0);
        out->flow = USP_FLOW_RETURN;
        out->via = USP_SCRATCH;
        out->pops = details->op_count ? (uint16_t)first->imm : 0;
        return true;
    case X86_INS_INT3:
        out->is_padding = true;
        USP_FALLTHROUGH;
    case X86_INS_UD2:
    case X86_INS_HLT:
    case X86_INS_LJMP:
    case X86_INS_RETF:
    case X86_INS_IRETD:
    case X86_INS_IRETQ:
        out->flow = USP_FLOW_STOP;
        return true;
    case X86_INS_INT:
        out->flow = first->imm == 0x29 ? USP_FLOW_STOP : USP_FLOW_NEXT; /* Windows' __fastfail */
        USP_FALLTHROUGH;
    case X86_INS_SYSCALL:
    case X86_INS_SYSENTER:
        usp_emit(out, USP_OP_SYSTEM_CALL, 0, 0, 0);
        out->clobbered = USP_BIT(USP_X86_64_RAX);
        if (id == X86_INS_SYSCALL && self->arch->word_size == 8)
            out->clobbered |= USP_BIT(USP_X86_64_RCX) | USP_BIT(USP_X86_64_R11);
        return true;
    default:
        break;
    }
    bool loops = id == X86_INS_LOOP || id == X86_INS_LOOPE || id == X86_INS_LOOPNE;
    if (!details->op_count || first->type != X86_OP_IMM ||
        !(loops || id == X86_INS_XBEGIN ||
          capstone.cs_insn_group(self->handle, instruction, CS_GRP_JUMP)))
        return false;
    set_flow(self, out, USP_FLOW_BRANCH, first);
    out->condition = id == X86_INS_JE    ? USP_IF_EQUAL
                     : id == X86_INS_JNE ? USP_IF_NOT_EQUAL
                                         : USP_IF_OTHER;
    return true;
}

static void clobber_written(const decoder *self, usp_instruction *out) {
    cs_regs read, written;
    uint8_t read_count, written_count = 0;
    capstone.cs_regs_access(self->handle, self->instruction, read, &read_count, written,
                            &written_count);
    for (unsigned i = 0; i < written_count; i++) {
        unsigned reg = written[i] < X86_REG_ENDING ? self->ours[written[i]] : USP_NO_REGISTER;
        if (reg != USP_NO_REGISTER)
            out->clobbered |= (reg >= USP_X86_64_XMM6 ? (uint64_t)3 : 1) << reg;
    }
}

/* Besides nop, 32-bit assemblers pad with lea esi, [esi + 0] and the like. mov edi, edi is left
 * out: it begins functions that can be hot-patched. */
static bool is_no_operation(const decoder *self, const cs_x86 *details) {
    const cs_x86_op *to = &details->operands[0], *from = &details->operands[1];
    unsigned id = self->instruction->id;
    if (id == X86_INS_LEA)
        return whole_register(self, to) != USP_NO_REGISTER && from->mem.base == to->reg &&
               !from->mem.disp && (!from->mem.index || from->mem.index == X86_REG_EIZ);
    return id == X86_INS_NOP;
}

static void lift(void *context, usp_span code, uint32_t address, usp_instruction *out) {
    enum { EVEX = 0x62 };
    const decoder *self = context;
    bool is_wide = self->arch->word_size == 8;
    /* No extension touches the stack pointer. capstone 4 knows few, and misreads some of EVEX. */
    size_t length = code.data[0] == EVEX ? usp_x86_extension_length(code, is_wide) : 0;
    if (length || !decode(self, code, address)) {
        length = usp_x86_extension_length(code, is_wide);
        out->length = (uint8_t)usp_max(length, 1);
        out->flow = length ? USP_FLOW_NEXT : USP_FLOW_INVALID;
        return;
    }
    const cs_x86 *details = &self->instruction->detail->x86;
    out->length = (uint8_t)self->instruction->size;
    out->is_padding = is_no_operation(self, details);
    if (usp_span_has_prefix(code, USP_LITERAL("\0\0"))) { /* Linkers fill gaps with zeros. */
        *out = (usp_instruction){
            .via = USP_ZERO, .length = 1, .flow = USP_FLOW_INVALID, .is_padding = true};
    } else if (!out->is_padding && !lift_data(self, out, details->operands) &&
               !lift_control(self, out, details)) {
        clobber_written(self, out);
    }
}

static void find_transfers(void *unused, usp_span code, uint32_t address, usp_transfer_fn visit,
                           void *context) {
    (void)unused;
    enum { CALL = 0xe8, JUMP = 0xe9, ESCAPE = 0x0f, BRANCH = 0x80 };
    for (size_t at = 1; at + 5 <= code.size; at++) {
        uint8_t opcode = code.data[at];
        bool is_branch = code.data[at - 1] == ESCAPE && (opcode & 0xf0) == BRANCH;
        if ((opcode | 1) != JUMP && !is_branch)
            continue;
        uint32_t next = address + (uint32_t)at + 5, distance = usp_load32(code.data + at + 1);
        if (distance)
            visit(context, next - 5 - is_branch, next + distance, opcode == CALL);
    }
}

const usp_lifter usp_lifter_x86_64 = {
    .open = open_decoder, .close = close_decoder, .lift = lift, .find_transfers = find_transfers};

const usp_lifter usp_lifter_x86 = {.open = open_decoder,
                                   .close = close_decoder,
                                   .lift = lift,
                                   .find_transfers = find_transfers,
                                   .pushes_arguments = true,
                                   .got = USP_X86_EBX,
                                   .probe_size = USP_X86_EAX,
                                   .discard = USP_X86_ECX};

#else

const usp_lifter usp_lifter_x86_64 = {0}, usp_lifter_x86 = {0};

#endif
