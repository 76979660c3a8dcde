package inhost

import (
	"os"
	"strconv"
)

func tune(name string, def int) int {
	if n, err := strconv.Atoi(os.Getenv("T_" + name)); err == nil {
		return n
	}
	return def
}
