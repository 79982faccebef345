use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn pkg_config(package: &str, query: &[&str]) -> Option<String> {
    let output = Command::new("pkg-config").args(query).arg(package).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn cmake(command: &mut Command) {
    let status = command.status().expect("install unspool, or CMake so that it can be built");
    assert!(status.success(), "building unspool failed; docs/installing.md lists what it needs");
}

/// Returns the path of its pkg-config file.
fn build_from_checkout() -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let jobs = env::var("NUM_JOBS").unwrap_or_else(|_| "1".into());
    cmake(Command::new("cmake").arg("-S").arg(source).arg("-B").arg(&out));
    cmake(Command::new("cmake").arg("--build").arg(&out).args([
        "-j",
        &jobs,
        "-t",
        "unspool_static",
    ]));
    println!("cargo:rustc-link-search={}", out.display());
    out.join("unspool.pc").display().to_string()
}

fn main() {
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    let package = match pkg_config("unspool", &["--variable=libdir"]) {
        Some(folder) => {
            println!("cargo:rustc-link-search={}", folder.trim());
            "unspool".into()
        }
        None => build_from_checkout(),
    };
    let flags = pkg_config(&package, &["--static", "--libs"]).expect("pkg-config is needed");
    for flag in flags.split_whitespace() {
        match (flag.strip_prefix("-l"), flag.strip_prefix("-L")) {
            (Some("unspool"), _) => println!("cargo:rustc-link-lib=static=unspool"),
            (Some(library), _) => println!("cargo:rustc-link-lib={library}"),
            (_, Some(folder)) => println!("cargo:rustc-link-search={folder}"),
            _ => {}
        }
    }
}
