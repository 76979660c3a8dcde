package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const mpsControl = "nvidia-cuda-mps-control"

// mpsPath is a PATH in which mpsControl is the test binary.
var mpsPath string

func prepareMPS(dir string) {
	bin := filepath.Join(dir, "mps")
	check(os.Mkdir(bin, 0o700))
	check(os.Symlink(self, filepath.Join(bin, mpsControl)))
	mpsPath = bin + ":/usr/bin:/bin"
}

// mockMPSControl stands in for NVIDIA's program: it is the daemon with -f, and the front end without.
func mockMPSControl(args []string) int {
	pipes := os.Getenv("CUDA_MPS_PIPE_DIRECTORY")
	if len(args) == 1 && args[0] == "-f" {
		return mockMPSDaemon(pipes)
	}
	conn, err := net.Dial("unix", filepath.Join(pipes, "control"))
	if err != nil || len(args) > 0 {
		return 1
	}
	must(io.Copy(conn, os.Stdin))
	if reply, _ := io.ReadAll(conn); len(reply) == 0 {
		return 1
	}
	return 0
}

// mockMPSDaemon starts a server, and keeps a journal in a file of its own in $MPS_JOURNALS. The first
// line has its process ID, its server's and its directory. Each further line is an event. $MPS_FAULT
// makes it misbehave, on all hosts or, as in "fails@b", on one.
func mockMPSDaemon(pipes string) int {
	fault := strings.TrimSuffix(os.Getenv("MPS_FAULT"), "@"+os.Getenv("AT"))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	server := exec.Command("sleep", "100")
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: fault == "deaf"}
	check(server.Start())
	stopServer := func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}

	// The journal appears with its first line complete, whenever the daemon is killed.
	path := filepath.Join(os.Getenv("MPS_JOURNALS"), strconv.Itoa(os.Getpid()))
	journal := must(os.Create(path))
	fmt.Fprintf(journal, "%d %d %q\n", os.Getpid(), server.Process.Pid, filepath.Dir(pipes))
	check(os.Rename(path, path+".journal"))
	check(os.WriteFile(filepath.Join(pipes, "environ"), []byte(strings.Join(os.Environ(), "\n")), 0o600))
	log := must(os.Create(filepath.Join(os.Getenv("CUDA_MPS_LOG_DIRECTORY"), "control.log")))
	go func() {
		fmt.Fprintln(journal, <-signals)
		stopServer()
		os.Exit(1)
	}()

	switch fault {
	case "fails":
		fmt.Fprintln(os.Stderr, "cannot go on")
		fmt.Fprintln(log, "no driver")
		return 3
	case "mute":
		time.Sleep(hangTimeout)
	}
	listener := must(net.Listen("unix", filepath.Join(pipes, "control")))
	must(listener.Accept()).Close() // a socket alone does not show that the daemon is ready
	check(os.WriteFile(filepath.Join(pipes, "ready"), nil, 0o600))
	for {
		conn := must(listener.Accept())
		line, _ := bufio.NewReader(conn).ReadString('\n')
		if line == "quit\n" {
			fmt.Fprintf(journal, "quit with %d clients\n", liveClients(pipes))
			if fault == "deaf" {
				time.Sleep(hangTimeout)
			}
			stopServer()
			return 0
		}
		fmt.Fprintln(conn)
		conn.Close()
	}
}

// liveClients counts the processes that have left a file client.PID, and still exist.
func liveClients(pipes string) (n int) {
	for _, path := range must(filepath.Glob(filepath.Join(pipes, "client.*"))) {
		if !gone(must(strconv.Atoi(filepath.Ext(path)[1:]))) {
			n++
		}
	}
	return n
}
