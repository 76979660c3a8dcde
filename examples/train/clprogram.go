package main

import (
	"fmt"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/gompirun/gompi/accel"
)

// A clProgram holds OpenCL kernels, and launches them on gompi's streams. A program that has OpenCL bindings
// needs from gompi only what this does: Stream.Handle, which is a queue, and Buffer.Addr.
type clProgram struct {
	mu      sync.Mutex // a kernel's arguments are part of its state
	kernels map[string]uintptr

	setPointer func(kernel uintptr, index uint32, addr uintptr) int32
	setNumber  func(kernel uintptr, index uint32, size uintptr, value *uint32) int32
	enqueue    func(queue, kernel uintptr, dimensions uint32, offset, global, local *uintptr, waits uint32, waitList, event *uintptr) int32
}

// buildCLProgram compiles a source in the context of a device, for as long as the process lasts.
func buildCLProgram(d *accel.Device, source string, names ...string) (*clProgram, error) {
	const queueContext, queueDevice, devicePlatform, deviceUSM = 0x1090, 0x1091, 0x1031, 0x4191
	s, err := d.DefaultStream()
	if err != nil {
		return nil, err
	}
	loader, err := purego.Dlopen("libOpenCL.so.1", purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	var queueInfo, deviceInfo func(handle uintptr, name uint32, size uintptr, value, length *uintptr) int32
	var extension func(platform uintptr, name string) uintptr
	var create func(context uintptr, count uint32, sources **byte, lengths *uintptr, status *int32) uintptr
	var build func(program uintptr, count uint32, devices *uintptr, options string, notify, data uintptr) int32
	var createKernel func(program uintptr, name string, status *int32) uintptr
	p := &clProgram{kernels: map[string]uintptr{}}
	purego.RegisterLibFunc(&queueInfo, loader, "clGetCommandQueueInfo")
	purego.RegisterLibFunc(&deviceInfo, loader, "clGetDeviceInfo")
	purego.RegisterLibFunc(&extension, loader, "clGetExtensionFunctionAddressForPlatform")
	purego.RegisterLibFunc(&create, loader, "clCreateProgramWithSource")
	purego.RegisterLibFunc(&build, loader, "clBuildProgram")
	purego.RegisterLibFunc(&createKernel, loader, "clCreateKernel")
	purego.RegisterLibFunc(&p.setPointer, loader, "clSetKernelArgSVMPointer")
	purego.RegisterLibFunc(&p.setNumber, loader, "clSetKernelArg")
	purego.RegisterLibFunc(&p.enqueue, loader, "clEnqueueNDRangeKernel")

	// A query that fails leaves a handle of 0, which the build refuses.
	var context, device, platform, hasUSM uintptr
	queueInfo(s.Handle(), queueContext, 8, &context, nil)
	queueInfo(s.Handle(), queueDevice, 8, &device, nil)
	deviceInfo(device, devicePlatform, 8, &platform, nil)
	deviceInfo(device, deviceUSM, 8, &hasUSM, nil)
	if hasUSM != 0 {
		purego.RegisterFunc(&p.setPointer, extension(platform, "clSetKernelArgMemPointerINTEL"))
	}

	text := &append([]byte(source), 0)[0]
	program := create(context, 1, &text, nil, nil)
	status := build(program, 1, &device, "", 0, 0)
	for i := 0; i < len(names) && status == 0; i++ {
		p.kernels[names[i]] = createKernel(program, names[i], &status)
	}
	return p, clError("building the kernels", status)
}

// launch queues a kernel of so many work-items, whose parameters are pointers and then 32-bit numbers.
func (p *clProgram) launch(s *accel.Stream, name string, items int, pointers []uintptr, numbers ...uint32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	kernel, global, status := p.kernels[name], uintptr(items), int32(0)
	for i := 0; i < len(pointers) && status == 0; i++ {
		status = p.setPointer(kernel, uint32(i), pointers[i])
	}
	for i := 0; i < len(numbers) && status == 0; i++ {
		status = p.setNumber(kernel, uint32(len(pointers)+i), 4, &numbers[i])
	}
	if status == 0 {
		status = p.enqueue(s.Handle(), kernel, 1, nil, &global, nil, 0, nil, nil)
	}
	return clError("launching "+name, status)
}

func clError(doing string, status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: OpenCL error %d", doing, status)
}
