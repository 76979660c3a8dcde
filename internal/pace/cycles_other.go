//go:build !amd64

package pace

func cycles() int64 { return int64(Now()) }

func cyclesKeepTime() bool { return false }
