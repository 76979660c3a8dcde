package collector

import (
	"cmp"
	"errors"

	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/settings"
)

// defaultCalls makes a trace of about 60 MB.
const defaultCalls = 200_000

// Options say what is to be made of the reports.
type Options struct {
	File    string // where the trace goes, or empty
	Summary bool
	Calls   int // the most that the trace holds, of all ranks together
}

// Resolve fills in what o leaves empty from the variables and the defaults.
func (o Options) Resolve() (Options, error) {
	var errs [2]error
	o.File = settings.Trace.Resolve(o.File)
	o.Summary, errs[0] = settings.Summary.Switch(o.Summary)
	o.Calls, errs[1] = settings.TraceCalls.Resolve(o.Calls, tracing.MaxFirst)
	o.Calls = cmp.Or(o.Calls, defaultCalls)
	return o, errors.Join(errs[:]...)
}

// Wanted reports whether the ranks need to report at all.
func (o Options) Wanted() bool { return o.File != "" || o.Summary }
