package intranode

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/backoff"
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
		defer r.launcher.lent.reset()
		if !r.board.BeginTouch() {
			return r.group.Err()
		}
		if err := r.borrow(d, dst, src); err != nil {
			r.group.Job.Logger.Warn("cannot map neighbours' device memory: going through the host", "cause", err)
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

// borrow maps the operands of all ranks.
func (r *Reducer) borrow(d *offload.Device, dst, src offload.View) error {
	g, lent := r.group, &r.launcher.lent
	view := func(member int, own offload.View, l *loan) (offload.View, error) {
		if member == r.rank {
			return own, nil
		}
		if l.size == 0 {
			return offload.View{}, nil
		}
		return g.Job.Office.Imports.View(d, g.Members[member], &l.ref, l.size)
	}
	for member, s := range r.board.Posts() {
		theirDst, dstErr := view(member, dst, &ballotIn(s).dst)
		theirSrc, srcErr := view(member, src, &ballotIn(s).src)
		if err := cmp.Or(dstErr, srcErr); err != nil {
			return err
		}
		lent.dsts, lent.srcs = append(lent.dsts, theirDst), append(lent.srcs, theirSrc)
	}
	return nil
}

// foldPart runs the kernels on one launcher's slice, and reports whether that took as long
// as if the GPU had been another process's.
func (r *Reducer) foldPart(d *offload.Device, part int) (waited bool, err error) {
	if !r.board.BeginTouch() {
		return false, r.group.Err()
	}
	defer r.board.EndTouch()
	l := &r.launcher
	if l.stream, err = d.AcquireStream(); err != nil {
		return false, err
	}
	l.part, l.parts, l.bytes = part, len(r.launchers), 0
	start := backoff.Now()
	err = errors.Join(r.queue(), l.stream.Release())

	const reached, someGPU = 0.8, 1e12 // the share of its peak that a kernel reaches, and a peak
	peak := d.Info().PeakBandwidth
	if peak == 0 {
		peak = someGPU
	}
	expected := float64(l.bytes) / (reached * peak)
	return backoff.Now()-start > time.Duration((expected+costmodel.Switch/2)*float64(time.Second)), err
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
