package bootstrap

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"
)

func expectMissing(t *testing.T, err error, want MissingError) {
	t.Helper()
	if got, ok := errors.AsType[*MissingError](err); !ok || !reflect.DeepEqual(*got, want) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want %v", err, &want)
	}
}

func expired(t *testing.T) context.Context {
	ctx, cancel := context.WithDeadline(t.Context(), time.Unix(1, 0))
	t.Cleanup(cancel)
	return ctx
}

func TestTheFirstDeadlineNamesTheMissingToAll(t *testing.T) {
	h := startHub(t, 10)
	patient, hasty, slow := join(t, h.Identity(0)), join(t, h.Identity(2)), join(t, h.Identity(8))
	waiting := enterRound(t.Context(), h, patient)
	if first, second := patient.MissingRanks(), hasty.MissingRanks(); first != "ranks 1, 3-7, 9" || second != "" {
		t.Errorf("the late are %q, and then %q", first, second)
	}
	want := MissingError{Ranks: []int{1, 3, 4, 5, 6, 7, 9}}
	_, err := hasty.Allgather(expired(t), nil)
	expectMissing(t, err, want)
	hasty.Close()
	expectMissing(t, <-waiting, want)
	_, err = slow.Allgather(t.Context(), nil)
	expectMissing(t, err, want)
	_, err = Join(t.Context(), h.Identity(1))
	expectMissing(t, err, want)
	expectEvents(t, h)
}

func TestARankThatJoinsAndFallsSilentIsNamed(t *testing.T) {
	h := startHub(t, 2)
	join(t, h.Identity(1))
	_, err := join(t, h.Identity(0)).Allgather(expired(t), nil)
	expectMissing(t, err, MissingError{Ranks: []int{1}, Stuck: true})
}

func FuzzMissingSet(f *testing.F) {
	f.Add([]byte{0, 0b101}, uint16(3))
	f.Add([]byte{1, 0, 0xff}, uint16(9))
	f.Add([]byte{2, 1}, uint16(1))
	f.Add([]byte{}, uint16(0))
	f.Fuzz(func(t *testing.T, set []byte, size uint16) {
		if m := decodeMissingSet(set, int(size)); m != nil && (m.Ranks[len(m.Ranks)-1] >= int(size) || len(m.Error()) > 400) {
			t.Errorf("got %v", m)
		}
	})
}
