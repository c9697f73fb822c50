pub const HSA_STATUS_SUCCESS: hsa_status_t = 0;
pub const HSA_STATUS_INFO_BREAK: hsa_status_t = 1;
pub const HSA_STATUS_ERROR: hsa_status_t = 4096;
pub const HSA_STATUS_ERROR_INVALID_ARGUMENT: hsa_status_t = 4097;
pub const HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: hsa_status_t = 4098;
pub const HSA_STATUS_ERROR_INVALID_ALLOCATION: hsa_status_t = 4099;
pub const HSA_STATUS_ERROR_INVALID_AGENT: hsa_status_t = 4100;
pub const HSA_STATUS_ERROR_INVALID_REGION: hsa_status_t = 4101;
pub const HSA_STATUS_ERROR_INVALID_SIGNAL: hsa_status_t = 4102;
pub const HSA_STATUS_ERROR_INVALID_QUEUE: hsa_status_t = 4103;
pub const HSA_STATUS_ERROR_OUT_OF_RESOURCES: hsa_status_t = 4104;
pub const HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: hsa_status_t = 4105;
pub const HSA_STATUS_ERROR_RESOURCE_FREE: hsa_status_t = 4106;
pub const HSA_STATUS_ERROR_NOT_INITIALIZED: hsa_status_t = 4107;
pub const HSA_STATUS_ERROR_REFCOUNT_OVERFLOW: hsa_status_t = 4108;
pub const HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: hsa_status_t = 4109;
pub const HSA_STATUS_ERROR_INVALID_INDEX: hsa_status_t = 4110;
pub const HSA_STATUS_ERROR_INVALID_ISA: hsa_status_t = 4111;
pub const HSA_STATUS_ERROR_INVALID_ISA_NAME: hsa_status_t = 4119;
pub const HSA_STATUS_ERROR_INVALID_CODE_OBJECT: hsa_status_t = 4112;
pub const HSA_STATUS_ERROR_INVALID_EXECUTABLE: hsa_status_t = 4113;
pub const HSA_STATUS_ERROR_FROZEN_EXECUTABLE: hsa_status_t = 4114;
pub const HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: hsa_status_t = 4115;
pub const HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: hsa_status_t = 4116;
pub const HSA_STATUS_ERROR_VARIABLE_UNDEFINED: hsa_status_t = 4117;
pub const HSA_STATUS_ERROR_EXCEPTION: hsa_status_t = 4118;
pub const HSA_STATUS_ERROR_INVALID_CODE_SYMBOL: hsa_status_t = 4120;
pub const HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: hsa_status_t = 4121;
pub const HSA_STATUS_ERROR_INVALID_FILE: hsa_status_t = 4128;
pub const HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: hsa_status_t = 4129;
pub const HSA_STATUS_ERROR_INVALID_CACHE: hsa_status_t = 4130;
pub const HSA_STATUS_ERROR_INVALID_WAVEFRONT: hsa_status_t = 4131;
pub const HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP: hsa_status_t = 4132;
pub const HSA_STATUS_ERROR_INVALID_RUNTIME_STATE: hsa_status_t = 4133;
pub const HSA_STATUS_ERROR_FATAL: hsa_status_t = 4134;
pub type hsa_status_t = ::std::os::raw::c_uint;
pub const HSA_SYSTEM_INFO_VERSION_MAJOR: hsa_system_info_t = 0;
pub const HSA_SYSTEM_INFO_VERSION_MINOR: hsa_system_info_t = 1;
pub const HSA_SYSTEM_INFO_TIMESTAMP: hsa_system_info_t = 2;
pub const HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: hsa_system_info_t = 3;
pub const HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT: hsa_system_info_t = 4;
pub const HSA_SYSTEM_INFO_ENDIANNESS: hsa_system_info_t = 5;
pub const HSA_SYSTEM_INFO_MACHINE_MODEL: hsa_system_info_t = 6;
pub const HSA_SYSTEM_INFO_EXTENSIONS: hsa_system_info_t = 7;
pub const HSA_AMD_SYSTEM_INFO_BUILD_VERSION: hsa_system_info_t = 512;
pub const HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED: hsa_system_info_t = 513;
pub const HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT: hsa_system_info_t = 514;
pub const HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED: hsa_system_info_t = 515;
pub const HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED: hsa_system_info_t = 516;
pub const HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED: hsa_system_info_t = 517;
pub const HSA_AMD_SYSTEM_INFO_XNACK_ENABLED: hsa_system_info_t = 518;
pub const HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR: hsa_system_info_t = 519;
pub const HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR: hsa_system_info_t = 520;
pub type hsa_system_info_t = ::std::os::raw::c_uint;
pub const HSA_EXTENSION_FINALIZER: hsa_extension_t = 0;
pub const HSA_EXTENSION_IMAGES: hsa_extension_t = 1;
pub const HSA_EXTENSION_PERFORMANCE_COUNTERS: hsa_extension_t = 2;
pub const HSA_EXTENSION_PROFILING_EVENTS: hsa_extension_t = 3;
pub const HSA_EXTENSION_STD_LAST: hsa_extension_t = 3;
pub const HSA_AMD_FIRST_EXTENSION: hsa_extension_t = 512;
pub const HSA_EXTENSION_AMD_PROFILER: hsa_extension_t = 512;
pub const HSA_EXTENSION_AMD_LOADER: hsa_extension_t = 513;
pub const HSA_EXTENSION_AMD_AQLPROFILE: hsa_extension_t = 514;
pub const HSA_AMD_LAST_EXTENSION: hsa_extension_t = 514;
pub type hsa_extension_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_agent_s {
    pub handle: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_agent_s"][::std::mem::size_of::<hsa_agent_s>() - 8usize];
    ["Alignment of hsa_agent_s"][::std::mem::align_of::<hsa_agent_s>() - 8usize];
    ["Offset of field: hsa_agent_s::handle"][::std::mem::offset_of!(hsa_agent_s, handle) - 0usize];
};
pub type hsa_agent_t = hsa_agent_s;
pub const HSA_DEVICE_TYPE_CPU: hsa_device_type_t = 0;
pub const HSA_DEVICE_TYPE_GPU: hsa_device_type_t = 1;
pub const HSA_DEVICE_TYPE_DSP: hsa_device_type_t = 2;
pub type hsa_device_type_t = ::std::os::raw::c_uint;
pub const HSA_AGENT_INFO_NAME: hsa_agent_info_t = 0;
pub const HSA_AGENT_INFO_VENDOR_NAME: hsa_agent_info_t = 1;
pub const HSA_AGENT_INFO_FEATURE: hsa_agent_info_t = 2;
pub const HSA_AGENT_INFO_MACHINE_MODEL: hsa_agent_info_t = 3;
pub const HSA_AGENT_INFO_PROFILE: hsa_agent_info_t = 4;
pub const HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE: hsa_agent_info_t = 5;
pub const HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES: hsa_agent_info_t = 23;
pub const HSA_AGENT_INFO_FAST_F16_OPERATION: hsa_agent_info_t = 24;
pub const HSA_AGENT_INFO_WAVEFRONT_SIZE: hsa_agent_info_t = 6;
pub const HSA_AGENT_INFO_WORKGROUP_MAX_DIM: hsa_agent_info_t = 7;
pub const HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: hsa_agent_info_t = 8;
pub const HSA_AGENT_INFO_GRID_MAX_DIM: hsa_agent_info_t = 9;
pub const HSA_AGENT_INFO_GRID_MAX_SIZE: hsa_agent_info_t = 10;
pub const HSA_AGENT_INFO_FBARRIER_MAX_SIZE: hsa_agent_info_t = 11;
pub const HSA_AGENT_INFO_QUEUES_MAX: hsa_agent_info_t = 12;
pub const HSA_AGENT_INFO_QUEUE_MIN_SIZE: hsa_agent_info_t = 13;
pub const HSA_AGENT_INFO_QUEUE_MAX_SIZE: hsa_agent_info_t = 14;
pub const HSA_AGENT_INFO_QUEUE_TYPE: hsa_agent_info_t = 15;
pub const HSA_AGENT_INFO_NODE: hsa_agent_info_t = 16;
pub const HSA_AGENT_INFO_DEVICE: hsa_agent_info_t = 17;
pub const HSA_AGENT_INFO_CACHE_SIZE: hsa_agent_info_t = 18;
pub const HSA_AGENT_INFO_ISA: hsa_agent_info_t = 19;
pub const HSA_AGENT_INFO_EXTENSIONS: hsa_agent_info_t = 20;
pub const HSA_AGENT_INFO_VERSION_MAJOR: hsa_agent_info_t = 21;
pub const HSA_AGENT_INFO_VERSION_MINOR: hsa_agent_info_t = 22;
pub const HSA_AGENT_INFO_LAST: hsa_agent_info_t = 2147483647;
pub type hsa_agent_info_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_signal_s {
    pub handle: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_signal_s"][::std::mem::size_of::<hsa_signal_s>() - 8usize];
    ["Alignment of hsa_signal_s"][::std::mem::align_of::<hsa_signal_s>() - 8usize];
    ["Offset of field: hsa_signal_s::handle"]
        [::std::mem::offset_of!(hsa_signal_s, handle) - 0usize];
};
pub type hsa_signal_t = hsa_signal_s;
pub type hsa_signal_value_t = i64;
pub const HSA_SIGNAL_CONDITION_EQ: hsa_signal_condition_t = 0;
pub const HSA_SIGNAL_CONDITION_NE: hsa_signal_condition_t = 1;
pub const HSA_SIGNAL_CONDITION_LT: hsa_signal_condition_t = 2;
pub const HSA_SIGNAL_CONDITION_GTE: hsa_signal_condition_t = 3;
pub type hsa_signal_condition_t = ::std::os::raw::c_uint;
pub const HSA_WAIT_STATE_BLOCKED: hsa_wait_state_t = 0;
pub const HSA_WAIT_STATE_ACTIVE: hsa_wait_state_t = 1;
pub type hsa_wait_state_t = ::std::os::raw::c_uint;
pub const HSA_QUEUE_TYPE_MULTI: hsa_queue_type_t = 0;
pub const HSA_QUEUE_TYPE_SINGLE: hsa_queue_type_t = 1;
pub const HSA_QUEUE_TYPE_COOPERATIVE: hsa_queue_type_t = 2;
pub type hsa_queue_type_t = ::std::os::raw::c_uint;
pub type hsa_queue_type32_t = u32;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_queue_s {
    pub type_: hsa_queue_type32_t,
    pub features: u32,
    pub base_address: *mut ::std::os::raw::c_void,
    pub doorbell_signal: hsa_signal_t,
    pub size: u32,
    pub reserved1: u32,
    pub id: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_queue_s"][::std::mem::size_of::<hsa_queue_s>() - 40usize];
    ["Alignment of hsa_queue_s"][::std::mem::align_of::<hsa_queue_s>() - 8usize];
    ["Offset of field: hsa_queue_s::type_"][::std::mem::offset_of!(hsa_queue_s, type_) - 0usize];
    ["Offset of field: hsa_queue_s::features"]
        [::std::mem::offset_of!(hsa_queue_s, features) - 4usize];
    ["Offset of field: hsa_queue_s::base_address"]
        [::std::mem::offset_of!(hsa_queue_s, base_address) - 8usize];
    ["Offset of field: hsa_queue_s::doorbell_signal"]
        [::std::mem::offset_of!(hsa_queue_s, doorbell_signal) - 16usize];
    ["Offset of field: hsa_queue_s::size"][::std::mem::offset_of!(hsa_queue_s, size) - 24usize];
    ["Offset of field: hsa_queue_s::reserved1"]
        [::std::mem::offset_of!(hsa_queue_s, reserved1) - 28usize];
    ["Offset of field: hsa_queue_s::id"][::std::mem::offset_of!(hsa_queue_s, id) - 32usize];
};
impl Default for hsa_queue_s {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_queue_t = hsa_queue_s;
pub const HSA_PACKET_TYPE_VENDOR_SPECIFIC: hsa_packet_type_t = 0;
pub const HSA_PACKET_TYPE_INVALID: hsa_packet_type_t = 1;
pub const HSA_PACKET_TYPE_KERNEL_DISPATCH: hsa_packet_type_t = 2;
pub const HSA_PACKET_TYPE_BARRIER_AND: hsa_packet_type_t = 3;
pub const HSA_PACKET_TYPE_AGENT_DISPATCH: hsa_packet_type_t = 4;
pub const HSA_PACKET_TYPE_BARRIER_OR: hsa_packet_type_t = 5;
pub type hsa_packet_type_t = ::std::os::raw::c_uint;
pub const HSA_FENCE_SCOPE_NONE: hsa_fence_scope_t = 0;
pub const HSA_FENCE_SCOPE_AGENT: hsa_fence_scope_t = 1;
pub const HSA_FENCE_SCOPE_SYSTEM: hsa_fence_scope_t = 2;
pub type hsa_fence_scope_t = ::std::os::raw::c_uint;
pub const HSA_PACKET_HEADER_TYPE: hsa_packet_header_t = 0;
pub const HSA_PACKET_HEADER_BARRIER: hsa_packet_header_t = 8;
pub const HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE: hsa_packet_header_t = 9;
pub const HSA_PACKET_HEADER_ACQUIRE_FENCE_SCOPE: hsa_packet_header_t = 9;
pub const HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE: hsa_packet_header_t = 11;
pub const HSA_PACKET_HEADER_RELEASE_FENCE_SCOPE: hsa_packet_header_t = 11;
pub type hsa_packet_header_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_kernel_dispatch_packet_s {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: *mut ::std::os::raw::c_void,
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_kernel_dispatch_packet_s"]
        [::std::mem::size_of::<hsa_kernel_dispatch_packet_s>() - 64usize];
    ["Alignment of hsa_kernel_dispatch_packet_s"]
        [::std::mem::align_of::<hsa_kernel_dispatch_packet_s>() - 8usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::header"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, header) - 0usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::setup"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, setup) - 2usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::workgroup_size_x"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, workgroup_size_x) - 4usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::workgroup_size_y"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, workgroup_size_y) - 6usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::workgroup_size_z"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, workgroup_size_z) - 8usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::reserved0"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, reserved0) - 10usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::grid_size_x"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, grid_size_x) - 12usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::grid_size_y"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, grid_size_y) - 16usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::grid_size_z"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, grid_size_z) - 20usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::private_segment_size"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, private_segment_size) - 24usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::group_segment_size"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, group_segment_size) - 28usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::kernel_object"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, kernel_object) - 32usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::kernarg_address"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, kernarg_address) - 40usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::reserved2"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, reserved2) - 48usize];
    ["Offset of field: hsa_kernel_dispatch_packet_s::completion_signal"]
        [::std::mem::offset_of!(hsa_kernel_dispatch_packet_s, completion_signal) - 56usize];
};
impl Default for hsa_kernel_dispatch_packet_s {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_kernel_dispatch_packet_t = hsa_kernel_dispatch_packet_s;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_barrier_and_packet_s {
    pub header: u16,
    pub reserved0: u16,
    pub reserved1: u32,
    pub dep_signal: [hsa_signal_t; 5usize],
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_barrier_and_packet_s"]
        [::std::mem::size_of::<hsa_barrier_and_packet_s>() - 64usize];
    ["Alignment of hsa_barrier_and_packet_s"]
        [::std::mem::align_of::<hsa_barrier_and_packet_s>() - 8usize];
    ["Offset of field: hsa_barrier_and_packet_s::header"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, header) - 0usize];
    ["Offset of field: hsa_barrier_and_packet_s::reserved0"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, reserved0) - 2usize];
    ["Offset of field: hsa_barrier_and_packet_s::reserved1"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, reserved1) - 4usize];
    ["Offset of field: hsa_barrier_and_packet_s::dep_signal"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, dep_signal) - 8usize];
    ["Offset of field: hsa_barrier_and_packet_s::reserved2"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, reserved2) - 48usize];
    ["Offset of field: hsa_barrier_and_packet_s::completion_signal"]
        [::std::mem::offset_of!(hsa_barrier_and_packet_s, completion_signal) - 56usize];
};
pub type hsa_barrier_and_packet_t = hsa_barrier_and_packet_s;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_executable_s {
    pub handle: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_executable_s"][::std::mem::size_of::<hsa_executable_s>() - 8usize];
    ["Alignment of hsa_executable_s"][::std::mem::align_of::<hsa_executable_s>() - 8usize];
    ["Offset of field: hsa_executable_s::handle"]
        [::std::mem::offset_of!(hsa_executable_s, handle) - 0usize];
};
pub type hsa_executable_t = hsa_executable_s;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_executable_symbol_s {
    pub handle: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_executable_symbol_s"][::std::mem::size_of::<hsa_executable_symbol_s>() - 8usize];
    ["Alignment of hsa_executable_symbol_s"]
        [::std::mem::align_of::<hsa_executable_symbol_s>() - 8usize];
    ["Offset of field: hsa_executable_symbol_s::handle"]
        [::std::mem::offset_of!(hsa_executable_symbol_s, handle) - 0usize];
};
pub type hsa_executable_symbol_t = hsa_executable_symbol_s;
pub const HSA_SYMBOL_KIND_VARIABLE: hsa_symbol_kind_t = 0;
pub const HSA_SYMBOL_KIND_KERNEL: hsa_symbol_kind_t = 1;
pub const HSA_SYMBOL_KIND_INDIRECT_FUNCTION: hsa_symbol_kind_t = 2;
pub type hsa_symbol_kind_t = ::std::os::raw::c_uint;
pub const HSA_EXECUTABLE_SYMBOL_INFO_TYPE: hsa_executable_symbol_info_t = 0;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: hsa_executable_symbol_info_t = 1;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME: hsa_executable_symbol_info_t = 2;
pub const HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME_LENGTH: hsa_executable_symbol_info_t = 3;
pub const HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME: hsa_executable_symbol_info_t = 4;
pub const HSA_EXECUTABLE_SYMBOL_INFO_AGENT: hsa_executable_symbol_info_t = 20;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: hsa_executable_symbol_info_t = 21;
pub const HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE: hsa_executable_symbol_info_t = 5;
pub const HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION: hsa_executable_symbol_info_t = 17;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION: hsa_executable_symbol_info_t = 6;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT: hsa_executable_symbol_info_t = 7;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT: hsa_executable_symbol_info_t = 8;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: hsa_executable_symbol_info_t = 9;
pub const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST: hsa_executable_symbol_info_t = 10;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: hsa_executable_symbol_info_t = 22;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: hsa_executable_symbol_info_t = 11;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT:
    hsa_executable_symbol_info_t = 12;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE: hsa_executable_symbol_info_t = 13;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE: hsa_executable_symbol_info_t = 14;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK: hsa_executable_symbol_info_t = 15;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_CALL_CONVENTION: hsa_executable_symbol_info_t = 18;
