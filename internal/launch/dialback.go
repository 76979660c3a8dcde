package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

// Some remote shells, such as PBS's, start a program but do not carry its standard streams. Such a
// shell is given a gompirun to start, which dials back to the supervisor and runs sh on that
// connection. From then on the host is like any other.
//
// The connection uses TLS. Its key must not be on a command line, so both ends derive it from a
// nonce, which is, and from a secret variable that the scheduler gives all tasks of the job.

const (
	dialBackFlag    = "--internal-dial-back"
	dialBackTimeout = 30 * time.Second
	// supervisorID is the supervisor's number in the handshake. Hosts are numbered from 1.
	supervisorID = 0
)

func dialBackSecret(variable, nonce string) (netauth.Secret, error) {
	secret, err := netauth.SecretFrom([]byte(os.Getenv(variable)))
	if err != nil {
		return secret, fmt.Errorf("%s on %s: %w", variable, hostname(), err)
	}
	return secret.Derive("dial back " + nonce), nil
}

// A dialBack is the supervisor's end of the connection from one host.
type dialBack struct {
	argv []string // what the remote shell is to run
	conn chan net.Conn
	// settled says that the host needs the listener no longer. It may be called repeatedly.
	settled func()
}

// listenForDialBacks returns a dialBack for each host that has a SecretVariable, and nil for the
// others. The port is closed once all of them have settled.
func listenForDialBacks(job *Job, launcher string) ([]*dialBack, error) {
	backs := make([]*dialBack, len(job.Hosts))
	variable := job.secretVariable()
	if variable == "" {
		return backs, nil
	}
	nonce := rand.Text()
	secret, err := dialBackSecret(variable, nonce)
	if err != nil {
		return nil, err
	}
	l, err := listenLikeRanks(job)
	if err != nil {
		return nil, err
	}
	var addrs []string
	for _, addr := range l.Addrs {
		addrs = append(addrs, addr.String())
	}
	var unsettled sync.WaitGroup
	for i, h := range job.Hosts {
		if h.SecretVariable != "" {
			unsettled.Add(1)
			argv := []string{launcher, dialBackFlag, variable, nonce, strconv.Itoa(i + 1), strings.Join(addrs, ",")}
			backs[i] = &dialBack{argv, make(chan net.Conn, 1), sync.OnceFunc(unsettled.Done)}
		}
	}
	go func() {
		unsettled.Wait()
		l.Close()
	}()
	go netauth.Serve(l, secret, supervisorID, func(c net.Conn, hello netauth.Hello) {
		var conn chan net.Conn // stays nil for a number that no host has
		if i := int(hello.From) - 1; i >= 0 && i < len(backs) && backs[i] != nil {
			conn = backs[i].conn
		}
		select {
		case conn <- c:
		default:
			c.Close()
		}
	})
	return backs, nil
}

// listenLikeRanks listens on the interfaces and ports that the ranks may use, since a site's
// firewall must let those through.
func listenLikeRanks(job *Job) (*netauth.Listener, error) {
	if err := adoptVariables(job, settings.Interfaces.Variable(), settings.Ports.Variable()); err != nil {
		return nil, err
	}
	interfaces, interfacesErr := settings.Parse(settings.Interfaces, "", netauth.ParseInterfaces)
	ports, portsErr := settings.Parse(settings.Ports, "", netauth.ParsePorts)
	if err := errors.Join(interfacesErr, portsErr); err != nil {
		return nil, err
	}
	return netauth.Binding{Interfaces: interfaces, Ports: ports}.ListenExternal()
}

// carry waits until the host has dialled back or its remote shell has exited. It then does the copying
// that another remote shell would do, and closes both files when it ends.
func (b *dialBack) carry(input, output *os.File, exited <-chan struct{}) {
	defer input.Close()
	select {
	case conn := <-b.conn:
		b.settled()
		go copyAndClose(output, conn)
		copyAndClose(conn, input)
	case <-exited:
		output.Close()
	}
}

// runDialBack connects to the supervisor, runs sh on the connection, and returns its exit status.
func runDialBack(variable, nonce, number, addrs string) (int, error) {
	conn, err := dialSupervisor(variable, nonce, number, addrs)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	// PBS signals every process of a task. The agent acts on that, and needs the connection for it.
	notifyEnding(make(chan os.Signal, 1))
	signal.Notify(make(chan os.Signal, 1), notices...)
	nameProcess(agentName)

	output, theirOutput, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	sh := exec.Command("/bin/sh")
	sh.Stdout, sh.Stderr = theirOutput, os.Stderr
	input, err := sh.StdinPipe()
	if err == nil {
		err = sh.Start()
	}
	if err != nil {
		return 0, err
	}
	theirOutput.Close()
	go copyAndClose(input, conn)
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(conn, output) // the agent notices a failed connection
		output.Close()
	})
	_ = sh.Wait() // ProcessState tells all
	deadline := time.Now().Add(exitGrace)
	_, _ = output.SetReadDeadline(deadline), conn.SetWriteDeadline(deadline)
	sending.Wait()
	return exitStatus(sh.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func dialSupervisor(variable, nonce, number, addrs string) (net.Conn, error) {
	from, err := strconv.ParseInt(number, 10, 32)
	target := netauth.Target{TLS: true, Timeout: dialBackTimeout}
	for text := range strings.SplitSeq(addrs, ",") {
		addr, addrErr := netip.ParseAddrPort(text)
		target.Addrs, err = append(target.Addrs, addr), errors.Join(err, addrErr)
	}
	if err != nil {
		return nil, errors.New(dialBackFlag + " is for gompirun's own use")
	}
	secret, err := dialBackSecret(variable, nonce)
	if err != nil {
		return nil, err
	}
	conn, err := netauth.Dial(context.Background(), target, secret, netauth.Hello{From: int32(from), To: supervisorID})
	if err != nil {
		return nil, fmt.Errorf("%s cannot connect to the launcher: %w; see GOMPI_INTERFACES and GOMPI_PORTS", hostname(), err)
	}
	return conn, nil
}
