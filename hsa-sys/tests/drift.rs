//! The committed bindings are what bindgen makes of Debian 13's ROCr headers.
//! `WAVEMETER_BLESS=1 cargo test -p wavemeter-hsa-sys` writes them anew.

use std::path::{Path, PathBuf};
use std::process::Command;

const FUNCTIONS: &[&str] = &[
    "hsa_agent_get_info",
    "hsa_amd_agent_iterate_memory_pools",
    "hsa_amd_agent_memory_pool_get_info",
    "hsa_amd_agents_allow_access",
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
    "hsa_amd_memory_pool_get_info",
    "hsa_amd_profiling_get_dispatch_time",
    "hsa_amd_profiling_set_profiler_enabled",
    "hsa_amd_queue_cu_set_mask",
    "hsa_amd_queue_set_priority",
    "hsa_executable_iterate_agent_symbols",
    "hsa_executable_symbol_get_info",
    "hsa_iterate_agents",
    "hsa_queue_add_write_index_relaxed",
    "hsa_queue_load_read_index_scacquire",
    "hsa_signal_add_screlease",
    "hsa_signal_create",
    "hsa_signal_destroy",
    "hsa_signal_load_scacquire",
    "hsa_signal_store_screlease",
    "hsa_signal_wait_scacquire",
    "hsa_system_get_info",
    "hsa_system_get_major_extension_table",
];

const TYPES: &[&str] = &[
    "ApiTableVersion",
    "hsa_amd_agent_info_t",
    "hsa_amd_memory_pool_access_t",
    "hsa_amd_memory_pool_global_flag_t",
    "hsa_amd_queue_intercept_handler",
    "hsa_amd_segment_t",
    "hsa_barrier_and_packet_t",
    "hsa_device_type_t",
    "hsa_extension_t",
    "hsa_kernel_dispatch_packet_t",
    "hsa_packet_header_t",
    "hsa_packet_type_t",
    "hsa_fence_scope_t",
    "hsa_queue_type_t",
    "hsa_symbol_kind_t",
    "hsa_ven_amd_aqlprofile_1_00_pfn_t",
    "hsa_ven_amd_loader_1_00_pfn_t",
];

/// The simulator unpacks Debian's packages and says where.
fn sysroot() -> PathBuf {
    // Cargo puts the folder of its artifacts on the library path of every test.
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut simulators = std::env::split_paths(&folders).map(|path| path.join("wavemeter-sim"));
    let output = Command::new(simulators.find(|path| path.is_file()).unwrap_or_default())
        .args(["--stack", "trixie", "--print-sysroot"])
        .output()
        .expect("wavemeter-sim is not built: run `cargo xtask test`");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn committed_bindings_match_the_headers() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let headers = sysroot().join("usr/include/hsa");
    let generated = bindgen::builder()
        .header(here.join("wrapper.hpp").to_str().unwrap())
        .clang_args(["-std=c++17", "-I", headers.to_str().unwrap()])
        .allowlist_function(FUNCTIONS.join("|"))
        .allowlist_type(TYPES.join("|"))
        .allowlist_var("TABLE_.*")
        .dynamic_library_name("Hsa")
        .dynamic_link_require_all(true)
        .rust_target(bindgen::RustTarget::stable(85, 0).unwrap())
        .rust_edition(bindgen::RustEdition::Edition2024)
        .wrap_unsafe_ops(true)
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .disable_header_comment()
        .generate()
        .unwrap()
        .to_string();
    let path = here.join("src/bindings.rs");
    if std::env::var_os("WAVEMETER_BLESS").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == generated,
        "src/bindings.rs has drifted: run this test with WAVEMETER_BLESS=1"
    );
}
