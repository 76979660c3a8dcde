// Gompibench measures gompi's local operators, its collectives and its bandwidth model.
//
//	gompibench local -type float32,bfloat16
//	gompibench allreduce -n 4 -transport shm,tcp
//	gompibench model -device cuda
//
// See gompibench help.
package main

import "github.com/gompirun/gompi/bench"

func main() { bench.Main() }
