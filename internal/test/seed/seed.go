// Package seed gives random tests a seed that differs from run to run and can be set again.
//
// Fresh may be called concurrently.
package seed

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
)

const variable = "GOMPI_TEST_SEED"

// Fresh returns the value of GOMPI_TEST_SEED, and logs it. If the variable is not set, the
// first call sets it at random, so processes that the test starts afterwards get the same seed.
func Fresh(tb testing.TB) uint64 {
	tb.Helper()
	seed, err := ofProcess()
	if err != nil {
		tb.Fatal(err)
	}
	logged.Lock()
	defer logged.Unlock()
	if !logged.by[tb] {
		logged.by[tb] = true
		tb.Logf("to repeat this run, set %s=%d", variable, seed)
	}
	return seed
}

// logged holds the tests that have logged the seed, so that each does it once.
var logged = struct {
	sync.Mutex
	by map[testing.TB]bool
}{by: map[testing.TB]bool{}}

// ofProcess first runs within a test, where Go's test cache sees it read the variable. So a
// result that was cached under one value is not reused under another.
var ofProcess = sync.OnceValues(func() (uint64, error) {
	text := os.Getenv(variable)
	if text == "" {
		seed := uint64(rand.Uint32())
		return seed, os.Setenv(variable, strconv.FormatUint(seed, 10))
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is %q: want a whole number", variable, text)
	}
	return seed, nil
})
