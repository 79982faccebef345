// What the C runtime gives an ARM64EC image: the loader's configuration, the hybrid metadata, and
// the pointers through which thunks reach the emulator.
    .data
    .p2align 3
    .irp name, dispatch_call_no_redirect, dispatch_ret, check_icall, dispatch_icall
    .globl __os_arm64x_\name
__os_arm64x_\name:
    .xword 0
    .endr
    .globl _fltused
_fltused:
    .word 0

    .section .rdata, "dr"
    .p2align 3
    .globl __chpe_metadata
__chpe_metadata:
    .word 1
    .rva __hybrid_code_map
    .word __hybrid_code_map_count
    .rva __x64_code_ranges_to_entry_points
    .rva __arm64x_redirection_metadata
    .rva __os_arm64x_dispatch_call_no_redirect
    .rva __os_arm64x_dispatch_ret
    .word 0
    .rva __os_arm64x_check_icall
    .word 0, 0, 0
    .word __x64_code_ranges_to_entry_points_count
    .word __arm64x_redirection_metadata_count
    .word 0, 0
    .rva __arm64x_extra_rfe_table
    .word __arm64x_extra_rfe_table_size
    .fill 11, 4, 0

    .p2align 3
    .globl _load_config_used
_load_config_used:
    .word 320
    .fill 196, 1, 0
    .xword __chpe_metadata
    .fill 112, 1, 0
