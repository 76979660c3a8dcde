package launch

import (
	"cmp"
	"context"
	"slices"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/meter/tracing/collector"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

// traceDrain bounds the wait for the reports that are still on their way when the last rank has exited.
const traceDrain = proxyDrain

// jobTrace collects what the ranks report for --trace and --summary. Its Collector is nil if the job has neither.
type jobTrace struct {
	*collector.Collector
	options collector.Options
}

// newJobTrace also tells the job's programs what to report.
func newJobTrace(job *Job) (t jobTrace, err error) {
	if t.options, err = (collector.Options{File: job.TraceFile, Summary: job.Summary}).Resolve(); err != nil {
		return t, err
	}
	reports := bootstrap.EnvReports + "=" + bootstrap.Histories
	variables := []string{reports}
	if t.options.Wanted() {
		// Without the variables, a job that a rank runs within itself does not write the same file.
		variables = []string{reports + "," + bootstrap.Traces, settings.Trace.Variable() + "=", settings.Summary.Variable() + "="}
		t.Collector, err = collector.New(t.options, job.Ranks, tracing.ClockName(cmp.Or(shmem.Locality(), hostname())))
	}
	for i := range job.Programs {
		job.Programs[i].Env = slices.Concat(job.Programs[i].Env, variables)
	}
	return t, err
}

// files returns how many descriptors the reports of some ranks need.
func (t jobTrace) files(ranks int) int {
	if t.Collector == nil {
		return 0
	}
	return ranks + 1
}

// writeSoFar writes the trace of a job that goes on.
func (t jobTrace) writeSoFar() {
	if t.Collector != nil {
		go func() { _ = t.Write() }() // finishTrace reports what is still wrong then
	}
}

// finishTrace writes the trace once no rank is left, and returns the messages for the user.
func (s *supervisor) finishTrace() (messages []string) {
	t := s.trace
	if t.Collector == nil || !s.started {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), traceDrain)
	defer cancel()
	t.Drain(ctx)
	for rank, r := range s.states.ranks {
		if r.endText != describeExit(0) {
			t.Exited(rank, r.endText)
		}
	}
	if t.options.Summary {
		messages = append(messages, t.Summary())
	}
	switch err := t.Write(); {
	case err != nil && s.states.failed():
		messages = append(messages, err.Error())
	case err != nil:
		s.states.failExternal(exitFailed, err.Error())
	case t.options.File != "":
		messages = append(messages, t.Note())
	}
	return slices.Compact(messages)
}
