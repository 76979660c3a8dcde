//go:build !linux

package backoff

import (
	"runtime"
	"time"
)

func yieldThread(time.Duration) { runtime.Gosched() }

func sleep(d time.Duration) { time.Sleep(d) }

// Cores lists the cores that this process may run on.
func Cores() []int { return allCores() }
