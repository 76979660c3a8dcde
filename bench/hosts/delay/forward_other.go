//go:build !linux

package main

import (
	"errors"
	"time"
)

func forward(string, time.Duration) error { return errors.New("it needs Linux") }
