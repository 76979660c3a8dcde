package minifloat

// The loops are spelt out because a generic one would make an indirect call
// for each element. In all of them dst is at least as long as src.

// WidenFloat16 converts each element of src.
func WidenFloat16(dst []float32, src []Float16) {
	for i, v := range src {
		dst[i] = v.Float32()
	}
}

// WidenBFloat16 converts each element of src.
func WidenBFloat16(dst []float32, src []BFloat16) {
	for i, v := range src {
		dst[i] = v.Float32()
	}
}

// WidenFloat8E4M3 converts each element of src.
func WidenFloat8E4M3(dst []float32, src []Float8E4M3) {
	for i, v := range src {
		dst[i] = v.Float32()
	}
}

// WidenFloat8E5M2 converts each element of src.
func WidenFloat8E5M2(dst []float32, src []Float8E5M2) {
	for i, v := range src {
		dst[i] = v.Float32()
	}
}

// NarrowFloat16 rounds each element of src.
func NarrowFloat16(dst []Float16, src []float32) {
	for i, v := range src {
		dst[i] = NewFloat16(v)
	}
}

// NarrowBFloat16 rounds each element of src.
func NarrowBFloat16(dst []BFloat16, src []float32) {
	for i, v := range src {
		dst[i] = NewBFloat16(v)
	}
}

// NarrowFloat8E4M3 rounds each element of src.
func NarrowFloat8E4M3(dst []Float8E4M3, src []float32) {
	for i, v := range src {
		dst[i] = NewFloat8E4M3(v)
	}
}

// NarrowFloat8E5M2 rounds each element of src.
func NarrowFloat8E5M2(dst []Float8E5M2, src []float32) {
	for i, v := range src {
		dst[i] = NewFloat8E5M2(v)
	}
}
