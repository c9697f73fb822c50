//! The calls that are only timed.

use super::hook::hook;

// Any of these may be the first call, in which the loader starts.
hook!(clGetPlatformInfo, clGetExtensionFunctionAddress => {
    class: Startup,
});

hook!(
    clFlush, clSetKernelArgSVMPointer, clSetKernelArgMemPointerINTEL, clSetKernelExecInfo => {
    class: Launch,
    short: |_, _, _| true, true,
});

hook!(clRetainEvent, clReleaseEvent, clGetKernelInfo, clGetMemObjectInfo => {
    short: |_, _, _| true, true,
});

hook!(
    clGetDeviceInfo, clGetContextInfo,
    clGetSupportedImageFormats, clGetImageInfo, clCreateSampler,
    clRetainSampler, clReleaseSampler, clGetSamplerInfo, clRetainProgram, clReleaseProgram,
    clUnloadCompiler, clGetProgramInfo, clGetProgramBuildInfo,
    clGetKernelWorkGroupInfo,
    clGetGLObjectInfo, clGetGLTextureInfo, clGetGLContextInfoKHR,
    clSetMemObjectDestructorCallback, clRetainDeviceEXT,
    clReleaseDeviceEXT, clCreateEventFromGLsyncKHR, clRetainDevice, clReleaseDevice,
    clUnloadPlatformCompiler, clGetKernelArgInfo, clGetExtensionFunctionAddressForPlatform,
    clCreateEventFromEGLSyncKHR, clGetPipeInfo, clCreateSamplerWithProperties,
    clGetKernelSubGroupInfoKHR, clGetDeviceAndHostTimer, clGetHostTimer, clGetKernelSubGroupInfo,
    clSetDefaultDeviceCommandQueue, clSetProgramReleaseCallback, clSetContextDestructorCallback,
    clTerminateContextKHR, clGetKernelSuggestedLocalWorkSizeKHR, clCreateCommandBufferKHR,
    clFinalizeCommandBufferKHR, clRetainCommandBufferKHR, clReleaseCommandBufferKHR,
    clCreateSemaphoreWithPropertiesKHR, clRetainSemaphoreKHR, clReleaseSemaphoreKHR => {
});
