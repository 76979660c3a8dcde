package opencl

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A status is the cl_int that a function returns, or the execution status of an event.
type status int32

const (
	success                    status = 0 // and CL_COMPLETE
	deviceNotFound             status = -1
	memObjectAllocationFailure status = -4
	outOfResources             status = -5
	outOfHostMemory            status = -6
	buildProgramFailure        status = -11
	invalidValue               status = -30
	platformNotFound           status = -1001
)

// statusNames has the statuses that a program can meet without a fault of this package.
var statusNames = map[status]string{
	-2: "CL_DEVICE_NOT_AVAILABLE", -3: "CL_COMPILER_NOT_AVAILABLE",
	memObjectAllocationFailure: "CL_MEM_OBJECT_ALLOCATION_FAILURE", outOfResources: "CL_OUT_OF_RESOURCES", outOfHostMemory: "CL_OUT_OF_HOST_MEMORY",
	buildProgramFailure: "CL_BUILD_PROGRAM_FAILURE", -12: "CL_MAP_FAILURE", -14: "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
	invalidValue: "CL_INVALID_VALUE", -33: "CL_INVALID_DEVICE", -34: "CL_INVALID_CONTEXT", -36: "CL_INVALID_COMMAND_QUEUE",
	-42: "CL_INVALID_BINARY", -54: "CL_INVALID_WORK_GROUP_SIZE", -59: "CL_INVALID_OPERATION", -61: "CL_INVALID_BUFFER_SIZE",
	platformNotFound: "CL_PLATFORM_NOT_FOUND_KHR",
}

// A callError is the failure of a function, or of queued work.
type callError struct {
	function string
	status   status
}

func (e *callError) Error() string {
	if name, ok := statusNames[e.status]; ok {
		return e.function + ": " + name
	}
	return fmt.Sprintf("%s: OpenCL error %d", e.function, e.status)
}

// Unwrap returns the error of package driver that the status stands for, if there is one.
func (e *callError) Unwrap() error {
	if e.status == memObjectAllocationFailure || e.status == outOfHostMemory {
		return driver.ErrOutOfMemory
	}
	return nil
}

func isStatus(err error, s status) bool {
	e, ok := errors.AsType[*callError](err)
	return ok && e.status == s
}
