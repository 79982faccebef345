# ./dev accuracy [OPTION...] [SET...]: scores walks against true stacks. See docs/accuracy.md.
need build accuracy
[[ $* == *--unspool* ]] || build release unspool_cli
if [[ $* == *lldb* ]]; then need lldb; fi
if [[ $* == *minidump-stackwalk* ]]; then rust_tools minidump-stackwalk dump_syms; fi
"$(test_python)" -B -m accuracy --cache "$UNSPOOL_CACHE/accuracy" "$@"
