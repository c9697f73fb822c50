//! The calls that touch no command, queue or event.

use super::hook::hook;
use wavemeter_opencl::Status;
use wavemeter_recording::Fact;

// A search that found nothing explains an empty report.
hook!(clGetPlatformIDs, clGetDeviceIDs => {
    after: |_, around, _, outcome| {
        if let Status::CL_DEVICE_NOT_FOUND | Status::CL_PLATFORM_NOT_FOUND_KHR = outcome.status() {
            around.tracer.session.note(Fact::NoDevice);
        }
    },
});

hook!(
    clGetPlatformInfo, clGetDeviceInfo, clCreateContext, clCreateContextFromType, clRetainContext,
    clReleaseContext, clGetContextInfo, clCreateBuffer, clCreateImage2D, clCreateImage3D,
    clRetainMemObject, clReleaseMemObject, clGetSupportedImageFormats, clGetMemObjectInfo,
    clGetImageInfo, clCreateSampler, clRetainSampler, clReleaseSampler, clGetSamplerInfo,
    clCreateProgramWithSource, clCreateProgramWithBinary, clRetainProgram, clReleaseProgram,
    clBuildProgram, clUnloadCompiler, clGetProgramInfo, clGetProgramBuildInfo, clCreateKernel,
    clCreateKernelsInProgram, clRetainKernel, clSetKernelArg, clGetKernelInfo,
    clGetKernelWorkGroupInfo, clRetainEvent, clReleaseEvent, clFlush, clGetExtensionFunctionAddress,
    clCreateFromGLBuffer, clCreateFromGLTexture2D, clCreateFromGLTexture3D,
    clCreateFromGLRenderbuffer, clGetGLObjectInfo, clGetGLTextureInfo, clGetGLContextInfoKHR,
    clSetEventCallback, clCreateSubBuffer, clSetMemObjectDestructorCallback, clCreateUserEvent,
    clSetUserEventStatus, clCreateSubDevicesEXT, clRetainDeviceEXT, clReleaseDeviceEXT,
    clCreateEventFromGLsyncKHR, clCreateSubDevices, clRetainDevice, clReleaseDevice, clCreateImage,
    clCreateProgramWithBuiltInKernels, clCompileProgram, clLinkProgram, clUnloadPlatformCompiler,
    clGetKernelArgInfo, clGetExtensionFunctionAddressForPlatform, clCreateFromGLTexture,
    clCreateFromEGLImageKHR, clCreateEventFromEGLSyncKHR, clCreatePipe, clGetPipeInfo, clSVMAlloc,
    clSVMFree, clCreateSamplerWithProperties, clSetKernelArgSVMPointer, clSetKernelExecInfo,
    clGetKernelSubGroupInfoKHR, clCloneKernel, clCreateProgramWithIL, clGetDeviceAndHostTimer,
    clGetHostTimer, clGetKernelSubGroupInfo, clSetDefaultDeviceCommandQueue,
    clSetProgramReleaseCallback, clSetProgramSpecializationConstant, clCreateBufferWithProperties,
    clCreateImageWithProperties, clSetContextDestructorCallback, clCreateProgramWithILKHR,
    clTerminateContextKHR, clGetKernelSuggestedLocalWorkSizeKHR, clCreateCommandBufferKHR,
    clFinalizeCommandBufferKHR, clRetainCommandBufferKHR, clReleaseCommandBufferKHR,
    clCreateSemaphoreWithPropertiesKHR, clRetainSemaphoreKHR, clReleaseSemaphoreKHR,
    clCreateBufferWithPropertiesINTEL, clHostMemAllocINTEL, clDeviceMemAllocINTEL,
    clSharedMemAllocINTEL, clMemFreeINTEL, clMemBlockingFreeINTEL, clSetKernelArgMemPointerINTEL => {}
);
