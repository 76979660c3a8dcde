package main

// A routine is one row of the table.
type routine struct {
	op       string
	src, dst lane
	operator
}

func (r routine) name() string {
	if r.dst.name != r.src.name {
		return r.op + r.src.name + "To" + r.dst.name
	}
	return r.op + r.src.name
}

// table lists the routines, with the same names in the same order at every
// level. An operator that ignores the sign has only unsigned lanes, and one that
// ignores the width has only bytes.
func table(l level) []routine {
	type row struct {
		op       string
		operator operator
	}
	var all []routine
	add := func(src, dst lane, rows ...row) {
		for _, r := range rows {
			all = append(all, routine{r.op, src, dst, r.operator})
		}
	}

	add(unsigned(1), unsigned(1), row{"BitAnd", plain(and)}, row{"BitOr", plain(or)}, row{"BitXor", plain(xor)})
	for _, size := range []int{1, 2, 4, 8} {
		add(unsigned(size), unsigned(size),
			row{"Sum", plain(integerAdd[size])},
			row{"Prod", integerProduct(l, size)},
			row{"Min", integerExtreme(l, size, false, false)},
			row{"Max", integerExtreme(l, size, false, true)},
			row{"And", logical(l, size, and)},
			row{"Or", logical(l, size, or)},
			row{"Xor", logical(l, size, xor)})
		add(signed(size), signed(size),
			row{"Min", integerExtreme(l, size, true, false)},
			row{"Max", integerExtreme(l, size, true, true)})
	}

	for _, pair := range [][2]lane{
		{f32, f32}, {f64, f64},
		{f16, f16}, {f16, f32}, {f32, f16},
		{bf16, bf16}, {bf16, f32}, {f32, bf16},
		{e4m3, f32}, {e5m2, f32},
	} {
		src, dst := pair[0], pair[1]
		f := single
		if src.size == 8 {
			f = double
		}
		add(src, dst, row{"Sum", plain(f.add)}, row{"Prod", plain(f.mul)}, row{"Min", floatMin(f)}, row{"Max", floatMax(f)}, row{"Avg", floatAverage(f)})
	}
	return all
}
