package cuda

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

const (
	libraryName   = "libcuda.so.1"
	oldestVersion = version(12000)
	// findsContextsFrom is the oldest version that has been seen to take a call's context from its stream or event.
	findsContextsFrom = version(13000)
)

// findsContexts is set once, by loadDriver.
var findsContexts bool

// A version is the newest CUDA release that a driver supports, as 1000*major + 10*minor.
type version int32

func (v version) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// loadDriver binds the symbols and initialises the driver. It must succeed before any call.
var loadDriver = sync.OnceValues(func() (version, error) {
	v, err := load(dl.Open)
	findsContexts = v >= findsContextsFrom
	return v, err
})

func load(open func(name string) (dl.Library, error)) (version, error) {
	lookup, err := open(libraryName)
	if err != nil {
		return 0, fmt.Errorf("cuda: cannot load the NVIDIA driver: %w: %w", err, driver.ErrNoDevice)
	}
	v, err := bind(lookup)
	if err != nil {
		return 0, fmt.Errorf("cuda: %w: %w", err, driver.ErrNoDevice)
	}
	return v, nil
}

func bind(lookup dl.Library) (version, error) {
	var missing error
	for _, s := range symbols {
		var err error
		if s.addr, err = lookup(s.name); err != nil && missing == nil && !s.optional {
			missing = fmt.Errorf("%s lacks %s", libraryName, s.name)
		}
	}
	if cuDriverGetVersion.addr == 0 || cuGetErrorName.addr == 0 {
		return 0, missing
	}
	// The version comes first: it explains a missing symbol.
	c := begin(noContext)
	c.do(cuDriverGetVersion, ref(&c.out[0]))
	v := version(c.out[0])
	switch {
	case v < oldestVersion:
		c.fail(fmt.Errorf("the NVIDIA driver supports CUDA %v, and %v or later is needed", v, oldestVersion))
	case missing != nil:
		c.fail(missing)
	}
	if !c.do(cuInit, 0) && isResult(c.err, noDevice) {
		c.err = fmt.Errorf("there is no GPU, or CUDA_VISIBLE_DEVICES hides them all (%w)", c.err)
	}
	return v, c.end()
}

// countDevices reports how many GPUs this process can see. None is an error.
func countDevices() (int, error) {
	if _, err := loadDriver(); err != nil {
		return 0, err
	}
	c := begin(noContext)
	n := int(c.create(cuDeviceGetCount))
	if n == 0 {
		c.fail(driver.ErrNoDevice)
	}
	if err := c.end(); err != nil {
		return 0, fmt.Errorf("cuda: counting GPUs: %w", err)
	}
	return n, nil
}
