package ranktest

import (
	"errors"
	"fmt"
	"strings"
)

// Says returns an error unless err wraps target, if that is given, and has all the words.
func Says(err, target error, words ...string) error {
	if err == nil || target != nil && !errors.Is(err, target) {
		return fmt.Errorf("got the error \"%w\", want one that wraps \"%w\" and says %q", err, target, words)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			return fmt.Errorf("the error \"%w\" does not say %q", err, w)
		}
	}
	return nil
}
