// What bindgen reads. The API tables are C++ and name every HSA type, so only the positions of the
// entries that we use are taken from them.
#include <cstddef>
#define AMD_INTERNAL_BUILD
#include <hsa_api_trace.h>
#include <hsa_ven_amd_aqlprofile.h>
#include <hsa_ven_amd_loader.h>

const size_t TABLE_ROOT_CORE = offsetof(HsaApiTable, core_);
const size_t TABLE_ROOT_AMD = offsetof(HsaApiTable, amd_ext_);
const size_t TABLE_CORE_INIT = offsetof(CoreApiTable, hsa_init_fn);
const size_t TABLE_CORE_SHUT_DOWN = offsetof(CoreApiTable, hsa_shut_down_fn);
const size_t TABLE_CORE_GET_EXTENSION_TABLE =
    offsetof(CoreApiTable, hsa_system_get_major_extension_table_fn);
const size_t TABLE_CORE_ITERATE_AGENTS = offsetof(CoreApiTable, hsa_iterate_agents_fn);
const size_t TABLE_CORE_QUEUE_CREATE = offsetof(CoreApiTable, hsa_queue_create_fn);
const size_t TABLE_CORE_QUEUE_DESTROY = offsetof(CoreApiTable, hsa_queue_destroy_fn);
const size_t TABLE_CORE_QUEUE_ADD_WRITE_INDEX =
    offsetof(CoreApiTable, hsa_queue_add_write_index_screlease_fn);
const size_t TABLE_CORE_EXECUTABLE_FREEZE = offsetof(CoreApiTable, hsa_executable_freeze_fn);
const size_t TABLE_CORE_EXECUTABLE_DESTROY = offsetof(CoreApiTable, hsa_executable_destroy_fn);
const size_t TABLE_AMD_INTERCEPT_CREATE = offsetof(AmdExtTable, hsa_amd_queue_intercept_create_fn);
const size_t TABLE_AMD_INTERCEPT_REGISTER =
    offsetof(AmdExtTable, hsa_amd_queue_intercept_register_fn);
