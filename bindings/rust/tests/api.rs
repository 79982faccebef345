use unspool::*;

#[inline(never)]
fn descend(depth: u32) -> (Backtrace, u32) {
    let (stack, below) =
        if depth == 0 { (Backtrace::capture().unwrap(), 0) } else { descend(depth - 1) };
    (stack, below + 1)
}

#[test]
fn a_deep_stack_is_whole_and_begins_in_the_caller() {
    let symbols = descend(500).0.symbols();
    let is_ours = |symbol: &Symbol| symbol.function.as_ref().unwrap().contains("descend");
    assert_eq!(symbols.iter().take_while(|(_, symbol)| is_ours(symbol)).count(), 501);
}

#[test]
fn a_short_copy_says_that_it_ended() {
    let copy = StackCopy::capture(256).unwrap();
    let mut frames = copy.frames(Space::this_process().unwrap()).unwrap();
    assert!(frames.stop().is_none());
    assert_eq!(frames.next().unwrap().trust, Trust::Context);
    frames.by_ref().for_each(drop);
    assert_eq!(frames.stop().unwrap().reason, StopReason::StackCopyEnded);
    assert!(frames.next().is_none());
}

#[test]
fn failures_have_kinds_and_messages() {
    let finder = Finder::new().unwrap();
    let error = Target::open_dump("absent.dmp", &finder).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains("absent.dmp"));
    assert_eq!(Target::open_dump("a\0b", &finder).err().unwrap().kind(), ErrorKind::Argument);

    let mut copy = StackCopy::capture(256).unwrap();
    copy.registers = Registers::new(Cpu::X86, 1, 2, 3);
    let space = OwnedSpace::new(Cpu::ARM64).unwrap();
    assert_eq!(copy.frames(&space).err().unwrap().kind(), ErrorKind::Argument);
}

#[test]
fn everything_can_be_shared_among_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Target, Symbolizer, Finder, OwnedSpace, StackCopy, Module, Frames, Thread, Error)>();
}
