package control

import (
	"testing"

	"github.com/gompirun/gompi/internal/communicator/group"
)

// Rank 1 goes. Its witnesses are ranks 2 to 4, and rank 0 has only found that it no longer listens.
func TestWitnessesTellHowARankHasGone(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(ranks []*testRank)
		want   string
	}{
		"it closes": {func(ranks []*testRank) { ranks[1].leave() }, "has closed"},
		"it dies":   {func(ranks []*testRank) { ranks[1].die() }, "has exited without Close"},
		"it closes, and one witness is left": {func(ranks []*testRank) {
			ranks[1].leave()
			ranks[2].die()
			ranks[3].leave()
		}, "has closed"},
		"it dies after all but one witness": {func(ranks []*testRank) {
			ranks[3].die()
			ranks[4].leave()
			ranks[1].die()
		}, "has exited without Close"},
		"no witness is left": {func(ranks []*testRank) {
			for _, r := range ranks[1:5] {
				r.leave()
			}
		}, "has exited or closed"},
	} {
		t.Run(name, func(t *testing.T) {
			ranks := newRanks(t, 6)
			c.happen(ranks)
			if got, want := ranks[0].world.Departed(1, false).Error(), "rank 1 "+c.want+": peer lost"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			w := ranks[0].Register(group.New("other", 7, []int{0, 5, 1}, 0), new(fakeComm))
			if got, want := w.Departed(2, false).Error(), "rank 2 (world rank 1) "+c.want+": peer lost"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestARankIsItsOwnWitnessInASmallJob(t *testing.T) {
	ranks := newRanks(t, 3)
	ranks[1].leave()
	ranks[2].die()
	if w := ranks[0].world; w.HasDied(1) || !w.HasDied(2) {
		t.Errorf("got %q and %q", w.Departed(1, false), w.Departed(2, false))
	}
}
