package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/reduce"
)

// playRole is the main function of a rank.
func playRole(name string, args []string) int {
	id := must(bootstrap.FromEnv())
	switch name {
	case "gather":
		return gather(id)
	case "sum":
		sum()
	case "again":
		for range 3 {
			sum()
		}
	case "pause":
		pauseBeforeBarrier(id.Rank, args[0])
	case "abort":
		c, _ := joinAndGatherPIDs(id)
		if id.Rank == 1 {
			c.Abort(must(strconv.Atoi(args[0])))
			return 0
		}
		time.Sleep(2 * hangTimeout)
	case "lose-peer":
		return losePeer(id, args[0])
	case "leave":
		return leave(id, args[0], args[1])
	case "signals":
		reportSignals(args)
	case "save":
		saveOnSIGTERM(must(time.ParseDuration(args[0])))
	case "late":
		return beLate(args[0])
	case "quick":
		callQuickly()
	case "lines":
		writeLines(id.Rank)
	}
	return 0
}

// joinAndGatherPIDs joins the job, and returns every rank's process ID.
func joinAndGatherPIDs(id bootstrap.Identity) (*bootstrap.Client, []int) {
	c := must(bootstrap.Join(context.Background(), id))
	var pids []int
	for _, record := range must(c.Allgather(context.Background(), fmt.Append(nil, os.Getpid()))) {
		pids = append(pids, must(strconv.Atoi(string(record))))
	}
	return c, pids
}

func awaitExit(pid int) {
	for !gone(pid) {
		time.Sleep(time.Millisecond)
	}
}

func gather(id bootstrap.Identity) int {
	if _, pids := joinAndGatherPIDs(id); len(pids) != id.Size || pids[id.Rank] != os.Getpid() {
		return 1
	}
	fmt.Println("met")
	return 0
}

// sum prints the sum of all ranks' numbers, from 1, as a program of gompi's would.
func sum() {
	ctx := context.Background()
	world := must(comm.Init(ctx, comm.Config{}))
	x := accel.Host([]int{world.Rank() + 1})
	check(collective.Allreduce(ctx, world, x, x, reduce.Sum))
	check(collective.Barrier(ctx, world))
	fmt.Println(x.Elems()[0])
	check(world.Close())
}

// losePeer has rank 0 fail because of rank 1, and be seen to exit before it.
func losePeer(id bootstrap.Identity, how string) int {
	c, pids := joinAndGatherPIDs(id)
	if id.Rank == 0 {
		c.Blame(1)
		return 5
	}
	awaitExit(pids[0])
	if how == "killed" {
		check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		time.Sleep(hangTimeout)
	}
	return 0
}

// leave has rank 1 exit 0 without joining, before or after rank 0 joins.
// Rank 0 hides its error, so only the launcher can fail the job.
func leave(id bootstrap.Identity, when, note string) int {
	leaveNote := func() { check(os.Symlink(strconv.Itoa(os.Getpid()), note)) }
	awaitNote := func() int {
		for ; ; time.Sleep(time.Millisecond) {
			if pid, err := os.Readlink(note); err == nil {
				return must(strconv.Atoi(pid))
			}
		}
	}
	var err error
	switch {
	case id.Rank == 1 && when == "before":
		leaveNote()
		return 0
	case id.Rank == 1:
		awaitNote()
		return 0
	case when == "before":
		awaitExit(awaitNote())
		var c *bootstrap.Client
		if c, err = bootstrap.Join(context.Background(), id); err == nil {
			_, err = c.Allgather(context.Background(), nil)
		}
	default:
		c := must(bootstrap.Join(context.Background(), id))
		leaveNote()
		_, err = c.Allgather(context.Background(), nil)
	}
	fmt.Println(err != nil && strings.Contains(err.Error(), "rank 1 left"))
	return 0
}

// reportSignals prints its process ID and the given variables, then each signal's number, and never
// exits.
func reportSignals(variables []string) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU)
	line := strconv.Itoa(os.Getpid())
	for _, name := range variables {
		line += " " + os.Getenv(name)
	}
	fmt.Println(line)
	for sig := range signals {
		fmt.Printf("got %d\n", sig)
	}
}

// saveOnSIGTERM prints its process ID, and after SIGTERM takes the given time to finish.
func saveOnSIGTERM(takes time.Duration) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	fmt.Println(os.Getpid())
	<-signals
	time.Sleep(takes)
	fmt.Println("saved")
}

var lineLengths = []int{0, 1, 100, 4095, 4096, 70_000, 3, 4<<20 - 1, 17}

// writeLines writes lines of the rank's letter to both streams, in odd pieces.
func writeLines(rank int) {
	for i, n := range lineLengths {
		f := []*os.File{os.Stdout, os.Stderr}[i%2]
		for rest := strings.Repeat(string(rune('a'+rank)), n) + "\n"; rest != ""; {
			rest = rest[must(f.WriteString(rest[:min(len(rest), 1+n/7)])):]
		}
	}
}
