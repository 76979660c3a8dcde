//go:build !linux

package offload

import (
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// gpuLock never sees another process, since devices cannot be shared on this system.
type gpuLock struct{}

func openGPULock(driver.UUID) gpuLock                         { return gpuLock{} }
func (gpuLock) otherUsers() int                               { return 0 }
func (gpuLock) lockHint() bool                                { return true }
func (gpuLock) lockCalibration(time.Duration) (unlock func()) { return func() {} }
func (gpuLock) close()                                        {}
