package opencl

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/usercache"
)

const (
	// cacheVersion changes with the layout of a cached binary's file, which is the SHA-256 of the binary and then the binary. A
	// runtime may crash on one that is damaged.
	cacheVersion = 1
	maxBinary    = 64 << 20
)

// buildKernel returns the kernel of a program, or fails the call. It compiles the source unless the cache has its binary.
func (d *device) buildKernel(c *call, source string) (kernel uintptr) {
	cache, name := usercache.Default(), d.cacheName(source)
	keepingSignalHandlers(func() {
		for file := range cache.Read(name, maxBinary) {
			if kernel = d.loadBinary(file); kernel != 0 {
				return
			}
		}
		var binary []byte
		if kernel, binary = d.compile(c, source); len(binary) > 0 {
			sum := sha256.Sum256(binary)
			_ = cache.Write(name, append(sum[:], binary...)) // if that fails, the next process compiles again
		}
	})
	return kernel
}

// cacheName returns the name of the file for a program. It depends on all that the binary does.
func (d *device) cacheName(source string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q\n%s", d.name, d.version, d.driver, d.buildOptions(), source))
	return fmt.Sprintf("opencl-v%d-%x.bin", cacheVersion, sum[:16])
}

func (d *device) buildOptions() string {
	if d.info.Has(driver.Division) {
		return "-w -cl-fp32-correctly-rounded-divide-sqrt"
	}
	return "-w"
}

// loadBinary returns the kernel of a file from the cache, or 0 if the file is damaged or the runtime refuses it.
func (d *device) loadBinary(file []byte) uintptr {
	if len(file) <= sha256.Size {
		return 0
	}
	binary := file[sha256.Size:]
	if sum := sha256.Sum256(binary); !bytes.HasPrefix(file, sum[:]) {
		return 0
	}
	c := begin()
	c.in = [...]uintptr{d.handle, uintptr(len(binary)), pin(c, &binary[0]), 0}
	program := c.create(clCreateProgramWithBinary, d.context, 1, ref(&c.in[0]), ref(&c.in[1]), ref(&c.in[2]), 0)
	kernel := d.kernelOf(c, program)
	c.release(clReleaseProgram, program)
	_ = c.end() // compiling the source will say if the device is at fault
	return kernel
}

// compile returns the kernel of a source, and its binary if the runtime gives one.
func (d *device) compile(c *call, source string) (kernel uintptr, binary []byte) {
	const binarySizes, binaries, buildLog = 0x1165, 0x1166, 0x1183
	d.kernels.compiled.Add(1)
	c.in[0] = c.cString(source)
	program := c.create(clCreateProgramWithSource, d.context, 1, ref(&c.in), 0)
	defer c.release(clReleaseProgram, program)
	kernel = d.kernelOf(c, program)
	query := begin()
	if isStatus(c.err, buildProgramFailure) {
		c.err = fmt.Errorf("%w: %s", c.err, query.text(clGetProgramBuildInfo, program, d.handle, buildLog))
	}
	if c.err == nil {
		binary = make([]byte, query.number(clGetProgramInfo, program, binarySizes))
	}
	if len(binary) > 0 {
		query.in[0] = pin(query, &binary[0])
		query.do(clGetProgramInfo, program, binaries, unsafe.Sizeof(query.in[0]), ref(&query.in), 0)
	}
	if query.end() != nil {
		return kernel, nil
	}
	return kernel, binary
}

// kernelOf builds a program, and returns its kernel, which keeps it alive.
func (d *device) kernelOf(c *call, program uintptr) uintptr {
	c.in[0] = d.handle
	c.do(clBuildProgram, program, 1, ref(&c.in), c.cString(d.buildOptions()), 0, 0)
	kernel := c.create(clCreateKernel, program, c.cString(clc.KernelName))
	d.model.prepare(c, kernel)
	if c.err != nil {
		c.release(clReleaseKernel, kernel)
		return 0
	}
	return kernel
}
