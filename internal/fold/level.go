package fold

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold/simd"
)

// Level is a set of vector instructions. It prints as "none", "avx2" or "avx512".
type Level = simd.Level

// The levels. A CPU that runs one runs those before it.
const (
	None   = simd.None
	AVX2   = simd.AVX2
	AVX512 = simd.AVX512
)

const levelVariable = "GOMPI_SIMD"

// chosen is the active level plus one, or 0 until a level has been chosen.
var chosen atomic.Uint32

// Levels returns the levels that this CPU runs, in ascending order.
func Levels() []Level { return levelsUpTo(simd.Best()) }

func levelsUpTo(best Level) []Level { return []Level{None, AVX2, AVX512}[:best+1] }

// Active returns the level that folds use. If GOMPI_SIMD is invalid it returns None, and
// [Resolve] reports the error.
func Active() Level {
	if c := chosen.Load(); c != 0 {
		return Level(c - 1)
	}
	return firstActive()
}

func firstActive() Level {
	if chooseLevel() != nil {
		return None
	}
	return Level(chosen.Load() - 1)
}

// SetLevel sets the level of the whole process to a level's name or "auto". The
// empty name means the value of GOMPI_SIMD, or else "auto". After an error the
// level is as it was.
func SetLevel(name string) error {
	level, err := ParseLevel(name)
	if err == nil {
		UseLevel(level)
	}
	return err
}

// ParseLevel returns the level that SetLevel would set.
func ParseLevel(name string) (Level, error) { return parseLevel(name, simd.Best()) }

// UseLevel sets the level of the whole process to one that this CPU runs.
func UseLevel(level Level) { chosen.Store(uint32(level) + 1) }

// isActive reports whether level has been chosen. Unlike [Active], it is inlined.
func isActive(level Level) bool { return chosen.Load() == uint32(level)+1 }

func levelChosen() bool { return chosen.Load() != 0 }

// chooseLevel applies GOMPI_SIMD unless a level has been chosen.
func chooseLevel() error {
	if levelChosen() {
		return nil
	}
	level, err := parseLevel("", simd.Best())
	if err == nil {
		chosen.CompareAndSwap(0, uint32(level)+1)
	}
	return err
}

func parseLevel(name string, best Level) (Level, error) {
	origin := "SIMD level"
	if name == "" {
		origin, name = levelVariable, os.Getenv(levelVariable)
	}
	if name == "" || name == "auto" {
		return best, nil
	}
	problem := "unknown"
	for _, level := range levelsUpTo(AVX512) {
		if name == level.String() {
			if level <= best {
				return level, nil
			}
			problem = "not supported by this CPU"
		}
	}
	good := []string{"auto"}
	for _, level := range levelsUpTo(best) {
		good = append(good, level.String())
	}
	return None, fmt.Errorf("%s %q is %s: use one of %s", origin, name, problem, strings.Join(good, ", "))
}
