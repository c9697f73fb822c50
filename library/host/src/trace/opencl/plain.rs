//! The calls that are only timed.

use super::hook::hook;

// Any of these may be the first call, in which the loader starts.
hook!(clGetPlatformInfo, clGetExtensionFunctionAddress => {
    class: Startup,
});

hook!(
    clFlush, clSetKernelArgSVMPointer, clSetKernelArgMemPointerINTEL, clSetKernelExecInfo => {
    class: Launch,
    short: |_, _, _| true, |_| true,
});

hook!(
    clRetainEvent, clReleaseEvent, clGetKernelInfo, clGetMemObjectInfo, clGetImageInfo,
    clGetDeviceInfo, clGetContextInfo, clGetKernelWorkGroupInfo, clGetKernelArgInfo,
    clRetainProgram, clReleaseProgram, clRetainDevice, clReleaseDevice => {
    short: |_, _, _| true, |_| true,
});

hook!(
    clGetSupportedImageFormats, clCreateSampler, clRetainSampler, clReleaseSampler,
    clGetSamplerInfo, clUnloadCompiler, clGetProgramInfo, clGetProgramBuildInfo,
    clGetGLObjectInfo, clGetGLTextureInfo, clGetGLContextInfoKHR,
    clSetMemObjectDestructorCallback, clRetainDeviceEXT,
    clReleaseDeviceEXT, clCreateEventFromGLsyncKHR,
    clUnloadPlatformCompiler, clGetExtensionFunctionAddressForPlatform,
    clCreateEventFromEGLSyncKHR, clGetPipeInfo, clCreateSamplerWithProperties,
    clGetKernelSubGroupInfoKHR, clGetDeviceAndHostTimer, clGetHostTimer, clGetKernelSubGroupInfo,
    clSetDefaultDeviceCommandQueue, clSetProgramReleaseCallback, clSetContextDestructorCallback,
    clTerminateContextKHR, clGetKernelSuggestedLocalWorkSizeKHR, clCreateCommandBufferKHR,
    clFinalizeCommandBufferKHR, clRetainCommandBufferKHR, clReleaseCommandBufferKHR,
    clCreateSemaphoreWithPropertiesKHR, clRetainSemaphoreKHR, clReleaseSemaphoreKHR => {
});
