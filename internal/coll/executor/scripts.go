package executor

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
)

const (
	// maxScriptedBlock is the longest block of a call that replays a script, and maxScriptedTemps bounds its temporaries.
	maxScriptedBlock, maxScriptedTemps = 64 << 10, 1 << 20
	// keptScripts is how many scripts an executor keeps.
	keptScripts = 8
)

// A script is a schedule whose blocks have been resolved to bytes, for the calls that have one signature.
type script struct {
	scriptKey
	fits     bool // such a call has one slab, and each message has at most one block; otherwise it needs lanes
	rounds   []scriptedRound
	tempSize int
}

type scriptKey struct {
	schedule  *schedule.Schedule
	kernel    *fold.Kernel
	slab      int
	signature call.Signature
}

// place is some bytes of a call's source, destination or temporaries.
type place struct {
	area         schedule.Area
	offset, size int
}

type scriptedRound struct {
	messages []message // the sends come first
	folds    []scriptedFold
}

type message struct {
	place
	member, count int
	sends         bool
}

type scriptedFold struct {
	dst   place
	srcs  []place
	pass  fold.Pass
	count int
}

// scripts holds the latest scripts. A new one takes the place and the memory of the oldest.
type scripts struct {
	kept     [keptScripts]script
	oldest   int
	tempsAt  []int
	operands [keptScripts][]place // back the sources of each script's folds
}

// scriptFor returns the script of the running call.
func (x *Executor) scriptFor(steps *schedule.Schedule) *script {
	all, key := &x.scripts, scriptKey{steps, x.call.Kernel, x.pipeline.Slab, x.call.Signature}
	for i := range all.kept {
		if s := &all.kept[i]; s.schedule == steps && s.scriptKey == key {
			return s
		}
	}
	index := all.oldest
	all.oldest = (index + 1) % keptScripts
	s := &all.kept[index]
	s.scriptKey = key
	x.set(&x.call, steps, x.group.Rank, key.slab)
	s.fits = x.slabs == 1 && x.tempSpace() <= maxScriptedTemps && x.record(s, &all.operands[index])
	return s
}

// record fills in the rounds of a script from the layout, and reports false if a message has several blocks.
func (x *Executor) record(s *script, operands *[]place) bool {
	tempsAt := x.scripts.tempsAt[:0]
	s.tempSize, *operands = 0, (*operands)[:0]
	for i := range x.schedule.Temps {
		tempsAt = append(tempsAt, s.tempSize)
		s.tempSize += x.space(schedule.Ref{Area: schedule.Temp, Index: i})
	}
	x.scripts.tempsAt = tempsAt
	placeOf := func(r schedule.Ref) place {
		e, width := x.extentOf(r), x.widthOf(r)
		if r.Area == schedule.Temp {
			return place{r.Area, tempsAt[r.Index], e.count * width}
		}
		return place{r.Area, e.first * width, e.count * width}
	}
	s.rounds = slices.Grow(s.rounds[:0], len(x.schedule.Rounds))[:len(x.schedule.Rounds)] // they keep their memory
	for i := range s.rounds {
		from, to := &x.schedule.Rounds[i], &s.rounds[i]
		to.messages, to.folds = to.messages[:0], to.folds[:0]
		for direction, transfers := range [...][]schedule.Transfer{from.Sends, from.Recvs} {
			for _, t := range transfers {
				if len(t.Refs) > 1 {
					return false
				}
				m := message{member: x.schedule.Carrier(t.Peer, 0), sends: direction == 0}
				if len(t.Refs) == 1 {
					m.place, m.count = placeOf(t.Refs[0]), x.extentOf(t.Refs[0]).count
				}
				to.messages = append(to.messages, m)
			}
		}
		for j := range from.Folds {
			f, first := &from.Folds[j], len(*operands)
			if count := x.extentOf(f.Dst).count; count > 0 {
				for _, src := range f.Srcs {
					*operands = append(*operands, placeOf(src))
				}
				to.folds = append(to.folds, scriptedFold{placeOf(f.Dst), (*operands)[first:], x.passOf(f), count})
			}
		}
	}
	return true
}
