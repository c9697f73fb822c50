//! `agent_info`: the devices that the other files call `Agent N`.

use super::sheet::{Form, Sheet};
use std::io;
use std::path::Path;
use wavemeter_analysis::Index;
use wavemeter_recording::Device;
use wavemeter_recording::plan::CPU_ARCH;

/// Between the three first and the four last, each is a device property of the same name.
const AGENT_INFO: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,\
    Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,\
    Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,\
    Cu_Per_Simd_Array,Simd_Per_Cu,Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,\
    Location_Id,Domain,Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,\
    Num_Sdma_Queues_Per_Engine,Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,\
    Sdma_Fw_Version,Fw_Version,Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,\
    Workgroup_Max_Size,Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,\
    Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,Name,\
    Vendor_Name,Product_Name,Model_Name";

pub fn sheet(prefix: &Path, index: &Index, with_ours: bool) -> io::Result<Sheet> {
    let form = Form {
        kind: "agent_info",
        columns: AGENT_INFO,
        ours: ",Host",
    };
    let mut sheet = Sheet::new(prefix, &form, with_ours);
    let host = Device {
        arch: CPU_ARCH.into(),
        name: "Host memory".into(),
        ..Default::default()
    };
    let devices = index
        .devices
        .iter()
        .map(|known| (&known.device, known.machine.as_str()));
    let columns: Vec<_> = AGENT_INFO.split(',').map(str::to_lowercase).collect();
    for (number, (device, host)) in [(&host, "")].into_iter().chain(devices).enumerate() {
        let cpu = device.arch == CPU_ARCH;
        sheet.row(
            |row| {
                row.number(device.node.map_or(number as u64, u64::from))
                    .number(number);
                row.text(if cpu { "CPU" } else { "GPU" });
                for column in &columns[3..columns.len() - 4] {
                    row.known(crate::agent::property(device, column));
                }
                let name = if cpu || device.arch.is_empty() {
                    &device.name
                } else {
                    &device.arch
                };
                row.text(name)
                    .text(&device.vendor)
                    .text(&device.name)
                    .text("")
            },
            |row| row.text(host),
        )?;
    }
    Ok(sheet)
}
