package program

import (
	"flag"
	"fmt"
	"strconv"
)

// Count defines a flag that takes a whole number from 1 to limit.
func Count(flags *flag.FlagSet, p *int, name string, value, limit int, usage string) {
	*p = value
	flags.Func(name, fmt.Sprintf("%s (default %d)", usage, value), func(text string) (err error) {
		if *p, err = strconv.Atoi(text); err != nil || *p < 1 || *p > limit {
			return fmt.Errorf("want a whole number from 1 to %d", limit)
		}
		return nil
	})
}
