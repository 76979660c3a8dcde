//go:build !amd64

package strided

import "unsafe"

func copyRowsFast(_, _ unsafe.Pointer, _ int, _ Axis, _ bool) bool { return false }

func fenceBypassed() {}
