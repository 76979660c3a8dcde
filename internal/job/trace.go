package job

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/meter/tracing/collector"
)

const (
	// traceDialWait bounds the time in which Init connects to the collector.
	traceDialWait = 30 * time.Second
	// Rank 0 waits this long for the others' last reports: when it closes, and when the job is aborted.
	closeDrain, abortDrain = 5 * time.Second, 200 * time.Millisecond
)

// launcherCollects reports whether gompirun takes this rank's reports.
func (j *Job) launcherCollects() bool { return j.session.LauncherTakes(bootstrap.Traces) }

// rank0Collector is the collector of a job that gompirun does not trace.
type rank0Collector struct {
	*collector.Collector
	job       *Job
	options   collector.Options
	finishing sync.Once
	err       error // of finish
}

// openCollector makes rank 0 the collector if its variables ask for that, and reports whether they do.
func (j *Job) openCollector(machine string) (bool, error) {
	if j.Topology.Rank != 0 || j.launcherCollects() {
		return false, nil
	}
	options, err := collector.Options{}.Resolve()
	if err != nil || !options.Wanted() {
		return false, err
	}
	if options.File != "" {
		options.File = numbered(options.File)
	}
	c, err := collector.New(options, j.Topology.Size, tracing.ClockName(machine))
	if err != nil {
		return false, err
	}
	j.collector = &rank0Collector{Collector: c, job: j, options: options}
	j.network.serveTrace = c.Serve
	c.KeepWritten()
	return true, nil
}

// tracedJobs has an *atomic.Int32 for each path, which counts the jobs of this process that were given it.
var tracedJobs sync.Map

// numbered returns job.json for the first job of a process, job.2.json for the second, and so on.
func numbered(path string) string {
	count, _ := tracedJobs.LoadOrStore(path, new(atomic.Int32))
	job := count.(*atomic.Int32).Add(1)
	if job == 1 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), job, extension)
}

// startTracing connects to the collector. A job can do without its trace, so a failure is only logged.
func (j *Job) startTracing(ctx context.Context) {
	if j.Tracer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, traceDialWait)
	defer cancel()
	peers, t := j.network.peers, &j.Topology
	c := tracing.Connection{
		Logger: j.Logger, Unfinished: j.Control.Unfinished,
		Hello: tracing.Hello{
			Job: crc32.ChecksumIEEE([]byte(peers[0].Salt)), Rank: t.Rank, Size: t.Size, Host: peers[t.Rank].Name, Clock: tracing.ClockName(peers[t.Rank].Machine),
		},
	}
	var err error
	switch own := j.collector; {
	case own != nil:
		var other net.Conn
		c.Conn, other = net.Pipe()
		go own.Serve(other)
	case j.launcherCollects():
		c.Conn, err = j.session.DialTrace(ctx)
	default:
		c.Conn, err = j.network.dial(ctx, 0, forTrace)
	}
	if err == nil {
		err = j.Tracer.Connect(ctx, c)
	}
	if err != nil {
		j.Logger.Warn("the trace lacks this rank, since it cannot reach the collector", "cause", err)
		j.Tracer.Close()
	}
}

// endTracing sends the rank's last report. Rank 0 then waits for those of the others, for a limited time, and writes the results.
func (j *Job) endTracing(drain time.Duration) error {
	if j.Tracer != nil {
		j.Tracer.Close()
	}
	c := j.collector
	if c == nil {
		return nil
	}
	c.finishing.Do(func() { c.err = c.finish(drain) })
	return c.err
}

func (c *rank0Collector) finish(drain time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	c.Drain(ctx)
	c.Close()
	if !c.job.started {
		return nil
	}
	if c.options.Summary {
		fmt.Fprintln(os.Stderr, "gompi:", c.Summary())
	}
	err := c.Write()
	if err == nil && c.options.File != "" {
		fmt.Fprintln(os.Stderr, "gompi:", c.Note())
	}
	return err
}

// endTracingForAbort is endTracing for a rank that is about to exit.
func (j *Job) endTracingForAbort() {
	if err := j.endTracing(abortDrain); err != nil {
		j.Logger.Error(err.Error())
	}
}
