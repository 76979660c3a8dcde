package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/metrics"
	"github.com/gompirun/gompi/reduce"
)

// samples are values by "name label...", without gompi_ and the rank. A histogram gives its sum.
type samples map[string]float64

// watch returns a function that scrapes a rank, and checks the names against conventions and docs.
func watch(t *testing.T, c *comm.Comm) func() samples {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(c))
	return func() samples {
		families, err := registry.Gather()
		problems, lintErr := promlint.NewWithMetricFamilies(families).Lint()
		docs, docsErr := os.ReadFile("../docs/metrics.md")
		if err := errors.Join(err, lintErr, docsErr); err != nil || len(problems) > 0 {
			t.Error(err, problems)
		}
		all := samples{}
		for _, f := range families {
			if !strings.Contains(string(docs), "`"+f.GetName()+"`") {
				t.Errorf("%s is not documented", f.GetName())
			}
			for _, m := range f.GetMetric() {
				key := strings.TrimPrefix(f.GetName(), "gompi_")
				for _, l := range m.GetLabel() {
					if l.GetName() != "rank" {
						key += " " + l.GetValue()
					} else if l.GetValue() != fmt.Sprint(c.Rank()) {
						t.Errorf("rank %d is labelled %s", c.Rank(), l.GetValue())
					}
				}
				all[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
		return all
	}
}

func (s samples) within(key string, least, most float64) error {
	if got, ok := s[key]; !ok || got < least || got > most {
		return fmt.Errorf("%s is %v, want %v to %v, in %v", key, got, least, most, s)
	}
	return nil
}

func (s samples) is(key string, want float64) error { return s.within(key, want, want) }

func TestCallsAndBytes(t *testing.T) {
	for used, other := range map[string]string{"shm": "tcp", "tcp": "shm"} {
		for _, algorithm := range []string{"auto", "doubling"} {
			ranktest.Run(t, 2, comm.Config{Transport: used, Algorithm: algorithm}, func(ctx context.Context, c *comm.Comm) error {
				x := accel.Host(make([]int32, 1000))
				early := collective.Allreduce(ctx, c, x, x, reduce.Sum)
				scrape := watch(t, c)
				before := scrape()
				child, err := c.Dup(ctx)
				if err := errors.Join(early, err); err != nil {
					return err
				}
				err = errors.Join(collective.Allreduce(ctx, child, x, x, reduce.Sum), collective.Allreduce(ctx, c, x, x, reduce.Sum))
				s, route := scrape(), c.LastRoute().Algorithm+" allreduce"
				sent, received := "transport_bytes_total sent "+used, "transport_bytes_total received "+used
				return errors.Join(err,
					s.is("collective_calls_total "+route, 2), s.is("collective_bytes_total "+route, 8000),
					s.within("collective_duration_seconds "+route, 1e-9, 600),
					s.is("operator_decisions_total host", 2), s.is("operator_decisions_total device", 0),
					s.within(sent, before[sent]+8000, before[sent]+9000), s.within(received, 8000, 14000),
					s.is("transport_bytes_total sent "+other, 0))
			})
		}
	}
}

func TestWaitsAreCountedOnceInEveryForm(t *testing.T) {
	x := func() accel.Buffer[int] { return accel.Host([]int{1}) }
	forms := map[string]ranktest.Body{
		"blocking": collective.Barrier,
		"started": func(ctx context.Context, c *comm.Comm) error {
			p, err := collective.PlanBarrier(c)
			if err != nil {
				return err
			}
			r, err := p.Start()
			return errors.Join(err, r.Wait(ctx), p.Close())
		},
		"message": func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 1 {
				return comm.Send(ctx, c, x(), 0, 0)
			}
			_, err := comm.Recv(ctx, c, x(), 1, 0)
			return err
		},
	}
	const delay = 60 * time.Millisecond
	for _, transport := range []string{"shm", "tcp"} {
		for name, form := range forms {
			t.Run(transport+"/"+name, func(t *testing.T) {
				seen := make(chan struct{})
				ranktest.Run(t, 2, comm.Config{Transport: transport}, func(ctx context.Context, c *comm.Comm) error {
					scrape, began := watch(t, c), time.Now()
					if c.Rank() == 1 { // the straggler, until the other's wait shows
						<-seen
						return errors.Join(scrape().is("wait_seconds_total", 0), form(ctx, c))
					}
					go func() {
						defer close(seen)
						for scrape()["wait_seconds_total"] < delay.Seconds() && ctx.Err() == nil {
							time.Sleep(delay / 4)
						}
					}()
					err := form(ctx, c)
					return errors.Join(err, scrape().within("wait_seconds_total", delay.Seconds(), time.Since(began).Seconds()))
				})
			})
		}
	}
}

func TestErrorsAreCountedAndOutlastClose(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		scrape, x := watch(t, c), accel.Host(make([]int, 1+c.Rank()))
		err := errors.Join(
			ranktest.Says(comm.Send(ctx, c, x, 7, 0), nil, "rank 7"),
			ranktest.Says(collective.Allreduce(ctx, c, x, x, reduce.Sum), comm.ErrMismatch),
			c.Close(), ranktest.Says(collective.Barrier(ctx, c), comm.ErrClosed))
		s := scrape()
		return errors.Join(err, s.is("errors_total other", 1), s.is("errors_total mismatch", 1), s.is("errors_total closed", 1),
			s.is("errors_total peer_lost", 0), s.is("operator_decisions_total host", 0))
	})
}

func TestDevices(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Run(t, 1, comm.Config{Offload: "device"}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			const size = 1 << 20
			scrape, host := watch(t, c), accel.Host(make([]byte, size))
			x, err := ranktest.Memory{Device: d}.Operand(ctx, c, ranktest.InPool, 0, host.Elems())
			if err != nil {
				return err
			}
			err = errors.Join(collective.Allreduce(ctx, c, x.Buffer, x.Buffer, reduce.Or), accel.Copy(host.Slice(0, size/2), x.Buffer.Slice(0, size/2)))
			s, name := scrape(), " "+d.String()
			return errors.Join(err, s.is("operator_decisions_total device", 1), s.is("device_kernels_total"+name, 1),
				s.is("device_transfer_bytes_total"+name+" host_to_device", size),
				s.is("device_transfer_bytes_total"+name+" device_to_host", size/2),
				s.is("device_staged_bytes_total"+name, size+size/2),
				s.within("device_pool_used_bytes"+name, size, s["device_pool_reserved_bytes"+name]),
				s.within("device_pool_limit_bytes"+name, size, math.MaxInt64), x.Free())
		}))
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		metrics.NewCollector(c)
		x := accel.Host(make([]float32, 16))
		if n := testing.AllocsPerRun(1000, func() { err = collective.Allreduce(ctx, c, x, x, reduce.Sum) }); n != 0 {
			t.Errorf("%v allocations a call", n)
		}
		return err
	})
}

func TestNoCommunicator(t *testing.T) {
	for _, c := range []*comm.Comm{nil, {}} {
		if err := ranktest.Says(prometheus.NewRegistry().Register(metrics.NewCollector(c)), nil, "a communicator from Init"); err != nil {
			t.Error(err)
		}
	}
}
