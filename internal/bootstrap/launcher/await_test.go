package launcher

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAttemptThatTheDeadlineEndsDoesNotHideTheCause(t *testing.T) {
	for refusals, cause := range []string{"the lookup timed out", "connection refused"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s, attempts := Session{place: Place{oneHost: true}}, 0
			err := s.awaitRankZero(ctx, nil, func() attempt {
				attempts++
				if attempts <= refusals {
					return retryAfter(errors.New("connection refused"))
				}
				<-ctx.Done()
				return retryAfter(errors.New("the lookup timed out"))
			})
			if want := "start-up timed out: rank 0 never came: " + cause; err == nil || err.Error() != want {
				t.Errorf("after %d refusals: got %v, want %q", refusals, err, want)
			}
		})
	}
}