pub const HSA_EXECUTABLE_SYMBOL_INFO_INDIRECT_FUNCTION_OBJECT: hsa_executable_symbol_info_t = 23;
pub const HSA_EXECUTABLE_SYMBOL_INFO_INDIRECT_FUNCTION_CALL_CONVENTION:
    hsa_executable_symbol_info_t = 16;
pub type hsa_executable_symbol_info_t = ::std::os::raw::c_uint;
pub const HSA_AMD_AGENT_INFO_CHIP_ID: hsa_amd_agent_info_s = 40960;
pub const HSA_AMD_AGENT_INFO_CACHELINE_SIZE: hsa_amd_agent_info_s = 40961;
pub const HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: hsa_amd_agent_info_s = 40962;
pub const HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: hsa_amd_agent_info_s = 40963;
pub const HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: hsa_amd_agent_info_s = 40964;
pub const HSA_AMD_AGENT_INFO_MAX_ADDRESS_WATCH_POINTS: hsa_amd_agent_info_s = 40965;
pub const HSA_AMD_AGENT_INFO_BDFID: hsa_amd_agent_info_s = 40966;
pub const HSA_AMD_AGENT_INFO_MEMORY_WIDTH: hsa_amd_agent_info_s = 40967;
pub const HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: hsa_amd_agent_info_s = 40968;
pub const HSA_AMD_AGENT_INFO_PRODUCT_NAME: hsa_amd_agent_info_s = 40969;
pub const HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: hsa_amd_agent_info_s = 40970;
pub const HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: hsa_amd_agent_info_s = 40971;
pub const HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES: hsa_amd_agent_info_s = 40972;
pub const HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE: hsa_amd_agent_info_s = 40973;
pub const HSA_AMD_AGENT_INFO_HDP_FLUSH: hsa_amd_agent_info_s = 40974;
pub const HSA_AMD_AGENT_INFO_DOMAIN: hsa_amd_agent_info_s = 40975;
pub const HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES: hsa_amd_agent_info_s = 40976;
pub const HSA_AMD_AGENT_INFO_UUID: hsa_amd_agent_info_s = 40977;
pub const HSA_AMD_AGENT_INFO_ASIC_REVISION: hsa_amd_agent_info_s = 40978;
pub const HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS: hsa_amd_agent_info_s = 40979;
pub const HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT: hsa_amd_agent_info_s = 40980;
pub const HSA_AMD_AGENT_INFO_MEMORY_AVAIL: hsa_amd_agent_info_s = 40981;
pub const HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: hsa_amd_agent_info_s = 40982;
pub const HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID: hsa_amd_agent_info_s = 41223;
pub const HSA_AMD_AGENT_INFO_UCODE_VERSION: hsa_amd_agent_info_s = 41224;
pub const HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION: hsa_amd_agent_info_s = 41225;
pub const HSA_AMD_AGENT_INFO_NUM_SDMA_ENG: hsa_amd_agent_info_s = 41226;
pub const HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG: hsa_amd_agent_info_s = 41227;
pub const HSA_AMD_AGENT_INFO_IOMMU_SUPPORT: hsa_amd_agent_info_s = 41232;
pub const HSA_AMD_AGENT_INFO_NUM_XCC: hsa_amd_agent_info_s = 41233;
pub const HSA_AMD_AGENT_INFO_DRIVER_UID: hsa_amd_agent_info_s = 41234;
pub const HSA_AMD_AGENT_INFO_NEAREST_CPU: hsa_amd_agent_info_s = 41235;
pub const HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES: hsa_amd_agent_info_s = 41236;
pub const HSA_AMD_AGENT_INFO_AQL_EXTENSIONS: hsa_amd_agent_info_s = 41237;
pub type hsa_amd_agent_info_s = ::std::os::raw::c_uint;
pub use self::hsa_amd_agent_info_s as hsa_amd_agent_info_t;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_profiling_dispatch_time_s {
    pub start: u64,
    pub end: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_amd_profiling_dispatch_time_s"]
        [::std::mem::size_of::<hsa_amd_profiling_dispatch_time_s>() - 16usize];
    ["Alignment of hsa_amd_profiling_dispatch_time_s"]
        [::std::mem::align_of::<hsa_amd_profiling_dispatch_time_s>() - 8usize];
    ["Offset of field: hsa_amd_profiling_dispatch_time_s::start"]
        [::std::mem::offset_of!(hsa_amd_profiling_dispatch_time_s, start) - 0usize];
    ["Offset of field: hsa_amd_profiling_dispatch_time_s::end"]
        [::std::mem::offset_of!(hsa_amd_profiling_dispatch_time_s, end) - 8usize];
};
pub type hsa_amd_profiling_dispatch_time_t = hsa_amd_profiling_dispatch_time_s;
pub const HSA_AMD_SEGMENT_GLOBAL: hsa_amd_segment_t = 0;
pub const HSA_AMD_SEGMENT_READONLY: hsa_amd_segment_t = 1;
pub const HSA_AMD_SEGMENT_PRIVATE: hsa_amd_segment_t = 2;
pub const HSA_AMD_SEGMENT_GROUP: hsa_amd_segment_t = 3;
pub type hsa_amd_segment_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_amd_memory_pool_s {
    pub handle: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_amd_memory_pool_s"][::std::mem::size_of::<hsa_amd_memory_pool_s>() - 8usize];
    ["Alignment of hsa_amd_memory_pool_s"]
        [::std::mem::align_of::<hsa_amd_memory_pool_s>() - 8usize];
    ["Offset of field: hsa_amd_memory_pool_s::handle"]
        [::std::mem::offset_of!(hsa_amd_memory_pool_s, handle) - 0usize];
};
pub type hsa_amd_memory_pool_t = hsa_amd_memory_pool_s;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT: hsa_amd_memory_pool_global_flag_s = 1;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED: hsa_amd_memory_pool_global_flag_s = 2;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED: hsa_amd_memory_pool_global_flag_s = 4;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED:
    hsa_amd_memory_pool_global_flag_s = 8;
