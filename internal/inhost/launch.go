package inhost

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/model"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/pace"
	"github.com/gompirun/gompi/internal/settings"
)

// errRefused is what all ranks get when one cannot map the others' device memory. Nothing
// has been written.
var errRefused = errors.New("device memory cannot be shared")

// What a rank says after its part in a launch, as bits.
const (
	refusal  = 1 << iota // it could not map an operand
	misjudge             // it had to wait for the GPU, and the other rule would have spared it
)

// election picks one rank per GPU to launch. Turning a GPU to another process costs ten
// launches, so that should be the rank that used the GPU last. When ranks compute between
// calls it is the last to arrive, and otherwise whoever launched before. The ranks keep to
// one of these rules until a launcher finds it wrong. All hold the same election.
type election struct {
	byArrival bool
	launched  []bool // by member, last time
	launchers []int
	refused   map[uint32]bool
}

// elect fills r.launchers from the ballots, and reports whether the rules disagree about
// this rank's GPU.
func (r *Reducer) elect() (contested bool) {
	posts := r.board.Posts()
	r.launchers = r.launchers[:0]
	for first, s := range posts {
		gpu := ballotIn(s).gpu
		if slices.ContainsFunc(r.launchers, func(m int) bool { return ballotIn(posts[m]).gpu == gpu }) {
			continue
		}
		latest, before := first, -1
		for member := first; member < r.size; member++ {
			b := ballotIn(posts[member])
			if b.gpu != gpu {
				continue
			}
			if b.arrived > ballotIn(posts[latest]).arrived {
				latest = member
			}
			if r.launched[member] {
				before = member
			}
		}
		winner := before
		if r.byArrival || before < 0 {
			winner = latest
		}
		contested = contested || winner == r.rank && before >= 0 && before != latest
		r.launchers = append(r.launchers, winner)
	}
	clear(r.launched)
	for _, member := range r.launchers {
		r.launched[member] = true
	}
	return contested
}

// launch folds the operands that this round's ballots lend. Each GPU takes a slice.
func (r *Reducer) launch(ctx context.Context, d *offload.Device, dst, src offload.View) error {
	contested := r.elect()
	part := slices.Index(r.launchers, r.rank)
	r.algorithm = settings.Whole
	var outcome byte
	if part >= 0 {
		defer func() { clear(r.views) }()
		if !r.board.BeginTouch() {
			return r.group.Err()
		}
		if err := r.borrow(d, dst, src); err != nil {
			r.group.Job.Logger.Warn("cannot map neighbours' device memory: reducing on the host", "cause", err)
			outcome = refusal
		}
		r.board.EndTouch()
	}
	if len(r.launchers) > 1 {
		r.algorithm = settings.Sliced
		if err := r.report(ctx, outcome); err != nil {
			return err
		}
	}
	if part >= 0 && outcome == 0 {
		waited, err := r.foldPart(d, part)
		if err != nil {
			return err
		}
		if waited && contested {
			outcome = misjudge
		}
	}
	return r.report(ctx, outcome)
}

// borrow fills r.views with all destinations and then all sources.
func (r *Reducer) borrow(d *offload.Device, dst, src offload.View) error {
	g := r.group
	r.views = r.views[:0]
	for _, sources := range [...]bool{false, true} {
		for member, s := range r.board.Posts() {
			v, ref := dst, &ballotIn(s).dst
			if sources {
				v, ref = src, &ballotIn(s).src
			} else if !g.Call.Delivers(member) {
				continue
			}
			if member != r.rank {
				var err error
				if v, err = g.Job.Imports.View(d, g.Members[member], ref, src.Size()); err != nil {
					return err
				}
			}
			r.views = append(r.views, v)
		}
	}
	return nil
}

// foldPart runs the kernel on one launcher's slice, and reports whether that took as long
// as if the GPU had been another process's.
func (r *Reducer) foldPart(d *offload.Device, part int) (waited bool, err error) {
	k := r.group.Call.Kernel
	first, count := evenly(r.views[0].Size()/k.Type.Size, len(r.launchers)).of(part)
	for i, v := range r.views {
		r.views[i] = v.Range(first*k.Type.Size, count*k.Type.Size)
	}
	if !r.board.BeginTouch() {
		return false, r.group.Err()
	}
	defer r.board.EndTouch()
	stream, err := d.Borrow()
	if err != nil {
		return false, err
	}
	start, dsts := pace.Now(), len(r.views)-r.size
	err = stream.Fold(offload.DeviceOperator, k, fold.Pass{Ranks: r.size}, r.views[:dsts], r.views[dsts:])
	err = errors.Join(err, stream.Return())

	const reached, someGPU = 0.8, 1e12 // the share of its peak that a kernel reaches, and a peak
	peak := d.Info().PeakBandwidth
	if peak == 0 {
		peak = someGPU
	}
	expected := float64(len(r.views)*count*k.Type.Size) / (reached * peak)
	return pace.Now()-start > time.Duration((expected+model.Switch/2)*float64(time.Second)), err
}

// report tells all ranks this one's outcome, and acts on theirs.
func (r *Reducer) report(ctx context.Context, outcome byte) error {
	r.board.Next().Head[outcomeAt] = outcome
	if err := r.meet(ctx); err != nil {
		return err
	}
	for _, member := range r.launchers {
		outcome |= r.board.Posts()[member].Head[outcomeAt]
	}
	if outcome&misjudge != 0 {
		r.byArrival = !r.byArrival
	}
	if outcome&refusal != 0 {
		return errRefused
	}
	return nil
}
