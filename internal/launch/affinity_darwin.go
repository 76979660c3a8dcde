package launch

import "errors"

var errNoAffinity = errors.New("macOS cannot confine a process to cores; use --bind-to none")

func allowedCores() ([]core, error) { return nil, errNoAffinity }

func bindThread([]int) (restore func(), err error) { return nil, errNoAffinity }