pub type hsa_amd_memory_pool_global_flag_s = ::std::os::raw::c_uint;
pub use self::hsa_amd_memory_pool_global_flag_s as hsa_amd_memory_pool_global_flag_t;
pub const HSA_AMD_MEMORY_POOL_INFO_SEGMENT: hsa_amd_memory_pool_info_t = 0;
pub const HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: hsa_amd_memory_pool_info_t = 1;
pub const HSA_AMD_MEMORY_POOL_INFO_SIZE: hsa_amd_memory_pool_info_t = 2;
pub const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED: hsa_amd_memory_pool_info_t = 5;
pub const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE: hsa_amd_memory_pool_info_t = 6;
pub const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT: hsa_amd_memory_pool_info_t = 7;
pub const HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL: hsa_amd_memory_pool_info_t = 15;
pub const HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE: hsa_amd_memory_pool_info_t = 16;
pub const HSA_AMD_MEMORY_POOL_INFO_LOCATION: hsa_amd_memory_pool_info_t = 17;
pub const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE: hsa_amd_memory_pool_info_t = 18;
pub type hsa_amd_memory_pool_info_t = ::std::os::raw::c_uint;
pub const HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED: hsa_amd_memory_pool_access_t = 0;
pub const HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT: hsa_amd_memory_pool_access_t = 1;
pub const HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT: hsa_amd_memory_pool_access_t = 2;
pub type hsa_amd_memory_pool_access_t = ::std::os::raw::c_uint;
pub const HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS: hsa_amd_agent_memory_pool_info_t = 0;
pub const HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS: hsa_amd_agent_memory_pool_info_t = 1;
pub const HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO: hsa_amd_agent_memory_pool_info_t = 2;
pub type hsa_amd_agent_memory_pool_info_t = ::std::os::raw::c_uint;
pub const HSA_AMD_QUEUE_PRIORITY_LOW: hsa_amd_queue_priority_s = 0;
pub const HSA_AMD_QUEUE_PRIORITY_NORMAL: hsa_amd_queue_priority_s = 1;
pub const HSA_AMD_QUEUE_PRIORITY_HIGH: hsa_amd_queue_priority_s = 2;
pub type hsa_amd_queue_priority_s = ::std::os::raw::c_uint;
pub use self::hsa_amd_queue_priority_s as hsa_amd_queue_priority_t;
pub type hsa_amd_queue_intercept_packet_writer = ::std::option::Option<
    unsafe extern "C" fn(pkts: *const ::std::os::raw::c_void, pkt_count: u64),
