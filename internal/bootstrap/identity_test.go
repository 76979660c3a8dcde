package bootstrap

import (
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
)

func setEnv(t *testing.T, vars ...string) {
	for _, v := range vars {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
}

func TestFromEnv(t *testing.T) {
	want := Identity{Rank: 2, Size: 3, Addr: "[::1]:99", Secret: netauth.NewSecret()}
	setEnv(t, want.Environ()...)
	if got, err := FromEnv(); got != want || err != nil {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for _, bad := range []string{
		"GOMPI_RANK=", "GOMPI_RANK=3", "GOMPI_RANK=-1", "GOMPI_RANK=one",
		"GOMPI_SIZE=", "GOMPI_SIZE=0", "GOMPI_SIZE=65537", "GOMPI_SIZE=3.0",
		"GOMPI_ADDR=", "GOMPI_ADDR=host", "GOMPI_ADDR=:80", "GOMPI_ADDR=host:65536",
		"GOMPI_SECRET=", "GOMPI_SECRET=" + want.Secret.Reveal()[1:],
	} {
		setEnv(t, append(want.Environ(), bad)...)
		name, value, _ := strings.Cut(bad, "=")
		if value == "" {
			name = "lacks " + name
		}
		_, err := FromEnv()
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), want.Secret.Reveal()[1:]) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestAlone(t *testing.T) {
	setEnv(t, EnvRank, EnvSize, EnvAddr, EnvSecret)
	id, err := FromEnv()
	if err != nil || id.Rank != 0 || id.Size != 1 || id.Addr != "" {
		t.Fatalf("got %v, %v", id, err)
	}
	c := join(t, id)
	c.Blame(0)
	c.Abort(1)
	if all, err := c.Allgather(t.Context(), []byte("me")); err != nil || len(all) != 1 || string(all[0]) != "me" {
		t.Errorf("got %q, %v", all, err)
	}
}

func TestExitStatus(t *testing.T) {
	for code, want := range map[int]int{0: 1, 3: 3, 255: 255, 256: 1, 259: 3, -1: 255, -256: 1} {
		if got := ExitStatus(code); got != want {
			t.Errorf("ExitStatus(%d) = %d, want %d", code, got, want)
		}
	}
}
