// Package release checks that the working tree keeps what the last release offered: its
// API, its flags, its environment variables and its examples.
//
// The tests take the released tree from git's history, build it, and learn from it what to
// ask of the current code. They have the build tag release, and make test-release runs them.
package release