>;
pub type hsa_amd_queue_intercept_handler = ::std::option::Option<
    unsafe extern "C" fn(
        pkts: *const ::std::os::raw::c_void,
        pkt_count: u64,
        user_pkt_index: u64,
        data: *mut ::std::os::raw::c_void,
        writer: hsa_amd_queue_intercept_packet_writer,
    ),
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ApiTableVersion {
    pub major_id: u32,
    pub minor_id: u32,
    pub step_id: u32,
    pub reserved: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ApiTableVersion"][::std::mem::size_of::<ApiTableVersion>() - 16usize];
    ["Alignment of ApiTableVersion"][::std::mem::align_of::<ApiTableVersion>() - 4usize];
    ["Offset of field: ApiTableVersion::major_id"]
        [::std::mem::offset_of!(ApiTableVersion, major_id) - 0usize];
    ["Offset of field: ApiTableVersion::minor_id"]
        [::std::mem::offset_of!(ApiTableVersion, minor_id) - 4usize];
    ["Offset of field: ApiTableVersion::step_id"]
        [::std::mem::offset_of!(ApiTableVersion, step_id) - 8usize];
    ["Offset of field: ApiTableVersion::reserved"]
        [::std::mem::offset_of!(ApiTableVersion, reserved) - 12usize];
};
pub const HSA_VEN_AMD_AQLPROFILE_EVENT_TYPE_PMC: hsa_ven_amd_aqlprofile_event_type_t = 0;
pub const HSA_VEN_AMD_AQLPROFILE_EVENT_TYPE_TRACE: hsa_ven_amd_aqlprofile_event_type_t = 1;
pub type hsa_ven_amd_aqlprofile_event_type_t = ::std::os::raw::c_uint;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_CPC: hsa_ven_amd_aqlprofile_block_name_t = 0;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_CPF: hsa_ven_amd_aqlprofile_block_name_t = 1;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GDS: hsa_ven_amd_aqlprofile_block_name_t = 2;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GRBM: hsa_ven_amd_aqlprofile_block_name_t = 3;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GRBMSE: hsa_ven_amd_aqlprofile_block_name_t = 4;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SPI: hsa_ven_amd_aqlprofile_block_name_t = 5;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SQ: hsa_ven_amd_aqlprofile_block_name_t = 6;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SQCS: hsa_ven_amd_aqlprofile_block_name_t = 7;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SRBM: hsa_ven_amd_aqlprofile_block_name_t = 8;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SX: hsa_ven_amd_aqlprofile_block_name_t = 9;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TA: hsa_ven_amd_aqlprofile_block_name_t = 10;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCA: hsa_ven_amd_aqlprofile_block_name_t = 11;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCC: hsa_ven_amd_aqlprofile_block_name_t = 12;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCP: hsa_ven_amd_aqlprofile_block_name_t = 13;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TD: hsa_ven_amd_aqlprofile_block_name_t = 14;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCARB: hsa_ven_amd_aqlprofile_block_name_t = 15;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCHUB: hsa_ven_amd_aqlprofile_block_name_t = 16;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCMCBVM: hsa_ven_amd_aqlprofile_block_name_t = 17;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCSEQ: hsa_ven_amd_aqlprofile_block_name_t = 18;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCVML2: hsa_ven_amd_aqlprofile_block_name_t = 19;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCXBAR: hsa_ven_amd_aqlprofile_block_name_t = 20;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_ATC: hsa_ven_amd_aqlprofile_block_name_t = 21;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_ATCL2: hsa_ven_amd_aqlprofile_block_name_t = 22;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GCEA: hsa_ven_amd_aqlprofile_block_name_t = 23;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_RPB: hsa_ven_amd_aqlprofile_block_name_t = 24;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SDMA: hsa_ven_amd_aqlprofile_block_name_t = 25;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL1A: hsa_ven_amd_aqlprofile_block_name_t = 26;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL1C: hsa_ven_amd_aqlprofile_block_name_t = 27;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL2A: hsa_ven_amd_aqlprofile_block_name_t = 28;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL2C: hsa_ven_amd_aqlprofile_block_name_t = 29;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GCR: hsa_ven_amd_aqlprofile_block_name_t = 30;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GUS: hsa_ven_amd_aqlprofile_block_name_t = 31;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_UMC: hsa_ven_amd_aqlprofile_block_name_t = 32;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MMEA: hsa_ven_amd_aqlprofile_block_name_t = 33;
pub const HSA_VEN_AMD_AQLPROFILE_BLOCKS_NUMBER: hsa_ven_amd_aqlprofile_block_name_t = 34;
pub type hsa_ven_amd_aqlprofile_block_name_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_event_t {
    pub block_name: hsa_ven_amd_aqlprofile_block_name_t,
    pub block_index: u32,
    pub counter_id: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_event_t"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_event_t>() - 12usize];
    ["Alignment of hsa_ven_amd_aqlprofile_event_t"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_event_t>() - 4usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_event_t::block_name"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_event_t, block_name) - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_event_t::block_index"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_event_t, block_index) - 4usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_event_t::counter_id"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_event_t, counter_id) - 8usize];
};
impl Default for hsa_ven_amd_aqlprofile_event_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_COMPUTE_UNIT_TARGET:
    hsa_ven_amd_aqlprofile_parameter_name_t = 0;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_VM_ID_MASK:
    hsa_ven_amd_aqlprofile_parameter_name_t = 1;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_MASK: hsa_ven_amd_aqlprofile_parameter_name_t = 2;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_TOKEN_MASK:
    hsa_ven_amd_aqlprofile_parameter_name_t = 3;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_TOKEN_MASK2:
    hsa_ven_amd_aqlprofile_parameter_name_t = 4;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SE_MASK: hsa_ven_amd_aqlprofile_parameter_name_t =
    5;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SAMPLE_RATE:
    hsa_ven_amd_aqlprofile_parameter_name_t = 6;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_K_CONCURRENT:
    hsa_ven_amd_aqlprofile_parameter_name_t = 7;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SIMD_SELECTION:
    hsa_ven_amd_aqlprofile_parameter_name_t = 8;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_OCCUPANCY_MODE:
    hsa_ven_amd_aqlprofile_parameter_name_t = 9;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_ATT_BUFFER_SIZE:
    hsa_ven_amd_aqlprofile_parameter_name_t = 10;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_MASK:
    hsa_ven_amd_aqlprofile_parameter_name_t = 240;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_CTRL:
    hsa_ven_amd_aqlprofile_parameter_name_t = 241;
