// Gompirun starts a program as the ranks of one job, on this host or on several.
//
//	gompirun -n 4 ./program args
//	gompirun -H node1:8,node2:8 ./program args
//
// It keeps their lines of output whole, names the first failure and exits with
// its status, and leaves no process behind. See gompirun --help.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/gompirun/gompi/cmd/gompirun/internal/info"
	"github.com/gompirun/gompi/internal/launch"
)

const exitUsage = 2

func main() {
	if status, ok := launch.SuperviseWith(export); ok {
		os.Exit(status)
	}
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	o, err := parseOptions(args)
	switch {
	case err != nil:
	case o.help:
		fmt.Print(usage)
		return 0
	case o.version:
		fmt.Printf("gompirun %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return 0
	case o.info:
		if err = info.Write(os.Stdout); err == nil {
			return 0
		}
	default:
		var job launch.Job
		var warnings []string
		if job, warnings, err = o.plan(); err != nil {
			break
		}
		for _, text := range warnings {
			fmt.Fprintln(os.Stderr, "gompirun:", text)
		}
		if !o.dryRun {
			return launch.Run(job)
		}
		if err = describe(os.Stdout, job); err == nil {
			return 0
		}
	}
	fmt.Fprintf(os.Stderr, "gompirun: %v (see gompirun --help)\n", err)
	return exitUsage
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
