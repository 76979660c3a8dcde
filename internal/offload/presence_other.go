//go:build !linux

package offload

import (
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// presence knows of no other process: devices cannot be shared on this system.
type presence struct{}

func announce(driver.UUID) presence                  { return presence{} }
func (presence) others() bool                        { return false }
func (presence) takeTurn(time.Duration) (end func()) { return func() {} }
func (presence) close()                              {}