pub const HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_NAME:
    hsa_ven_amd_aqlprofile_parameter_name_t = 242;
pub type hsa_ven_amd_aqlprofile_parameter_name_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_parameter_t {
    pub parameter_name: hsa_ven_amd_aqlprofile_parameter_name_t,
    pub value: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_parameter_t"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_parameter_t>() - 8usize];
    ["Alignment of hsa_ven_amd_aqlprofile_parameter_t"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_parameter_t>() - 4usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_parameter_t::parameter_name"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_parameter_t, parameter_name) - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_parameter_t::value"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_parameter_t, value) - 4usize];
};
impl Default for hsa_ven_amd_aqlprofile_parameter_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_0: hsa_ven_amd_aqlprofile_att_marker_channel_t = 0;
pub const HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_1: hsa_ven_amd_aqlprofile_att_marker_channel_t = 1;
pub const HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_2: hsa_ven_amd_aqlprofile_att_marker_channel_t = 2;
pub const HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_3: hsa_ven_amd_aqlprofile_att_marker_channel_t = 3;
pub type hsa_ven_amd_aqlprofile_att_marker_channel_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_descriptor_t {
    pub ptr: *mut ::std::os::raw::c_void,
    pub size: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_descriptor_t"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_descriptor_t>() - 16usize];
    ["Alignment of hsa_ven_amd_aqlprofile_descriptor_t"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_descriptor_t>() - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_descriptor_t::ptr"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_descriptor_t, ptr) - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_descriptor_t::size"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_descriptor_t, size) - 8usize];
};
impl Default for hsa_ven_amd_aqlprofile_descriptor_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_profile_t {
    pub agent: hsa_agent_t,
    pub type_: hsa_ven_amd_aqlprofile_event_type_t,
    pub events: *const hsa_ven_amd_aqlprofile_event_t,
    pub event_count: u32,
    pub parameters: *const hsa_ven_amd_aqlprofile_parameter_t,
    pub parameter_count: u32,
    pub output_buffer: hsa_ven_amd_aqlprofile_descriptor_t,
    pub command_buffer: hsa_ven_amd_aqlprofile_descriptor_t,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_profile_t"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_profile_t>() - 80usize];
    ["Alignment of hsa_ven_amd_aqlprofile_profile_t"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_profile_t>() - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::agent"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, agent) - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::type_"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, type_) - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::events"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, events) - 16usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::event_count"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, event_count) - 24usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::parameters"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, parameters) - 32usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::parameter_count"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, parameter_count) - 40usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::output_buffer"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, output_buffer) - 48usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_profile_t::command_buffer"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_profile_t, command_buffer) - 64usize];
};
impl Default for hsa_ven_amd_aqlprofile_profile_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_ext_amd_aql_pm4_packet_t {
    pub header: u16,
    pub pm4_command: [u16; 27usize],
    pub completion_signal: hsa_signal_t,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ext_amd_aql_pm4_packet_t"]
        [::std::mem::size_of::<hsa_ext_amd_aql_pm4_packet_t>() - 64usize];
    ["Alignment of hsa_ext_amd_aql_pm4_packet_t"]
        [::std::mem::align_of::<hsa_ext_amd_aql_pm4_packet_t>() - 8usize];
    ["Offset of field: hsa_ext_amd_aql_pm4_packet_t::header"]
        [::std::mem::offset_of!(hsa_ext_amd_aql_pm4_packet_t, header) - 0usize];
    ["Offset of field: hsa_ext_amd_aql_pm4_packet_t::pm4_command"]
        [::std::mem::offset_of!(hsa_ext_amd_aql_pm4_packet_t, pm4_command) - 2usize];
    ["Offset of field: hsa_ext_amd_aql_pm4_packet_t::completion_signal"]
        [::std::mem::offset_of!(hsa_ext_amd_aql_pm4_packet_t, completion_signal) - 56usize];
};
#[repr(C)]
#[derive(Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_info_data_t {
    pub sample_id: u32,
    pub __bindgen_anon_1: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1 {
    pub pmc_data: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1,
    pub trace_data: hsa_ven_amd_aqlprofile_descriptor_t,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1 {
    pub event: hsa_ven_amd_aqlprofile_event_t,
    pub result: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1"][::std::mem::size_of::<
        hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1,
    >() - 24usize];
    ["Alignment of hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1>()
            - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1::event"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1,
        event
    )
        - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1::result"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1,
        result
    )
        - 16usize];
};
impl Default for hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1>() - 24usize];
    ["Alignment of hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1>() - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1::pmc_data"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1,
        pmc_data
    ) - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1::trace_data"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1,
        trace_data
    ) - 0usize];
};
impl Default for hsa_ven_amd_aqlprofile_info_data_t__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_info_data_t"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_info_data_t>() - 32usize];
    ["Alignment of hsa_ven_amd_aqlprofile_info_data_t"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_info_data_t>() - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_info_data_t::sample_id"]
        [::std::mem::offset_of!(hsa_ven_amd_aqlprofile_info_data_t, sample_id) - 0usize];
};
impl Default for hsa_ven_amd_aqlprofile_info_data_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const HSA_VEN_AMD_AQLPROFILE_INFO_COMMAND_BUFFER_SIZE: hsa_ven_amd_aqlprofile_info_type_t = 0;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA_SIZE: hsa_ven_amd_aqlprofile_info_type_t = 1;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA: hsa_ven_amd_aqlprofile_info_type_t = 2;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_TRACE_DATA: hsa_ven_amd_aqlprofile_info_type_t = 3;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_COUNTERS: hsa_ven_amd_aqlprofile_info_type_t = 4;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_ID: hsa_ven_amd_aqlprofile_info_type_t = 5;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_ENABLE_CMD: hsa_ven_amd_aqlprofile_info_type_t = 6;
pub const HSA_VEN_AMD_AQLPROFILE_INFO_DISABLE_CMD: hsa_ven_amd_aqlprofile_info_type_t = 7;
pub type hsa_ven_amd_aqlprofile_info_type_t = ::std::os::raw::c_uint;
pub type hsa_ven_amd_aqlprofile_data_callback_t = ::std::option::Option<
    unsafe extern "C" fn(
        info_type: hsa_ven_amd_aqlprofile_info_type_t,
        info_data: *mut hsa_ven_amd_aqlprofile_info_data_t,
        callback_data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
>;
pub type hsa_ven_amd_aqlprofile_eventname_callback_t = ::std::option::Option<
    unsafe extern "C" fn(
        id: ::std::os::raw::c_int,
        name: *const ::std::os::raw::c_char,
    ) -> hsa_status_t,
>;
pub type hsa_ven_amd_aqlprofile_coordinate_callback_t = ::std::option::Option<
    unsafe extern "C" fn(
        position: ::std::os::raw::c_int,
        id: ::std::os::raw::c_int,
        extent: ::std::os::raw::c_int,
        coordinate: ::std::os::raw::c_int,
        name: *const ::std::os::raw::c_char,
        userdata: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_ven_amd_aqlprofile_1_00_pfn_s {
    pub hsa_ven_amd_aqlprofile_version_major: ::std::option::Option<unsafe extern "C" fn() -> u32>,
    pub hsa_ven_amd_aqlprofile_version_minor: ::std::option::Option<unsafe extern "C" fn() -> u32>,
    pub hsa_ven_amd_aqlprofile_error_string: ::std::option::Option<
        unsafe extern "C" fn(str_: *mut *const ::std::os::raw::c_char) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_validate_event: ::std::option::Option<
        unsafe extern "C" fn(
            agent: hsa_agent_t,
            event: *const hsa_ven_amd_aqlprofile_event_t,
            result: *mut bool,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_start: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *mut hsa_ven_amd_aqlprofile_profile_t,
            aql_start_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_stop: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *const hsa_ven_amd_aqlprofile_profile_t,
            aql_stop_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_read: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *const hsa_ven_amd_aqlprofile_profile_t,
            aql_read_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_legacy_get_pm4: ::std::option::Option<
        unsafe extern "C" fn(
            aql_packet: *const hsa_ext_amd_aql_pm4_packet_t,
            data: *mut ::std::os::raw::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_get_info: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *const hsa_ven_amd_aqlprofile_profile_t,
            attribute: hsa_ven_amd_aqlprofile_info_type_t,
            value: *mut ::std::os::raw::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_iterate_data: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *const hsa_ven_amd_aqlprofile_profile_t,
            callback: hsa_ven_amd_aqlprofile_data_callback_t,
            data: *mut ::std::os::raw::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_iterate_event_ids: ::std::option::Option<
        unsafe extern "C" fn(arg1: hsa_ven_amd_aqlprofile_eventname_callback_t) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_iterate_event_coord: ::std::option::Option<
        unsafe extern "C" fn(
            agent: hsa_agent_t,
            event: hsa_ven_amd_aqlprofile_event_t,
            sample_id: u32,
            callback: hsa_ven_amd_aqlprofile_coordinate_callback_t,
            userdata: *mut ::std::os::raw::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_aqlprofile_att_marker: ::std::option::Option<
        unsafe extern "C" fn(
            profile: *mut hsa_ven_amd_aqlprofile_profile_t,
            aql_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
            data: u32,
            channel: hsa_ven_amd_aqlprofile_att_marker_channel_t,
        ) -> hsa_status_t,
    >,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_aqlprofile_1_00_pfn_s"]
        [::std::mem::size_of::<hsa_ven_amd_aqlprofile_1_00_pfn_s>() - 104usize];
    ["Alignment of hsa_ven_amd_aqlprofile_1_00_pfn_s"]
        [::std::mem::align_of::<hsa_ven_amd_aqlprofile_1_00_pfn_s>() - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_version_major"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_version_major
    )
        - 0usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_version_minor"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_version_minor
    )
        - 8usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_error_string"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_error_string
    )
        - 16usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_validate_event"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_validate_event
    )
        - 24usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_start"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_start
    )
        - 32usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_stop"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_stop
    )
        - 40usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_read"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_read
    )
        - 48usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_legacy_get_pm4"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_legacy_get_pm4
    )
        - 56usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_get_info"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_get_info
    )
        - 64usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_iterate_data"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_iterate_data
    )
        - 72usize];
    [
        "Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_iterate_event_ids",
    ][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_iterate_event_ids
    ) - 80usize];
    [
        "Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_iterate_event_coord",
    ][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_iterate_event_coord
    ) - 88usize];
    ["Offset of field: hsa_ven_amd_aqlprofile_1_00_pfn_s::hsa_ven_amd_aqlprofile_att_marker"][::std::mem::offset_of!(
        hsa_ven_amd_aqlprofile_1_00_pfn_s,
        hsa_ven_amd_aqlprofile_att_marker
    )
        - 96usize];
};
pub type hsa_ven_amd_aqlprofile_1_00_pfn_t = hsa_ven_amd_aqlprofile_1_00_pfn_s;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_NONE:
    hsa_ven_amd_loader_code_object_storage_type_t = 0;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_FILE:
    hsa_ven_amd_loader_code_object_storage_type_t = 1;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY:
    hsa_ven_amd_loader_code_object_storage_type_t = 2;
