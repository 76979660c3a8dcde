package reduce_test

import (
	"fmt"
	"log"

	"github.com/gompirun/gompi/reduce"
)

func ExampleApply() {
	sum := make([]int32, 2)
	if err := reduce.Apply(reduce.Sum, sum, []int32{1, 2}, []int32{10, 20}, []int32{100, 200}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum)
	// Output: [111 222]
}

func ExampleOp() {
	x := []float32{1}
	fmt.Println(reduce.BitAnd)
	fmt.Println(reduce.Apply(reduce.BitAnd, x, x, x))
	// Output:
	// BitAnd
	// reduce.Apply: operator BitAnd is not defined on float32, which takes Sum, Prod, Min, Max, Avg
}

func ExampleLoc() {
	type best = reduce.Loc[float64]
	result := make([]best, 1)
	err := reduce.Apply(reduce.MinLoc, result, []best{{0.7, 0}}, []best{{0.2, 1}}, []best{{0.2, 2}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", result[0])
	// Output: {Value:0.2 Index:1}
}

func ExampleFunc() {
	type span struct{ Lo, Hi float32 }
	hull := reduce.Func("hull", func(dst, x, y []span) {
		for i := range dst {
			dst[i] = span{min(x[i].Lo, y[i].Lo), max(x[i].Hi, y[i].Hi)}
		}
	})
	a := []span{{0, 2}}
	if err := reduce.Apply(hull, a, a, []span{{-1, 1}}, []span{{1, 5}}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(hull, a)
	// Output: hull [{-1 5}]
}

func ExampleFloat16() {
	tenth := reduce.NewFloat16(0.1)
	fmt.Printf("%v %#x\n", tenth, tenth.Bits())
	fmt.Println(reduce.Float16FromBits(0x7bff).Float32(), reduce.NewFloat16(65520))
	// Output:
	// 0.099975586 0x2e66
	// 65504 +Inf
}

// 256+1 is not a BFloat16, but a sum is rounded only once, at the end.
func ExampleBFloat16() {
	large, one := []reduce.BFloat16{reduce.NewBFloat16(256)}, []reduce.BFloat16{reduce.BFloat16FromBits(0x3f80)}
	if err := reduce.Apply(reduce.Sum, large, large, one, one); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %v %#x\n", reduce.NewBFloat16(257), large[0].Float32(), large[0].Bits())
	// Output: 256 258 0x4381
}

func ExampleFloat8E4M3() {
	largest := reduce.Float8E4M3FromBits(0x7e)
	fmt.Println(largest.Float32(), reduce.NewFloat8E4M3(464).Bits() == largest.Bits(), reduce.NewFloat8E4M3(465))
	// Output: 448 true NaN
}

func ExampleFloat8E5M2() {
	largest := reduce.Float8E5M2FromBits(0x7b)
	fmt.Println(largest.Float32(), reduce.NewFloat8E5M2(61439).Bits() == largest.Bits(), reduce.NewFloat8E5M2(61440))
	// Output: 57344 true +Inf
}

func ExampleScaledSum() {
	// The sum is beyond the largest Float16, and the result is not.
	x := []reduce.Float16{reduce.NewFloat16(60000)}
	if err := reduce.Apply(reduce.ScaledSum(1.0/1000), x, x, x); err != nil {
		log.Fatal(err)
	}
	fmt.Println(x)
	// Output: [120]
}
