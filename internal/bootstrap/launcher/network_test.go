package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// machines describes a job under gompirun with each rank on a machine of its own.
func machines(size int, adjust func(rank int, cfg *ranktest.Rank)) ranktest.Job {
	return ranktest.Job{Ranks: size, Config: comm.Config{Interfaces: "127.0.0.1"}, Adjust: func(rank int, cfg *ranktest.Rank) {
		cfg.Machine = fmt.Sprint(rank)
		adjust(rank, cfg)
	}}
}

func listen(t *testing.T) *netauth.Listener {
	l, err := netauth.Binding{}.ListenLoopback()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestTheWorkingAddressWins(t *testing.T) {
	silent, closed, otherJob := listen(t), listen(t), listen(t)
	closed.Close()
	go netauth.Serve(otherJob, netauth.NewSecret(), 1, func(net.Conn, netauth.Hello) { t.Error("another job took a connection") })
	ports := []int{freePort(t), freePort(t), freePort(t)}
	for _, useTLS := range []bool{false, true} {
		machines(3, func(rank int, cfg *ranktest.Rank) {
			// As with a bridge address that all hosts have, one leads to another rank.
			otherRank := netip.AddrPortFrom(silent.Local.Addr(), uint16(ports[(rank+1)%3]))
			cfg.WrongAddrs = []netip.AddrPort{silent.Local, closed.Local, otherJob.Local, otherRank}
			cfg.Ports, cfg.TLS, cfg.Heartbeat = fmt.Sprint(ports[rank]), useTLS, time.Hour
		}).Run(t, sums)
	}
}

func TestMixedAddressFamilies(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("needs IPv6")
	}
	probe.Close()
	for _, machines := range []int{1, 3} {
		ranktest.Job{Ranks: 3, Config: comm.Config{Transport: "tcp"}, Adjust: func(rank int, cfg *ranktest.Rank) {
			cfg.Machine, cfg.Interfaces = fmt.Sprint(rank%machines), []string{"127.0.0.1", "::1", "::1,127.0.0.1"}[rank]
		}}.Run(t, sums)
	}
}

func TestOneHostNameInSeparateContainersMeansTCP(t *testing.T) {
	machines(2, func(int, *ranktest.Rank) {}).Run(t, func(ctx context.Context, c *comm.Comm) error {
		if err := sums(ctx, c); err != nil || c.LastRoute().Transport == "tcp" && c.LocalSize() == 1 {
			return err
		}
		return fmt.Errorf("%d local ranks, by %v", c.LocalSize(), c.LastRoute())
	})
}

// visit plays each kind of stranger at a port, and leaves the connections open.
func visit(t *testing.T, port int, as int32) {
	addr := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port))
	for _, text := range []string{"hang up", "", "abc", "GET / HTTP/1.1\r\nHost: x\r\n\r\n"} {
		c, err := net.Dial("tcp", addr.String())
		for range 10_000 {
			if err != nil { // it is not listening yet
				time.Sleep(time.Millisecond)
				c, err = net.Dial("tcp", addr.String())
			}
		}
		if err != nil {
			t.Error(err)
			return
		}
		t.Cleanup(func() { c.Close() })
		if text == "hang up" {
			c.Close()
		}
		_, _ = io.WriteString(c, text)
	}
	target := netauth.Target{Addrs: []netip.AddrPort{addr}}
	if _, err := netauth.Dial(t.Context(), target, netauth.NewSecret(), netauth.Hello{From: 1, To: as, Purpose: netauth.MaxPurpose}); !errors.Is(err, netauth.ErrWrongSecret) {
		t.Errorf("with a wrong secret: %v", err)
	}
}

