//! Where a HIP function has its stream among the arguments.

/// For the functions that enqueue or wait, other than launches. It is the same in every release.
pub fn stream_offset(name: &str) -> Option<usize> {
    Some(match name.strip_suffix("Async").unwrap_or(name) {
        "hipLaunchHostFunc"
        | "hipStreamAddCallback"
        | "hipStreamAttachMem"
        | "hipStreamBatchMemOp"
        | "hipStreamBeginCapture"
        | "hipStreamBeginCaptureToGraph"
        | "hipStreamDestroy"
        | "hipStreamQuery"
        | "hipStreamSynchronize"
        | "hipStreamWaitEvent"
        | "hipStreamWaitValue32"
        | "hipStreamWaitValue64"
        | "hipStreamWriteValue32"
        | "hipStreamWriteValue64" => 0,
        "hipEventRecord" | "hipEventRecordWithFlags" | "hipGraphLaunch" => 8,
        "hipMemcpyWithStream" | "hipMemPrefetchAsync_v2" => 32,
        _ if !name.ends_with("Async") => return None,
        "hipFree" => 8,
        "hipMalloc" | "hipMemPrefetch" | "hipMemcpyDtoD" | "hipMemcpyDtoH" | "hipMemcpyHtoD"
        | "hipMemset" | "hipMemsetD8" | "hipMemsetD16" | "hipMemsetD32" => 24,
        "hipMallocFromPool" | "hipMemcpy" | "hipMemcpyAtoH" | "hipMemcpyHtoA" => 32,
        "hipMemcpyFromSymbol"
        | "hipMemcpyToSymbol"
        | "hipMemcpyPeer"
        | "hipMemset2D"
        | "hipMemsetD2D8"
        | "hipMemsetD2D16"
        | "hipMemsetD2D32" => 40,
        "hipMemcpy2D" => 56,
        "hipMemcpy2DFromArray" | "hipMemset3D" => 64,
        "hipMemcpyBatch" => 128,
        "hipMemcpyParam2D" => 136,
        "hipMemcpy3DBatch" => 152,
        "hipMemcpy3D" => 168,
        "hipMemcpy3DPeer" => 176,
        _ => return None,
    })
}

/// For the two functions whose arguments moved in HIP 6.
pub fn moved_stream_offset(name: &str, major: i32) -> Option<usize> {
    let [before, since] = match name {
        "hipMemcpy2DToArrayAsync" => [128, 64],
        "hipDrvMemcpy3DAsync" => [136, 192],
        _ => return None,
    };
    Some(if major < 6 { before } else { since })
}
