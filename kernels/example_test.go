package kernels_test

import (
	"encoding/binary"
	"fmt"
	"log"

	"github.com/gompirun/gompi/kernels"
)

func ExampleImage() {
	image, err := kernels.Image("bfloat16")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("magic number %#x\n", binary.LittleEndian.Uint32(image))
	// Output: magic number 0xba55ed50
}
