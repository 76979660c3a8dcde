package cuda

// A symbol is a function of the driver.
type symbol struct {
	name string
	addr uintptr // set once, by loadDriver

	optional     bool // addr stays 0 if the driver lacks it
	captureSafe  bool // it may be called while any thread captures a stream, in any mode
	findsContext bool // from its stream or event, where the driver findsContexts
	submits      bool // it queues work on a stream, and so needs the submitLock
}

var symbols []*symbol

func need(name string) *symbol {
	s := &symbol{name: name}
	symbols = append(symbols, s)
	return s
}

func needSafe(name string) *symbol {
	s := need(name)
	s.captureSafe = true
	return s
}

func onHandle(s *symbol) *symbol {
	s.findsContext = true
	return s
}

func submits(s *symbol) *symbol {
	s.submits = true
	return s
}

func want(name string) *symbol {
	s := need(name)
	s.optional = true
	return s
}

// The names are those that cuda.h of CUDA 12 binds. The driver also exports the unversioned
// name of each _v2 function, with other arguments or behaviour: cuMemAlloc takes 32-bit sizes.
var (
	cuInit             = need("cuInit")
	cuDriverGetVersion = need("cuDriverGetVersion")
	cuGetErrorName     = needSafe("cuGetErrorName")

	cuDeviceGetCount          = need("cuDeviceGetCount")
	cuDeviceGet               = need("cuDeviceGet")
	cuDeviceGetName           = need("cuDeviceGetName")
	cuDeviceGetUUID           = need("cuDeviceGetUuid_v2") // tells the instances of a divided GPU apart
	cuDeviceGetAttribute      = need("cuDeviceGetAttribute")
	cuDeviceTotalMem          = need("cuDeviceTotalMem_v2")
	cuDeviceCanAccessPeer     = need("cuDeviceCanAccessPeer")
	cuDevicePrimaryCtxRetain  = need("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease = need("cuDevicePrimaryCtxRelease_v2")
	cuCtxPushCurrent          = needSafe("cuCtxPushCurrent_v2")
	cuCtxPopCurrent           = needSafe("cuCtxPopCurrent_v2")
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
	cuMemPrefetchAsync        = submits(need("cuMemPrefetchAsync"))
	cuPointerGetAttributes    = needSafe("cuPointerGetAttributes")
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

	cuMemcpyAsync    = submits(needSafe("cuMemcpyAsync"))
	cuMemsetD8Async  = submits(onHandle(needSafe("cuMemsetD8Async")))
	cuMemsetD16Async = submits(onHandle(needSafe("cuMemsetD16Async")))
	cuMemsetD32Async = submits(onHandle(needSafe("cuMemsetD32Async")))

	cuStreamCreate       = need("cuStreamCreate")
	cuStreamDestroy      = need("cuStreamDestroy_v2")
	cuStreamGetCtx       = need("cuStreamGetCtx")
	cuStreamQuery        = onHandle(need("cuStreamQuery"))
	cuStreamSynchronize  = need("cuStreamSynchronize")
	cuStreamWaitEvent    = submits(needSafe("cuStreamWaitEvent"))
	cuStreamWaitValue32  = submits(onHandle(needSafe("cuStreamWaitValue32_v2")))
	cuStreamWriteValue32 = submits(onHandle(needSafe("cuStreamWriteValue32_v2")))
	cuStreamBatchMemOp   = submits(onHandle(needSafe("cuStreamBatchMemOp_v2")))
	cuEventElapsedTime   = need("cuEventElapsedTime")
	cuEventCreate        = need("cuEventCreate")
	cuEventDestroy       = need("cuEventDestroy_v2")
	cuEventRecord        = submits(onHandle(needSafe("cuEventRecord")))
	cuEventQuery         = onHandle(need("cuEventQuery"))

	cuThreadExchangeStreamCaptureMode = needSafe("cuThreadExchangeStreamCaptureMode")
	cuStreamBeginCapture              = need("cuStreamBeginCapture_v2")
	cuStreamEndCapture                = need("cuStreamEndCapture")
	cuStreamGetCaptureInfo            = onHandle(needSafe("cuStreamGetCaptureInfo_v2"))
	cuGraphInstantiate                = need("cuGraphInstantiateWithFlags")
	cuGraphLaunch                     = submits(needSafe("cuGraphLaunch"))
	cuGraphDestroy                    = need("cuGraphDestroy")
	cuGraphExecDestroy                = need("cuGraphExecDestroy")

	cuFuncGetParamInfo  = want("cuFuncGetParamInfo") // since CUDA 12.4
	cuFuncSetAttribute  = need("cuFuncSetAttribute")
	cuModuleLoadData    = need("cuModuleLoadData")
	cuModuleLoadDataEx  = need("cuModuleLoadDataEx")
	cuModuleUnload      = need("cuModuleUnload")
	cuModuleGetFunction = need("cuModuleGetFunction")
	cuLaunchKernel      = submits(onHandle(needSafe("cuLaunchKernel")))
)
