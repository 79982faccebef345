//! `stacks DUMP SYMBOLS PID` prints a dump, a process, a copy of its own stack, and that stack.

use std::error::Error;
use unspool::{Backtrace, Finder, Frames, OwnedSpace, Space, StackCopy, Symbolizer, Target};

fn print(title: &str, mut frames: Frames<'_>, space: &Space, names: &Symbolizer) {
    println!("{title}:");
    for frame in &mut frames {
        for symbol in names.symbolize(space, &frame) {
            println!("  {:#x} {symbol}", frame.pc);
        }
    }
    println!("  {:?}", frames.stop().expect("the walk has ended").reason);
}

/// A space like this process's, as a profiler would make it on another machine.
fn rebuilt_space() -> unspool::Result<OwnedSpace> {
    let own = Space::this_process()?;
    let space = OwnedSpace::new(own.cpu())?;
    for module in own.modules() {
        if let Some(path) = module.path().filter(|path| path.starts_with('/')) {
            space.add_module(module.base(), path.as_ref())?;
        }
    }
    Ok(space)
}

#[inline(never)]
fn run(dump: &str, symbols: &str, pid: &str) -> Result<(), Box<dyn Error>> {
    let finder = Finder::with_folders([symbols])?;
    let names = Symbolizer::new(&finder)?;
    let dump = Target::open_dump(dump, &finder)?;
    let crashed = dump.crashed_thread().ok_or("no thread has crashed")?;
    print("dump", crashed.frames()?, dump.space(), &names);

    let process = Target::open_process(pid.parse()?, &finder)?;
    for thread in process.threads() {
        print("process", thread.frames()?, process.space(), &names);
    }

    let (copy, space) = (StackCopy::capture(1 << 20)?, rebuilt_space()?);
    let walk = || copy.frames(&space).map(|frames| print("copy", frames, &space, &names));
    std::thread::scope(|scope| scope.spawn(walk).join()).expect("the thread does not panic")?;

    print!("own stack:\n{}", Backtrace::capture()?);
    Ok(())
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let result = match &words[1..] {
        [dump, symbols, pid] => run(dump, symbols, pid),
        _ => Err("usage: stacks DUMP SYMBOLS PID".into()),
    };
    if let Err(error) = result {
        eprintln!("{error}");
        std::process::exit(1);
    }
}
