use std::process::Command;

fn main() {
    let found = Command::new("pkg-config")
        .args(["--variable=libdir", "unspool"])
        .output()
        .expect("pkg-config is needed");
    assert!(found.status.success(), "install unspool, or set PKG_CONFIG_PATH");
    let folder = String::from_utf8_lossy(&found.stdout);
    println!("cargo:rustc-link-search={}", folder.trim());
    println!("cargo:rustc-link-lib=unspool");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
}