func TestStrangersOnOurPorts(t *testing.T) {
	hub, ports := freePort(t), []int{freePort(t), freePort(t)}
	under(t, numbered("GOMPI_RANK", "GOMPI_SIZE=2 GOMPI_ADDR=127.0.0.1:%d", hub), 2, 2, func(rank int, cfg *ranktest.Rank) {
		cfg.Ports = fmt.Sprint(ports[rank])
		if rank == 1 {
			visit(t, hub, -1)
		}
	}).Run(t, func(ctx context.Context, c *comm.Comm) error {
		visit(t, ports[c.Rank()], int32(c.Rank()))
		return sums(ctx, c)
	})
}

func TestAJobOnOneHostListensOnLoopbackOnly(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a second loopback address")
	}
	ports := []int{freePort(t), freePort(t)}
	ranktest.Job{Ranks: 2, Adjust: func(rank int, cfg *ranktest.Rank) { cfg.Ports = fmt.Sprint(ports[rank]) }}.Run(t, func(ctx context.Context, c *comm.Comm) error {
		// A socket on all addresses would hold the port on the second one too.
		for host, want := range map[string]bool{"127.0.0.1": true, "127.0.0.2": false} {
			l, err := net.Listen("tcp", fmt.Sprint(host, ":", ports[c.Rank()]))
			if err == nil {
				l.Close()
			}
			if taken := err != nil; taken != want {
				return fmt.Errorf("the port is taken on %s: %t", host, taken)
			}
		}
		return sums(ctx, c)
	})
}

func TestBadNetworkSettings(t *testing.T) {
	t.Setenv("GOMPI_TLS", "maybe")
	t.Setenv("GOMPI_PORTS", "9-8")
	t.Setenv("GOMPI_INIT_TIMEOUT", "soon")
	_, err := comm.Init(t.Context(), comm.Config{Interfaces: "10.0.0.0/40", Engine: "pbs"})
	wantError(t, err, `GOMPI_TLS is "maybe": want 1 or 0`, `GOMPI_PORTS is "9-8": want a range`, `GOMPI_INIT_TIMEOUT is "soon"`,
		`Config.Interfaces is "10.0.0.0/40": want`, `Config.Engine is "pbs": want one of auto, gompirun`)
}

func TestRanksMustAgreeOnTLSAndHeartbeat(t *testing.T) {
	for want, change := range map[string]func(*ranktest.Rank){
		`GOMPI_TLS: rank 1 has "true", rank 0 has "false"`:   func(cfg *ranktest.Rank) { cfg.TLS = true },
		`GOMPI_HEARTBEAT: rank 1 has "1s", rank 0 has "30s"`: func(cfg *ranktest.Rank) { cfg.Heartbeat = time.Second },
	} {
		j := under(t, engines["slurm"](t, 2, 2), 2, 2, func(rank int, cfg *ranktest.Rank) {
			if rank == 1 {
				change(cfg)
			}
		})
		for _, err := range j.Errors(t, sums) {
			wantError(t, err, want)
		}
	}
}

func TestAMisspeltInterfaceDoesNotWaitForTheDeadline(t *testing.T) {
	t.Parallel()
	j := under(t, engines["slurm"](t, 2, 2), 2, 2, nil)
	j.Config.Interfaces = "eht0"
	for _, err := range j.Errors(t, sums) {
		wantError(t, err, `"eht0", which leaves none`)
	}
}

func TestARankThatFailsDuringInitIsNamedAtOnce(t *testing.T) {
	for _, unlucky := range []int{0, 2} {
		errs := under(t, engines["env"](t, 3, 3), 3, 3, func(rank int, cfg *ranktest.Rank) {
			if rank == unlucky {
				cfg.Interfaces = "no-such-interface"
			}
		}).Errors(t, sums)
		wantError(t, errs[unlucky], `"no-such-interface", which leaves none`)
		for _, err := range slices.Delete(errs, unlucky, unlucky+1) {
			wantError(t, err, fmt.Sprintf("rank %d left", unlucky))
			if !errors.Is(err, comm.ErrPeerLost) {
				t.Errorf("got %v, want ErrPeerLost", err)
			}
		}
	}
}
