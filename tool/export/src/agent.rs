//! A device under the names that rocprofv3 gives an agent's properties.

use serde_json::{Map, Value, json};
use wavemeter_recording::Device;

/// The numbers of `rocprofiler_agent_v0_t`, as rocprofiler-sdk (MIT) names them in JSON.
const NUMBERS: &str = "size cpu_cores_count simd_count mem_banks_count caches_count io_links_count \
    cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws \
    wave_front_size num_xcc cu_count array_count num_shader_banks simd_arrays_per_engine \
    cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id \
    location_id domain drm_render_minor num_sdma_engines num_sdma_xgmi_engines \
    num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute \
    cu_per_engine max_waves_per_cu family_id workgroup_max_size grid_max_size local_mem_size \
    hive_id gpu_id";

/// Its structures, each with the members that any release of the SDK reads.
const STRUCTURES: [(&str, &str); 6] = [
    ("sdma_fw_version", "uCodeSDMA uCodeRes uCodeCompute"),
    ("fw_version", "uCode Major Minor Stepping"),
    (
        "capability",
        "HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit \
         QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType \
         AQLQueueDoubleMap DebugTrapSupported WaveLaunchTrapOverrideSupported \
         WaveLaunchModeSupported PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport \
         Mem_EDCSupport RASEventNotify ASICRevision SRAM_EDCSupport SVMAPISupported \
         CoherentHostAccess DebugSupportedFirmware",
    ),
    ("workgroup_max_dim", "x y z"),
    ("grid_max_dim", "x y z"),
    ("runtime_visibility", "hsa hip rccl rocdecode"),
];

/// One of the driver's properties, or one that rocprofv3 derives from them.
pub fn property(device: &Device, name: &str) -> Option<u64> {
    let ratio = |above, below| property(device, above)?.checked_div(property(device, below)?);
    device.property(name).or_else(|| match name {
        "cu_count" => ratio("simd_count", "simd_per_cu"),
        "num_shader_banks" => ratio("array_count", "simd_arrays_per_engine"),
        "cu_per_engine" => ratio("cu_count", "num_shader_banks"),
        "max_waves_per_cu" => {
            (device.property("simd_per_cu")?).checked_mul(device.property("max_waves_per_simd")?)
        }
        _ => None,
    })
}

/// Where an agent stands among the others.
pub struct Position {
    pub handle: i64,
    pub node: i64,
    pub logical: i64,
    pub among_its_type: i64,
    pub is_cpu: bool,
}

/// An agent's `extdata` in rocpd. AMD's converter takes names and indices from here, and throws if
/// any key is missing, so an unknown number is 0.
pub fn description(device: &Device, name: &str, product: &str, position: &Position) -> Value {
    let zeros = |keys: &str| Value::from_iter(keys.split(' ').map(|key| (key, 0)));
    let known = device.properties.iter();
    let mut all = Map::from_iter(known.map(|(key, value)| (key.clone(), json!(value))));
    let number = |key: &str| (key.into(), json!(property(device, key).unwrap_or(0)));
    all.extend(NUMBERS.split(' ').map(number));
    all.extend(STRUCTURES.map(|(key, members)| (key.into(), zeros(members))));
    let uuid = Value::from_iter((0..16).map(|byte| (format!("value{byte}"), 0)));
    let rest = [
        ("id", json!({ "handle": position.handle as u64 })),
        ("type", json!(if position.is_cpu { 1 } else { 2 })),
        ("name", json!(name)),
        ("vendor_name", json!(device.vendor)),
        ("product_name", json!(product)),
        ("model_name", json!("")),
        ("node_id", json!(position.node as u32)),
        ("logical_node_id", json!(position.logical)),
        ("logical_node_type_id", json!(position.among_its_type)),
        (
            "gpu_index",
            json!(if position.is_cpu {
                -1
            } else {
                position.among_its_type
            }),
        ),
        ("uuid", json!({ "bytes": uuid })),
        ("mem_banks", json!([])),
        ("caches", json!([])),
        ("io_links", json!([])),
    ];
    all.extend(rest.map(|(key, value)| (key.into(), value)));
    all.into()
}
