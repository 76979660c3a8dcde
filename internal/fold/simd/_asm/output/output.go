// Package output writes the files of the generators in this module. Any failure ends the program.
package output

import (
	"go/format"
	"log"
	"os"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

// Assembly compiles the functions of ctx, which may use the names in go_asm.h, and writes them to a file.
func Assembly(path string, ctx *build.Context, config printer.Config) {
	file, err := ctx.Result()
	check(err)
	file.Includes = append(file.Includes, "go_asm.h")
	check(pass.Compile.Execute(file))
	text, err := printer.NewGoAsm(config).Print(file)
	check(err)
	check(os.WriteFile(path, text, 0o644))
}

// Go formats source code, and writes it to a file.
func Go(path string, source []byte) {
	text, err := format.Source(source)
	check(err)
	check(os.WriteFile(path, text, 0o644))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