pub type hsa_ven_amd_loader_code_object_storage_type_t = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct hsa_ven_amd_loader_segment_descriptor_s {
    pub agent: hsa_agent_t,
    pub executable: hsa_executable_t,
    pub code_object_storage_type: hsa_ven_amd_loader_code_object_storage_type_t,
    pub code_object_storage_base: *const ::std::os::raw::c_void,
    pub code_object_storage_size: usize,
    pub code_object_storage_offset: usize,
    pub segment_base: *const ::std::os::raw::c_void,
    pub segment_size: usize,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_loader_segment_descriptor_s"]
        [::std::mem::size_of::<hsa_ven_amd_loader_segment_descriptor_s>() - 64usize];
    ["Alignment of hsa_ven_amd_loader_segment_descriptor_s"]
        [::std::mem::align_of::<hsa_ven_amd_loader_segment_descriptor_s>() - 8usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::agent"]
        [::std::mem::offset_of!(hsa_ven_amd_loader_segment_descriptor_s, agent) - 0usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::executable"]
        [::std::mem::offset_of!(hsa_ven_amd_loader_segment_descriptor_s, executable) - 8usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::code_object_storage_type"][::std::mem::offset_of!(
        hsa_ven_amd_loader_segment_descriptor_s,
        code_object_storage_type
    )
        - 16usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::code_object_storage_base"][::std::mem::offset_of!(
        hsa_ven_amd_loader_segment_descriptor_s,
        code_object_storage_base
    )
        - 24usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::code_object_storage_size"][::std::mem::offset_of!(
        hsa_ven_amd_loader_segment_descriptor_s,
        code_object_storage_size
    )
        - 32usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::code_object_storage_offset"][::std::mem::offset_of!(
        hsa_ven_amd_loader_segment_descriptor_s,
        code_object_storage_offset
    )
        - 40usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::segment_base"]
        [::std::mem::offset_of!(hsa_ven_amd_loader_segment_descriptor_s, segment_base) - 48usize];
    ["Offset of field: hsa_ven_amd_loader_segment_descriptor_s::segment_size"]
        [::std::mem::offset_of!(hsa_ven_amd_loader_segment_descriptor_s, segment_size) - 56usize];
};
impl Default for hsa_ven_amd_loader_segment_descriptor_s {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type hsa_ven_amd_loader_segment_descriptor_t = hsa_ven_amd_loader_segment_descriptor_s;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct hsa_ven_amd_loader_1_00_pfn_s {
    pub hsa_ven_amd_loader_query_host_address: ::std::option::Option<
        unsafe extern "C" fn(
            device_address: *const ::std::os::raw::c_void,
            host_address: *mut *const ::std::os::raw::c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_query_segment_descriptors: ::std::option::Option<
        unsafe extern "C" fn(
            segment_descriptors: *mut hsa_ven_amd_loader_segment_descriptor_t,
            num_segment_descriptors: *mut usize,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_query_executable: ::std::option::Option<
        unsafe extern "C" fn(
            device_address: *const ::std::os::raw::c_void,
            executable: *mut hsa_executable_t,
        ) -> hsa_status_t,
    >,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of hsa_ven_amd_loader_1_00_pfn_s"]
        [::std::mem::size_of::<hsa_ven_amd_loader_1_00_pfn_s>() - 24usize];
    ["Alignment of hsa_ven_amd_loader_1_00_pfn_s"]
        [::std::mem::align_of::<hsa_ven_amd_loader_1_00_pfn_s>() - 8usize];
    ["Offset of field: hsa_ven_amd_loader_1_00_pfn_s::hsa_ven_amd_loader_query_host_address"][::std::mem::offset_of!(
        hsa_ven_amd_loader_1_00_pfn_s,
        hsa_ven_amd_loader_query_host_address
    )
        - 0usize];
    [
        "Offset of field: hsa_ven_amd_loader_1_00_pfn_s::hsa_ven_amd_loader_query_segment_descriptors",
    ][::std::mem::offset_of!(
        hsa_ven_amd_loader_1_00_pfn_s,
        hsa_ven_amd_loader_query_segment_descriptors
    ) - 8usize];
    ["Offset of field: hsa_ven_amd_loader_1_00_pfn_s::hsa_ven_amd_loader_query_executable"][::std::mem::offset_of!(
        hsa_ven_amd_loader_1_00_pfn_s,
        hsa_ven_amd_loader_query_executable
    )
        - 16usize];
};
pub type hsa_ven_amd_loader_1_00_pfn_t = hsa_ven_amd_loader_1_00_pfn_s;
pub const TABLE_ROOT_CORE: usize = 16;
pub const TABLE_ROOT_AMD: usize = 24;
pub const TABLE_CORE_INIT: usize = 16;
pub const TABLE_CORE_SHUT_DOWN: usize = 24;
pub const TABLE_CORE_GET_EXTENSION_TABLE: usize = 800;
pub const TABLE_CORE_ITERATE_AGENTS: usize = 56;
pub const TABLE_CORE_QUEUE_CREATE: usize = 72;
pub const TABLE_CORE_QUEUE_DESTROY: usize = 88;
pub const TABLE_CORE_QUEUE_ADD_WRITE_INDEX: usize = 208;
pub const TABLE_CORE_EXECUTABLE_FREEZE: usize = 704;
pub const TABLE_CORE_EXECUTABLE_DESTROY: usize = 688;
pub const TABLE_AMD_INTERCEPT_CREATE: usize = 312;
pub const TABLE_AMD_INTERCEPT_REGISTER: usize = 320;
pub struct Hsa {
    __library: ::libloading::Library,
    pub hsa_system_get_info: unsafe extern "C" fn(
        attribute: hsa_system_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_system_get_major_extension_table: unsafe extern "C" fn(
        extension: u16,
        version_major: u16,
        table_length: usize,
        table: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_agent_get_info: unsafe extern "C" fn(
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_iterate_agents: unsafe extern "C" fn(
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                agent: hsa_agent_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_signal_create: unsafe extern "C" fn(
        initial_value: hsa_signal_value_t,
        num_consumers: u32,
        consumers: *const hsa_agent_t,
        signal: *mut hsa_signal_t,
    ) -> hsa_status_t,
    pub hsa_signal_destroy: unsafe extern "C" fn(signal: hsa_signal_t) -> hsa_status_t,
    pub hsa_signal_load_scacquire: unsafe extern "C" fn(signal: hsa_signal_t) -> hsa_signal_value_t,
    pub hsa_signal_store_screlease:
        unsafe extern "C" fn(signal: hsa_signal_t, value: hsa_signal_value_t),
    pub hsa_signal_add_screlease:
        unsafe extern "C" fn(signal: hsa_signal_t, value: hsa_signal_value_t),
    pub hsa_signal_wait_scacquire: unsafe extern "C" fn(
        signal: hsa_signal_t,
        condition: hsa_signal_condition_t,
        compare_value: hsa_signal_value_t,
        timeout_hint: u64,
        wait_state_hint: hsa_wait_state_t,
    ) -> hsa_signal_value_t,
    pub hsa_queue_load_read_index_scacquire: unsafe extern "C" fn(queue: *const hsa_queue_t) -> u64,
    pub hsa_queue_add_write_index_relaxed:
        unsafe extern "C" fn(queue: *const hsa_queue_t, value: u64) -> u64,
    pub hsa_executable_symbol_get_info: unsafe extern "C" fn(
        executable_symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_executable_iterate_agent_symbols: unsafe extern "C" fn(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                exec: hsa_executable_t,
                agent: hsa_agent_t,
                symbol: hsa_executable_symbol_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_profiling_set_profiler_enabled: unsafe extern "C" fn(
        queue: *mut hsa_queue_t,
        enable: ::std::os::raw::c_int,
    ) -> hsa_status_t,
    pub hsa_amd_profiling_get_dispatch_time: unsafe extern "C" fn(
        agent: hsa_agent_t,
        signal: hsa_signal_t,
        time: *mut hsa_amd_profiling_dispatch_time_t,
    ) -> hsa_status_t,
    pub hsa_amd_queue_cu_set_mask: unsafe extern "C" fn(
        queue: *const hsa_queue_t,
        num_cu_mask_count: u32,
        cu_mask: *const u32,
    ) -> hsa_status_t,
    pub hsa_amd_memory_pool_get_info: unsafe extern "C" fn(
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_memory_pool_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_agent_iterate_memory_pools: unsafe extern "C" fn(
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                memory_pool: hsa_amd_memory_pool_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_memory_pool_allocate: unsafe extern "C" fn(
        memory_pool: hsa_amd_memory_pool_t,
        size: usize,
        flags: u32,
        ptr: *mut *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_memory_pool_free:
        unsafe extern "C" fn(ptr: *mut ::std::os::raw::c_void) -> hsa_status_t,
    pub hsa_amd_agent_memory_pool_get_info: unsafe extern "C" fn(
        agent: hsa_agent_t,
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_agent_memory_pool_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_agents_allow_access: unsafe extern "C" fn(
        num_agents: u32,
        agents: *const hsa_agent_t,
        flags: *const u32,
        ptr: *const ::std::os::raw::c_void,
    ) -> hsa_status_t,
    pub hsa_amd_queue_set_priority: unsafe extern "C" fn(
        queue: *mut hsa_queue_t,
        priority: hsa_amd_queue_priority_t,
    ) -> hsa_status_t,
}
impl Hsa {
    pub unsafe fn new<P>(path: P) -> Result<Self, ::libloading::Error>
    where
        P: AsRef<::std::ffi::OsStr>,
    {
        let path = path.as_ref();
        let library = unsafe { ::libloading::Library::new(path) }?;
        unsafe { Self::from_library(library) }
    }
    pub unsafe fn from_library<L>(library: L) -> Result<Self, ::libloading::Error>
    where
        L: Into<::libloading::Library>,
    {
        let __library = library.into();
        let hsa_system_get_info =
            unsafe { __library.get(b"hsa_system_get_info\0") }.map(|sym| *sym)?;
        let hsa_system_get_major_extension_table =
            unsafe { __library.get(b"hsa_system_get_major_extension_table\0") }.map(|sym| *sym)?;
        let hsa_agent_get_info =
            unsafe { __library.get(b"hsa_agent_get_info\0") }.map(|sym| *sym)?;
        let hsa_iterate_agents =
            unsafe { __library.get(b"hsa_iterate_agents\0") }.map(|sym| *sym)?;
        let hsa_signal_create = unsafe { __library.get(b"hsa_signal_create\0") }.map(|sym| *sym)?;
        let hsa_signal_destroy =
            unsafe { __library.get(b"hsa_signal_destroy\0") }.map(|sym| *sym)?;
        let hsa_signal_load_scacquire =
            unsafe { __library.get(b"hsa_signal_load_scacquire\0") }.map(|sym| *sym)?;
        let hsa_signal_store_screlease =
            unsafe { __library.get(b"hsa_signal_store_screlease\0") }.map(|sym| *sym)?;
        let hsa_signal_add_screlease =
            unsafe { __library.get(b"hsa_signal_add_screlease\0") }.map(|sym| *sym)?;
        let hsa_signal_wait_scacquire =
            unsafe { __library.get(b"hsa_signal_wait_scacquire\0") }.map(|sym| *sym)?;
        let hsa_queue_load_read_index_scacquire =
            unsafe { __library.get(b"hsa_queue_load_read_index_scacquire\0") }.map(|sym| *sym)?;
        let hsa_queue_add_write_index_relaxed =
            unsafe { __library.get(b"hsa_queue_add_write_index_relaxed\0") }.map(|sym| *sym)?;
        let hsa_executable_symbol_get_info =
            unsafe { __library.get(b"hsa_executable_symbol_get_info\0") }.map(|sym| *sym)?;
        let hsa_executable_iterate_agent_symbols =
            unsafe { __library.get(b"hsa_executable_iterate_agent_symbols\0") }.map(|sym| *sym)?;
        let hsa_amd_profiling_set_profiler_enabled =
            unsafe { __library.get(b"hsa_amd_profiling_set_profiler_enabled\0") }
                .map(|sym| *sym)?;
        let hsa_amd_profiling_get_dispatch_time =
            unsafe { __library.get(b"hsa_amd_profiling_get_dispatch_time\0") }.map(|sym| *sym)?;
        let hsa_amd_queue_cu_set_mask =
            unsafe { __library.get(b"hsa_amd_queue_cu_set_mask\0") }.map(|sym| *sym)?;
        let hsa_amd_memory_pool_get_info =
            unsafe { __library.get(b"hsa_amd_memory_pool_get_info\0") }.map(|sym| *sym)?;
        let hsa_amd_agent_iterate_memory_pools =
            unsafe { __library.get(b"hsa_amd_agent_iterate_memory_pools\0") }.map(|sym| *sym)?;
        let hsa_amd_memory_pool_allocate =
            unsafe { __library.get(b"hsa_amd_memory_pool_allocate\0") }.map(|sym| *sym)?;
        let hsa_amd_memory_pool_free =
            unsafe { __library.get(b"hsa_amd_memory_pool_free\0") }.map(|sym| *sym)?;
        let hsa_amd_agent_memory_pool_get_info =
            unsafe { __library.get(b"hsa_amd_agent_memory_pool_get_info\0") }.map(|sym| *sym)?;
        let hsa_amd_agents_allow_access =
            unsafe { __library.get(b"hsa_amd_agents_allow_access\0") }.map(|sym| *sym)?;
        let hsa_amd_queue_set_priority =
            unsafe { __library.get(b"hsa_amd_queue_set_priority\0") }.map(|sym| *sym)?;
        Ok(Hsa {
            __library,
            hsa_system_get_info,
            hsa_system_get_major_extension_table,
            hsa_agent_get_info,
            hsa_iterate_agents,
            hsa_signal_create,
            hsa_signal_destroy,
            hsa_signal_load_scacquire,
            hsa_signal_store_screlease,
            hsa_signal_add_screlease,
            hsa_signal_wait_scacquire,
            hsa_queue_load_read_index_scacquire,
            hsa_queue_add_write_index_relaxed,
            hsa_executable_symbol_get_info,
            hsa_executable_iterate_agent_symbols,
            hsa_amd_profiling_set_profiler_enabled,
            hsa_amd_profiling_get_dispatch_time,
            hsa_amd_queue_cu_set_mask,
            hsa_amd_memory_pool_get_info,
            hsa_amd_agent_iterate_memory_pools,
            hsa_amd_memory_pool_allocate,
            hsa_amd_memory_pool_free,
            hsa_amd_agent_memory_pool_get_info,
            hsa_amd_agents_allow_access,
            hsa_amd_queue_set_priority,
        })
    }
    pub unsafe fn hsa_system_get_info(
        &self,
        attribute: hsa_system_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_system_get_info)(attribute, value) }
    }
    pub unsafe fn hsa_system_get_major_extension_table(
        &self,
        extension: u16,
        version_major: u16,
        table_length: usize,
        table: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe {
            (self.hsa_system_get_major_extension_table)(
                extension,
                version_major,
                table_length,
                table,
            )
        }
    }
    pub unsafe fn hsa_agent_get_info(
        &self,
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_agent_get_info)(agent, attribute, value) }
    }
    pub unsafe fn hsa_iterate_agents(
        &self,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                agent: hsa_agent_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_iterate_agents)(callback, data) }
    }
    pub unsafe fn hsa_signal_create(
        &self,
        initial_value: hsa_signal_value_t,
        num_consumers: u32,
        consumers: *const hsa_agent_t,
        signal: *mut hsa_signal_t,
    ) -> hsa_status_t {
        unsafe { (self.hsa_signal_create)(initial_value, num_consumers, consumers, signal) }
    }
    pub unsafe fn hsa_signal_destroy(&self, signal: hsa_signal_t) -> hsa_status_t {
        unsafe { (self.hsa_signal_destroy)(signal) }
    }
    pub unsafe fn hsa_signal_load_scacquire(&self, signal: hsa_signal_t) -> hsa_signal_value_t {
        unsafe { (self.hsa_signal_load_scacquire)(signal) }
    }
    pub unsafe fn hsa_signal_store_screlease(
        &self,
        signal: hsa_signal_t,
        value: hsa_signal_value_t,
    ) {
        unsafe { (self.hsa_signal_store_screlease)(signal, value) }
    }
    pub unsafe fn hsa_signal_add_screlease(&self, signal: hsa_signal_t, value: hsa_signal_value_t) {
        unsafe { (self.hsa_signal_add_screlease)(signal, value) }
    }
    pub unsafe fn hsa_signal_wait_scacquire(
        &self,
        signal: hsa_signal_t,
        condition: hsa_signal_condition_t,
        compare_value: hsa_signal_value_t,
        timeout_hint: u64,
        wait_state_hint: hsa_wait_state_t,
    ) -> hsa_signal_value_t {
        unsafe {
            (self.hsa_signal_wait_scacquire)(
                signal,
                condition,
                compare_value,
                timeout_hint,
                wait_state_hint,
            )
        }
    }
    pub unsafe fn hsa_queue_load_read_index_scacquire(&self, queue: *const hsa_queue_t) -> u64 {
        unsafe { (self.hsa_queue_load_read_index_scacquire)(queue) }
    }
    pub unsafe fn hsa_queue_add_write_index_relaxed(
        &self,
        queue: *const hsa_queue_t,
        value: u64,
    ) -> u64 {
        unsafe { (self.hsa_queue_add_write_index_relaxed)(queue, value) }
    }
    pub unsafe fn hsa_executable_symbol_get_info(
        &self,
        executable_symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_executable_symbol_get_info)(executable_symbol, attribute, value) }
    }
    pub unsafe fn hsa_executable_iterate_agent_symbols(
        &self,
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                exec: hsa_executable_t,
                agent: hsa_agent_t,
                symbol: hsa_executable_symbol_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_executable_iterate_agent_symbols)(executable, agent, callback, data) }
    }
    pub unsafe fn hsa_amd_profiling_set_profiler_enabled(
        &self,
        queue: *mut hsa_queue_t,
        enable: ::std::os::raw::c_int,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_profiling_set_profiler_enabled)(queue, enable) }
    }
    pub unsafe fn hsa_amd_profiling_get_dispatch_time(
        &self,
        agent: hsa_agent_t,
        signal: hsa_signal_t,
        time: *mut hsa_amd_profiling_dispatch_time_t,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_profiling_get_dispatch_time)(agent, signal, time) }
    }
    pub unsafe fn hsa_amd_queue_cu_set_mask(
        &self,
        queue: *const hsa_queue_t,
        num_cu_mask_count: u32,
        cu_mask: *const u32,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_queue_cu_set_mask)(queue, num_cu_mask_count, cu_mask) }
    }
    pub unsafe fn hsa_amd_memory_pool_get_info(
        &self,
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_memory_pool_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_memory_pool_get_info)(memory_pool, attribute, value) }
    }
    pub unsafe fn hsa_amd_agent_iterate_memory_pools(
        &self,
        agent: hsa_agent_t,
        callback: ::std::option::Option<
            unsafe extern "C" fn(
                memory_pool: hsa_amd_memory_pool_t,
                data: *mut ::std::os::raw::c_void,
            ) -> hsa_status_t,
        >,
        data: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_agent_iterate_memory_pools)(agent, callback, data) }
    }
    pub unsafe fn hsa_amd_memory_pool_allocate(
        &self,
        memory_pool: hsa_amd_memory_pool_t,
        size: usize,
        flags: u32,
        ptr: *mut *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_memory_pool_allocate)(memory_pool, size, flags, ptr) }
    }
    pub unsafe fn hsa_amd_memory_pool_free(
        &self,
        ptr: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_memory_pool_free)(ptr) }
    }
    pub unsafe fn hsa_amd_agent_memory_pool_get_info(
        &self,
        agent: hsa_agent_t,
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_agent_memory_pool_info_t,
        value: *mut ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_agent_memory_pool_get_info)(agent, memory_pool, attribute, value) }
    }
    pub unsafe fn hsa_amd_agents_allow_access(
        &self,
        num_agents: u32,
        agents: *const hsa_agent_t,
        flags: *const u32,
        ptr: *const ::std::os::raw::c_void,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_agents_allow_access)(num_agents, agents, flags, ptr) }
    }
    pub unsafe fn hsa_amd_queue_set_priority(
        &self,
        queue: *mut hsa_queue_t,
        priority: hsa_amd_queue_priority_t,
    ) -> hsa_status_t {
        unsafe { (self.hsa_amd_queue_set_priority)(queue, priority) }
    }
}
