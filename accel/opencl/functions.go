package opencl

// A function is an entry point of the loader, or of a platform's extension.
type function struct {
	name string
	addr uintptr
}

// functions lists those of the loader, whose addresses bind sets.
var functions []*function

func declare(name string) *function {
	f := &function{name: name}
	functions = append(functions, f)
	return f
}

var (
	clGetPlatformIDs      = declare("clGetPlatformIDs")
	clGetPlatformInfo     = declare("clGetPlatformInfo")
	clGetDeviceIDs        = declare("clGetDeviceIDs")
	clGetDeviceInfo       = declare("clGetDeviceInfo")
	clGetExtensionAddress = declare("clGetExtensionFunctionAddressForPlatform")
	clCreateContext       = declare("clCreateContext")
	clReleaseContext      = declare("clReleaseContext")

	clCreateQueue  = declare("clCreateCommandQueueWithProperties")
	clGetQueueInfo = declare("clGetCommandQueueInfo")
	clRetainQueue  = declare("clRetainCommandQueue")
	clReleaseQueue = declare("clReleaseCommandQueue")
	clFlush        = declare("clFlush")
	clFinish       = declare("clFinish")

	clEnqueueMarker         = declare("clEnqueueMarkerWithWaitList")
	clEnqueueBarrier        = declare("clEnqueueBarrierWithWaitList")
	clCreateUserEvent       = declare("clCreateUserEvent")
	clSetUserEventStatus    = declare("clSetUserEventStatus")
	clGetEventInfo          = declare("clGetEventInfo")
	clGetEventProfilingInfo = declare("clGetEventProfilingInfo")
	clWaitForEvents         = declare("clWaitForEvents")
	clRetainEvent           = declare("clRetainEvent")
	clReleaseEvent          = declare("clReleaseEvent")

	clSVMAlloc              = declare("clSVMAlloc")
	clSVMFree               = declare("clSVMFree")
	clEnqueueSVMMemcpy      = declare("clEnqueueSVMMemcpy")
	clCreateBuffer          = declare("clCreateBuffer")
	clEnqueueMapBuffer      = declare("clEnqueueMapBuffer")
	clEnqueueUnmapMemObject = declare("clEnqueueUnmapMemObject")
	clReleaseMemObject      = declare("clReleaseMemObject")

	clCreateProgramWithSource = declare("clCreateProgramWithSource")
	clCreateProgramWithBinary = declare("clCreateProgramWithBinary")
	clBuildProgram            = declare("clBuildProgram")
	clGetProgramInfo          = declare("clGetProgramInfo")
	clGetProgramBuildInfo     = declare("clGetProgramBuildInfo")
	clReleaseProgram          = declare("clReleaseProgram")
	clCreateKernel            = declare("clCreateKernel")
	clSetKernelArg            = declare("clSetKernelArg")
	clSetKernelExecInfo       = declare("clSetKernelExecInfo")
	clEnqueueNDRangeKernel    = declare("clEnqueueNDRangeKernel")
	clReleaseKernel           = declare("clReleaseKernel")
)
