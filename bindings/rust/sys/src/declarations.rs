// Written from include/unspool by `./dev packages --update`.
pub type usp_status = i32;
pub const USP_OK: usp_status = 0;
pub const USP_ERROR_ARGUMENT: usp_status = 1;
pub const USP_ERROR_NO_MEMORY: usp_status = 2;
pub const USP_ERROR_NOT_FOUND: usp_status = 3;
pub const USP_ERROR_PERMISSION: usp_status = 4;
pub const USP_ERROR_IO: usp_status = 5;
pub const USP_ERROR_FORMAT: usp_status = 6;
pub const USP_ERROR_MISMATCH: usp_status = 7;
pub const USP_ERROR_UNSUPPORTED: usp_status = 8;
pub const USP_ERROR_LIMIT: usp_status = 9;
pub const USP_ERROR_TIMEOUT: usp_status = 10;
pub const USP_ERROR_CHANGED: usp_status = 11;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_error { pub status: usp_status, pub message: [c_char; 1020] }
extern "C" { pub fn usp_status_name(status: usp_status) -> *const c_char; }
pub type usp_cpu = u32;
pub const USP_CPU_UNKNOWN: usp_cpu = 0;
pub const USP_CPU_X86: usp_cpu = 1;
pub const USP_CPU_X86_64: usp_cpu = 2;
pub const USP_CPU_ARM64: usp_cpu = 3;
pub const USP_CPU_ARM: usp_cpu = 4;
pub const USP_CPU_RISCV64: usp_cpu = 5;
pub type usp_os = u32;
pub const USP_OS_UNKNOWN: usp_os = 0;
pub const USP_OS_LINUX: usp_os = 1;
pub const USP_OS_ANDROID: usp_os = 2;
pub const USP_OS_WINDOWS: usp_os = 3;
pub const USP_OS_MACOS: usp_os = 4;
pub const USP_OS_IOS: usp_os = 5;
pub const USP_X86_EAX: u32 = 0;
pub const USP_X86_ECX: u32 = 1;
pub const USP_X86_EDX: u32 = 2;
pub const USP_X86_EBX: u32 = 3;
pub const USP_X86_ESP: u32 = 4;
pub const USP_X86_EBP: u32 = 5;
pub const USP_X86_ESI: u32 = 6;
pub const USP_X86_EDI: u32 = 7;
pub const USP_X86_EIP: u32 = 8;
pub const USP_X86_64_RAX: u32 = 0;
pub const USP_X86_64_RDX: u32 = 1;
pub const USP_X86_64_RCX: u32 = 2;
pub const USP_X86_64_RBX: u32 = 3;
pub const USP_X86_64_RSI: u32 = 4;
pub const USP_X86_64_RDI: u32 = 5;
pub const USP_X86_64_RBP: u32 = 6;
pub const USP_X86_64_RSP: u32 = 7;
pub const USP_X86_64_R8: u32 = 8;
pub const USP_X86_64_R9: u32 = 9;
pub const USP_X86_64_R10: u32 = 10;
pub const USP_X86_64_R11: u32 = 11;
pub const USP_X86_64_R12: u32 = 12;
pub const USP_X86_64_R13: u32 = 13;
pub const USP_X86_64_R14: u32 = 14;
pub const USP_X86_64_R15: u32 = 15;
pub const USP_X86_64_RIP: u32 = 16;
pub const USP_X86_64_XMM6: u32 = 17;
pub const USP_X86_64_MM0: u32 = 37;
pub const USP_ARM64_X0: u32 = 0;
pub const USP_ARM64_FP: u32 = 29;
pub const USP_ARM64_LR: u32 = 30;
pub const USP_ARM64_SP: u32 = 31;
pub const USP_ARM64_PC: u32 = 32;
pub const USP_ARM64_D8: u32 = 33;
pub const USP_ARM64_VG: u32 = 41;
pub const USP_ARM_R0: u32 = 0;
pub const USP_ARM_R7: u32 = 7;
pub const USP_ARM_R11: u32 = 11;
pub const USP_ARM_SP: u32 = 13;
pub const USP_ARM_LR: u32 = 14;
pub const USP_ARM_PC: u32 = 15;
pub const USP_RISCV64_X0: u32 = 0;
pub const USP_RISCV64_RA: u32 = 1;
pub const USP_RISCV64_SP: u32 = 2;
pub const USP_RISCV64_FP: u32 = 8;
pub const USP_RISCV64_PC: u32 = 32;
pub const USP_RISCV64_VLENB: u32 = 33;
pub const USP_REGISTERS_AFTER_CALL: u32 = 1;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_registers { pub cpu: usp_cpu, pub flags: u32, pub known: u64, pub value: [u64; 48] }
extern "C" { pub fn usp_registers_init(registers: *mut usp_registers, cpu: usp_cpu); }
extern "C" { pub fn usp_registers_set(registers: *mut usp_registers, index: u32, value: u64); }
extern "C" { pub fn usp_registers_set_frame(registers: *mut usp_registers, pc: u64, sp: u64, fp: u64); }
extern "C" { pub fn usp_register_name(cpu: usp_cpu, index: u32) -> *const c_char; }
extern "C" { pub fn usp_cpu_name(cpu: usp_cpu) -> *const c_char; }
extern "C" { pub fn usp_os_name(os: usp_os) -> *const c_char; }
#[repr(C)] pub struct usp_module { _opaque: [u8; 0] }
pub type usp_format = u32;
pub const USP_FORMAT_UNKNOWN: usp_format = 0;
pub const USP_FORMAT_ELF: usp_format = 1;
pub const USP_FORMAT_PE: usp_format = 2;
pub const USP_FORMAT_MACHO: usp_format = 3;
pub const USP_FORMAT_RUNTIME: usp_format = 4;
pub const USP_MODULE_UNTRUSTED_PATH: u32 = 1;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_module_info { pub size: u32, pub format: usp_format, pub cpu: usp_cpu, pub flags: u32, pub base: u64, pub length: u64, pub path: *const c_char, pub name: *const c_char, pub code_id: *const c_char, pub debug_id: *const c_char, pub debug_file: *const c_char, pub file_offset: u64, pub fingerprint: [u64; 3] }
extern "C" { pub fn usp_module_describe(module: *const usp_module, info: *mut usp_module_info); }
extern "C" { pub fn usp_module_open(path: *const c_char, cpu: usp_cpu, module: *mut *mut usp_module, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_module_load(module: *mut usp_module, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_module_retain(module: *mut usp_module) -> *mut usp_module; }
extern "C" { pub fn usp_module_release(module: *mut usp_module); }
extern "C" { pub fn usp_set_image_cache_limit(count: u32); }
extern "C" { pub fn usp_set_file_copy_limit(bytes: u64); }
pub type usp_file_kind = u32;
pub const USP_FILE_IMAGE: usp_file_kind = 0;
pub const USP_FILE_DEBUG: usp_file_kind = 1;
pub const USP_FILE_BREAKPAD: usp_file_kind = 2;
#[repr(C)] pub struct usp_request { _opaque: [u8; 0] }
pub type usp_provider_fn = Option<unsafe extern "C" fn(context: *mut c_void, module: *const usp_module_info, kind: usp_file_kind, request: *mut usp_request)>;
extern "C" { pub fn usp_request_offer_path(request: *mut usp_request, path: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_request_offer_own_path(request: *mut usp_request, path: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_request_offer_bytes(request: *mut usp_request, name: *const c_char, bytes: *const c_void, size: usize, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_request_allow_mismatch(request: *mut usp_request); }
#[repr(C)] pub struct usp_symbolizer { _opaque: [u8; 0] }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_symbolizer_options { pub size: u32, pub reserved: u32, pub provider: usp_provider_fn, pub provider_context: *mut c_void }
extern "C" { pub fn usp_symbolizer_create(options: *const usp_symbolizer_options, symbolizer: *mut *mut usp_symbolizer, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_symbolizer_destroy(symbolizer: *mut usp_symbolizer); }
extern "C" { pub fn usp_symbolizer_trim(symbolizer: *mut usp_symbolizer, keep: u32); }
pub const USP_SYMBOL_INLINED: u32 = 1;
pub const USP_SYMBOL_TAIL_CALL: u32 = 2;
pub const USP_SYMBOL_UNNAMED: u32 = 4;
pub const USP_SYMBOL_AMBIGUOUS: u32 = 8;
pub const USP_SYMBOL_THUNK: u32 = 16;
pub const USP_SYMBOL_NEAREST: u32 = 32;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_symbol { pub function: *const c_char, pub raw_name: *const c_char, pub file: *const c_char, pub start: u64, pub line: u32, pub column: u32, pub flags: u32, pub line_offset: u32, pub discriminator: u32, pub start_line: u32 }
pub const USP_MAX_SYMBOLS: u32 = 128;
pub const USP_SYMBOLIZE_AFTER_CALL: u32 = 1;
pub const USP_SYMBOLIZE_NO_LINES: u32 = 65536;
pub const USP_SYMBOLIZE_DEBUG_NAMES: u32 = 131072;
extern "C" { pub fn usp_symbolize(symbolizer: *mut usp_symbolizer, module: *mut usp_module, address: u64, flags: u32, symbols: *mut usp_symbol, capacity: usize) -> usize; }
pub type usp_symbols_fn = Option<unsafe extern "C" fn(context: *mut c_void, index: usize, symbols: *const usp_symbol, count: usize)>;
extern "C" { pub fn usp_symbolize_batch(symbolizer: *mut usp_symbolizer, module: *mut usp_module, addresses: *const u64, count: usize, flags: u32, visit: usp_symbols_fn, context: *mut c_void); }
extern "C" { pub fn usp_symbolize_tail_calls(symbolizer: *mut usp_symbolizer, module: *mut usp_module, address: u64, flags: u32, caller_module: *mut usp_module, return_address: u64, symbols: *mut usp_symbol, capacity: usize) -> usize; }
extern "C" { pub fn usp_symbolize_aliases(symbolizer: *mut usp_symbolizer, module: *mut usp_module, start: u64, symbols: *mut usp_symbol, capacity: usize) -> usize; }
extern "C" { pub fn usp_symbolize_name(symbolizer: *mut usp_symbolizer, module: *mut usp_module, name: *const c_char, start: *mut u64) -> usp_status; }
pub type usp_symbol_source = u32;
pub const USP_SYMBOLS_NONE: usp_symbol_source = 0;
pub const USP_SYMBOLS_EXPORTS: usp_symbol_source = 1;
pub const USP_SYMBOLS_TABLE: usp_symbol_source = 2;
pub const USP_SYMBOLS_BREAKPAD: usp_symbol_source = 3;
pub const USP_SYMBOLS_DWARF: usp_symbol_source = 4;
pub const USP_SYMBOLS_PDB: usp_symbol_source = 5;
pub const USP_SYMBOLS_RUNTIME: usp_symbol_source = 6;
pub const USP_SYMBOLS_GO: usp_symbol_source = 7;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_symbols_info { pub size: u32, pub source: usp_symbol_source, pub status: usp_status, pub reserved: u32, pub path: *const c_char, pub problem: *const c_char }
extern "C" { pub fn usp_symbolizer_describe(symbolizer: *mut usp_symbolizer, module: *mut usp_module, info: *mut usp_symbols_info); }
extern "C" { pub fn usp_symbol_source_name(source: usp_symbol_source) -> *const c_char; }
extern "C" { pub fn usp_module_declare(info: *const usp_module_info, module: *mut *mut usp_module, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_demangle(name: *const c_char, text: *mut c_char, size: usize) -> usize; }
pub type usp_read_fn = Option<unsafe extern "C" fn(context: *mut c_void, address: u64, buffer: *mut c_void, size: usize) -> usize>;
pub type usp_view_fn = Option<unsafe extern "C" fn(context: *mut c_void, address: u64, size: *mut usize) -> *const c_void>;
pub type usp_protection = u32;
pub const USP_PROTECTION_UNKNOWN: usp_protection = 0;
pub const USP_PROTECTION_EXECUTABLE: usp_protection = 1;
pub const USP_PROTECTION_NOT_EXECUTABLE: usp_protection = 2;
pub type usp_protection_fn = Option<unsafe extern "C" fn(context: *mut c_void, address: u64) -> usp_protection>;
#[repr(C)] pub struct usp_space { _opaque: [u8; 0] }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_space_options { pub size: u32, pub cpu: usp_cpu, pub os: usp_os, pub cache_bytes: u32, pub read: usp_read_fn, pub view: usp_view_fn, pub protection: usp_protection_fn, pub memory_context: *mut c_void, pub provider: usp_provider_fn, pub provider_context: *mut c_void, pub authentication_mask: u64 }
extern "C" { pub fn usp_space_create(options: *const usp_space_options, space: *mut *mut usp_space, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_destroy(space: *mut usp_space); }
extern "C" { pub fn usp_space_cpu(space: *const usp_space) -> usp_cpu; }
extern "C" { pub fn usp_space_os(space: *const usp_space) -> usp_os; }
extern "C" { pub fn usp_space_read(space: *mut usp_space, address: u64, buffer: *mut c_void, size: usize) -> usize; }
extern "C" { pub fn usp_space_add_module(space: *mut usp_space, info: *const usp_module_info, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_module_file(space: *mut usp_space, info: *const usp_module_info, path: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_module_bytes(space: *mut usp_space, info: *const usp_module_info, bytes: *const c_void, size: usize, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_module_mapped(space: *mut usp_space, info: *const usp_module_info, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_remove(space: *mut usp_space, address: u64, length: u64, error: *mut usp_error) -> usp_status; }
pub type usp_retired_fn = Option<unsafe extern "C" fn(context: *mut c_void)>;
extern "C" { pub fn usp_space_retire(space: *mut usp_space, address: u64, length: u64, on_retired: usp_retired_fn, context: *mut c_void, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_reclaim(space: *mut usp_space); }
extern "C" { pub fn usp_space_module_at(space: *mut usp_space, address: u64) -> *mut usp_module; }
extern "C" { pub fn usp_space_next_module(space: *mut usp_space, address: u64) -> *mut usp_module; }
extern "C" { pub fn usp_space_prepare_missed(space: *mut usp_space) -> usize; }
extern "C" { pub fn usp_space_prepare_module(space: *mut usp_space, address: u64, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_cache_stats { pub size: u32, pub rules: u32, pub bytes: u64, pub misses_vacant: u64, pub misses_evicting: u64, pub misses_full: u64, pub misses_unfit: u64 }
extern "C" { pub fn usp_space_cache_stats(space: *const usp_space, stats: *mut usp_cache_stats); }
pub type usp_trust = u8;
pub const USP_TRUST_CONTEXT: usp_trust = 0;
pub const USP_TRUST_RUNTIME: usp_trust = 1;
pub const USP_TRUST_CFI: usp_trust = 2;
pub const USP_TRUST_ANALYSIS: usp_trust = 3;
pub const USP_TRUST_FRAME_POINTER: usp_trust = 4;
pub const USP_TRUST_SCAN: usp_trust = 5;
pub type usp_stop_reason = u32;
pub const USP_STOP_NONE: usp_stop_reason = 0;
pub const USP_STOP_COMPLETE: usp_stop_reason = 1;
pub const USP_STOP_FRAME_LIMIT: usp_stop_reason = 2;
pub const USP_STOP_MEMORY_UNREADABLE: usp_stop_reason = 3;
pub const USP_STOP_STACK_COPY_ENDED: usp_stop_reason = 4;
pub const USP_STOP_NO_MODULE: usp_stop_reason = 5;
pub const USP_STOP_NO_UNWIND_INFO: usp_stop_reason = 6;
pub const USP_STOP_BAD_UNWIND_INFO: usp_stop_reason = 7;
pub const USP_STOP_NO_PROGRESS: usp_stop_reason = 8;
pub const USP_STOP_BAD_ARGUMENT: usp_stop_reason = 9;
pub const USP_STOP_GUESSED: usp_stop_reason = 10;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_stop { pub reason: usp_stop_reason, pub flags: u32, pub pc: u64, pub address: u64, pub cause: *const c_char, pub table: *const c_char }
pub const USP_WALK_MAY_BLOCK: u32 = 1;
pub const USP_WALK_NO_SCAN: u32 = 2;
pub const USP_WALK_NO_FRAME_POINTERS: u32 = 4;
pub const USP_WALK_NO_ANALYSIS: u32 = 8;
pub const USP_WALK_NO_TABLES: u32 = 16;
pub const USP_WALK_NO_CACHE: u32 = 32;
pub const USP_WALK_WHOLE_STACK: u32 = 64;
#[repr(C)] pub struct usp_trail { _opaque: [u8; 0] }
extern "C" { pub fn usp_trail_create(bytes: usize, trail: *mut *mut usp_trail, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_trail_destroy(trail: *mut usp_trail); }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_walk_options { pub size: u32, pub flags: u32, pub stack: *const c_void, pub stack_address: u64, pub stack_size: u64, pub trail: *mut usp_trail, pub trusts: *mut usp_trust, pub frame_flags: *mut u8 }
pub const USP_FRAME_AFTER_CALL: u32 = 1;
pub const USP_FRAME_SP_ESTIMATED: u32 = 2;
pub const USP_FRAME_NO_MEMORY: u32 = 4;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_frame { pub pc: u64, pub sp: u64, pub trust: usp_trust, pub flags: u8, pub mode_bits: u8, pub reserved: [u8; 5] }
extern "C" { pub fn usp_walk(space: *mut usp_space, registers: *const usp_registers, options: *const usp_walk_options, pcs: *mut u64, capacity: usize, stop: *mut usp_stop) -> usize; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_cursor { pub opaque: [u64; 96] }
extern "C" { pub fn usp_cursor_init(cursor: *mut usp_cursor, space: *mut usp_space, registers: *const usp_registers, options: *const usp_walk_options) -> usp_status; }
extern "C" { pub fn usp_cursor_step(cursor: *mut usp_cursor) -> usp_stop_reason; }
extern "C" { pub fn usp_cursor_frame(cursor: *const usp_cursor, frame: *mut usp_frame); }
extern "C" { pub fn usp_cursor_registers(cursor: *const usp_cursor, registers: *mut usp_registers); }
extern "C" { pub fn usp_cursor_stop(cursor: *const usp_cursor, stop: *mut usp_stop); }
extern "C" { pub fn usp_stop_describe(space: *mut usp_space, stop: *const usp_stop, text: *mut c_char, size: usize) -> usize; }
extern "C" { pub fn usp_trust_name(trust: usp_trust) -> *const c_char; }
extern "C" { pub fn usp_stop_reason_name(reason: usp_stop_reason) -> *const c_char; }
#[repr(C)] pub struct usp_target { _opaque: [u8; 0] }
pub const USP_TARGET_GOROUTINES: u32 = 1;
pub const USP_TARGET_NATIVE_ONLY: u32 = 2;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_target_options { pub size: u32, pub timeout_ms: u32, pub provider: usp_provider_fn, pub provider_context: *mut c_void, pub executable: *const c_char, pub flags: u32, pub reserved: u32, pub on_likely_frame: Option<unsafe extern "C" fn(context: *mut c_void, module: *mut usp_module, address: u64)>, pub frame_context: *mut c_void }
extern "C" { pub fn usp_target_open_dump(path: *const c_char, options: *const usp_target_options, target: *mut *mut usp_target, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_target_open_dump_bytes(name: *const c_char, bytes: *const c_void, size: usize, options: *const usp_target_options, target: *mut *mut usp_target, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_target_open_process(pid: u32, options: *const usp_target_options, target: *mut *mut usp_target, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_target_close(target: *mut usp_target); }
extern "C" { pub fn usp_target_space(target: *const usp_target) -> *mut usp_space; }
pub const USP_TARGET_CRASHED: u32 = 1;
pub const USP_TARGET_HAS_CRASH_ADDRESS: u32 = 2;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_target_info { pub size: u32, pub flags: u32, pub os: usp_os, pub cpu: usp_cpu, pub pid: u32, pub thread_count: u32, pub module_count: u32, pub unloaded_module_count: u32, pub warning_count: u32, pub crashed_thread: i32, pub crash_reason: *const c_char, pub crash_address: u64, pub pause_ns: u64, pub most_frames: u64 }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_thread_info { pub size: u32, pub reserved: u32, pub id: u64, pub name: *const c_char, pub problem: *const c_char }
extern "C" { pub fn usp_target_describe(target: *const usp_target, info: *mut usp_target_info); }
extern "C" { pub fn usp_target_thread(target: *const usp_target, index: u32, info: *mut usp_thread_info) -> usp_status; }
extern "C" { pub fn usp_target_unloaded_module(target: *const usp_target, index: u32, info: *mut usp_module_info) -> usp_status; }
extern "C" { pub fn usp_target_module(target: *const usp_target, index: u32) -> *mut usp_module; }
extern "C" { pub fn usp_target_warning(target: *const usp_target, index: u32) -> *const c_char; }
extern "C" { pub fn usp_target_check(target: *const usp_target, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_target_thread_start(target: *const usp_target, index: u32, registers: *mut usp_registers, options: *mut usp_walk_options) -> usp_status; }
pub const USP_DETAILS_HAS_CODE: u32 = 1;
pub const USP_DETAILS_HAS_SUBCODE: u32 = 2;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_target_details { pub size: u32, pub flags: u32, pub os_version: *const c_char, pub cpu_info: *const c_char, pub gpu: *const c_char, pub command: *const c_char, pub cpu_microcode: u64, pub time: u64, pub start_time: u64, pub cpu_count: u32, pub main_module: i32, pub mapping_count: u32, pub code: u32, pub subcode: i64, pub subcode_name: *const c_char, pub assertion: *const c_char, pub assertion_function: *const c_char, pub assertion_file: *const c_char, pub assertion_line: u32, pub parameter_count: u32, pub parameters: [u64; 15] }
extern "C" { pub fn usp_target_get_details(target: *const usp_target, details: *mut usp_target_details); }
extern "C" { pub fn usp_target_module_version(target: *const usp_target, index: u32) -> *const c_char; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_annotation { pub size: u32, pub module: i32, pub group: *const c_char, pub key: *const c_char, pub value: *const c_char }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_handle_info { pub size: u32, pub reserved: u32, pub handle: u64, pub type_: *const c_char, pub name: *const c_char }
extern "C" { pub fn usp_target_annotation(target: *const usp_target, index: u32, annotation: *mut usp_annotation) -> usp_status; }
extern "C" { pub fn usp_target_handle(target: *const usp_target, index: u32, info: *mut usp_handle_info) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_listed_frame { pub pc: u64, pub module: *mut usp_module, pub flags: u32, pub reserved: u32, pub symbol: usp_symbol }
pub const USP_THREAD_HAS_FLAGS_REGISTER: u32 = 1;
pub const USP_THREAD_HAS_LAST_ERROR: u32 = 2;
pub const USP_THREAD_WROTE_DUMP: u32 = 4;
pub const USP_THREAD_REQUESTED_DUMP: u32 = 8;
pub const USP_THREAD_IS_GOROUTINE: u32 = 16;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_thread_details { pub size: u32, pub flags: u32, pub flags_register: u64, pub last_error: u32, pub stop: usp_stop_reason, pub frames: *const usp_listed_frame, pub frame_count: usize }
extern "C" { pub fn usp_target_thread_details(target: *const usp_target, index: u32, details: *mut usp_thread_details) -> usp_status; }
pub type usp_escape_style = u32;
pub const USP_ESCAPE_TERMINAL: usp_escape_style = 0;
pub const USP_ESCAPE_REPLACE: usp_escape_style = 1;
pub const USP_ESCAPE_JSON: usp_escape_style = 2;
pub const USP_ESCAPE_SCRIPT: usp_escape_style = 3;
pub type usp_text_fn = Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char, size: usize)>;
extern "C" { pub fn usp_escape(text: *const c_char, style: usp_escape_style, write: usp_text_fn, context: *mut c_void); }
#[repr(C)] pub struct usp_finder { _opaque: [u8; 0] }
#[repr(C)] pub struct usp_download { _opaque: [u8; 0] }
extern "C" { pub fn usp_download_write(download: *mut usp_download, bytes: *const c_void, size: usize, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_download_terms { pub size: u32, pub timeout_seconds: u32, pub max_seconds: u32, pub header_count: u32, pub headers: *const *const c_char, pub max_bytes: u64, pub certificate_path: *const c_char }
extern "C" { pub fn usp_download_get_terms(download: *const usp_download) -> *const usp_download_terms; }
pub const USP_DOWNLOAD_ANSWERED: u32 = 1;
pub const USP_DOWNLOAD_UNFRAMED: u32 = 2;
pub const USP_DOWNLOAD_SIGNED: u32 = 4;
extern "C" { pub fn usp_download_note(download: *mut usp_download, flags: u32); }
pub type usp_fetch_fn = Option<unsafe extern "C" fn(context: *mut c_void, url: *const c_char, download: *mut usp_download, error: *mut usp_error) -> usp_status>;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_attempt { pub size: u32, pub kind: usp_file_kind, pub status: usp_status, pub reserved: u32, pub place: *const c_char, pub outcome: *const c_char }
pub type usp_attempt_fn = Option<unsafe extern "C" fn(context: *mut c_void, module: *const usp_module_info, attempt: *const usp_attempt)>;
pub const USP_FINDER_NO_OWN_PATH: u32 = 1;
pub const USP_FINDER_NO_SYSTEM_FOLDER: u32 = 2;
pub const USP_FINDER_ALLOW_MISMATCH: u32 = 4;
pub const USP_FINDER_KEEP_INFLATED: u32 = 8;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_finder_options { pub size: u32, pub flags: u32, pub cache_folder: *const c_char, pub fetch: usp_fetch_fn, pub fetch_context: *mut c_void, pub on_attempt: usp_attempt_fn, pub attempt_context: *mut c_void, pub miss_seconds: u32, pub reserved: u32, pub cache_bytes: u64 }
extern "C" { pub fn usp_finder_create(options: *const usp_finder_options, finder: *mut *mut usp_finder, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_destroy(finder: *mut usp_finder); }
extern "C" { pub fn usp_finder_add_folder(finder: *mut usp_finder, folder: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_add_symbol_path(finder: *mut usp_finder, list: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_add_debuginfod(finder: *mut usp_finder, urls: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_add_environment(finder: *mut usp_finder, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_keep(finder: *mut usp_finder, module: *mut usp_module, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_finder_provide(finder: *mut c_void, module: *const usp_module_info, kind: usp_file_kind, request: *mut usp_request); }
extern "C" { pub fn usp_heap_allocated(heap: *const c_char, block: *const c_void, size: usize); }
extern "C" { pub fn usp_heap_freed(heap: *const c_char, block: *const c_void); }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_interpreted_frame { pub function: *const c_char, pub qualified_name: *const c_char, pub file: *const c_char, pub native_sp: u64, pub line: u32, pub reserved: [u32; 3] }
pub const USP_INTERPRETED_HOLDS_LOCK: u32 = 1;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_interpreted_stack { pub size: u32, pub flags: u32, pub frames: *const usp_interpreted_frame, pub frame_count: usize, pub problem: *const c_char }
extern "C" { pub fn usp_target_interpreted(target: *const usp_target, index: u32, stack: *mut usp_interpreted_stack) -> usp_status; }
#[repr(C)] pub struct usp_interpreter { _opaque: [u8; 0] }
extern "C" { pub fn usp_interpreter_open(space: *mut usp_space, interpreter: *mut *mut usp_interpreter, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_interpreter_close(interpreter: *mut usp_interpreter); }
extern "C" { pub fn usp_interpreter_name(interpreter: *const usp_interpreter) -> *const c_char; }
extern "C" { pub fn usp_interpreter_read(interpreter: *mut usp_interpreter, thread_id: u64, registers: *const usp_registers, options: *const usp_walk_options, stack: *mut usp_interpreted_stack, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_perf_map(space: *mut usp_space, path: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_jitdump(space: *mut usp_space, path: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_add_gdb_jit(space: *mut usp_space, descriptor: u64, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_module_jit_advice(module: *const usp_module) -> *const c_char; }
extern "C" { pub fn usp_space_register_frames(space: *mut usp_space, address: u64, name: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_space_deregister_frames(space: *mut usp_space, address: u64, error: *mut usp_error) -> usp_status; }
pub const USP_PASTED_ADDRESS: u32 = 1;
pub const USP_PASTED_OFFSET: u32 = 2;
pub const USP_PASTED_LINKED: u32 = 4;
pub const USP_PASTED_AFTER_CALL: u32 = 8;
pub const USP_PASTED_ALONE: u32 = 16;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_pasted_frame { pub size: u32, pub flags: u32, pub address: u64, pub offset: u64, pub module: [c_char; 1024], pub symbol: [c_char; 1024], pub id: [c_char; 136], pub mapping_start: u64, pub mapping_length: u64 }
extern "C" { pub fn usp_parse_pasted(line: *const c_char, frame: *mut usp_pasted_frame); }
extern "C" { pub fn usp_module_find_mapping(module: *mut usp_module, length: u64, offset: *mut u64) -> usp_status; }
extern "C" { pub fn usp_module_check_return(module: *mut usp_module, offset: u64) -> usp_status; }
pub type usp_line_fn = Option<unsafe extern "C" fn(context: *mut c_void, line: *const c_char, error: *mut usp_error) -> usp_status>;
extern "C" { pub fn usp_read_pasted(path: *const c_char, visit: usp_line_fn, context: *mut c_void, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_print_backtrace(fd: c_int) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_named_frame { pub pc: u64, pub offset: u64, pub module: *const c_char, pub index: u32, pub reserved: u32, pub symbol: usp_symbol }
pub const USP_NAME_INTERRUPTED: u32 = 1;
extern "C" { pub fn usp_name_frames(pcs: *const *mut c_void, count: usize, flags: u32, frames: *mut usp_named_frame, capacity: usize) -> usize; }
pub const USP_CRASH_NO_NAMES: u32 = 1;
pub const USP_CRASH_NO_NEW_THREADS: u32 = 2;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_crash_options { pub size: u32, pub flags: u32, pub fd: i32, pub timeout_seconds: u32 }
extern "C" { pub fn usp_install_crash_handler(options: *const usp_crash_options) -> usp_status; }
pub const USP_FRAME_KERNEL: u32 = 256;
pub const USP_FRAME_GENERATED: u32 = 512;
pub const USP_FRAME_INTERPRETED: u32 = 16384;
pub const USP_FRAME_INTERPRETER: u32 = 32768;
pub const USP_FRAME_FALLBACK_NAME: u32 = 4096;
pub const USP_FRAME_NEAREST_NAME: u32 = 8192;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_sample_frame { pub offset: u64, pub module: *mut usp_module, pub name: *const c_char, pub flags: u32, pub reserved: u32 }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_frame_symbols { pub symbols: *const usp_symbol, pub count: usize }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_sample { pub size: u32, pub stop: usp_stop_reason, pub pid: u32, pub thread_id: u32, pub time_ns: u64, pub count: u64, pub weight: u64, pub thread_name: *const c_char, pub frames: *const usp_sample_frame, pub frame_count: usize, pub remedy: *const c_char, pub culprit: *mut usp_module, pub symbols: *const usp_frame_symbols, pub heap: *const c_char, pub peak_count: u64, pub peak_bytes: u64, pub leaked_count: u64, pub leaked_bytes: u64 }
pub type usp_unit = u32;
pub const USP_UNIT_EVENTS: usp_unit = 0;
pub const USP_UNIT_CPU_NS: usp_unit = 1;
pub const USP_UNIT_WALL_NS: usp_unit = 2;
pub const USP_UNIT_BYTES: usp_unit = 3;
pub const USP_UNIT_ALLOCATIONS: usp_unit = 4;
pub type usp_gaps = u32;
pub const USP_GAP_KERNEL: usp_gaps = 1;
extern "C" { pub fn usp_locate_frames(space: *mut usp_space, pcs: *const u64, count: usize, first_flags: u32, frames: *mut usp_sample_frame); }
pub type usp_sample_fn = Option<unsafe extern "C" fn(context: *mut c_void, sample: *const usp_sample, error: *mut usp_error) -> usp_status>;
pub type usp_task_fn = Option<unsafe extern "C" fn(task: *mut c_void)>;
pub type usp_measure = u32;
pub const USP_MEASURE_DEFAULT: usp_measure = 0;
pub const USP_MEASURE_CPU: usp_measure = 1;
pub const USP_MEASURE_HEAP: usp_measure = 2;
pub const USP_MEASURE_ALLOCATIONS: usp_measure = 3;
pub const USP_MEASURE_COUNT: usp_measure = 4;
pub const USP_MEASURE_PEAK: usp_measure = 5;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_read_options { pub size: u32, pub event: u32, pub on_sample: usp_sample_fn, pub on_warning: Option<unsafe extern "C" fn(context: *mut c_void, message: *const c_char)>, pub on_progress: Option<unsafe extern "C" fn(context: *mut c_void, bytes: u64, total: u64)>, pub context: *mut c_void, pub provider: usp_provider_fn, pub provider_context: *mut c_void, pub start_task: Option<unsafe extern "C" fn(context: *mut c_void, run: usp_task_fn, task: *mut c_void) -> usp_status>, pub symbolizer: *mut usp_symbolizer, pub measure: usp_measure, pub reserved: u32 }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_read_summary { pub size: u32, pub unit: usp_unit, pub samples: u64, pub lost: u64, pub is_cut: u32, pub reserved: u32, pub unseen_ns: u64, pub gaps: usp_gaps, pub reserved2: u32, pub remedy: *const c_char }
extern "C" { pub fn usp_read_samples(path: *const c_char, options: *const usp_read_options, summary: *mut usp_read_summary, error: *mut usp_error) -> usp_status; }
#[repr(C)] pub struct usp_recorder { _opaque: [u8; 0] }
extern "C" { pub fn usp_recorder_create(path: *const c_char, unit: usp_unit, recorder: *mut *mut usp_recorder, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_recorder_earlier_file(recorder: *const usp_recorder) -> *const c_char; }
extern "C" { pub fn usp_recorder_embed_names(recorder: *mut usp_recorder, symbolizer: *mut usp_symbolizer); }
extern "C" { pub fn usp_recorder_add(recorder: *mut usp_recorder, sample: *const usp_sample, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_recorder_name(recorder: *mut usp_recorder, module: *mut usp_module, offset: u64, name: *const c_char, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_recorder_flush(recorder: *mut usp_recorder, lost: u64, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_recorder_unseen(recorder: *mut usp_recorder, unseen_ns: u64, gaps: usp_gaps, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_recorder_close(recorder: *mut usp_recorder, error: *mut usp_error) -> usp_status; }
#[repr(C)] pub struct usp_profile { _opaque: [u8; 0] }
pub const USP_PROFILE_INTERPRETER: u32 = 256;
pub const USP_PROFILE_LINES: u32 = 1;
pub const USP_PROFILE_NO_INLINE: u32 = 2;
pub const USP_PROFILE_NO_THREADS: u32 = 4;
pub const USP_PROFILE_SHORT_NAMES: u32 = 8;
pub const USP_PROFILE_TIMELINE: u32 = 16;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_options { pub size: u32, pub flags: u32, pub symbolizer: *mut usp_symbolizer, pub only_function: *const c_char, pub without_function: *const c_char }
extern "C" { pub fn usp_profile_create(options: *const usp_profile_options, profile: *mut *mut usp_profile, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_profile_destroy(profile: *mut usp_profile); }
extern "C" { pub fn usp_profile_add(profile: *mut usp_profile, sample: *const usp_sample, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_profile_count(profile: *const usp_profile) -> u64; }
pub type usp_profile_format = u32;
pub const USP_PROFILE_FOLDED: usp_profile_format = 0;
pub const USP_PROFILE_PPROF: usp_profile_format = 1;
pub const USP_PROFILE_SPEEDSCOPE: usp_profile_format = 2;
pub const USP_PROFILE_FLAME_GRAPH: usp_profile_format = 3;
pub const USP_PROFILE_FIREFOX: usp_profile_format = 4;
pub type usp_write_fn = Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const c_void, size: usize) -> usp_status>;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_write_options { pub size: u32, pub format: usp_profile_format, pub unit: usp_unit, pub reserved: u32, pub title: *const c_char, pub write: usp_write_fn, pub context: *mut c_void, pub path: *const c_char, pub baseline: *mut usp_profile, pub lost: u64 }
extern "C" { pub fn usp_profile_write(profile: *mut usp_profile, options: *const usp_write_options, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_function { pub name: *const c_char, pub module: *const c_char, pub self_count: u64, pub self_weight: u64, pub total_count: u64, pub total_weight: u64, pub reserved: [u64; 4] }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_stop { pub count: u64, pub reason: usp_stop_reason, pub reserved: u32, pub module: *const c_char, pub remedy: *const c_char, pub more_reserved: [u64; 2] }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_summary { pub size: u32, pub reserved: u32, pub count: u64, pub weight: u64, pub complete: u64, pub functions: *const usp_profile_function, pub function_count: usize, pub stops: *const usp_profile_stop, pub stop_count: usize, pub modules: *const *mut usp_module, pub module_count: usize }
extern "C" { pub fn usp_profile_summarize(profile: *mut usp_profile, summary: *mut usp_profile_summary, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_part { pub name: *const c_char, pub line: u32, pub reserved: u32, pub self_count: u64, pub self_weight: u64, pub total_count: u64, pub total_weight: u64 }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_details { pub size: u32, pub reserved: u32, pub matches: *const usp_profile_part, pub match_count: usize, pub callers: *const usp_profile_part, pub caller_count: usize, pub callees: *const usp_profile_part, pub callee_count: usize, pub lines: *const usp_profile_part, pub line_count: usize }
extern "C" { pub fn usp_profile_inspect(profile: *mut usp_profile, pattern: *const c_char, details: *mut usp_profile_details, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_profile_change { pub name: *const c_char, pub self_before: u64, pub self_after: u64, pub total_before: u64, pub total_after: u64 }
extern "C" { pub fn usp_profile_compare(profile: *mut usp_profile, baseline: *mut usp_profile, changes: *mut *const usp_profile_change, count: *mut usize, error: *mut usp_error) -> usp_status; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_rule_row { pub size: u32, pub reserved: u32, pub start: u64, pub end: u64, pub function_start: u64, pub function_end: u64, pub source: *const c_char, pub rule: *const c_char, pub problem: *const c_char }
pub type usp_rule_row_fn = Option<unsafe extern "C" fn(context: *mut c_void, row: *const usp_rule_row) -> i32>;
extern "C" { pub fn usp_module_each_rule(module: *mut usp_module, start: u64, end: u64, flags: u32, visit: usp_rule_row_fn, context: *mut c_void, error: *mut usp_error) -> usp_status; }
pub type usp_finding_kind = u32;
pub const USP_FINDING_NO_TABLE: usp_finding_kind = 0;
pub const USP_FINDING_NO_RULE: usp_finding_kind = 1;
pub const USP_FINDING_DISAGREEMENT: usp_finding_kind = 2;
pub const USP_FINDING_DAMAGED: usp_finding_kind = 3;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_finding { pub size: u32, pub kind: usp_finding_kind, pub start: u64, pub end: u64, pub table: *const c_char, pub analysis: *const c_char }
pub type usp_finding_fn = Option<unsafe extern "C" fn(context: *mut c_void, finding: *const usp_finding) -> i32>;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_check_totals { pub size: u32, pub reserved: u32, pub without_table: u64, pub agreeing: u64, pub disagreeing: u64, pub undecided: u64 }
extern "C" { pub fn usp_module_check(module: *mut usp_module, visit: usp_finding_fn, context: *mut c_void, totals: *mut usp_check_totals, error: *mut usp_error) -> usp_status; }
pub type usp_runtime_result = u32;
pub const USP_RUNTIME_STEPPED: usp_runtime_result = 0;
pub const USP_RUNTIME_DECLINED: usp_runtime_result = 1;
pub const USP_RUNTIME_OUTERMOST: usp_runtime_result = 2;
pub type usp_runtime_step_fn = Option<unsafe extern "C" fn(context: *mut c_void, registers: *mut usp_registers) -> usp_runtime_result>;
pub type usp_runtime_kind = u32;
pub const USP_RUNTIME_FRAME_POINTER: usp_runtime_kind = 0;
pub const USP_RUNTIME_EH_FRAME: usp_runtime_kind = 1;
pub const USP_RUNTIME_FUNCTION_TABLE: usp_runtime_kind = 2;
pub const USP_RUNTIME_CALLBACK: usp_runtime_kind = 3;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_runtime_code { pub size: u32, pub kind: usp_runtime_kind, pub address: u64, pub length: u64, pub name: *const c_char, pub table: u64, pub table_size: u64, pub table_base: u64, pub step: usp_runtime_step_fn, pub context: *mut c_void }
extern "C" { pub fn usp_space_add_runtime_code(space: *mut usp_space, code: *const usp_runtime_code, error: *mut usp_error) -> usp_status; }
pub type usp_sampler_method = u32;
pub const USP_SAMPLER_AUTO: usp_sampler_method = 0;
pub const USP_SAMPLER_PERF: usp_sampler_method = 1;
pub const USP_SAMPLER_SUSPEND: usp_sampler_method = 2;
pub const USP_SAMPLER_HEAP: usp_sampler_method = 3;
pub const USP_SAMPLER_WALL: u32 = 1;
pub const USP_SAMPLER_CHILDREN: u32 = 2;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_sampler_status { pub size: u32, pub method: usp_sampler_method, pub samples: u64, pub lost: u64, pub elapsed_ns: u64, pub pid: u32, pub has_exited: u32, pub exit_status: i32, pub reserved: u32, pub unseen_ns: u64, pub gaps: usp_gaps, pub reserved2: u32, pub fallback: *const c_char, pub survivors: u32, pub heap_processes: u32, pub heap_unrecorded: u32, pub reserved3: u32 }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_sampler_options { pub size: u32, pub flags: u32, pub method: usp_sampler_method, pub frequency: u32, pub stack_bytes: u32, pub pid: u32, pub command: *const *const c_char, pub on_sample: usp_sample_fn, pub on_name: Option<unsafe extern "C" fn(context: *mut c_void, module: *mut usp_module, offset: u64, name: *const c_char, error: *mut usp_error) -> usp_status>, pub on_tick: Option<unsafe extern "C" fn(context: *mut c_void, status: *const usp_sampler_status) -> i32>, pub context: *mut c_void, pub provider: usp_provider_fn, pub provider_context: *mut c_void, pub heap_library: *const c_char, pub on_module: Option<unsafe extern "C" fn(context: *mut c_void, module: *mut usp_module)> }
extern "C" { pub fn usp_sampler_run(options: *const usp_sampler_options, status: *mut usp_sampler_status, error: *mut usp_error) -> usp_status; }
pub const USP_SELF_NO_PROCESS_VM_READV: u32 = 1;
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_self_options { pub size: u32, pub flags: u32, pub cache_bytes: u32, pub trail_bytes: u32, pub trail_count: u32 }
extern "C" { pub fn usp_self_init() -> usp_status; }
extern "C" { pub fn usp_self_init_with(options: *const usp_self_options, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_self_refresh(error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_self_space() -> *mut usp_space; }
extern "C" { pub fn usp_backtrace(pcs: *mut *mut c_void, capacity: usize) -> usize; }
extern "C" { pub fn usp_backtrace_from(context: *const c_void, pcs: *mut *mut c_void, capacity: usize, stop: *mut usp_stop) -> usize; }
extern "C" { pub fn usp_self_has_stack_room(size: usize) -> i32; }
extern "C" { pub fn usp_self_registers(registers: *mut usp_registers); }
extern "C" { pub fn usp_self_context_registers(context: *const c_void, registers: *mut usp_registers); }
extern "C" { pub fn usp_self_copy_stack(registers: *const usp_registers, buffer: *mut c_void, capacity: usize, options: *mut usp_walk_options) -> usize; }
#[repr(C)] pub struct usp_stack_table { _opaque: [u8; 0] }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_stack_table_options { pub size: u32, pub max_stacks: u32, pub max_frames: u64 }
extern "C" { pub fn usp_stack_table_create(options: *const usp_stack_table_options, table: *mut *mut usp_stack_table, error: *mut usp_error) -> usp_status; }
extern "C" { pub fn usp_stack_table_destroy(table: *mut usp_stack_table); }
extern "C" { pub fn usp_stack_table_intern(table: *mut usp_stack_table, pcs: *const u64, count: usize) -> u32; }
extern "C" { pub fn usp_stack_table_intern_pointers(table: *mut usp_stack_table, pcs: *const *mut c_void, count: usize) -> u32; }
extern "C" { pub fn usp_stack_table_get(table: *const usp_stack_table, id: u32, count: *mut usize) -> *const u64; }
#[repr(C)] #[derive(Clone, Copy)] pub struct usp_stack_table_stats { pub size: u32, pub last_id: u32, pub frames: u64, pub dropped: u64, pub bytes: u64 }
extern "C" { pub fn usp_stack_table_describe(table: *const usp_stack_table, stats: *mut usp_stack_table_stats); }
extern "C" { pub fn usp_version() -> *const c_char; }
extern "C" { pub fn usp_registers_from_windows_context(cpu: usp_cpu, context: *const c_void, size: usize, registers: *mut usp_registers) -> usp_status; }
extern "C" { pub fn usp_registers_to_windows_context(registers: *const usp_registers, context: *mut c_void, size: usize) -> usp_status; }
extern "C" { pub fn usp_backtrace_thread(thread: *mut c_void, pcs: *mut *mut c_void, capacity: usize, stop: *mut usp_stop) -> usize; }
