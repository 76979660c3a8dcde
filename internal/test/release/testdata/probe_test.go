package probe

import (
	"testing"

	"github.com/gompirun/gompi/comm"
)

// TestInit fails if Init does not accept the environment.
func TestInit(t *testing.T) {
	world, err := comm.Init(t.Context(), comm.Config{})
	if err == nil {
		err = world.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
}
