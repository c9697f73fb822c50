//! The one table of the API. `tests/headers.rs` holds it to Khronos's headers, from which the
//! signatures and the order are taken.

/// Gives the table to the macro `$then`. Its types are in [`crate::types`].
///
/// A row is `slot name(parameters) -> result;`, and `; status` stands for a last parameter
/// `cl_int *errcode_ret`. The slot of a `core` function is its place in `cl_icd_dispatch`, whose
/// Direct3D entries are left out. Programs get `extensions` by name, and their slots are ours.
///
/// The functions that fill a command buffer are left out: their signatures differ between versions
/// of that provisional extension.
#[macro_export]
macro_rules! with_functions {
    ($then:ident) => {
        $then! {
            core {
                0 clGetPlatformIDs(num_entries: u32, platforms: *mut Platform<'a>,
                    num_platforms: *mut u32) -> Status;
                1 clGetPlatformInfo(platform: Platform<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                2 clGetDeviceIDs(platform: Platform<'a>, device_type: u64, num_entries: u32,
                    devices: *mut Device<'a>, num_devices: *mut u32) -> Status;
                3 clGetDeviceInfo(device: Device<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                4 clCreateContext(properties: Opaque, num_devices: u32, devices: *const Device<'a>,
                    notify: Opaque, data: Opaque; status) -> Context<'a>;
                5 clCreateContextFromType(properties: Opaque, device_type: u64, notify: Opaque,
                    data: Opaque; status) -> Context<'a>;
                6 clRetainContext(context: Context<'a>) -> Status;
                7 clReleaseContext(context: Context<'a>) -> Status;
                8 clGetContextInfo(context: Context<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                9 clCreateCommandQueue(context: Context<'a>, device: Device<'a>,
                    properties: u64; status) -> Queue<'a>;
                10 clRetainCommandQueue(queue: Queue<'a>) -> Status;
                11 clReleaseCommandQueue(queue: Queue<'a>) -> Status;
                12 clGetCommandQueueInfo(queue: Queue<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                13 clSetCommandQueueProperty(queue: Queue<'a>, properties: u64, enable: u32,
                    old_properties: *mut u64) -> Status;
                14 clCreateBuffer(context: Context<'a>, flags: u64, size: usize,
                    host_ptr: Opaque; status) -> Memory<'a>;
                15 clCreateImage2D(context: Context<'a>, flags: u64, image_format: Opaque,
                    image_width: usize, image_height: usize, image_row_pitch: usize,
                    host_ptr: Opaque; status) -> Memory<'a>;
                16 clCreateImage3D(context: Context<'a>, flags: u64, image_format: Opaque,
                    image_width: usize, image_height: usize, image_depth: usize,
                    image_row_pitch: usize, image_slice_pitch: usize,
                    host_ptr: Opaque; status) -> Memory<'a>;
                17 clRetainMemObject(memory: Memory<'a>) -> Status;
                18 clReleaseMemObject(memory: Memory<'a>) -> Status;
                19 clGetSupportedImageFormats(context: Context<'a>, flags: u64, image_type: u32,
                    num_entries: u32, image_formats: Opaque, num_image_formats: *mut u32) -> Status;
                20 clGetMemObjectInfo(memory: Memory<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                21 clGetImageInfo(image: Memory<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                22 clCreateSampler(context: Context<'a>, normalized_coords: u32,
                    addressing_mode: u32, filter_mode: u32; status) -> Sampler<'a>;
                23 clRetainSampler(sampler: Sampler<'a>) -> Status;
                24 clReleaseSampler(sampler: Sampler<'a>) -> Status;
                25 clGetSamplerInfo(sampler: Sampler<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                26 clCreateProgramWithSource(context: Context<'a>, count: u32,
                    strings: *const Opaque, lengths: *const usize; status) -> Program<'a>;
                27 clCreateProgramWithBinary(context: Context<'a>, num_devices: u32,
                    device_list: *const Device<'a>, lengths: *const usize, binaries: *const Opaque,
                    binary_status: Opaque; status) -> Program<'a>;
                28 clRetainProgram(program: Program<'a>) -> Status;
                29 clReleaseProgram(program: Program<'a>) -> Status;
                30 clBuildProgram(program: Program<'a>, num_devices: u32,
                    device_list: *const Device<'a>, options: Text<'a>, notify: Opaque,
                    data: Opaque) -> Status;
                31 clUnloadCompiler() -> Status;
                32 clGetProgramInfo(program: Program<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                33 clGetProgramBuildInfo(program: Program<'a>, device: Device<'a>, name: u32,
                    size: usize, value: *mut c_void, size_out: *mut usize) -> Status;
                34 clCreateKernel(program: Program<'a>,
                    kernel_name: Text<'a>; status) -> Kernel<'a>;
                35 clCreateKernelsInProgram(program: Program<'a>, num_kernels: u32,
                    kernels: *mut Kernel<'a>, num_kernels_ret: *mut u32) -> Status;
                36 clRetainKernel(kernel: Kernel<'a>) -> Status;
                37 clReleaseKernel(kernel: Kernel<'a>) -> Status;
                38 clSetKernelArg(kernel: Kernel<'a>, arg_index: u32, arg_size: usize,
                    arg_value: Opaque) -> Status;
                39 clGetKernelInfo(kernel: Kernel<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                40 clGetKernelWorkGroupInfo(kernel: Kernel<'a>, device: Device<'a>, name: u32,
                    size: usize, value: *mut c_void, size_out: *mut usize) -> Status;
                41 clWaitForEvents(num_events: u32, event_list: *const Event<'a>) -> Status;
                42 clGetEventInfo(event: Event<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                43 clRetainEvent(event: Event<'a>) -> Status;
                44 clReleaseEvent(event: Event<'a>) -> Status;
                45 clGetEventProfilingInfo(event: Event<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                46 clFlush(queue: Queue<'a>) -> Status;
                47 clFinish(queue: Queue<'a>) -> Status;
                48 clEnqueueReadBuffer(queue: Queue<'a>, buffer: Memory<'a>, blocking: u32,
                    offset: usize, size: usize, ptr: Opaque, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                49 clEnqueueWriteBuffer(queue: Queue<'a>, buffer: Memory<'a>, blocking: u32,
                    offset: usize, size: usize, ptr: Opaque, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                50 clEnqueueCopyBuffer(queue: Queue<'a>, src_buffer: Memory<'a>,
                    dst_buffer: Memory<'a>, src_offset: usize, dst_offset: usize, size: usize,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                51 clEnqueueReadImage(queue: Queue<'a>, image: Memory<'a>, blocking: u32,
                    origin: *const usize, region: *const usize, row_pitch: usize,
                    slice_pitch: usize, ptr: Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                52 clEnqueueWriteImage(queue: Queue<'a>, image: Memory<'a>, blocking: u32,
                    origin: *const usize, region: *const usize, input_row_pitch: usize,
                    input_slice_pitch: usize, ptr: Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                53 clEnqueueCopyImage(queue: Queue<'a>, src_image: Memory<'a>,
                    dst_image: Memory<'a>, src_origin: *const usize, dst_origin: *const usize,
                    region: *const usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                54 clEnqueueCopyImageToBuffer(queue: Queue<'a>, src_image: Memory<'a>,
                    dst_buffer: Memory<'a>, src_origin: *const usize, region: *const usize,
                    dst_offset: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                55 clEnqueueCopyBufferToImage(queue: Queue<'a>, src_buffer: Memory<'a>,
                    dst_image: Memory<'a>, src_offset: usize, dst_origin: *const usize,
                    region: *const usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                56 clEnqueueMapBuffer(queue: Queue<'a>, buffer: Memory<'a>, blocking: u32,
                    map_flags: u64, offset: usize, size: usize, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>; status) -> Opaque;
                57 clEnqueueMapImage(queue: Queue<'a>, image: Memory<'a>, blocking: u32,
                    map_flags: u64, origin: *const usize, region: *const usize,
                    image_row_pitch: *mut usize, image_slice_pitch: *mut usize, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>; status) -> Opaque;
                58 clEnqueueUnmapMemObject(queue: Queue<'a>, memory: Memory<'a>, mapped_ptr: Opaque,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                59 clEnqueueNDRangeKernel(queue: Queue<'a>, kernel: Kernel<'a>, dimensions: u32,
                    offset: *const usize, global: *const usize, local: *const usize,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                60 clEnqueueTask(queue: Queue<'a>, kernel: Kernel<'a>, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                61 clEnqueueNativeKernel(queue: Queue<'a>, user_func: Opaque, args: Opaque,
                    cb_args: usize, num_mem_objects: u32, mem_list: *const Memory<'a>,
                    args_mem_loc: *const Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                62 clEnqueueMarker(queue: Queue<'a>, event: *mut Event<'a>) -> Status;
                63 clEnqueueWaitForEvents(queue: Queue<'a>, num_events: u32,
                    event_list: *const Event<'a>) -> Status;
                64 clEnqueueBarrier(queue: Queue<'a>) -> Status;
                65 clGetExtensionFunctionAddress(func_name: Text<'a>) -> Opaque;
                66 clCreateFromGLBuffer(context: Context<'a>, flags: u64,
                    bufobj: u32; status) -> Memory<'a>;
                67 clCreateFromGLTexture2D(context: Context<'a>, flags: u64, target: u32,
                    miplevel: i32, texture: u32; status) -> Memory<'a>;
                68 clCreateFromGLTexture3D(context: Context<'a>, flags: u64, target: u32,
                    miplevel: i32, texture: u32; status) -> Memory<'a>;
                69 clCreateFromGLRenderbuffer(context: Context<'a>, flags: u64,
                    renderbuffer: u32; status) -> Memory<'a>;
                70 clGetGLObjectInfo(memory: Memory<'a>, gl_object_type: Opaque,
                    gl_object_name: Opaque) -> Status;
                71 clGetGLTextureInfo(memory: Memory<'a>, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                72 clEnqueueAcquireGLObjects(queue: Queue<'a>, num_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                73 clEnqueueReleaseGLObjects(queue: Queue<'a>, num_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                74 clGetGLContextInfoKHR(properties: Opaque, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                81 clSetEventCallback(event: Event<'a>, command_exec_callback_type: i32,
                    notify: Opaque, data: Opaque) -> Status;
                82 clCreateSubBuffer(buffer: Memory<'a>, flags: u64, buffer_create_type: u32,
                    buffer_create_info: Opaque; status) -> Memory<'a>;
                83 clSetMemObjectDestructorCallback(memory: Memory<'a>, notify: Opaque,
                    data: Opaque) -> Status;
                84 clCreateUserEvent(context: Context<'a>; status) -> Event<'a>;
                85 clSetUserEventStatus(event: Event<'a>, execution_status: i32) -> Status;
                86 clEnqueueReadBufferRect(queue: Queue<'a>, buffer: Memory<'a>, blocking: u32,
                    buffer_origin: *const usize, host_origin: *const usize, region: *const usize,
                    buffer_row_pitch: usize, buffer_slice_pitch: usize, host_row_pitch: usize,
                    host_slice_pitch: usize, ptr: Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                87 clEnqueueWriteBufferRect(queue: Queue<'a>, buffer: Memory<'a>, blocking: u32,
                    buffer_origin: *const usize, host_origin: *const usize, region: *const usize,
                    buffer_row_pitch: usize, buffer_slice_pitch: usize, host_row_pitch: usize,
                    host_slice_pitch: usize, ptr: Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                88 clEnqueueCopyBufferRect(queue: Queue<'a>, src_buffer: Memory<'a>,
                    dst_buffer: Memory<'a>, src_origin: *const usize, dst_origin: *const usize,
                    region: *const usize, src_row_pitch: usize, src_slice_pitch: usize,
                    dst_row_pitch: usize, dst_slice_pitch: usize, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                89 clCreateSubDevicesEXT(in_device: Device<'a>, properties: Opaque,
                    num_entries: u32, out_devices: *mut Device<'a>,
                    num_devices: *mut u32) -> Status;
                90 clRetainDeviceEXT(device: Device<'a>) -> Status;
                91 clReleaseDeviceEXT(device: Device<'a>) -> Status;
                92 clCreateEventFromGLsyncKHR(context: Context<'a>,
                    sync: Opaque; status) -> Event<'a>;
                93 clCreateSubDevices(in_device: Device<'a>, properties: Opaque, num_devices: u32,
                    out_devices: *mut Device<'a>, num_devices_ret: *mut u32) -> Status;
                94 clRetainDevice(device: Device<'a>) -> Status;
                95 clReleaseDevice(device: Device<'a>) -> Status;
                96 clCreateImage(context: Context<'a>, flags: u64, image_format: Opaque,
                    image_desc: Opaque, host_ptr: Opaque; status) -> Memory<'a>;
                97 clCreateProgramWithBuiltInKernels(context: Context<'a>, num_devices: u32,
                    device_list: *const Device<'a>, kernel_names: Text<'a>; status) -> Program<'a>;
                98 clCompileProgram(program: Program<'a>, num_devices: u32,
                    device_list: *const Device<'a>, options: Text<'a>, num_input_headers: u32,
                    input_headers: *const Program<'a>, header_include_names: *const Opaque,
                    notify: Opaque, data: Opaque) -> Status;
                99 clLinkProgram(context: Context<'a>, num_devices: u32,
                    device_list: *const Device<'a>, options: Text<'a>, num_input_programs: u32,
                    input_programs: *const Program<'a>, notify: Opaque,
                    data: Opaque; status) -> Program<'a>;
                100 clUnloadPlatformCompiler(platform: Platform<'a>) -> Status;
                101 clGetKernelArgInfo(kernel: Kernel<'a>, arg_index: u32, name: u32, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                102 clEnqueueFillBuffer(queue: Queue<'a>, buffer: Memory<'a>, pattern: Opaque,
                    pattern_size: usize, offset: usize, size: usize, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                103 clEnqueueFillImage(queue: Queue<'a>, image: Memory<'a>, fill_color: Opaque,
                    origin: *const usize, region: *const usize, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                104 clEnqueueMigrateMemObjects(queue: Queue<'a>, num_mem_objects: u32,
                    mem_objects: *const Memory<'a>, flags: u64, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                105 clEnqueueMarkerWithWaitList(queue: Queue<'a>, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                106 clEnqueueBarrierWithWaitList(queue: Queue<'a>, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                107 clGetExtensionFunctionAddressForPlatform(platform: Platform<'a>,
                    func_name: Text<'a>) -> Opaque;
                108 clCreateFromGLTexture(context: Context<'a>, flags: u64, target: u32,
                    miplevel: i32, texture: u32; status) -> Memory<'a>;
                119 clCreateFromEGLImageKHR(context: Context<'a>, egldisplay: Opaque,
                    eglimage: Opaque, flags: u64, properties: Opaque; status) -> Memory<'a>;
                120 clEnqueueAcquireEGLObjectsKHR(queue: Queue<'a>, num_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                121 clEnqueueReleaseEGLObjectsKHR(queue: Queue<'a>, num_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                122 clCreateEventFromEGLSyncKHR(context: Context<'a>, sync: Opaque,
                    display: Opaque; status) -> Event<'a>;
                123 clCreateCommandQueueWithProperties(context: Context<'a>, device: Device<'a>,
                    properties: *const u64; status) -> Queue<'a>;
                124 clCreatePipe(context: Context<'a>, flags: u64, pipe_packet_size: u32,
                    pipe_max_packets: u32, properties: Opaque; status) -> Memory<'a>;
                125 clGetPipeInfo(pipe: Memory<'a>, name: u32, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                126 clSVMAlloc(context: Context<'a>, flags: u64, size: usize,
                    alignment: u32) -> Opaque;
                127 clSVMFree(context: Context<'a>, svm_pointer: Opaque) -> ();
                128 clEnqueueSVMFree(queue: Queue<'a>, num_svm_pointers: u32,
                    svm_pointers: *const Opaque, pfn_free_func: Opaque, data: Opaque,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                129 clEnqueueSVMMemcpy(queue: Queue<'a>, blocking: u32, dst_ptr: Opaque,
                    src_ptr: Opaque, size: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                130 clEnqueueSVMMemFill(queue: Queue<'a>, svm_ptr: Opaque, pattern: Opaque,
                    pattern_size: usize, size: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                131 clEnqueueSVMMap(queue: Queue<'a>, blocking: u32, flags: u64, svm_ptr: Opaque,
                    size: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                132 clEnqueueSVMUnmap(queue: Queue<'a>, svm_ptr: Opaque, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                133 clCreateSamplerWithProperties(context: Context<'a>,
                    sampler_properties: Opaque; status) -> Sampler<'a>;
                134 clSetKernelArgSVMPointer(kernel: Kernel<'a>, arg_index: u32,
                    arg_value: Opaque) -> Status;
                135 clSetKernelExecInfo(kernel: Kernel<'a>, name: u32, size: usize,
                    value: *mut c_void) -> Status;
                136 clGetKernelSubGroupInfoKHR(in_kernel: Kernel<'a>, in_device: Device<'a>,
                    name: u32, input_value_size: usize, input_value: Opaque, size: usize,
                    value: *mut c_void, size_out: *mut usize) -> Status;
                137 clCloneKernel(source_kernel: Kernel<'a>; status) -> Kernel<'a>;
                138 clCreateProgramWithIL(context: Context<'a>, il: Opaque,
                    length: usize; status) -> Program<'a>;
                139 clEnqueueSVMMigrateMem(queue: Queue<'a>, num_svm_pointers: u32,
                    svm_pointers: *const Opaque, sizes: *const usize, flags: u64, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                140 clGetDeviceAndHostTimer(device: Device<'a>, device_timestamp: Opaque,
                    host_timestamp: Opaque) -> Status;
                141 clGetHostTimer(device: Device<'a>, host_timestamp: Opaque) -> Status;
                142 clGetKernelSubGroupInfo(kernel: Kernel<'a>, device: Device<'a>, name: u32,
                    input_value_size: usize, input_value: Opaque, size: usize, value: *mut c_void,
                    size_out: *mut usize) -> Status;
                143 clSetDefaultDeviceCommandQueue(context: Context<'a>, device: Device<'a>,
                    queue: Queue<'a>) -> Status;
                144 clSetProgramReleaseCallback(program: Program<'a>, notify: Opaque,
                    data: Opaque) -> Status;
                145 clSetProgramSpecializationConstant(program: Program<'a>, spec_id: u32,
                    spec_size: usize, spec_value: Opaque) -> Status;
                146 clCreateBufferWithProperties(context: Context<'a>, properties: Opaque,
                    flags: u64, size: usize, host_ptr: Opaque; status) -> Memory<'a>;
                147 clCreateImageWithProperties(context: Context<'a>, properties: Opaque,
                    flags: u64, image_format: Opaque, image_desc: Opaque,
                    host_ptr: Opaque; status) -> Memory<'a>;
                148 clSetContextDestructorCallback(context: Context<'a>, notify: Opaque,
                    data: Opaque) -> Status;
            }
            extensions {
                149 clCreateCommandQueueWithPropertiesKHR(context: Context<'a>, device: Device<'a>,
                    properties: *const u64; status) -> Queue<'a>;
                150 clCreateProgramWithILKHR(context: Context<'a>, il: Opaque,
                    length: usize; status) -> Program<'a>;
                151 clTerminateContextKHR(context: Context<'a>) -> Status;
                152 clGetKernelSuggestedLocalWorkSizeKHR(queue: Queue<'a>, kernel: Kernel<'a>,
                    dimensions: u32, offset: *const usize, global: *const usize,
                    suggested_local_work_size: *mut usize) -> Status;
                153 clCreateCommandBufferKHR(num_queues: u32, queues: *const Queue<'a>,
                    properties: Opaque; status) -> Opaque;
                154 clFinalizeCommandBufferKHR(command_buffer: Opaque) -> Status;
                155 clRetainCommandBufferKHR(command_buffer: Opaque) -> Status;
                156 clReleaseCommandBufferKHR(command_buffer: Opaque) -> Status;
                157 clEnqueueCommandBufferKHR(num_queues: u32, queues: *mut Queue<'a>,
                    command_buffer: Opaque, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                158 clCreateSemaphoreWithPropertiesKHR(context: Context<'a>,
                    sema_props: Opaque; status) -> Opaque;
                159 clRetainSemaphoreKHR(sema_object: Opaque) -> Status;
                160 clReleaseSemaphoreKHR(sema_object: Opaque) -> Status;
                161 clEnqueueWaitSemaphoresKHR(queue: Queue<'a>, num_sema_objects: u32,
                    sema_objects: Opaque, sema_payload_list: Opaque, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                162 clEnqueueSignalSemaphoresKHR(queue: Queue<'a>, num_sema_objects: u32,
                    sema_objects: Opaque, sema_payload_list: Opaque, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                163 clEnqueueAcquireExternalMemObjectsKHR(queue: Queue<'a>, num_mem_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                164 clEnqueueReleaseExternalMemObjectsKHR(queue: Queue<'a>, num_mem_objects: u32,
                    mem_objects: *const Memory<'a>, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                165 clEnqueueMigrateMemObjectEXT(queue: Queue<'a>, num_mem_objects: u32,
                    mem_objects: *const Memory<'a>, flags: u64, wait_count: u32,
                    waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                166 clEnqueueCopyBufferP2PAMD(queue: Queue<'a>, src_buffer: Memory<'a>,
                    dst_buffer: Memory<'a>, src_offset: usize, dst_offset: usize, size: usize,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                167 clCreateBufferWithPropertiesINTEL(context: Context<'a>, properties: Opaque,
                    flags: u64, size: usize, host_ptr: Opaque; status) -> Memory<'a>;
                168 clHostMemAllocINTEL(context: Context<'a>, properties: Opaque, size: usize,
                    alignment: u32; status) -> Opaque;
                169 clDeviceMemAllocINTEL(context: Context<'a>, device: Device<'a>,
                    properties: Opaque, size: usize, alignment: u32; status) -> Opaque;
                170 clSharedMemAllocINTEL(context: Context<'a>, device: Device<'a>,
                    properties: Opaque, size: usize, alignment: u32; status) -> Opaque;
                171 clMemFreeINTEL(context: Context<'a>, ptr: Opaque) -> Status;
                172 clMemBlockingFreeINTEL(context: Context<'a>, ptr: Opaque) -> Status;
                173 clSetKernelArgMemPointerINTEL(kernel: Kernel<'a>, arg_index: u32,
                    arg_value: Opaque) -> Status;
                174 clEnqueueMemcpyINTEL(queue: Queue<'a>, blocking: u32, dst_ptr: Opaque,
                    src_ptr: Opaque, size: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                175 clEnqueueMemFillINTEL(queue: Queue<'a>, dst_ptr: Opaque, pattern: Opaque,
                    pattern_size: usize, size: usize, wait_count: u32, waits: *const Event<'a>,
                    event: *mut Event<'a>) -> Status;
                176 clEnqueueMemsetINTEL(queue: Queue<'a>, dst_ptr: Opaque, value: i32, size: usize,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                177 clEnqueueMigrateMemINTEL(queue: Queue<'a>, ptr: Opaque, size: usize, flags: u64,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
                178 clEnqueueMemAdviseINTEL(queue: Queue<'a>, ptr: Opaque, size: usize, advice: u32,
                    wait_count: u32, waits: *const Event<'a>, event: *mut Event<'a>) -> Status;
            }
        }
    };
}
