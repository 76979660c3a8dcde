// Package kernels holds the compiled device code of the built-in operators.
//
// The source is CUDA C++, under src. Each .cu file there becomes one image: a
// compressed fat binary with machine code for sm_75, sm_80, sm_90, sm_100 and sm_120,
// and PTX for compute_75. The images are committed, so that building needs no CUDA toolkit;
// go generate rebuilds those whose source has changed.
//
// Operators of a program's own are written with package expr, below this one.
//
// Back ends use this package, and programs have no need to. The entries of an image and
// their arguments are private to this module and may change in any release. Everything
// here is safe for concurrent use.
package kernels

import (
	"embed"
	"fmt"
)

//go:generate go run ./internal/generate

//go:embed images/*.fatbin
var images embed.FS

// Image returns the fat binary for a family of element types, such as "float32", or
// "move" and "box" for the kernels that only move bytes. The caller owns the copy.
func Image(family string) ([]byte, error) {
	image, err := images.ReadFile("images/" + family + ".fatbin")
	if err != nil {
		return nil, fmt.Errorf("kernels: no image for %q: %w", family, err)
	}
	return image, nil
}
