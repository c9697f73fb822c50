//! The calls that are only timed.

use super::hook::hook;

hook!(
    clFlush, clSetKernelArgSVMPointer, clSetKernelArgMemPointerINTEL, clSetKernelExecInfo => {
    class: Launch,
});

hook!(
    clGetPlatformInfo, clGetDeviceInfo, clRetainContext, clReleaseContext, clGetContextInfo,
    clGetSupportedImageFormats, clGetMemObjectInfo, clGetImageInfo, clCreateSampler,
    clRetainSampler, clReleaseSampler, clGetSamplerInfo, clRetainProgram, clReleaseProgram,
    clUnloadCompiler, clGetProgramInfo, clGetProgramBuildInfo, clRetainKernel, clReleaseKernel,
    clGetKernelInfo, clGetKernelWorkGroupInfo, clRetainEvent, clReleaseEvent,
    clGetExtensionFunctionAddress, clGetGLObjectInfo, clGetGLTextureInfo, clGetGLContextInfoKHR,
    clSetEventCallback, clSetMemObjectDestructorCallback, clCreateUserEvent, clRetainDeviceEXT,
    clReleaseDeviceEXT, clCreateEventFromGLsyncKHR, clRetainDevice, clReleaseDevice,
    clUnloadPlatformCompiler, clGetKernelArgInfo, clGetExtensionFunctionAddressForPlatform,
    clCreateEventFromEGLSyncKHR, clGetPipeInfo, clCreateSamplerWithProperties,
    clGetKernelSubGroupInfoKHR, clGetDeviceAndHostTimer, clGetHostTimer, clGetKernelSubGroupInfo,
    clSetDefaultDeviceCommandQueue, clSetProgramReleaseCallback, clSetContextDestructorCallback,
    clTerminateContextKHR, clGetKernelSuggestedLocalWorkSizeKHR, clCreateCommandBufferKHR,
    clFinalizeCommandBufferKHR, clRetainCommandBufferKHR, clReleaseCommandBufferKHR,
    clCreateSemaphoreWithPropertiesKHR, clRetainSemaphoreKHR, clReleaseSemaphoreKHR => {
});
