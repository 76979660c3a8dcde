package cuda

// A symbol is a function of the driver.
type symbol struct {
	name string
	addr uintptr // set once, by loadDriver
}

var symbols []*symbol

func need(name string) *symbol {
	s := &symbol{name: name}
	symbols = append(symbols, s)
	return s
}

// The names are those that cuda.h of CUDA 12 binds. The driver also exports the unversioned
// name of each _v2 function, with other arguments or behaviour: cuMemAlloc takes 32-bit sizes.
var (
	cuInit             = need("cuInit")
	cuDriverGetVersion = need("cuDriverGetVersion")
	cuGetErrorName     = need("cuGetErrorName")

	cuDeviceGetCount          = need("cuDeviceGetCount")
	cuDeviceGet               = need("cuDeviceGet")
	cuDeviceGetName           = need("cuDeviceGetName")
	cuDeviceGetUUID           = need("cuDeviceGetUuid_v2") // tells the instances of a divided GPU apart
	cuDeviceGetAttribute      = need("cuDeviceGetAttribute")
	cuDeviceTotalMem          = need("cuDeviceTotalMem_v2")
	cuDeviceCanAccessPeer     = need("cuDeviceCanAccessPeer")
	cuDevicePrimaryCtxRetain  = need("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease = need("cuDevicePrimaryCtxRelease_v2")
	cuCtxPushCurrent          = need("cuCtxPushCurrent_v2")
	cuCtxPopCurrent           = need("cuCtxPopCurrent_v2")
	cuCtxSynchronize          = need("cuCtxSynchronize")
	cuCtxEnablePeerAccess     = need("cuCtxEnablePeerAccess")

	cuMemGetInfo              = need("cuMemGetInfo_v2")
	cuMemAlloc                = need("cuMemAlloc_v2")
	cuMemAllocManaged         = need("cuMemAllocManaged")
	cuMemFree                 = need("cuMemFree_v2")
	cuMemHostAlloc            = need("cuMemHostAlloc")
	cuMemFreeHost             = need("cuMemFreeHost")
	cuMemHostRegister         = need("cuMemHostRegister_v2")
	cuMemHostUnregister       = need("cuMemHostUnregister")
	cuMemHostGetDevicePointer = need("cuMemHostGetDevicePointer_v2")
	cuMemAdvise               = need("cuMemAdvise")
	cuMemPrefetchAsync        = need("cuMemPrefetchAsync")
	cuPointerGetAttributes    = need("cuPointerGetAttributes")
	cuIpcGetMemHandle         = need("cuIpcGetMemHandle")
	cuIpcOpenMemHandle        = need("cuIpcOpenMemHandle_v2")
	cuIpcCloseMemHandle       = need("cuIpcCloseMemHandle")

	cuMemGetAllocationGranularity = need("cuMemGetAllocationGranularity")
	cuMemAddressReserve           = need("cuMemAddressReserve")
	cuMemAddressFree              = need("cuMemAddressFree")
	cuMemCreate                   = need("cuMemCreate")
	cuMemRelease                  = need("cuMemRelease")
	cuMemMap                      = need("cuMemMap")
	cuMemUnmap                    = need("cuMemUnmap")
	cuMemSetAccess                = need("cuMemSetAccess")

	cuMemcpyAsync    = need("cuMemcpyAsync")
	cuMemsetD8Async  = need("cuMemsetD8Async")
	cuMemsetD16Async = need("cuMemsetD16Async")
	cuMemsetD32Async = need("cuMemsetD32Async")

	cuStreamCreate       = need("cuStreamCreate")
	cuStreamDestroy      = need("cuStreamDestroy_v2")
	cuStreamGetCtx       = need("cuStreamGetCtx")
	cuStreamQuery        = need("cuStreamQuery")
	cuStreamSynchronize  = need("cuStreamSynchronize")
	cuStreamWaitEvent    = need("cuStreamWaitEvent")
	cuStreamWaitValue32  = need("cuStreamWaitValue32_v2")
	cuStreamWriteValue32 = need("cuStreamWriteValue32_v2")
	cuEventCreate        = need("cuEventCreate")
	cuEventDestroy       = need("cuEventDestroy_v2")
	cuEventRecord        = need("cuEventRecord")
	cuEventQuery         = need("cuEventQuery")

	cuModuleLoadData    = need("cuModuleLoadData")
	cuModuleUnload      = need("cuModuleUnload")
	cuModuleGetFunction = need("cuModuleGetFunction")
	cuLaunchKernel      = need("cuLaunchKernel")
)
