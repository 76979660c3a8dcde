// Command delay holds each packet that is routed to a TUN device for a fixed time, and then gives it back to
// the same device. It is part of bench/hosts/run, and stands in for netem, which some kernels lack.
//
//	delay DEVICE TIME
//
// It prints a line once it has attached to the device, and runs until it is killed.
package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	fmt.Fprintln(os.Stderr, "delay:", run(os.Args[1:]))
	os.Exit(1)
}

func run(args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("got %d arguments: want a TUN device and a time", len(args))
	}
	delay, err := time.ParseDuration(args[1])
	if err != nil || delay <= 0 {
		return fmt.Errorf("%q is not a time above zero, such as 1ms", args[1])
	}
	return forward(args[0], delay)
}
