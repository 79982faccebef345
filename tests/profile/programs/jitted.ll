; For LLVM's JIT, which publishes it through GDB's interface. Neither function has a frame pointer.
define i64 @jitted_leaf(i64 %n) noinline uwtable {
entry:
  %slots = alloca [20 x i64]
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  store volatile i64 %i, ptr %slots
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i64 %next
}

define i32 @main() uwtable {
  %slots = alloca [30 x i64]
  %result = call i64 @jitted_leaf(i64 1500000000)
  store volatile i64 %result, ptr %slots
  ret i32 0
}
