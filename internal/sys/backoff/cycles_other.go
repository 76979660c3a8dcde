//go:build !amd64

package backoff

func cycles() int64 { return int64(Now()) }

func cyclesKeepTime() bool { return false }
