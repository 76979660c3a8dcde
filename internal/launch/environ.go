package launch

import (
	"slices"
	"strings"
)

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// lookup returns a variable's value, or "".
func lookup(env []string, name string) string {
	for _, v := range env {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}

// without returns a copy of env that lacks the named variables.
func without(env []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(v string) bool { return slices.Contains(names, nameOf(v)) })
}

// with returns a copy of env in which each variable replaces any earlier one of its name.
func with(env []string, variables ...string) []string {
	names := make([]string, len(variables))
	for i, v := range variables {
		names[i] = nameOf(v)
	}
	env = without(env, names...)
	for i, v := range variables {
		if !slices.Contains(names[i+1:], names[i]) {
			env = append(env, v)
		}
	}
	return env
}

// withDefault returns env with the variable added, unless it already has a value there.
func withDefault(env []string, name, value string) []string {
	if lookup(env, name) != "" {
		return env
	}
	return with(env, name+"="+value)
}
